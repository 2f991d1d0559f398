import pytest

import detectval as dv
from detectval.analysis import read_tags, slices
from tests.support.datasets import coco, write
from tests.support.oracles import PROTOCOLS, Verdicts, scene, scored
from tests.support.reference import pycocotools_eval, stats_of


def with_fields(folder, **fields):
    dataset, results = scene(0, images=len(next(iter(fields.values()))))
    for name, values in fields.items():
        for image, value in zip(dataset["images"], values, strict=True):
            image[name] = value
    write(folder, {"truth.json": dataset, "found.json": results})
    return dataset, results, dv.evaluate(folder / "truth.json", folder / "found.json", diagnose=False)


def sizes(result, field):
    return {name: each.images for name, each in slices(result, by=field).per_slice.items()}


def test_a_slice_equals_pycocotools_on_its_images(tmp_path):
    dataset, results, result = with_fields(tmp_path, weather=["rain", "sun", "sun"] * 4)
    ours, rainy = slices(result, by="weather").per_slice["weather=rain"], [1, 4, 7, 10]
    assert stats_of(ours.metrics) == pytest.approx(pycocotools_eval(dataset, results, imgIds=rainy).stats)
    counts = [sum(each["image_id"] in rainy for each in part) for part in Verdicts(dataset, results).at(0.25)]
    assert [ours.counts.tp, ours.counts.fp, ours.counts.fn] == counts


def test_the_baseline_is_over_the_classes_that_the_slice_has():
    dataset, results = scene(0, classes=8)
    present = {
        each["category_id"] for each in dataset["annotations"] if each["image_id"] < 3 and not each["iscrowd"]
    }
    assert 0 < len(present) < 8
    expected = pycocotools_eval(dataset, results, catIds=sorted(present)).stats[0]
    ours = slices(scored(dataset, results), tags={"two": [1, 2]}).per_slice["two"]
    assert ours.baseline_ap == pytest.approx(expected)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_many_overlapping_slices_equal_scoring_each_apart(protocol):
    records = scene(2, images=140, digits=1)
    tags = {str(first): range(first, min(first + 9, 141)) for first in range(1, 141)}
    ours = slices(scored(*records, protocol=protocol), tags=tags).per_slice
    for name in ("1", "128", "129", "138"):
        expected = scored(*records, protocol=protocol, images=tags[name]).metrics
        assert ours[name].metrics == pytest.approx(
            {key: expected[key] for key in ours[name].metrics}, nan_ok=True
        )


def test_lists_gaps_and_mixed_values(tmp_path):
    *_, result = with_fields(tmp_path, kind=[["a", "b"], "a", None, "", [], 10, 2.0, "2", True])
    expected = {"2": 2, "10": 1, "(none)": 3, "True": 1, "a": 2, "b": 1}
    assert sizes(result, "kind") == {f"kind={name}": count for name, count in expected.items()}


def test_many_numbers_are_cut_at_their_quartiles(tmp_path):
    *_, result = with_fields(tmp_path, hour=range(24))
    assert sizes(result, "hour") == dict.fromkeys(
        ["hour=0..5", "hour=6..11", "hour=12..17", "hour=18..23"], 6
    )


def test_unknown_fields_and_images_are_named(tmp_path):
    *_, result = with_fields(tmp_path, weather=["rain"] * 3)
    with pytest.raises(dv.InputError, match="no field 'wether'; they have weather"):
        slices(result, by="wether")
    with pytest.raises(dv.InputError, match="no image 99"):
        slices(result, tags={"night": [99]})


def tags_of(folder, text):
    files = {7: "day/a.jpg", 8: "day/b.jpg", 9: "night/b.jpg", 10: "0007.jpg"}
    write(folder, {"truth.json": coco(files, {1: "cat"}), "tags.csv": text})
    return read_tags(folder / "tags.csv", dv.io.read_ground_truth(folder / "truth.json"))


@pytest.mark.parametrize(
    "text",
    [
        "image_id,tag\n7,blur\n7,雨\n9,雨\n",
        '\ufeffImage ID;Tags\r\n7.0;"blur, 雨"\r\n9.0;雨\r\n8.0;\r\n',
        "id,file_name,tags\n1,a.jpg,blur|雨\n2,night/b.jpg,雨\n",
        "image,tags\nC:\\data\\a.png,\"['blur', '雨']\"\nnight\\b.jpg,['雨']\n",
        "path,tags\n/data/day/a.jpg,blur|雨\n/data/night/b.jpg,雨\n",
    ],
)
def test_tags_as_people_write_them(tmp_path, text):
    assert tags_of(tmp_path, text) == {"blur": [7], "雨": [7, 9]}


def test_two_encodings_of_an_accent_are_one_tag(tmp_path):
    assert tags_of(tmp_path, "image_id,tag\n7,caf\u00e9\n8,cafe\u0301\n") == {"caf\u00e9": [7, 8]}


@pytest.mark.parametrize("other", ["RAIN", "rain.", "ｒａｉｎ"])
def test_look_alike_tags_stay_apart_with_a_warning(tmp_path, other):
    with pytest.warns(dv.errors.DetectvalWarning, match="scored apart"):
        assert tags_of(tmp_path, f"image_id,tag\n7,rain\n8,{other}\n") == {"rain": [7], other: [8]}


def test_other_columns_become_name_and_value(tmp_path):
    tags = tags_of(tmp_path, "file_name,camera,lane\n0007,007,1\na,7,\n")
    assert tags == {"camera=007": [10], "camera=7": [7], "lane=1": [10]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file_name,tag\nb.jpg,x\n", "any of 2 images"),
        ("image_id,tag\n7,x\n70,x\n", "'70' is not an image"),
        ("picture,tag\na.jpg,x\n", "needs a column"),
        ("image_id,tag\n7,\n", "no tags"),
    ],
)
def test_doubtful_tags_are_refused(tmp_path, text, cause):
    with pytest.raises(dv.InputError, match=cause):
        tags_of(tmp_path, text)
