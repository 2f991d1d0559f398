"""What users stored with a release opens, whole, in this one. tests/stored/make.py wrote the files."""

import contextlib
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import detectval as dv
from detectval import demo
from detectval.formats._marks import MarkFile

RELEASES = [Path(__file__).parent / "stored" / commit for commit in ("301d0c0", "feccd43")]
STORED = RELEASES[0]  # each release stored the same scene
PICKLES = sorted(path.stem for path in STORED.glob("*.pickle"))
IOU_TYPES = ["bbox", "segm", "keypoints"]
TRUTH = json.loads((STORED / "instances.json").read_text())
RESULTS = json.loads((STORED / "results.json").read_text())
PUBLIC_HOMES = {"detectval.data", "detectval.detection", "detectval.compat", "detectval.errors"}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def stored_bytes(release, name):
    if release == STORED and name.startswith("evaluation") and np.__version__ < "2":
        pytest.skip("NumPy 1 cannot unpickle the aligned records that NumPy 2 wrote")
    return (release / f"{name}.pickle").read_bytes()


@pytest.fixture(params=["as stored", "stored again"])
def load(request, release):
    def opened(name):
        value = pickle.loads(stored_bytes(release, name))
        return value if request.param == "as stored" else pickle.loads(pickle.dumps(value))

    return opened


def scored(evaluation):
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def reference(iou_type, **params):
    truth = COCO(STORED / "instances.json")
    evaluation = COCOeval(truth, truth.loadRes(str(STORED / "results.json")), iou_type)
    vars(evaluation.params).update(params)
    return scored(evaluation)


def assert_as_pycocotools(result, iou_type):
    expected = reference(iou_type)
    assert np.nan_to_num(list(result.metrics.values()), nan=-1).tolist() == expected.stats.tolist()
    assert np.array_equal(result.precision, expected.eval["precision"])


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_tables(load, iou_type):
    truth, found = load(f"truth-{iou_type}"), load(f"detections-{iou_type}")
    assert isinstance(truth, dv.GroundTruth)
    assert isinstance(found, dv.Detections)
    assert truth.classes.names == ("cat", "größe")
    assert truth.images.file_names == ("3.jpg", "5.jpg", "8.jpg", "9.jpg")
    assert truth.images.fields["light"] == ("day", "night", "day", "day")
    assert_as_pycocotools(dv.evaluate(truth, found, iou_type=iou_type, diagnose=False), iou_type)


def test_shapes_are_given_as_the_release_gave_them(load):
    assert load("truth-segm").masks.dtype == object
    for name, records in [("truth-segm", TRUTH["annotations"]), ("detections-segm", RESULTS)]:
        assert json.dumps(load(name).masks.tolist()) == json.dumps([each["segmentation"] for each in records])
    points = load("detections-keypoints").keypoints
    assert points.shape == (18, 17, 3)
    assert points.reshape(18, -1).tolist() == [each["keypoints"] for each in RESULTS]
    assert load("truth-bbox").masks is None


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_evaluations(load, iou_type):
    result = load(f"evaluation-{iou_type}")
    assert isinstance(result, dv.detection.Evaluation)
    assert_as_pycocotools(result, iou_type)
    assert result.operating_point(0, iou_threshold=0.001).tp >= result.operating_point(0).tp > 0


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_evaluators(load, iou_type):
    assert_as_pycocotools(load(f"evaluator-{iou_type}").compute(), iou_type)


def test_an_evaluation_keeps_its_options(load):
    result = load("evaluation-subset")
    expected = reference("bbox", imgIds=[3, 5], catIds=[1], maxDets=[1, 2, 2])
    assert np.array_equal(result.precision, expected.eval["precision"][..., :2])
    assert (result.settings["images"], result.settings["classes"]) == ([3, 5], [1])
    assert result.score_threshold == 0.5
    assert load("evaluation-voc07").settings["protocol"] == "voc07"
    assert load("evaluation-ultralytics").settings["max_detections"] == [300]


