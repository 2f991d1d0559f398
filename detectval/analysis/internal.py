"""What `analysis` offers the other packages of detectval. None of it is public.

Reports get the parts that the public results are made of. The explorer gets an `Inspection`, and the
functions that cut it by score and by slice.
"""

from detectval.analysis._analyze import AnalyzedRun
from detectval.analysis._bootstrap import FEWEST_GROUPS
from detectval.analysis._changes import Changes, ObjectChanges
from detectval.analysis._compare import ComparedDetector, attributed, letter, naming_stops
from detectval.analysis._errors import ERROR_TYPES
from detectval.analysis._groups import Groups, find_groups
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
from detectval.analysis._tuning import is_about_input_size

__all__ = [
    "ERROR_TYPES",
    "FEWEST_GROUPS",
    "OUTCOMES",
    "AnalyzedRun",
    "Box",
    "Changes",
    "Choice",
    "ComparedDetector",
    "Goal",
    "Groups",
    "Image",
    "Inspection",
    "MarkedImage",
    "ObjectChanges",
    "ScoredHits",
    "Suspect",
    "ThresholdReadout",
    "attributed",
    "choose_threshold",
    "find_groups",
    "is_about_input_size",
    "letter",
    "naming_stops",
    "slice_members",
    "table_of",
    "threshold_readout",
]
