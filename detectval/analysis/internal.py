"""What `analysis` offers the other packages of detectval. None of it is public."""

from detectval.analysis._analyzed_run import AnalyzedRun
from detectval.analysis._compare import letter
from detectval.analysis._comparison import FEWEST_IMAGES, Contender
from detectval.analysis._images import Box, Image, MarkedImage, Suspect
from detectval.analysis._thresholds import Choice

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
