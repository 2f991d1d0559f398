import pytest
from numpy.testing import assert_allclose

import detectval as dv
from detectval.io import read_detections, read_ground_truth
from tests.support.datasets import class_names, codes, voc, write

HEAD = (
    "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
)
DOG = ("dog", (10, 20, 40, 60))
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<meta><task><labels><label><name>dog</name></label><label><name>cat</name></label></labels></task></meta>
<image id="0" name="day/a.jpg" width="200" height="100">
  <box label="cat" xtl="10.00" ytl="20.00" xbr="40.00" ybr="60.00">
    <attribute name="difficult">true</attribute></box>
  <box label="dog" xtl="10" ytl="20" xbr="40" ybr="60" rotation="90"/>
  <polygon label="dog" points="10,20;60,20;30,90"/>
  <ellipse label="dog" cx="50" cy="50" rx="20" ry="10"/>
  <mask label="dog" rle="0, 12" left="5" top="6" width="4" height="3"/>
  <points label="dog" points="1,2"/><tag label="dog"/>
</image><image id="1" name="b.jpg" width="30" height="40"/></annotations>"""


def test_voc(tmp_path):
    first = voc("stale.png", (" größe\n", (" 10.5 ", 20, 40, 60), HEAD), (*DOG, "<difficult>1</difficult>"))
    files = {"Annotations/a.XML": "\ufeff" + first, "Annotations/b.xml": voc("stale.png")}
    truth = read_ground_truth(write(tmp_path, {**files, "JPEGImages/a.jpg": (200, 100)}))
    assert truth.boxes.tolist() == [[10.5, 20, 29.5, 40], [10, 20, 30, 40]]
    assert (class_names(truth, truth), truth.difficult.tolist()) == (["größe", "dog"], [False, True])
    assert (truth.images.file_names, truth.images.folder.name) == (("a.jpg", "b.png"), "JPEGImages")


def test_a_voc_split(tmp_path):
    files = {f"Annotations/{name}.xml": voc(f"{name}.jpg", DOG) for name in "abc"}
    write(tmp_path, {**files, "ImageSets/Main/val.txt": "c\r\na\r\n"})
    assert read_ground_truth(tmp_path, split="val").images.ids.tolist() == ["a", "c"]


def test_voc_files_with_scores_are_detections(tmp_path):
    files = {"truth/a.xml": voc("a.jpg", DOG), "found/a.xml": voc("a.jpg", (*DOG, "<score>.7</score>"))}
    truth = read_ground_truth(write(tmp_path, files) / "truth")
    assert read_detections(tmp_path / "found", truth).scores.tolist() == [0.7]
    with pytest.raises(dv.InputError, match="object 1: the score is missing"):
        read_detections(tmp_path / "truth", truth)


@pytest.mark.may_warn("shapes-left-out")
def test_cvat(tmp_path):
    truth = read_ground_truth(write(tmp_path, {"annotations.xml": CVAT}))
    boxes = [[10, 20, 30, 40], [5, 25, 40, 30], [10, 20, 50, 70], [30, 40, 40, 20], [5, 6, 4, 3]]
    assert_allclose(truth.boxes, boxes)
    assert (truth.classes.names, truth.class_ids.tolist()) == (("dog", "cat"), [1, 0, 0, 0, 0])
    assert (truth.images.file_names, truth.images.sizes.tolist()) == (
        ("day/a.jpg", "b.jpg"),
        [[200, 100], [30, 40]],
    )
    assert (truth.difficult.sum(), codes(truth)) == (1, ["shapes-left-out"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (voc("a.jpg", DOG, ("dog", (10, "x", 40, 60))), "object 2: <ymin> must be a finite number"),
        (voc("a.jpg", ("dog", (50, 20, 40, 60))), "object 1: .*negative"),
        (voc("a.jpg", ("", DOG[1])), "object 1: has no class name"),
        (voc("a.jpg", (*DOG, "<difficult>maybe</difficult>")), "0 or 1"),
        (voc("a.jpg", DOG)[:-5], "not valid XML.*line 1"),
        ("<html/>", "starts with <html>"),
        ("<annotations><image /><track /></annotations>", "both images and tracks"),
        ('<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]>' + voc("&y;"), "entities"),
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "secret.txt">]>' + voc("&x;"), "entities"),
    ],
)
def test_faulty_xml(tmp_path, text, cause):
    with pytest.raises(dv.InputError, match=rf"a\.xml: .*{cause}"):
        read_ground_truth(write(tmp_path, {"a.xml": text}))
