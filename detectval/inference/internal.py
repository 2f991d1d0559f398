"""What `inference` offers the other packages of detectval. None of it is public."""

from detectval.inference._backends import _CHECKPOINT_SUFFIXES, read_header
from detectval.inference._classes import map_classes
from detectval.inference._detector import _SELECTION
from detectval.inference._images import read_image, read_video
from detectval.inference._journal import Finished
from detectval.inference._predict import Outcomes, detect_files
from detectval.inference._sources import FRAMES, image_files, image_paths, sample_frames
from detectval.inference._spec import _SCORE_THRESHOLDS
from detectval.inference._speed import SpeedRow, load_sweep, measure_speed

__all__ = [
    "FRAMES",
    "_CHECKPOINT_SUFFIXES",
    "_SCORE_THRESHOLDS",
    "_SELECTION",
    "Finished",
    "Outcomes",
    "SpeedRow",
    "detect_files",
    "image_files",
    "image_paths",
    "load_sweep",
    "map_classes",
    "measure_speed",
    "read_header",
    "read_image",
    "read_video",
    "sample_frames",
]
