"""Check the error breakdown against tidecv and hotcoco, on a COCO truth and its results.

Crowds are removed and each image is cut to 100 detections, since the three tools treat both in their own
ways. tidecv is made to average the classes that have objects. docs/analysis.md lists what then differs.
"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import hotcoco
import tidecv
from benchmarking import OURS, print_table
from tidecv.ap import ClassedAPDataObject

import detectval as dv

TYPES = {
    "class": "Cls",
    "localisation": "Loc",
    "both": "Both",
    "duplicate": "Dupe",
    "background": "Bkg",
    "missed": "Miss",
}
CAP = 100
# tidecv's recall points are i / 100, ten of which differ from COCO's in the last bit.
TOLERANCES = {"tidecv": 1e-3, "hotcoco": 1e-12}

Breakdown = dict[str, tuple[int, float]]  # count and cost


def common_ground(truth: Path, results: Path) -> tuple[dict, list]:
    dataset, seen, kept = json.loads(truth.read_bytes()), Counter(), []
    dataset["annotations"] = [each for each in dataset["annotations"] if not each.get("iscrowd")]
    for each in sorted(json.loads(results.read_bytes()), key=lambda each: -each["score"]):
        seen[each["image_id"]] += 1
        if seen[each["image_id"]] <= CAP:
            kept.append(each)
    # Distinct scores, so that no tool's order of ties matters.
    return dataset, [each | {"score": 1 - rank / len(kept)} for rank, each in enumerate(kept)]


def by_us(truth: Path, results: Path) -> Breakdown:
    errors = dv.analysis.error_breakdown(dv.evaluate(truth, results, diagnose=False))
    return {name: (errors.counts[name], errors.costs[name]) for name in TYPES}


def by_hotcoco(truth: Path, results: Path) -> Breakdown:
    coco = hotcoco.COCO(str(truth))
    evaluation = hotcoco.COCOeval(coco, coco.load_res(str(results)), "bbox")
    evaluation.evaluate()
    errors = evaluation.tide_errors()
    return {name: (errors["counts"][short], errors["delta_ap"][short]) for name, short in TYPES.items()}


def mean_over_classes_with_objects(self: ClassedAPDataObject) -> float:
    aps = [each.get_ap() for each in self.objs.values() if each.num_gt_positives]
    return sum(aps) / len(aps)


def by_tidecv(dataset: dict, results: list) -> Breakdown:
    ClassedAPDataObject.get_mAP = mean_over_classes_with_objects
    truth, found = tidecv.Data("truth"), tidecv.Data("found")
    for image in dataset["images"]:
        truth.add_image(image["id"], "")
    for each in dataset["annotations"]:
        truth.add_ground_truth(each["image_id"], each["category_id"], each["bbox"])
    for each in results:
        found.add_detection(each["image_id"], each["category_id"], each["score"], each["bbox"])
    run = tidecv.TIDE().evaluate(truth, found, mode=tidecv.TIDE.BOX)
    costs = run.fix_main_errors()
    errors = {kind.short_name: (len(run.error_dict[kind]), cost / 100) for kind, cost in costs.items()}
    return {name: errors[short] for name, short in TYPES.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("results", type=Path)
    records = common_ground(**vars(parser.parse_args()))
    with TemporaryDirectory() as folder:
        paths = Path(folder, "truth.json"), Path(folder, "results.json")
        for path, content in zip(paths, records, strict=True):
            path.write_text(json.dumps(content))
        tools = {OURS: by_us(*paths), "tidecv": by_tidecv(*records), "hotcoco": by_hotcoco(*paths)}

    rows = [[name, *("{:,}, {:.6f}".format(*each[name]) for each in tools.values())] for name in TYPES]
    print_table(["count, cost", *tools], rows)
    for peer, tolerance in TOLERANCES.items():
        for name, (count, cost) in tools[peer].items():
            own_count, own_cost = tools[OURS][name]
            follows_another_rule = (peer, name) == ("hotcoco", "missed")
            if count != own_count or (abs(cost - own_cost) > tolerance and not follows_another_rule):
                raise SystemExit(f"{peer} differs on the type {name}")


if __name__ == "__main__":
    main()
