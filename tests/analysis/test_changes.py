"""Why two detectors differ."""

from collections import Counter

import numpy as np
import pytest

import detectval as dv
from detectval.analysis import compare
from tests.support.oracles import Verdicts, by_hand, iou, scene, scored

pytestmark = pytest.mark.may_warn("few-images", "rare-classes")


def changes_of(*results):
    return compare(*results, resamples=1).changes


@pytest.fixture(scope="module")
def case():
    records = [scene(3, images=30, skill=skill) for skill in (2, 1)]
    hits = [{each["partner"]: each for each in Verdicts(*pair).at(0)[0]} for pair in records]
    shown = [{id_ for id_, each in own.items() if each["score"] >= 0.4} for own in hits]
    return records, hits, shown, changes_of(*(scored(*pair, score_threshold=0.4) for pair in records))


def test_gains_and_losses_are_those_of_pycocotools(case):
    records, _, (before, after), changes = case
    assert (changes.gained, changes.lost, changes.both) == tuple(
        map(len, (after - before, before - after, before & after))
    )
    objects = Verdicts(*records[0]).objects

    def turnover(chosen):
        ids = {each["id"] for each in objects if chosen(each)}
        return len(ids), len(ids & after - before), len(ids & before - after)

    assert changes.per_class["class 1"] == turnover(lambda each: each["category_id"] == 1)
    assert changes.per_size["medium"] == turnover(lambda each: 32**2 <= each["area"] <= 96**2)


def test_shifts_are_over_the_objects_that_both_find(case):
    records, (old, new), (before, after), changes = case
    ids = sorted(old.keys() & new.keys() & (before | after))
    boxes = [np.array([own[id_]["bbox"] for id_ in ids]) for own in (old, new)]
    scores = np.array([new[id_]["score"] - old[id_]["score"] for id_ in ids])
    objects = records[0][0]["annotations"]
    fit = np.mean([iou(new[id_], objects[id_ - 1]) - iou(old[id_], objects[id_ - 1]) for id_ in ids])
    centres = [each[:, :2] + each[:, 2:] / 2 for each in boxes]
    growth = (boxes[1][:, 2:] / boxes[0][:, 2:] - 1).mean(axis=0)
    assert changes.shift == pytest.approx(
        (len(ids), scores.mean(), abs(scores).mean(), fit, *(centres[1] - centres[0]).mean(axis=0), *growth)
    )


def test_error_types_are_counted_at_the_threshold_and_cost_over_all_scores(case):
    records, _, _, changes = case
    for side, (dataset, results) in enumerate(records):
        counts = Verdicts(dataset, [each for each in results if each["score"] >= 0.4]).tide()[0]
        assert Counter({name: each[side] for name, each in changes.errors.items()}) == counts
        costs = {name: each[2 + side] for name, each in changes.errors.items()}
        assert costs == pytest.approx(Verdicts(dataset, results).tide()[1], abs=1e-12)


def test_the_most_different_images_come_first(case):
    records, _, (before, after), changes = case
    objects = records[0][0]["annotations"]
    distance = Counter(objects[id_ - 1]["image_id"] for id_ in before ^ after)
    old, new = (Counter(each["image_id"] for each in Verdicts(*pair).at(0.4)[1]) for pair in records)
    distance += (old - new) + (new - old)
    assert [distance[each.image.id] for each in changes.images] == [n for _, n in distance.most_common(8)]
    for each in changes.images:
        lost = [objects[id_ - 1] for id_ in before - after]
        expected = {tuple(own["bbox"]) for own in lost if own["image_id"] == each.image.id}
        assert {box.xywh for box in each.lost} == expected


def test_each_lost_object_is_put_down_to_one_cause():
    boxes = [[100 * place, 0, 100 * place + 10, 10] for place in range(4)]
    objects = [(0, box) for box in boxes]
    worse = [(0, boxes[0], 0.1), (1, boxes[1], 0.9), (0, boxes[1], 0.1), (0, [200, 0, 210, 3], 0.9)]
    changes = changes_of(by_hand(objects, [(0, box, 0.9) for box in boxes]), by_hand(objects, worse))
    assert changes.lost_to == {"low_score": 1, "class": 1, "localisation": 1, "missed": 1}
    assert "never reaches a recall of 1.000" in changes.summary


def test_a_new_threshold_wins_back_scores_that_only_shrank():
    dataset, results = scene(0, images=30)
    halved = [each | {"score": each["score"] / 2} for each in results]
    changes = changes_of(scored(dataset, results), scored(dataset, halved))
    lowest_hit = min(each["score"] for each in Verdicts(dataset, results).at(0.25)[0])
    assert (changes.gained, changes.lost_to["low_score"]) == (0, changes.lost)
    assert changes.rethreshold.other_at_recall.score_threshold == lowest_hit / 2
    assert "A new threshold wins the loss back" in changes.summary


def test_the_threshold_in_the_summary_keeps_the_detection_that_it_was_taken_from():
    box = [0, 0, 10, 10]
    changes = changes_of(*(by_hand([(0, box)], [(0, box, score)]) for score in (0.9, 0.1996789)))
    assert "from score 0.19967 up it has recall 1.000" in changes.summary


def test_no_threshold_wins_back_worse_boxes(case):
    assert not case[-1].rethreshold.wins_back
    assert "No threshold wins" in case[-1].summary


def test_the_order_of_the_truths_rows_makes_no_difference():
    dataset, results = scene(0)
    backwards = dataset | {"annotations": dataset["annotations"][::-1]}
    changes = changes_of(scored(dataset, results), scored(backwards, results))
    assert (changes.gained, changes.lost, changes.images, changes.shift.score_spread) == (0, 0, (), 0)


def test_a_warning_names_the_detector_that_it_is_about():
    dataset, results = scene(0, images=40)
    good = scored(dataset, results)
    empty = dv.Detections([], [], [], [])
    with pytest.warns(dv.DetectvalWarning, match="^exp2/found.json") as heard:
        comparison = dv.analysis.compare_models(
            good.truth,
            {"exp1/found.json": good.detections, "exp2/found.json": empty},
            resamples=1,
            accept="partial-results",
        )
    assert [each.message for each in comparison.warnings] == [str(each.message) for each in heard]
