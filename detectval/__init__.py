"""How good is a detector, how fast is it, what goes wrong, and which one to ship."""

import sys
from typing import TYPE_CHECKING

from detectval._document import Tabulated
from detectval._lazy import lazy_exports
from detectval._pickles import MovedModules
from detectval._version import __version__
from detectval.errors import DetectvalWarning, InputError, Stop

if TYPE_CHECKING:
    from detectval import (
        analysis,
        classification,
        compat,
        detection,
        distributed,
        inference,
        io,
        ops,
        ranking,
        regression,
        report,
        timing,
        tracking,
        yolo,
    )
    from detectval.data import Classes, Detections, GroundTruth, Images
    from detectval.detection import Evaluator, evaluate

__all__ = [
    "Classes",
    "Detections",
    "DetectvalWarning",
    "Evaluator",
    "GroundTruth",
    "Images",
    "InputError",
    "Stop",
    "__version__",
    "analysis",
    "classification",
    "compat",
    "detection",
    "distributed",
    "evaluate",
    "inference",
    "io",
    "ops",
    "ranking",
    "regression",
    "report",
    "timing",
    "tracking",
    "yolo",
]

# Imported on first use, so that `import detectval` costs next to nothing.
__getattr__, __dir__ = lazy_exports(__name__, ".data", ".detection")


def _notebook_html(result: object) -> str | None:
    from detectval.report._show import notebook_html

    return notebook_html(result)


Tabulated._render = _notebook_html
sys.meta_path.append(MovedModules())
