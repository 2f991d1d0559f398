"""The checks that follow scoring, for faults that no reading of the input cures.

Each starts from a cheap sign, and only then pays for evidence, such as the AP after a fix. A fault that moves
the number is a stop. Anything else is a warning about a number that is right by the protocol.
"""

from __future__ import annotations

from detectval._decisions import ANSWERED_BY, stop
from detectval._jit import run_parallel
from detectval.detection._diagnosis import misreading, results, truth
from detectval.detection._diagnosis.case import Case, Fault
from detectval.detection._evaluation import Evaluation
from detectval.detection._scope import Scope
from detectval.errors import Notice, warn

_CHECKS = (
    misreading.stems_for_ids,
    misreading.misplaced_shapes,
    truth.many_crowds,
    truth.no_objects,
    truth.sizeless_objects,
    truth.undeclared_classes,
    truth.repeated_objects,
    truth.more_objects_than_cap,
    results.padding,
    results.no_detections,
    results.equal_scores,
    results.written_twice,
    results.partial_coverage,
    results.cut_at_high_score,
)
# A misreading, where one is found, explains what these would find.
_BOX_CHECKS = (results.negative_sizes, truth.impossible_boxes)
_CLASS_CHECKS = (
    misreading.other_names,
    misreading.numbers_of_another_list,
    misreading.exchanged_classes,
    results.undeclared_classes,
)


def diagnose_shapes(result: Evaluation, given: Scope, threads: int | None) -> None:
    """Stop if masks or poses are misplaced. The boxes beside them have had all other checks."""
    if fault := misreading.misplaced_shapes(Case(result, given, threads)):
        stop(*fault)


def diagnose(result: Evaluation, given: Scope, threads: int | None) -> None:
    """Stop at the first fault that is not accepted, or else warn. `given` is the unadapted scope."""
    case = Case(result, given, threads)
    of_boxes, of_classes = misreading.boxes_and_classes(case)
    checks = [*(() if of_boxes else _BOX_CHECKS), *(() if of_classes else _CLASS_CHECKS), *_CHECKS]
    found = run_parallel(lambda check: check(case), checks, given.threads_worth_starting(threads))
    findings = {each.code: each for each in (of_boxes, of_classes, *found) if each}
    if "repeated-detections" in findings:  # doubled rows spoil the counts that this one rests on
        findings.pop("partial-results", None)
    answered = {
        each.question for each in (*case.truth.reading, *case.detections.reading) if each.by == "user"
    }
    for each in sorted(findings.values(), key=lambda each: isinstance(each, Notice)):
        if isinstance(each, Fault) and ANSWERED_BY.get(each.code) not in answered:
            stop(*each)
        else:
            warn(*each)
