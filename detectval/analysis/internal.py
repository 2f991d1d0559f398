"""What `analysis` offers the other packages of detectval. None of it is public.

Reports get the parts that the public results are made of. The explorer gets an `Inspection`, and the
functions that cut it by score and by slice.
"""

from detectval.analysis._analyze import AnalyzedRun
from detectval.analysis._changes import Changes
from detectval.analysis._compare import FEWEST_IMAGES, ComparedDetector, attributed, letter
from detectval.analysis._errors import ERROR_TYPES
from detectval.analysis._images import Box, Image, MarkedImage, Suspect
from detectval.analysis._inspection import OUTCOMES, Inspection, table_of
from detectval.analysis._slices import slice_members
from detectval.analysis._thresholds import (
    Choice,
    Goal,
    ScoredHits,
    ThresholdReadout,
    choose_threshold,
    threshold_readout,
)
from detectval.analysis._tuning import SIZE_ASSUMED

__all__ = [
    "ERROR_TYPES",
    "FEWEST_IMAGES",
    "OUTCOMES",
    "SIZE_ASSUMED",
    "AnalyzedRun",
    "Box",
    "Changes",
    "Choice",
    "ComparedDetector",
    "Goal",
    "Image",
    "Inspection",
    "MarkedImage",
    "ScoredHits",
    "Suspect",
    "ThresholdReadout",
    "attributed",
    "choose_threshold",
    "letter",
    "slice_members",
    "table_of",
    "threshold_readout",
]
