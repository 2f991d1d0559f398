import subprocess
import sys

import pytest

import detectval as dv
from detectval.io import read_detections, read_ground_truth
from tests.support.datasets import coco, codes, result, voc, write
from tests.support.diagnosis import answers

IMAGES = {1: "2.jpg", 2: "1.jpg", 3: "größe.v2.jpg"}
CLASSES = {7: "dog", 3: "cat"}
SCORED = ([10, 20, 30, 40], {"score": 0.5})
ROW = "0 .5 .5 .2 .2 .9"


@pytest.fixture
def join(tmp_path):
    def read(found, images=IMAGES, classes=CLASSES, truth=None, **options):
        if truth is None:
            truth = read_ground_truth(write(tmp_path, {"t.json": coco(images, classes)}) / "t.json")
        if isinstance(found, dict) and "annotations" not in found:
            return read_detections(write(tmp_path / "found", found), truth, **options)
        return read_detections(write(tmp_path, {"r.json": found}) / "r.json", truth, **options)

    return read


def test_results_are_taken_as_given(join):
    found = join([result(2, 0), result(1, 99)])
    assert (found.image_ids.tolist(), found.class_ids.tolist(), codes(found)) == ([2, 1], [0, 99], [])


def test_an_unknown_image_is_named_with_its_record(join):
    with pytest.raises(dv.InputError, match=r"r\.json: record 2: the image 4077 is not"):
        join([result(1, 7), result(1, 7), result(4077, 7)])


@pytest.mark.parametrize("name", ["größe.v2", "GRÖßE.v2.PNG", "C:\\photos\\gro\u0308ße.v2.jpg"])
def test_an_id_may_be_a_file_name(join, name):
    found = join([result(name, 7)])
    assert (found.image_ids.tolist(), codes(found)) == ([3], [])


def test_numbers_that_are_only_stems_set_the_ids_aside(join):
    found = join([result(139, 7)], images={1: "000139.jpg"})
    assert (found.image_ids.tolist(), answers(found)["join-images"][0]) == ([1], "file-name")


def test_files_join_by_name_before_id(join):
    assert join({"1.txt": ROW}).image_ids.tolist() == [2]
    assert join({"1.txt": ROW}, images={1: "a.jpg"}).image_ids.tolist() == [1]


def test_folders_tell_equal_stems_apart(join):
    images = {1: "day/0.jpg", 2: "night/0.jpg"}
    assert join({"night/0.txt": ROW}, images).image_ids.tolist() == [2]
    with pytest.raises(dv.InputError, match=r"could be the truth's 'day/0\.jpg' or"):
        join({"0.txt": ROW}, images)


def test_two_files_cannot_be_about_one_image(join):
    with pytest.raises(dv.InputError, match="would both be"):
        join({"day/1.txt": ROW, "night/1.txt": ROW})


def test_a_dataset_with_its_own_ids(join):
    found = join(coco({1: "1.jpg", 2: "2.jpg"}, {3: "Dog", 7: "cat"}, [(1, 3, *SCORED), (2, 7, *SCORED)]))
    assert (found.image_ids.tolist(), found.class_ids.tolist()) == ([2, 1], [7, 3])
    assert answers(found)["join-images"] == ("file-name", "evidence")


@pytest.mark.may_warn("file-names-differ")
def test_a_dataset_of_renamed_files_joins_by_id(join):
    renamed = coco({1: "x.jpg"}, CLASSES, [(1, 3, *SCORED)])
    with pytest.raises(dv.Stop, match="file names differ"):
        join(renamed)
    found = join(renamed, accept="file-names-differ")
    assert (found.image_ids.tolist(), codes(found)) == ([1], ["file-names-differ"])


def test_ids_do_not_cover_for_a_file_that_the_truth_lacks(join):
    with pytest.raises(dv.InputError, match=r"annotations\[1\]: the image 2 \(x\.jpg\)"):
        join(coco({1: "1.jpg", 2: "x.jpg"}, CLASSES, [(1, 3, *SCORED), (2, 3, *SCORED)]))


