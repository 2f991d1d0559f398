"""Scoring and converting with --marks, against the same corrections made in the file by other means."""

import json
import math
import pickle

import msgspec
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import detectval as dv
from detectval.formats._marks import Mark

pytestmark = pytest.mark.may_warn("marks-applied")
CUP = "=1+1"
WRONG = {
    "kind": "wrong",
    "image_id": 1,
    "file_name": "day/one.png",
    "class_name": CUP,
    "box": [60, 40, 20, 20],
}
MISSING = WRONG | {"kind": "missing", "class_name": "table", "box": [10, 10, 180, 110]}
ON_TWO = {"kind": "changed", "image_id": 2, "file_name": "day/two.png"}
RENAMED = ON_TWO | {"class_name": "table", "box": [20, 20, 60, 60], "new_class_name": CUP}
REDRAWN = ON_TWO | {"class_name": CUP, "box": [120, 20, 50, 50], "new_box": [120, 20, 50, 40]}
LEAKED = ON_TWO | {"kind": "leaked", "copy": "train: 7.png"}


@pytest.fixture
def write_marks(tmp_path):
    def write(*marks, version=2):
        (tmp_path / "marks.json").write_text(json.dumps({"detectval_marks": version, "marks": marks}))
        return tmp_path / "marks.json"

    return write


def reference(truth, found_path, image_ids=None):
    """Return pycocotools' twelve numbers."""
    labels = COCO()
    labels.dataset = {"info": {}} | truth
    labels.createIndex()
    evaluation = COCOeval(labels, labels.loadRes(str(found_path)), "bbox")
    evaluation.params.imgIds = image_ids or evaluation.params.imgIds
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation.stats.tolist()


def twelve(metrics):
    return [-1 if value is None or math.isnan(value) else value for value in metrics.values()][:12]


def test_marks_score_as_the_edited_file_does(cli, files, write_marks, tmp_path):
    truth = json.loads(files[0].read_text())
    before = reference(truth, files[1])[0]
    objects = truth["annotations"]
    objects[2]["category_id"] = 2
    objects[3] |= {"bbox": REDRAWN["new_box"], "area": 2000}
    objects[1] = objects[0] | {"id": 2, "bbox": MISSING["box"], "area": 19800}
    expected = reference(truth, files[1])
    marks = write_marks(WRONG, MISSING, RENAMED, REDRAWN, WRONG | {"kind": "dismissed", "box": [1, 2, 3, 4]})
    source = files[0].read_bytes()

    outcome = cli("eval", *files[:2], "--marks", marks, "--json")
    assert twelve(outcome.document["metrics"]) == pytest.approx(expected)
    assert outcome.document["metrics"]["AP_before_marks"] == pytest.approx(before)
    assert f"{before:.3f} before the marks, and {expected[0]:.3f} after" in outcome.stderr
    assert "flatter that model" in outcome.stderr and "marks-applied" in outcome.warning_codes
    assert twelve(dv.evaluate(*files[:2], marks=marks).metrics) == pytest.approx(expected)

    assert cli("convert", files[0], tmp_path / "new.json", "--marks", marks).status == 0
    assert reference(json.loads((tmp_path / "new.json").read_text()), files[1]) == pytest.approx(expected)
    for target in (files[0], marks):
        assert cli("convert", files[0], target, "--marks", marks).status == 2
    assert files[0].read_bytes() == source


def test_a_leaked_image_is_neither_scored_nor_written(files, write_marks, tmp_path):
    labels, marks = json.loads(files[0].read_text()), write_marks(LEAKED)
    truth = dv.io.read_ground_truth(files[0], marks=marks)
    result, evaluator = dv.evaluate(truth, files[1]), dv.Evaluator(truth)
    evaluator.add(json.loads(files[1].read_text()))
    for each in (result, pickle.loads(pickle.dumps(result)), evaluator.compute()):
        assert twelve(each.metrics) == pytest.approx(reference(labels, files[1], [1, 3]))
    assert result.metrics["AP_before_marks"] == pytest.approx(reference(labels, files[1])[0])
    dv.io.convert(files[0], tmp_path / "new.json", marks=marks)
    written = json.loads((tmp_path / "new.json").read_text())
    assert [each["id"] for each in written["images"]] == [1, 3] and len(written["annotations"]) == 3


def test_marks_of_version_1_add_and_remove_by_file_name(files, write_marks):
    marks = write_marks(WRONG | {"image_id": 3}, MISSING | {"image_id": 2}, version=1)
    truth = dv.io.read_ground_truth(files[0], marks=marks)
    assert truth[truth.image_ids == 1].boxes.tolist() == [[10, 10, 180, 120], MISSING["box"]]
    assert len(truth) == 5


def test_the_flag_is_a_config_key_and_a_keyword_of_the_evaluator(cli, files, write_marks, tmp_path):
    (tmp_path / "config.yaml").write_text(f"marks: {write_marks(WRONG | {'image_id': 3}).as_posix()}")
    document = cli("eval", *files[:2], "--config", tmp_path / "config.yaml", "--json").document
    evaluator = dv.Evaluator(files[0], marks=tmp_path / "marks.json")
    evaluator.add(json.loads(files[1].read_text()))
    assert document["counts"]["objects"] == len(evaluator.compute().truth) == 4


