"""What `analysis` offers the other packages of detectval. None of it is public.

Reports get the parts that the public results are made of. The explorer gets an `Inspection`, and the
functions that cut it by score and by slice.
"""

from detectval.analysis._analyze import AnalyzedRun
from detectval.analysis._comparing.changes import Changes
from detectval.analysis._comparing.compare import letter
from detectval.analysis._comparing.pairing import attributed
from detectval.analysis._comparing.result import FEWEST_IMAGES, Contender
from detectval.analysis._mistakes.errors import ERROR_TYPES
from detectval.analysis._mistakes.images import Box, Image, MarkedImage, Suspect
from detectval.analysis._mistakes.inspection import OUTCOMES, Inspection
from detectval.analysis._mistakes.table import table_of
from detectval.analysis._statistics.slices import slice_members
from detectval.analysis._tuning.result import SIZE_ASSUMED
from detectval.analysis._tuning.thresholds import (
    Choice,
    Goal,
    ScoredHits,
    ThresholdReadout,
    choose_threshold,
    threshold_readout,
)

__all__ = [
    "ERROR_TYPES",
    "FEWEST_IMAGES",
    "OUTCOMES",
    "SIZE_ASSUMED",
    "AnalyzedRun",
    "Box",
    "Changes",
    "Choice",
    "Contender",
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
