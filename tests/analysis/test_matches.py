"""The table of matches, and the search for each detection's neighbours that it rests on."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pycocotools import mask

import detectval as dv
from detectval.analysis import matches
from detectval.analysis._inspection import Inspection
from detectval.analysis._thresholds import threshold_readout
from tests.support.oracles import Verdicts, by_hand, iou, scene, scored


@pytest.mark.parametrize(("cut", "threshold"), [(0, 0.5), (0.3, 0.5), (0.3, 0.62)])
def test_every_row_agrees_with_pycocotools(cut, threshold):
    dataset, results = scene(1, images=25)
    results = [each | {"row": row} for row, each in enumerate(results)]
    table = pd.DataFrame(matches(scored(dataset, results), threshold, cut))
    kept = [each for each in results if each["score"] >= cut]
    verdicts = Verdicts(dataset, kept, threshold)
    hits, alarms, missed = verdicts.at(cut)
    listed = table[table.outcome != "miss"].set_index("detection")
    assert listed.index.tolist() == [each["row"] for each in kept]
    assert listed[["image_id", "class_name", "score", "x", "y", "width", "height"]].values.tolist() == [
        [each["image_id"], f"class {each['category_id']}", each["score"], *each["bbox"]] for each in kept
    ]
    for each in hits:
        row, partner = listed.loc[each["row"]], dataset["annotations"][each["partner"] - 1]
        assert (row.outcome, row.error, row.object) == ("hit", "", each["partner"] - 1)
        assert row.similarity == iou(each, partner)
    for each in alarms:
        row, (kind, _) = listed.loc[each["row"]], verdicts.error_of(each)
        assert (row.outcome, row.error) == ("false_alarm", kind)
        overlap, about = verdicts.nearest(each, same_class=kind in ("localisation", "duplicate"))
        if kind == "background":
            assert (row.object, row.object_class_name, np.isnan(row.similarity)) == (-1, "", True)
        else:
            assert (row.object, row.similarity) == (about["id"] - 1, overlap)
            assert row.object_class_name == f"class {about['category_id']}"
    assert (listed.outcome == "ignored").sum() == len(kept) - len(hits) - len(alarms) > 0
    misses = table[table.outcome == "miss"]
    assert misses.object.tolist() == [each["id"] - 1 for each in missed]
    assert (misses.detection == -1).all()
    assert misses[["score", "similarity"]].isna().all(axis=None)
    assert Counter(table.error[table.error != ""]) == verdicts.tide()[0]


def test_the_thresholds_default_to_the_evaluations():
    result = scored(*scene(0), score_threshold=0.6, iou_thresholds=0.3)
    outcomes, point = Counter(matches(result)["outcome"]), result.operating_point()
    assert [outcomes[name] for name in ("hit", "false_alarm", "miss")] == [point.tp, point.fp, point.fn]


def test_what_the_protocol_drops_is_ignored_and_what_was_not_asked_about_is_absent():
    box = [0, 0, 10, 10]
    truth = dv.GroundTruth([box] * 2, [0, 1], ["a", "b"], classes=["cat", "dog"])
    found = dv.Detections([box] * 4, [0.9, 0.8, 0.7, 0.6], [0, 0, 7, 1], ["a", "a", "a", "b"])

    def rows(**options):
        table = matches(dv.evaluate(truth, found, max_detections=[1], diagnose=False, **options))
        return list(zip(table["image_id"], table["class_name"], table["outcome"], strict=True))

    first = [("a", "cat", "hit"), ("a", "cat", "ignored"), ("a", "7", "ignored")]
    assert rows() == [*first, ("b", "dog", "hit")]
    assert rows(images=["a"]) == first
    assert rows(classes=["dog"]) == [("b", "dog", "hit")]


def test_no_rows_still_make_a_table():
    result = dv.evaluate(dv.GroundTruth([], [], []), dv.Detections([], [], [], []), diagnose=False)
    assert pd.DataFrame(matches(result)).shape == (0, 14)


def test_an_object_knows_the_scores_of_its_hit_and_of_its_best_confusion():
    here, there = [0, 0, 10, 10], [50, 0, 60, 10]
    found = [(0, here, 0.2), (1, here, 0.5), (1, here, 0.7), (0, [50, 0, 60, 3], 0.4)]
    inspection = Inspection(by_hand([(0, here), (0, there)], found))
    objects = inspection.objects
    assert (objects.hit_by.tolist(), objects.found_at.tolist()) == ([0, -1], [0.2, -np.inf])
    assert (objects.nearly_found_by.tolist(), objects.nearly_found_at.tolist()) == ([2, 3], [0.7, 0.4])
    # Columns: the matrix's row and column, the detection and the object. The background is 2.
    assert np.column_stack(inspection.confusions(0.6)).tolist() == [[0, 1, 2, 0], [0, 2, -1, 1]]
    assert [0, 0, 0, 0] in np.column_stack(inspection.confusions(0.1)).tolist()


def test_the_readout_has_each_class_at_each_score():
    records = scene(2, digits=1)
    readout, verdicts = threshold_readout(scored(*records)), Verdicts(*records)
    for column in (0, 30, 35, 100):
        for counts, kept in zip((readout.tp, readout.fp), verdicts.at(column / 100), strict=False):
            assert Counter(dict(enumerate(counts[:, column]))) == Counter(
                each["category_id"] for each in kept
            )


@pytest.mark.parametrize(("side", "span"), [(30, 2000), (400, 300)], ids=["sparse", "several buffers"])
def test_a_crowded_image_loses_no_neighbour(side, span):
    random = np.random.default_rng(0)
    objects, found = (
        np.hstack([random.uniform(0, span, (900, 2)), random.uniform(5, side, (900, 2))]) for _ in range(2)
    )
    objects[0] = [-5, 0, span, 40]  # it stays within reach while the sweep passes all the others
    truth = dv.GroundTruth(objects, 0, 0, box_format="xywh", classes=["a", "b"])
    detections = dv.Detections(found, random.random(900), 1, 0, box_format="xywh")
    table = matches(dv.evaluate(truth, detections, max_detections=900, diagnose=False), score_threshold=0)
    ious = mask.iou(found, objects, [0] * 900)
    expected = np.where(ious.max(axis=1) > 0.1, ious.argmax(axis=1), -1)
    assert table["object"][:900].tolist() == expected.tolist()
