"""All protocols side by side, and why COCO's AP and Ultralytics' differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from detectval._document import document
from detectval._files import PathLike
from detectval.data import Detections, GroundTruth
from detectval.detection._evaluate import evaluate, score
from detectval.detection._evaluation import Evaluation
from detectval.detection._protocols import PROTOCOLS, rules_for
from detectval.errors import InputError, Notice

_RULE_OPTIONS = ("iou_thresholds", "area_ranges", "max_detections", "class_agnostic")

# From COCO's rules to Ultralytics', one cause at a time: the rules that each step changes.
_STEPS = {
    "crowds": ("crowds", "area_ranges"),
    "repeated_labels": ("repeated_objects",),
    "detection_cap": ("max_detections", "cap_per"),
    "matching": ("matching", "iou_ties"),
    "interpolation": ("interpolation",),
}


@dataclass(frozen=True, eq=False)
class ProtocolComparison:
    """`gaps[protocol][cause]` is what that cause adds to COCO's AP on the way to that protocol's.

    The causes sum to the whole gap. They interact a little, so the split depends on their order.
    """

    results: Mapping[str, Evaluation]
    gaps: Mapping[str, Mapping[str, float]]

    @property
    def metrics(self) -> dict[str, float]:
        """COCO's metrics, and each other protocol's headline as `AP_<protocol>`."""
        others = {f"AP_{name}": each.metrics["AP"] for name, each in self.results.items() if name != "coco"}
        return self.results["coco"].metrics | others

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.results["coco"].warnings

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
        )

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={each.metrics['AP']:.3f}" for name, each in self.results.items())
        return f"ProtocolComparison({shown})"


def compare_protocols(
    truth: GroundTruth | PathLike, detections: Detections | PathLike, **options: Any
) -> ProtocolComparison:
    """Score under every protocol. The options are those of `evaluate`, and hold for all of them."""
    if options.get("iou_type", "bbox") != "bbox":
        raise InputError("protocols are compared on boxes; masks and keypoints have only COCO's")
    coco = evaluate(truth, detections, protocol="coco", **options)
    changes = {name: options[name] for name in _RULE_OPTIONS if name in options}
    results = {"coco": coco}
    for name in PROTOCOLS.keys() - results.keys():
        bare = score(coco._table.scope, rules_for(name, **changes), options.get("threads"))
        results[name] = replace(bare, score_threshold=coco.score_threshold, _subsets=coco._subsets)
    gaps = {name: _split_gap(coco, results[name]) for name in PROTOCOLS if name.startswith("ultralytics")}
    return ProtocolComparison({name: results[name] for name in PROTOCOLS}, gaps)


def _split_gap(coco: Evaluation, other: Evaluation) -> dict[str, float]:
    rules, before = coco._table.rules, coco.metrics["AP"]
    causes = {}
    for cause, fields in _STEPS.items():
        changed = replace(rules, **{name: getattr(other._table.rules, name) for name in fields})
        after = before if changed == rules else score(coco._table.scope, changed).metrics["AP"]
        causes[cause] = after - before
        rules, before = changed, after
    return causes
