"""How good is a detector, how fast is it, what goes wrong, and which one to ship."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from detectval._pickles import MovedModules
from detectval._version import __version__
from detectval.errors import DetectvalWarning, InputError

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
        yolo,
    )
    from detectval.data import Classes, Detections, GroundTruth, Images
    from detectval.detection import Evaluator, evaluate

sys.meta_path.append(MovedModules())

_HOMES = {
    "Classes": "data",
    "Detections": "data",
    "GroundTruth": "data",
    "Images": "data",
    "Evaluator": "detection",
    "evaluate": "detection",
}

__all__ = [
    "Classes",
    "Detections",
    "DetectvalWarning",
    "Evaluator",
    "GroundTruth",
    "Images",
    "InputError",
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
    "yolo",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import detectval` costs next to nothing."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