def test_an_evaluation_keeps_its_warnings(load):
    result = load("evaluation-yolo")
    assert result.metrics["AP50"] == pytest.approx(1)  # one box, at an IoU of 0.8
    assert ["640 pixels" in notice.message for notice in result.warnings] == [True]
    assert result.truth.images.ids.tolist() == ["a"]
    assert result.truth.images.nominal


@pytest.mark.parametrize("name", ["coco-truth", "coco-edited"])
@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_drop_in_objects(load, name, iou_type):
    truth, results = load(name), load("coco-results")
    assert isinstance(truth, dv.compat.COCO)
    stats = scored(dv.compat.COCOeval(truth, results, iou_type)).stats
    assert stats.tolist() == reference(iou_type).stats.tolist()
    assert truth.anns[1].get("note") == ("edited" if name == "coco-edited" else None)
    assert truth.anns[1] is truth.dataset["annotations"][0]
    assert [each["score"] for each in results.anns.values()] == [each["score"] for each in RESULTS]


@pytest.mark.parametrize("name", PICKLES)
def test_new_pickles_name_nothing_that_can_move(name):
    named = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    Spy(io.BytesIO(pickle.dumps(pickle.loads(stored_bytes(STORED, name))))).load()
    assert named <= PUBLIC_HOMES | {"builtins", "collections"}


def test_a_pickle_opens_in_a_process_that_has_not_imported_detectval(release):
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).metrics['AP'])"
    stored = stored_bytes(release, "evaluation-segm")
    printed = subprocess.run([sys.executable, "-c", program], input=stored, capture_output=True, check=True)
    assert float(printed.stdout) == reference("segm").stats[0]


def missing_from(stored, current, place=""):
    """Where `current` lacks a key of `stored`, or holds another number. Sentences may be reworded."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            yield from missing_from(value, current[key], f"{place}.{key}") if key in current else [key]
    elif isinstance(stored, list):
        for index, (one, other) in enumerate(zip(stored, current, strict=True)):
            yield from missing_from(one, other, f"{place}[{index}]")
    elif not isinstance(stored, str) and current != pytest.approx(stored):
        yield place


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("eval.json", "eval instances.json results.json --analyze"),
        ("compare.json", "compare instances.json results.json results.json"),
    ],
)
def test_documents_keep_their_keys_and_numbers(cli, monkeypatch, release, name, arguments):
    monkeypatch.chdir(release)
    stored = json.loads((release / name).read_text())
    assert not list(missing_from(stored, cli(*arguments.split(), "--json").document))


def test_a_tuned_config_still_sets_a_run(cli, release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo.write(".")
    arguments = ["shapes.onnx", "instances.json", "--images", "images", "--no-resume", "--json"]
    settings = cli("run", *arguments, "--config", release / "tuned.yaml").document["settings"]
    stored = yaml.safe_load((release / "tuned.yaml").read_text())
    model = settings["model"]
    assert (model["score_threshold"], model["max_detections"]) == (
        stored["score_threshold"],
        stored["max_boxes"],
    )
    assert (model["nms"], model["sigma"]) == (stored["nms"], stored["nms_sigma"])


def test_marks():
    wrong, missing = MarkFile(RELEASES[1] / "marks.json").read()
    assert (wrong.kind, wrong.image_id, wrong.class_name) == ("wrong", 5, "größe")
    assert list(wrong.box) == TRUTH["annotations"][0]["bbox"]
    assert (missing.kind, missing.file_name, missing.box) == ("missing", "9.jpg", (4, 6.5, 20, 30))


@pytest.mark.may_warn("marks-applied")
@pytest.mark.parametrize(("name", "added_class"), [("feccd43/marks.json", 1), ("marks-2.json", 2)])
def test_marks_of_each_version_correct_the_truth(name, added_class):
    truth = dv.io.read_ground_truth(STORED / "instances.json", marks=STORED.parent / name)
    boxes = [each["bbox"] for each in TRUTH["annotations"][1:]] + [[4, 6.5, 20, 30]]
    if name == "marks-2.json":
        boxes[0] = [10, 30, 36, 50]
        assert (truth.class_ids[0], truth.unscored_images.tolist()) == (2, [3])
    assert truth.boxes.tolist() == boxes
    assert (truth.image_ids[-1], truth.class_ids[-1]) == (9, added_class)
