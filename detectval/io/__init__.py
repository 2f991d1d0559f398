"""Files to columns and back. Formats are recognised from the path."""

from typing import TYPE_CHECKING, Any

from detectval.formats._coco.writing import write_detections
from detectval.reading._files import read_detections, read_ground_truth

if TYPE_CHECKING:
    from detectval.io._convert import Conversion, convert

__all__ = ["Conversion", "convert", "read_detections", "read_ground_truth", "write_detections"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        from detectval.io import _convert

        return getattr(_convert, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
