"""What `detection` offers the other packages of detectval. None of it is public."""

from typing import Any as Similarity

from detectval.detection._curves.average_precision import (
    ALWAYS_FALSE,
    FALSE_ALARM,
    HIT,
    IGNORED,
    RankedOutcomes,
    plain_ap,
    weighted_ap,
)
from detectval.detection._curves.sampled import precision_and_scores, recall_by_cap, sample_curves
from detectval.detection._curves.summary import outcome_codes
from detectval.detection._evaluate import score
from detectval.detection._evaluation import match_table, match_table_at
from detectval.detection._keypoints import CountedTruth
from detectval.detection._masks import MaskIoU
from detectval.detection._matching.layout import match
from detectval.detection._matching.similarity import Cells, similarity_for
from detectval.detection._matching.table import ENTRY, LANES_PER_PAGE, NO_PARTNER, MatchTable
from detectval.detection._protocols import IOU_TYPES, metrics_of
from detectval.detection._protocols.options import checked_score, checked_thresholds
from detectval.detection._protocols.rules import NO_CAP, AreaRange, Metric, Rules
from detectval.detection._run_lengths import compress, is_compressed, measure
from detectval.detection._scoping import ByClass, Scope, image_rows, scope_of

_image_rows = image_rows

__all__ = [
    "ALWAYS_FALSE",
    "ENTRY",
    "FALSE_ALARM",
    "HIT",
    "IGNORED",
    "IOU_TYPES",
    "LANES_PER_PAGE",
    "NO_CAP",
    "NO_PARTNER",
    "AreaRange",
    "ByClass",
    "Cells",
    "CountedTruth",
    "MaskIoU",
    "MatchTable",
    "Metric",
    "RankedOutcomes",
    "Rules",
    "Scope",
    "Similarity",
    "_image_rows",
    "checked_score",
    "checked_thresholds",
    "compress",
    "image_rows",
    "is_compressed",
    "match",
    "match_table",
    "match_table_at",
    "measure",
    "metrics_of",
    "outcome_codes",
    "plain_ap",
    "precision_and_scores",
    "recall_by_cap",
    "sample_curves",
    "scope_of",
    "score",
    "similarity_for",
    "weighted_ap",
]
