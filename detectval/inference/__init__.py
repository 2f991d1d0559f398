"""Runs detectors from model files or callables, scores them and times them."""

from typing import TYPE_CHECKING

from detectval._lazy import lazy_exports

if TYPE_CHECKING:
    from detectval.inference._classifying import ClassifierRun, run_classifier
    from detectval.inference._detector import Detector
    from detectval.inference._loading import load_detector
    from detectval.inference._predict import Predictions, predict
    from detectval.inference._run import Run, run
    from detectval.inference._spec import ModelSpec
    from detectval.inference._speed import Speed, measure_speed

__all__ = [
    "ClassifierRun",
    "Detector",
    "ModelSpec",
    "Predictions",
    "Run",
    "Speed",
    "load_detector",
    "measure_speed",
    "predict",
    "run",
    "run_classifier",
]

# --help reads the table of options, and must not load NumPy.
__getattr__, __dir__ = lazy_exports(
    __name__, "._spec", "._loading", "._predict", "._speed", "._run", "._classifying"
)
