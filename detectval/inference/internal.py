"""What `inference` offers the other packages of detectval. None of it is public."""

from detectval.inference._detector import files_of
from detectval.inference._images import FRAMES, image_files, read_image, sample_frames
from detectval.inference._journal import ImageResult
from detectval.inference._loading import as_detector
from detectval.inference._predict import Outcomes, detect_files
from detectval.inference._replay import KeptCandidates
from detectval.inference._runtimes import is_model
from detectval.inference._spec import SCORE_THRESHOLDS
from detectval.inference._speed import SpeedRow, load_sweep
from detectval.inference._unlabelled import Frame, FrameSource, UnlabelledPredictions, predict_unlabelled
from detectval.inference._videos import read_video, writing_frames

__all__ = [
    "FRAMES",
    "SCORE_THRESHOLDS",
    "Frame",
    "FrameSource",
    "ImageResult",
    "KeptCandidates",
    "Outcomes",
    "SpeedRow",
    "UnlabelledPredictions",
    "as_detector",
    "detect_files",
    "files_of",
    "image_files",
    "is_model",
    "load_sweep",
    "predict_unlabelled",
    "read_image",
    "read_video",
    "sample_frames",
    "writing_frames",
]
