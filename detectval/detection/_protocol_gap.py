"""All protocols side by side, and why COCO's AP and Ultralytics' differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from detectval._decisions import accepting
from detectval._document import Tabulated, document
from detectval.detection._evaluate import evaluate
from detectval.detection._evaluation import Evaluation, score
from detectval.detection._protocols import PROTOCOLS, rules_for, suits
from detectval.detection._protocols.rules import RULE_OPTIONS, Rules
from detectval.errors import Decision, InputError, Notice, Stop, record, suppress_warnings, warn

_EXPLAINED = ("ultralytics", "ultralytics-8.3")
# From COCO's rules to Ultralytics', one cause at a time: the rules that each step changes.
_STEPS = {
    "crowds": ("crowds", "area_ranges"),
    "repeated_labels": ("repeated_objects",),
    "detection_cap": ("max_detections", "cap_per"),
    "matching": ("matching", "iou_ties"),
    "interpolation": ("interpolation",),
}
_SIMILARITY_STEP = {"similarity": ("similarity", "keypoint_sigmas")}  # only where there are two ways


@dataclass(frozen=True, eq=False)
class ProtocolComparison(Tabulated):
    """`gaps[protocol][cause]` is what that cause adds to COCO's AP on the way to that protocol's.

    The causes sum to the whole gap. They interact a little, so the split depends on their order.
    """

    results: Mapping[str, Evaluation]
    gaps: Mapping[str, Mapping[str, float]]

    @property
    def metrics(self) -> dict[str, float]:
        """Return COCO's metrics, and each other protocol's headline as `AP_<protocol>`."""
        others = {f"AP_{name}": each.metrics["AP"] for name, each in self.results.items() if name != "coco"}
        return self.results["coco"].metrics | others

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.results["coco"].warnings

    @property
    def reading(self) -> tuple[Decision, ...]:
        coco = self.results["coco"].reading
        return tuple(each._replace(answer="all") if each.question == "protocol" else each for each in coco)

    def to_dict(self) -> dict[str, Any]:
        return document(
            metrics=self.metrics,
            protocols={
                name: {"metrics": each.metrics, "settings": each.settings}
                for name, each in self.results.items()
            },
            gaps=self.gaps,
            settings=self.results["coco"].settings | {"protocol": "all"},
            warnings=self.warnings,
            reading=self.reading,
        )

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={each.metrics['AP']:.3f}" for name, each in self.results.items())
        return f"ProtocolComparison({shown})"


def compare_protocols(truth: Any, detections: Any, **options: Any) -> ProtocolComparison:
    """Score under every protocol that takes this input. The options are those of `evaluate`, for all of them.

    Oriented boxes are also scored as `ultralytics-true-iou`: Ultralytics' rules with IoU in place of ProbIoU.
    """
    if "protocol" in options:
        raise InputError("compare_protocols scores under every protocol; to choose one, call evaluate")
    with suppress_warnings() as log:
        coco = evaluate(truth, detections, protocol="coco", **options)
    record(*log.warnings)
    base = coco._table.rules
    changes = {name: options[name] for name in RULE_OPTIONS if name in options}
    if not base.keypoint_sigmas:
        changes.pop("keypoint_sigmas", None)

    def under(rules: Rules) -> Evaluation:
        with accepting(options.get("accept", ())):
            checked = PROTOCOLS[rules.protocol].check_truth(coco.truth)
        bare = score(coco._table.scope.with_truth(checked), rules, options.get("threads"))
        record(*bare._summary.notices)
        return replace(bare, score_threshold=coco.score_threshold, _subsets=coco._subsets)

    results = {"coco": coco}
    for name, protocol in PROTOCOLS.items():
        if name not in results and base.iou_type in protocol.iou_types and suits(protocol, coco.truth):
            try:
                results[name] = under(rules_for(name, iou_type=base.iou_type, **changes))
            except InputError as error:  # the other protocols' figures are right without it
                code = error.code if isinstance(error, Stop) else "protocol-left-out"
                warn(code, f"The {name} protocol is left out. {error}".removesuffix(f" [{code}]"))
    if (theirs := results["ultralytics"]._table.rules).similarity_name != base.similarity_name:
        results["ultralytics-true-iou"] = under(replace(theirs, similarity=base.similarity))
    return ProtocolComparison(results, {name: _split_gap(coco, results[name]) for name in _EXPLAINED})


def _split_gap(coco: Evaluation, other: Evaluation) -> dict[str, float]:
    rules, goal, before = coco._table.rules, other._table.rules, coco.metrics["AP"]
    causes = {}
    for cause, fields in (
        _STEPS if goal.similarity == rules.similarity else _STEPS | _SIMILARITY_STEP
    ).items():
        changed = replace(rules, **{name: getattr(goal, name) for name in fields})
        after = before if changed == rules else score(coco._table.scope, changed).metrics["AP"]
        causes[cause] = after - before
        rules, before = changed, after
    return causes
