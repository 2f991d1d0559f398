"""The analyses by brute force: plain loops over COCO records, with pycocotools to match and to score."""

from collections import Counter

import numpy as np
from pycocotools import mask

import detectval as dv
from tests.support.reference import pycocotools_eval
from tests.support.scenes import columns_of

PROTOCOLS = ["coco", "voc07", "voc12", "ultralytics", "ultralytics-8.3"]


def scene(seed, *, images=12, classes=3, crowds=0.1, skill=1.0, digits=None):
    """A dataset, which `skill` has no effect on, and results with every type of error.

    Images are independent of one another. Scores tie if they are rounded to few `digits`.
    """
    world, detector = np.random.default_rng([seed, 0]), np.random.default_rng([seed, round(1000 * skill)])
    annotations, results = [], []

    def anywhere(random):
        return np.concatenate(
            [random.uniform(0, 200, 2), random.uniform(15, 130) * random.uniform(0.8, 1.2, 2)]
        )

    def detect(image, label, box, score):
        score = score if digits is None else round(score, digits)
        results.append({"image_id": image, "category_id": label, "bbox": box.tolist(), "score": score})

    for image in range(1, images + 1):
        for _ in range(world.poisson(3)):
            box, label = anywhere(world), int(world.integers(classes))
            place = {"id": len(annotations) + 1, "image_id": image, "category_id": label}
            crowd = int(world.random() < crowds)
            annotations.append(place | {"bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": crowd})
            for _ in range(detector.integers(4)):
                error = detector.uniform(0, 0.3) / skill
                guess = label if detector.random() < 0.75 else int(detector.integers(classes))
                near = np.abs(box + detector.normal(0, error, 4) * np.tile(box[2:], 2))
                detect(image, guess, near, detector.random() ** (0.3 + 5 * error))
        for _ in range(detector.poisson(2)):
            detect(image, int(detector.integers(classes)), anywhere(detector), 0.8 * detector.random() ** 2)
    dataset = {
        "images": [{"id": image} for image in range(1, images + 1)],
        "categories": [{"id": label, "name": f"class {label}"} for label in range(classes)],
        "annotations": annotations,
    }
    return dataset, results


def scored(dataset, results, **options):
    return dv.evaluate(*columns_of(dataset, results), diagnose=False, **options)


def by_hand(objects, detections, **options):
    """One image, from (class, xyxy) objects and (class, xyxy, score) detections."""
    labels, boxes = zip(*objects, strict=True)
    guesses, found, scores = zip(*detections, strict=True)
    truth = dv.GroundTruth(boxes, labels, [0] * len(boxes), box_format="xyxy", classes=["cat", "dog"])
    found = dv.Detections(found, scores, guesses, [0] * len(found), box_format="xyxy")
    return dv.evaluate(truth, found, diagnose=False, **options)


def duplicated(dataset, results, copies):
    """The records with `copies[id]` real copies of each image, next to one another."""
    room = max(copies.values()) + 1

    def repeat(records, key):
        originals = [(each, copy) for each in records for copy in range(copies[each[key]])]
        originals.sort(key=lambda pair: (pair[0][key], pair[1]))
        return [each | {key: each[key] * room + copy} for each, copy in originals]

    annotations = [
        each | {"id": row + 1} for row, each in enumerate(repeat(dataset["annotations"], "image_id"))
    ]
    return dataset | {"images": repeat(dataset["images"], "id"), "annotations": annotations}, repeat(
        results, "image_id"
    )


def iou(one, other):
    return mask.iou([one["bbox"]], [other["bbox"]], [0]).item()


