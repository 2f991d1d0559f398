"""What `detection` offers the other packages of detectval. None of it is public."""

from detectval.detection._average_precision import (
    ALWAYS_FALSE,
    FALSE_ALARM,
    HIT,
    IGNORED,
    RankedOutcomes,
    plain_ap,
    weighted_ap,
)
from detectval.detection._evaluation import match_table, match_table_at, score
from detectval.detection._matching.match import match
from detectval.detection._matching.table import ENTRY, LANES_PER_PAGE, NO_PARTNER, MatchTable
from detectval.detection._metrics import outcome_codes, precision_and_scores, recall_by_cap
from detectval.detection._protocols import choose_rules, iou_type_under, metrics_of
from detectval.detection._protocols.rules import (
    NO_CAP,
    AreaRange,
    Metric,
    Rules,
    checked_score,
    checked_thresholds,
)
from detectval.detection._scope import ByClass, Scope, image_rows, scope_of

__all__ = [
    "ALWAYS_FALSE",
    "ENTRY",
    "FALSE_ALARM",
    "HIT",
    "IGNORED",
    "LANES_PER_PAGE",
    "NO_CAP",
    "NO_PARTNER",
    "AreaRange",
    "ByClass",
    "MatchTable",
    "Metric",
    "RankedOutcomes",
    "Rules",
    "Scope",
    "checked_score",
    "checked_thresholds",
    "choose_rules",
    "image_rows",
    "iou_type_under",
    "match",
    "match_table",
    "match_table_at",
    "metrics_of",
    "outcome_codes",
    "plain_ap",
    "precision_and_scores",
    "recall_by_cap",
    "scope_of",
    "score",
    "weighted_ap",
]
