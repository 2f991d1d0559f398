"""Bit for bit with pycocotools."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detectval as dv
from detectval.detection._matching import entries
from scripts.make_workload import Size, generate
from tests.support.reference import COCO_KEYS, assert_same_arrays, pycocotools_eval, stats_of
from tests.support.scenes import awkward_pairs, columns_of


def evaluate(dataset, results, **options):
    return dv.evaluate(*columns_of(dataset, results), diagnose=False, **options)


@pytest.mark.parametrize(
    ("folder", "results"),
    [
        ("coco2014-100", "bbox_results.json"),
        ("coco2017-50", "results/yolox_nano.json"),
        ("coco2017-50", "results/yolov8n_int8.json"),
    ],
)
def test_real_data(data, folder, results):
    paths = data / folder / "instances.json", data / folder / results
    result, reference = dv.evaluate(*paths), pycocotools_eval(*paths)
    assert list(result.metrics) == COCO_KEYS
    assert stats_of(result.metrics) == reference.stats.tolist()
    assert_same_arrays(result, reference)
    cells = reference.eval["precision"][:, :, 0, 0, -1]
    assert result.per_class["person"].ap == cells[cells > -1].mean()


@settings(max_examples=300)
@given(awkward_pairs())
def test_awkward_input(pair):
    result, reference = evaluate(*pair), pycocotools_eval(*pair)
    assert stats_of(result.metrics) == reference.stats.tolist()
    assert_same_arrays(result, reference)


@settings(max_examples=150)
@given(
    awkward_pairs(),
    st.sampled_from([[0.0, 0.3], [1.0], [0.75, 0.25], np.linspace(0.05, 1, 20).tolist()]),
    st.sampled_from([[1], [2, 3], [1, 2, 3, 300]]),
    st.booleans(),
    st.data(),
)
def test_options(pair, thresholds, caps, agnostic, choices):
    def subset(records):
        return sorted(choices.draw(st.sets(st.sampled_from([each["id"] for each in records]), min_size=1)))

    images, classes = subset(pair[0]["images"]), subset(pair[0]["categories"])
    ranges = {"tiny": [0, 500], "exact": [1024, 1024], "rest": [500, 1e6]}
    result = evaluate(
        *pair,
        iou_thresholds=thresholds,
        max_detections=caps,
        area_ranges=ranges,
        images=images,
        classes=classes,
        class_agnostic=agnostic,
    )
    reference = pycocotools_eval(
        *pair,
        iouThrs=np.array(thresholds),
        maxDets=caps,
        areaRng=[[0, 1e10], *ranges.values()],
        imgIds=images,
        catIds=classes,
        useCats=int(not agnostic),
    )
    assert_same_arrays(result, reference)


@pytest.fixture(scope="module")
def shuffled():
    dataset, results = generate(Size(60, 4, 12, 150), seed=3, skill=1)
    results = [results[row] for row in np.random.default_rng(0).permutation(len(results))]
    for row, result in enumerate(results):  # scores that differ only past the bits that a sort key holds
        result["score"] = round(result["score"], 2) + row % 3 * 1e-15
    return dataset, results, pycocotools_eval(dataset, results)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_thread_count(shuffled, threads, monkeypatch):
    monkeypatch.setattr(entries, "_ROWS_PER_TASK", 500)
    result = evaluate(*shuffled[:2], threads=threads)
    assert stats_of(result.metrics) == shuffled[2].stats.tolist()
    assert_same_arrays(result, shuffled[2])


def test_text_image_ids_tie_in_text_order(shuffled):
    dataset, results, _ = shuffled

    def as_text(records, key):
        return [record | {key: str(record[key])} for record in records]

    dataset = dataset | {
        "images": as_text(dataset["images"], "id"),
        "annotations": as_text(dataset["annotations"], "image_id"),
    }
    assert_same_arrays(evaluate(dataset, results), pycocotools_eval(dataset, as_text(results, "image_id")))