class Verdicts:
    """What pycocotools makes of each record at one IoU threshold. Detections are listed best first."""

    def __init__(self, dataset, results, threshold=0.5):
        self.dataset, self.threshold = dataset, threshold
        self.evaluation = self._evaluate(dataset["annotations"], results)
        self.objects = [each for each in dataset["annotations"] if not each["iscrowd"]]
        self.detections = []
        for cell in filter(None, self.evaluation.evalImgs):
            for id_, partner, ignored in zip(
                cell["dtIds"], cell["dtMatches"][0], cell["dtIgnore"][0], strict=True
            ):
                if not ignored:
                    self.detections.append(results[id_ - 1] | {"partner": int(partner)})
        self.detections.sort(key=lambda each: -each["score"])

    def _evaluate(self, annotations, results):
        one_lane = {"areaRng": [[0, 1e10]], "areaRngLbl": ["all"], "maxDets": [100]}
        dataset = self.dataset | {"annotations": annotations}
        return pycocotools_eval(dataset, results, iouThrs=np.array([self.threshold]), **one_lane)

    def at(self, cut):
        """Hits, false alarms and missed objects."""
        kept = [each for each in self.detections if each["score"] >= cut]
        found = {each["partner"] for each in kept}
        return (
            [each for each in kept if each["partner"]],
            [each for each in kept if not each["partner"]],
            [each for each in self.objects if each["id"] not in found],
        )

    def nearest(self, detection, *, same_class, among=None):
        """The best IoU, and its object."""
        rivals = [
            (iou(detection, each), each)
            for each in (self.objects if among is None else among)
            if each["image_id"] == detection["image_id"]
            and (each["category_id"] == detection["category_id"]) == same_class
        ]
        return max(rivals, key=lambda pair: pair[0], default=(0, None))

    def confusion(self, cut):
        hits, alarms, missed = self.at(cut)
        matrix = np.zeros((len(self.dataset["categories"]) + 1,) * 2, int)
        for each in hits:
            matrix[each["category_id"], each["category_id"]] += 1
        for each in alarms:
            overlap, other = self.nearest(each, same_class=False, among=missed)
            if overlap >= self.threshold:
                missed.remove(other)
            matrix[other["category_id"] if overlap >= self.threshold else -1, each["category_id"]] += 1
        for each in missed:
            matrix[each["category_id"], -1] += 1
        return matrix

    def error_of(self, alarm):
        """Its type, and the object that it was meant for."""
        (own, mine), (other, theirs) = (self.nearest(alarm, same_class=same) for same in (True, False))
        if 0.1 <= own < self.threshold:
            return "localisation", mine
        if other >= self.threshold:
            return "class", theirs
        if own >= self.threshold:
            return "duplicate", None
        return "background" if max(own, other) <= 0.1 else "both", None

    def tide(self):
        """Counts and costs, from really correcting the records and scoring them again."""
        hits, alarms, unfound = self.at(-np.inf)
        types, repairs, missed = [], [], list(unfound)
        for alarm in alarms:
            kind, aim = self.error_of(alarm)
            types.append(kind)
            if aim in missed:
                missed.remove(aim)
                repairs.append((kind, alarm | {"partner": aim["id"], "category_id": aim["category_id"]}))
        base = self._ap(hits + alarms)
        costs = {}
        for name in ("class", "localisation", "both", "duplicate", "background"):
            left = [alarm for alarm, kind in zip(alarms, types, strict=True) if kind != name]
            costs[name] = self._ap(hits + left + [each for kind, each in repairs if kind == name]) - base
        costs["missed"] = self._ap(hits + alarms, missed) - base
        special = self._ap(hits) - base, self._ap(hits + alarms, unfound) - base
        return Counter(types, missed=len(missed)), costs, special

    def _ap(self, detections, forgiven=()):
        """With objects set apart, and each detection on its partner or on none, no fix has side effects."""

        def box_of(id_):
            return [20 * id_, 0, 10, 10]

        objects = [each | {"bbox": box_of(each["id"])} for each in self.objects if each not in forgiven]
        evaluation = self._evaluate(
            objects, [each | {"bbox": box_of(each["partner"])} for each in detections]
        )
        cells = evaluation.eval["precision"]
        return cells[cells > -1].mean()