@pytest.mark.parametrize(
    ("numbers", "options"),
    [
        ([3, 7], {"class_ids": "id"}),
        (["3", "7"], {}),
        ([0, 1], {"class_ids": "index"}),
        (["1", "2"], {"class_ids": "index+1"}),
        ([1, 0], {"names": ["dog", "cat"]}),
        ([2, 1], {"names": ["dog", "cat"], "class_ids": "index+1"}),
        ([20, 10], {"names": {10: "dog", 20: "cat"}}),
        ([3, 7], {"names": ["dog", "cat"], "class_ids": "id"}),
        (["cat", "dog"], {}),
    ],
)
def test_ways_to_number_classes(join, numbers, options):
    found = join([result(1, number) for number in numbers], **options)
    assert (found.class_ids.tolist(), codes(found)) == ([3, 7], [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.names", "dog\ncat\n"),
        ("a.txt", "1: cat\n0: dog\n"),
        ("a.yaml", "names: [dog, cat]"),
        ("a.json", coco({}, {0: "dog", 1: "cat"})),
    ],
)
def test_files_of_names(join, tmp_path, name, content):
    assert join([result(1, 0)], names=write(tmp_path, {name: content}) / name).class_ids.tolist() == [7]


def test_yolo_rows_hold_positions(join):
    assert join({"1.txt": ROW}).class_ids.tolist() == [3]
    assert join({"1.txt": ROW, "classes.txt": "dog\ncat"}).class_ids.tolist() == [7]


@pytest.mark.parametrize(
    ("number", "options", "message"),
    [
        (2, {"class_ids": "index"}, "record 0: the class 2 is not a position"),
        (0, {"class_ids": "index+1"}, "counted from 1"),
        (2, {"names": ["dog", "cat"]}, "has no name"),
        (0, {"names": ["Hund"]}, "none of its class names"),
        (0, {"names": ["dog"], "classes": {1: "dog", 2: "dog"}}, "could be any"),
        (0, {"class_ids": "position"}, "class_ids must be one of"),
    ],
)
def test_classes_that_cannot_be_joined(join, number, options, message):
    with pytest.raises(dv.InputError, match=message):
        join([result(1, number)], **options)


def test_a_name_that_the_truth_lacks_matches_nothing(join):
    found = join([result(1, 0), result(1, 1)], names=["dog", "kitten"])
    assert found.class_ids[0] == 7 and found.class_ids[1] not in CLASSES
    assert any("'kitten'" in each.note for each in found.reading)


def test_numbers_against_names_need_a_list(join, tmp_path):
    files = {"1.xml": voc("1.jpg", ("dog", (1, 2, 3, 4)), ("cat", (1, 2, 3, 4)))}
    truth = read_ground_truth(write(tmp_path / "truth", files))
    with pytest.raises(dv.InputError, match="--names"):
        join({"1.txt": ROW}, truth=truth)
    found = join([result(1, 0), result(1, 2)], truth=truth, names=["dog", "cat", "bird"])
    assert (found.class_ids.tolist(), codes(found)) == (["dog", "bird"], [])
    found = join([result(1, 0)], truth=truth, class_ids="index")
    assert (found.class_ids.tolist(), answers(found)["names"][0]) == (["cat"], "alphabetical")


@pytest.mark.parametrize(
    ("numbers", "options", "expected", "answer"),
    [
        ([1, 80], {}, [0, 79], "index+1"),
        ([1, 13], {}, [0, 12], "index+1"),
        ([1, 13, 90], {}, [0, 11, 79], "coco"),
        ([0, 13], {}, [0, 13], "id"),
        ([1, 13], {"class_ids": "id"}, [1, 13], "id"),
    ],
)
def test_ultralytics_results_against_yolo_labels(join, tmp_path, numbers, options, expected, answer):
    files = {"images/007.jpg": (9, 9), "labels/007.txt": "", "data.yaml": "val: images\nnc: 80"}
    truth = read_ground_truth(write(tmp_path / "set", files))
    found = join([result(7, number, file_name="007.jpg") for number in numbers], truth=truth, **options)
    assert (found.class_ids.tolist(), answers(found)["class-ids"][0]) == (expected, answer)


def test_ultralytics_results_against_coco_count_classes_from_one_and_join_by_stem(join):
    found = join([result(1, 1, file_name="1.jpg")])
    assert (found.image_ids.tolist(), found.class_ids.tolist()) == ([2], [3])
    assert answers(found)["join-images"] == ("file-name", "evidence")


def test_a_file_of_boxes_holds_no_masks(tmp_path):
    with pytest.raises(dv.InputError, match="holds no masks"):
        read_ground_truth(write(tmp_path, {"a.xml": voc("a.jpg", ("cat", (1, 2, 3, 4)))}), iou_type="segm")


def test_coco_files_load_no_other_reader(tmp_path):
    write(tmp_path, {"t.json": coco(IMAGES, CLASSES), "r.json": [result(1, 7)]})
    program = (
        "import sys, detectval as dv; dv.io.read_detections('r.json', dv.io.read_ground_truth('t.json'));"
        "print({'PIL', 'yaml', 'duckdb', 'defusedxml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).strip() == b"set()"
