"""Ids and areas as other tools write them."""

import json

import numpy as np
import pytest

import detectval as dv
from tests.support.diagnosis import answers, findings
from tests.support.reference import assert_same_arrays, pycocotools_eval

BOX = [0, 0, 50, 50]


def tied_scene(image_ids):
    """An object in each image. The first image has a hit and the others a false alarm, at one score."""
    dataset = {
        "images": [{"id": id_} for id_ in image_ids],
        "categories": [{"id": 1, "name": "dog"}],
        "annotations": [
            {"id": row, "image_id": id_, "category_id": 1, "bbox": BOX, "area": 2500, "iscrowd": 0}
            for row, id_ in enumerate(image_ids, 1)
        ],
    }
    results = [
        {"image_id": id_, "category_id": 1, "bbox": [90, 90, 9, 9] if row else BOX, "score": 0.5}
        for row, id_ in enumerate(image_ids)
    ]
    return dataset, results


@pytest.fixture
def saved(tmp_path):
    def save(dataset, results):
        paths = tmp_path / "gt.json", tmp_path / "dt.json"
        for path, content in zip(paths, (dataset, results), strict=True):
            path.write_text(json.dumps(content))
        return paths

    return save


@pytest.mark.parametrize("field", ["image_id", "category_id"])
@pytest.mark.parametrize("side", ["annotations", "results"])
def test_ids_saved_from_a_column_of_floats_as_text(saved, field, side):
    dataset, results = tied_scene([1, 2])
    reference = pycocotools_eval(dataset, results)
    for record in results if side == "results" else dataset[side]:
        record[field] = f"{record[field]}.0"
    assert_same_arrays(dv.evaluate(*saved(dataset, results), diagnose=False), reference)


@pytest.mark.parametrize(
    ("areas", "protocol", "replaced"),
    [
        ([-1, 2500, 2500], "coco", True),
        ([0, 0, 0], "coco", True),
        ([0, 2500, 2500], "coco", False),
        ([-1, -1, -1], "voc12", True),
    ],
)
def test_placeholders_for_the_area_are_replaced(cli, saved, areas, protocol, replaced):
    dataset, results = tied_scene([1, 2, 3])
    for annotation, area in zip(dataset["annotations"], areas, strict=True):
        annotation["area"] = area
    outcome = cli("eval", *saved(dataset, results), "--protocol", protocol, "--json")
    assert ("areas" in answers(outcome.document)) == replaced


def test_the_same_boxes_on_other_images_are_another_truth():
    first, second = (
        dv.evaluate(dv.GroundTruth([BOX], [1], [image]), dv.Detections([BOX], [0.5], [1], [image]))
        for image in (1, 2)
    )
    with pytest.raises(dv.InputError, match="different objects"):
        dv.analysis.compare(first, second)


@pytest.mark.frameworks
def test_options_may_be_tensors():
    import torch

    truth, found = dv.GroundTruth([BOX, BOX], [1, 2], [1, 1]), dv.Detections([BOX], [0.5], [1], [1])
    result = dv.evaluate(truth, found, classes=list(torch.tensor([1])), diagnose=False)
    np.testing.assert_allclose(result.metrics["AP"], 1)
    for k in (torch.tensor([2]), torch.tensor(2), [torch.tensor(2)]):
        assert dv.ranking.evaluate([1, 0], [0.9, 0.1], [1, 1], k=k).metrics["precision@2"] == 0.5


@pytest.mark.parametrize(
    "value", ["[" * 100_000 + "]" * 100_000, r'"\ud800"'], ids=["deep", "half a character"]
)
@pytest.mark.parametrize(
    ("side", "field"), [("results", "score"), ("annotations", "area"), ("images", "width")]
)
def test_a_damaged_first_record_is_bad_input(saved, value, side, field):
    dataset, results = tied_scene([1, 2])
    (results if side == "results" else dataset[side])[0][field] = "here"
    paths = saved(dataset, results)
    for path in paths:
        path.write_text(path.read_text().replace('"here"', value))
    with pytest.raises(dv.InputError, match=r"[gd]t\.json"):
        dv.evaluate(*paths)


@pytest.mark.parametrize(("iscrowd", "warned"), [(0, True), (1, False)])
def test_ignore_flags_are_reported_unless_on_a_crowd(saved, iscrowd, warned):
    dataset, results = tied_scene([1, 2])
    dataset["annotations"][1].update(ignore=1, iscrowd=iscrowd)
    assert ("ignore-flags" in findings(*saved(dataset, results))) == warned


def test_real_boxes_of_class_minus_one_are_scored_with_a_warning():
    truth = dv.GroundTruth([BOX, [60, 60, 90, 90]], class_ids=[0, -1], image_ids=1)
    found = dv.Detections([BOX], scores=[0.9], class_ids=0, image_ids=1)
    with pytest.warns(dv.DetectvalWarning) as caught:
        result = dv.evaluate(truth, found)
    assert [each.message.code for each in caught] == ["padding-rows"]
    assert result.metrics["AP"] == pytest.approx(0.5)  # one of the two classes is found
