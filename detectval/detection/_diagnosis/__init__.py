"""Why a number is off. Input is always scored as given; these warnings name the cause and the fix.

Each check starts from a cheap sign, and only then pays for evidence, such as the AP after a fix.
"""

from __future__ import annotations

from detectval.detection._diagnosis import results, truth
from detectval.detection._diagnosis.case import Case, Rescore
from detectval.detection._diagnosis.misreading import misreadings
from detectval.detection._diagnosis.synonyms import synonyms
from detectval.detection._evaluation import Evaluation
from detectval.errors import warn

_TRUTH_CHECKS = (
    truth.no_objects,
    truth.placeholder_areas,
    truth.undeclared_classes,
    truth.repeated_objects,
    truth.more_objects_than_cap,
)
_RESULT_CHECKS = (
    results.no_detections,
    results.equal_scores,
    results.written_twice,
    results.partial_coverage,
    results.cut_at_high_score,
)
# A misreading, where one is found, explains these.
_SYMPTOMS = {
    "detection-classes": (results.undeclared_classes, synonyms),
    "detection-boxes": (results.negative_sizes,),
    "truth-boxes": (truth.negative_sizes, truth.corners_as_sizes),
}


def diagnose(result: Evaluation, rescore: Rescore) -> None:
    case = Case(result, rescore)
    explained = misreadings(case)
    checks = [check for part, checks in _SYMPTOMS.items() if part not in explained for check in checks]
    found = [*explained.values(), *(check(case) for check in (*checks, *_TRUTH_CHECKS, *_RESULT_CHECKS))]
    notices = dict(filter(None, found))
    if "repeated-detections" in notices:  # doubled rows spoil the counts that this one rests on
        notices.pop("partial-results", None)
    for code, message in notices.items():
        warn(code, message)
