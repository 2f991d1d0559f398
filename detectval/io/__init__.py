"""Files to columns and back. Formats are recognised from the path."""

from typing import TYPE_CHECKING

from detectval._lazy import lazy_exports
from detectval.formats.coco.writing import write_detections
from detectval.reading._files import read_detections, read_ground_truth

if TYPE_CHECKING:
    from detectval.io._convert import Conversion, convert

__all__ = ["Conversion", "convert", "read_detections", "read_ground_truth", "write_detections"]

# Imported on first use, so that reading does not wait for the writers.
__getattr__, __dir__ = lazy_exports(__name__, "._convert")