@pytest.mark.parametrize(
    ("mark", "cause"),
    [
        (WRONG | {"box": [61, 40, 20, 20]}, "is labelled at"),
        (WRONG | {"file_name": "gone.png"}, "no such image"),
        (WRONG | {"kind": "missing"}, "there already"),
        (MISSING | {"class_name": "zebra"}, "no class 'zebra'"),
        (MISSING | {"box": [5, 5, 30, 0]}, "no area"),
    ],
)
def test_a_mark_that_does_not_fit_stops(cli, files, write_marks, mark, cause):
    arguments = "eval", *files[:2], "--marks", write_marks(mark), "--json"
    outcome = cli(*arguments)
    assert outcome.status == 2 and cause in outcome.stderr
    assert cli(*arguments, "--accept", "marks-unmatched").document["counts"]["objects"] == 5


def test_a_file_of_marks_must_exist(cli, files, tmp_path):
    outcome = cli("eval", *files[:2], "--marks", tmp_path / "none.json")
    assert outcome.status == 2 and "none.json" in outcome.stderr


@pytest.mark.may_warn("marks-applied", "shapes-not-scored", "marks-lack-shapes")
def test_masks_follow_their_labels_but_a_drawn_box_gives_none(files, write_marks):
    truth, found = (json.loads(each.read_text()) for each in files[:2])
    for each in [*truth["annotations"], *found]:
        x, y, width, height = each["bbox"]
        each["segmentation"] = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    files[0].write_text(json.dumps(truth)), files[1].write_text(json.dumps(found))
    metrics = dv.evaluate(*files[:2], marks=write_marks(WRONG, RENAMED)).metrics
    assert metrics["AP_segm"] == pytest.approx(metrics["AP"]) and metrics["AP"] != metrics["AP_before_marks"]
    assert math.isnan(dv.evaluate(*files[:2], marks=write_marks(MISSING)).metrics["AP_segm"])
    with pytest.raises(dv.InputError, match="gives no masks"):
        dv.evaluate(*files[:2], marks=write_marks(MISSING), iou_type="segm")
    target = files[0].with_name("new.json")
    assert "marks-lack-shapes" in dict(dv.io.convert(files[0], target, marks=write_marks(MISSING)).warnings)
    assert [each["segmentation"] for each in json.loads(target.read_text())["annotations"]] == [
        *(each["segmentation"] for each in truth["annotations"]),
        [[10, 10, 190, 10, 190, 120, 10, 120]],
    ]


def test_marks_hold_when_classes_are_merged(files, write_marks):
    merge, marks = {"map": "table=furniture"}, write_marks(MISSING)
    at_once = dv.evaluate(*files[:2], marks=marks, **merge)
    in_turn = dv.evaluate(dv.io.read_ground_truth(files[0], marks=marks), files[1], **merge)
    for result in (at_once, in_turn):
        assert result.per_class["furniture"].objects == 3
        assert result.metrics["AP_before_marks"] == dv.evaluate(*files[:2], **merge).metrics["AP"]


def test_a_mark_may_bring_a_class_to_truth_that_declares_none(write_marks):
    truth = dv.GroundTruth([[0, 0, 9, 9]], [1], [1])
    found = dv.Detections([[0, 0, 9, 9], [20, 20, 30, 30]], [0.9, 0.8], [1, 4], [1, 1])
    marks = write_marks(MISSING | {"file_name": "1", "class_name": "4", "box": [20, 20, 10, 10]})
    assert dv.evaluate(truth, found, marks=marks).per_class[4].ap == pytest.approx(1)


def test_a_mark_removes_an_object_from_a_track_but_adds_none(write_marks, tmp_path):
    (tmp_path / "gt.txt").write_text("1,1,0,0,9,9,1,-1,-1,-1\n2,1,0,0,9,9,1,-1,-1,-1\n")
    (tmp_path / "tracks.txt").write_text("1,7,0,0,9,9,1,-1,-1,-1\n")
    plain = dv.io.read_ground_truth(tmp_path / "gt.txt", tracks=True)
    wrong = Mark("wrong", class_name=plain.classes.names[0], box=plain.boxes[1].tolist()).on(plain.images, 1)

    def score(**change):
        marks = write_marks(msgspec.to_builtins(wrong) | change)
        truth = dv.io.read_ground_truth(tmp_path / "gt.txt", tracks=True, marks=marks)
        return dv.tracking.evaluate(truth, tmp_path / "tracks.txt")

    assert score().metrics["MOTA"] == 1
    with pytest.raises(dv.InputError, match="cannot add an object"):
        score(kind="missing", box=[20, 20, 9, 9])


def test_a_drawn_box_needs_the_size_of_its_image(cli, write_marks, tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    marks = write_marks(MISSING | {"image_id": "a", "file_name": "a", "class_name": "0"})
    outcome = cli("convert", tmp_path / "labels", tmp_path / "new.json", "--marks", marks)
    assert outcome.status == 2 and "the size of that image is unknown" in outcome.stderr
