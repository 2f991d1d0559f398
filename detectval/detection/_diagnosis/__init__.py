"""Why a number is off. Input is always scored as given; these warnings name the cause and the fix.

Each check starts from a cheap sign, and only then pays for evidence, such as the AP after a fix.
"""

from __future__ import annotations

from detectval._jit import run_parallel
from detectval.detection._diagnosis import left_out, results, truth
from detectval.detection._diagnosis.case import Case
from detectval.detection._diagnosis.exchanged import exchanged_classes
from detectval.detection._diagnosis.misreading import misreadings
from detectval.detection._diagnosis.stems import stems_for_ids
from detectval.detection._diagnosis.synonyms import synonyms
from detectval.detection._evaluation import Evaluation
from detectval.detection._protocols import PROTOCOLS
from detectval.detection._scoping import Scope
from detectval.errors import warn

_CHECKS = (
    left_out.shapes,
    left_out.protocol_facts,
    left_out.crowds,
    left_out.padding,
    truth.no_objects,
    truth.sizeless_objects,
    truth.placeholder_areas,
    truth.undeclared_classes,
    truth.repeated_objects,
    truth.more_objects_than_cap,
    stems_for_ids,
    results.no_detections,
    results.equal_scores,
    results.scores_above_one,
    results.written_twice,
    results.partial_coverage,
    results.cut_at_high_score,
)
# A misreading, where one is found, explains these.
_SYMPTOMS = {
    "detection-classes": (results.undeclared_classes, synonyms, exchanged_classes),
    "detection-boxes": (results.negative_sizes,),
    "truth-boxes": (truth.negative_sizes, truth.corners_as_sizes),
}


def diagnose(result: Evaluation, given: Scope, threads: int | None) -> None:
    """`given` is the scope before the protocol adapted it."""
    case = Case(result, given, threads)
    explained = misreadings(case)
    symptoms = [check for part, checks in _SYMPTOMS.items() if part not in explained for check in checks]
    doubts = PROTOCOLS[case.rules.protocol].doubts(given.truth)
    found = run_parallel(
        lambda check: check(case), [*symptoms, *_CHECKS], given.threads_worth_starting(threads)
    )
    notices = dict(filter(None, [*explained.values(), *doubts, *found]))
    if "repeated-detections" in notices:  # doubled rows spoil the counts that this one rests on
        notices.pop("partial-results", None)
    for code, message in notices.items():
        warn(code, message)
