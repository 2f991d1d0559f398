"""What `detection` offers the other packages of detectval. None of it is public."""

from detectval.detection._accumulate import recall_by_cap, sample_curves
from detectval.detection._evaluate import score, similarity_for
from detectval.detection._keypoints import CountedTruth
from detectval.detection._masks import MaskIoU
from detectval.detection._match import Cells, Similarity, match
from detectval.detection._matching import ENTRY
from detectval.detection._result import checked_score
from detectval.detection._rules import IOU_TYPES, NO_CAP, AreaRange, Rules, checked_thresholds
from detectval.detection._run_lengths import compress, is_compressed, measure
from detectval.detection._scope import ByClass, Scope, _image_rows, scope_of
from detectval.detection._summary import Metric, metrics_of
from detectval.detection._table import LANES_PER_PAGE, MatchTable

__all__ = [
    "ENTRY",
    "IOU_TYPES",
    "LANES_PER_PAGE",
    "NO_CAP",
    "AreaRange",
    "ByClass",
    "Cells",
    "CountedTruth",
    "MaskIoU",
    "MatchTable",
    "Metric",
    "Rules",
    "Scope",
    "Similarity",
    "_image_rows",
    "checked_score",
    "checked_thresholds",
    "compress",
    "is_compressed",
    "match",
    "measure",
    "metrics_of",
    "recall_by_cap",
    "sample_curves",
    "scope_of",
    "score",
    "similarity_for",
]
