"""Habits of other tools and of people, each of which was once misread or refused."""

import pytest

import detectval as dv
from detectval.io import read_detections, read_ground_truth
from tests.support.datasets import class_names, coco, codes, result, voc, write

BOX, CORNERS = [10, 20, 30, 40], (10, 20, 40, 60)
PETS = coco({1: "a.jpg"}, {1: "cat", 2: "dog"}, [(1, 1, BOX)])


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The truth, and the detections if there are any: the first file, and the second."""
    monkeypatch.chdir(tmp_path)

    def run(files, **options):
        write(tmp_path, files)
        first, *rest = (name.partition("/")[0] for name in files)
        truth = read_ground_truth(first, names=options.get("names"))
        return (truth, read_detections(rest[0], truth, **options)) if rest else truth

    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("n.txt", "0 dog\n1 cat"),
        ("n.txt", "1,cat\n0,dog"),
        ("n.txt", "# our classes\ndog\ncat"),
        ("n.json", ["dog", "cat"]),
        ("n.json", {"0": "dog", "1": "cat"}),
        ("n.json", {"cat": 1, "dog": 0}),
        ("n.json", {"names": ["dog", "cat"]}),
        ("n.yaml", "0: dog\n1: cat"),
    ],
)
def test_lists_of_names(read, name, content):
    _, found = read({"t.json": PETS, "r.json": [result(1, 0), result(1, 1)], name: content}, names=name)
    assert (found.class_ids.tolist(), codes(found)) == ([2, 1], [])


def test_names_may_start_with_numbers(read):
    files = {"t.json": coco({1: "a.jpg"}, {5: "2 euro", 6: "1 euro"}), "r.json": [result(1, 0)]}
    assert read(files | {"n.txt": "1 euro\n2 euro"}, names="n.txt")[1].class_ids.tolist() == [6]


def test_a_class_as_the_text_of_a_float(read):
    assert read({"t.json": PETS, "r.json": [result(1, "2.0")]})[1].class_ids.tolist() == [2]


def test_positions_among_ids_that_are_text(read):
    files = {"t.json": coco({1: "a.jpg"}, {"10": "cat", "9": "dog"}), "r.json": [result(1, 0)]}
    assert class_names(*read(files, class_ids="index")[::-1]) == ["dog"]


@pytest.mark.may_warn("image-sizes-unknown")
def test_a_coco_file_names_yolo_classes_by_position(read):
    files = {"t/a.txt": "0 .5 .5 .2 .2\n1 .5 .5 .2 .2", "p/a.txt": "0 .5 .5 .2 .2 .9", "n.json": PETS}
    truth, found = read(files, names="n.json")
    assert (class_names(truth, truth), class_names(found, truth)) == (["cat", "dog"], ["cat"])


def test_roboflows_empty_twin_of_a_class(read):
    files = {"t.json": coco({1: "a.jpg"}, {0: "cat", 1: "cat"}, [(1, 1, BOX)]), "r.json": [result(1, 0)]}
    assert read(files, names=["cat"])[1].class_ids.tolist() == [1]


def test_names_that_differ_by_a_slip(read):
    with pytest.raises(dv.Stop, match="class-names-alike"):
        read({"a.xml": voc("a.jpg", ("cat", CORNERS), ("Cat", CORNERS))})
    assert not codes(read({"a.xml": voc("a.jpg", ("a", CORNERS), ("A", CORNERS))}))


@pytest.mark.parametrize(
    "change",
    [
        {"difficult>": "Difficult>"},
        {"<annotation>": '<annotation xmlns="urn:labels">'},
        {"<object>": "<objects><object>", "</object>": "</object></objects>"},
    ],
)
def test_dialects_of_voc(read, change):
    text = voc("a.jpg", ("cat", CORNERS, "<difficult>1</difficult>"))
    for old, new in change.items():
        text = text.replace(old, new)
    truth = read({"a.xml": text})
    assert (truth.boxes.tolist(), truth.difficult.tolist()) == ([BOX], [True])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("object>", "item>", "outside"), ("</bndbox>", "</bndbox><bndbox/>", "several")],
)
def test_no_voc_box_is_passed_over(read, old, new, message):
    with pytest.raises(dv.InputError, match=message):
        read({"a.xml": voc("a.jpg", ("cat", CORNERS)).replace(old, new)})


def test_the_images_width_beside_the_boxs(read):
    truth = read(
        {"t.csv": "image,label,x,y,box_width,box_height,width,height\na.jpg,cat,10,20,30,40,200,100"}
    )
    assert (truth.boxes.tolist(), truth.images.sizes.tolist()) == ([BOX], [[200, 100]])


def test_a_class_number_given_twice(read):
    with pytest.raises(dv.InputError, match="line 4: '0' is given twice"):
        read({"data.yaml": "val: images\nnames:\n  0: cat\n  0: dog"})


def test_coco_truth_with_corners(tmp_path):
    objects = [(1, 1, CORNERS), (1, 1, CORNERS, {"area": 7})]
    write(tmp_path, {"t.json": coco({1: "a.jpg"}, {1: "cat"}, objects)})
    truth = read_ground_truth(tmp_path / "t.json", box_format="xyxy")
    assert (truth.boxes.tolist(), truth.areas.tolist()) == ([BOX, BOX], [1200, 7])
