"""What `analysis` offers the other packages of detectval. None of it is public."""

from detectval.analysis._analyzed_run import AnalyzedRun
from detectval.analysis._comparing.compare import letter
from detectval.analysis._comparing.result import FEWEST_IMAGES, Contender
from detectval.analysis._mistakes.images import Box, Image, MarkedImage, Suspect
from detectval.analysis._tuning.thresholds import Choice

__all__ = [
    "FEWEST_IMAGES",
    "AnalyzedRun",
    "Box",
    "Choice",
    "Contender",
    "Image",
    "MarkedImage",
    "Suspect",
    "letter",
]
