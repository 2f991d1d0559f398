"""What each member of the table of tasks must do, with NMS and without, on a network that finds one dog."""

import json
import math

import cv2
import numpy as np
import pytest
from pycocotools import mask as rle

from detectval import InputError
from detectval.inference import load_detector
from detectval.inference._tasks import TASKS
from tests.support.networks import (
    BOX,
    CELLS,
    NAMES,
    QUICKLY,
    SCORE,
    SIZE,
    grey,
    raw_output,
    write_data_set,
    write_network,
)
from tests.support.tasks import POINTS, SIGMAS, shaped_output, write_shaped_data_set, write_shaped_network


@pytest.fixture(params=[(task, head) for task in TASKS for head in ("yolov8", "end2end")], ids="-".join)
def kind(request):
    return request.param


@pytest.fixture
def files(tmp_path, kind):
    """The model, the truth, and the flags that go with it."""
    task, head = kind
    truth, images = write_shaped_data_set(tmp_path, task)
    flags = ["--images", images, *(["--keypoint-sigmas", SIGMAS] if task == "pose" else [])]
    return write_shaped_network(tmp_path / "model.onnx", task, head), truth, flags


@pytest.fixture
def iou_type(kind):
    return TASKS[kind[0]].iou_type


def test_run_scores_its_shape_beside_its_boxes_and_saves_both(cli, files, iou_type, tmp_path):
    model, truth, flags = files
    saved = tmp_path / "saved.json"
    metrics = cli("run", model, truth, *flags, "--save", saved, "--json", *QUICKLY).document["metrics"]
    assert (metrics["AP"], metrics.get(f"AP_{iou_type}", 1)) == pytest.approx((1, 1))
    assert (f"AP_{iou_type}" in metrics) == (iou_type != "bbox") and metrics["fps"] > 0
    again = cli("eval", truth, saved, *flags, "--iou-type", iou_type, "--json")
    assert again.document["metrics"]["AP"] == pytest.approx(1)


def test_only_oriented_boxes_are_the_headline_by_default(cli, files, iou_type):
    model, truth, flags = files
    document = cli("run", model, truth, *flags, "--no-timing", "--no-resume", "--json").document
    decided = [(each["answer"], each["by"]) for each in document["reading"] if each["question"] == "iou-type"]
    assert decided == [("obb", "file") if iou_type == "obb" else ("bbox", "default")]
    assert document["settings"]["iou_type"] == decided[0][0]


def test_the_analysis_of_a_run_has_olrp_and_for_masks_miou(cli, files, iou_type):
    model, truth, flags = files
    metrics = cli("run", model, truth, *flags, "--no-timing", "--analyze", "--json").document["metrics"]
    assert metrics["oLRP"] == pytest.approx(0, abs=1e-4)
    assert metrics.get("mIoU") == (1 if iou_type == "segm" else None)


def test_poses_without_their_sigmas_are_not_scored(cli, tmp_path):
    truth, images = write_shaped_data_set(tmp_path, "pose")
    model = write_shaped_network(tmp_path / "model.onnx", "pose", "yolov8")
    outcome = cli("run", model, truth, "--images", images, "--no-timing", "--no-resume", "--json")
    assert "shapes-not-scored" in outcome.warning_codes and "AP_keypoints" not in outcome.document["metrics"]


def test_the_iou_type_chooses_the_headline(cli, files, iou_type, tmp_path):
    model, truth, flags = files
    flags += ["--iou-type", iou_type, "--no-timing", "--no-resume", "--matches", tmp_path / "matches.csv"]
    document = cli("run", model, truth, *flags, "--json").document
    assert (document["settings"]["iou_type"], document["metrics"]["AP"]) == (iou_type, pytest.approx(1))
    assert (tmp_path / "matches.csv").read_bytes().count(b"hit") == 4


def test_a_resumed_run_gives_the_same_shapes(cli, files, tmp_path, monkeypatch):
    model, truth, flags = files
    arguments = ["run", model, truth, *flags, "--json", "--save", tmp_path / "saved.json"]

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("detectval.inference._run.measure_speed", interrupt)
        assert cli(*arguments).status == 130
    first = (tmp_path / "saved.json").read_text()
    assert cli(*arguments, "--no-timing").document["predictions"]["resumed"] == 4
    assert (tmp_path / "saved.json").read_text() == first


def test_it_is_timed_compared_and_tuned(cli, files, iou_type, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # tune writes its config there
    model, truth, flags = files
    assert cli("fps", model, *flags[:2], *QUICKLY, "--json").document["metrics"]["fps"] > 0
    flags += ["--iou-type", iou_type, *QUICKLY, "--json"]
    for arguments in (("compare", truth, model, model), ("tune", model, truth)):
        outcome = cli(*arguments, *flags)
        assert outcome.status == 0, outcome.stderr


def test_its_output_shows_the_task_without_metadata(tmp_path, kind):
    path = write_shaped_network(tmp_path / "model.onnx", *kind, metadata=False)
    spec = load_detector(path).spec
    assert (spec.task, spec.head) == kind


def test_a_tile_moves_its_shape_to_its_place(files):
    detector = load_detector(files[0])
    alone, tiled = detector(grey(0)), detector.adjusted(tile=SIZE, tile_overlap=0)(grey(0, 2 * SIZE, SIZE))
    assert tiled.xyxy == pytest.approx(alone.xyxy + np.outer([0, SIZE], [1, 0, 1, 0]))
    if alone.masks is not None:
        assert rle.toBbox(list(tiled.masks)).tolist() == [[16, 24, 16, 16], [16 + SIZE, 24, 16, 16]]
    for ours, theirs in ((tiled.keypoints, alone.keypoints), (tiled.corners, alone.corners)):
        if theirs is not None:
            assert ours[1, :, :2] == pytest.approx(theirs[0, :, :2] + [SIZE, 0])


def test_a_model_without_the_shape_is_refused_before_it_runs(cli, tmp_path):
    truth, images = write_shaped_data_set(tmp_path, "segment")
    model = write_shaped_network(tmp_path / "model.onnx", "detect", "yolov8")
    outcome = cli("run", model, truth, "--images", images, "--iou-type", "segm")
    assert outcome.status == 2 and "needs masks" in outcome.stderr


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
@pytest.mark.parametrize("image_size", [(64, 64), (150, 90), (37, 50)])
def test_masks_are_the_prototypes_resized_twice(image_size):
    random = np.random.default_rng(0)
    prototypes, weights = random.normal(size=(32, 16, 16)).astype(np.float32), random.normal(size=32)
    output = np.vstack([raw_output("yolov8"), np.outer(weights, np.ones(CELLS))]).astype(np.float32)
    detector = load_detector(lambda _: (output[None], prototypes[None]), input_size=SIZE)
    image = grey(0, *image_size)
    found, ((_, frame),) = detector(image), detector.candidates([image])

    (left, top), (width, height) = frame.offset, frame.resized_size
    on_input = cv2.resize(np.einsum("p,pyx->yx", weights, prototypes), (SIZE, SIZE))
    expected = cv2.resize(on_input[top : top + height, left : left + width], image_size) > 0
    (y, x), (x1, y1, x2, y2) = np.indices(expected.shape), found.xyxy[0]
    expected &= (x >= x1) & (x < x2) & (y >= y1) & (y < y2)
    assert expected.any() and (rle.decode(found.masks[0]) == expected).all()


def test_points_in_0_to_1_and_without_confidence():
    output = np.vstack([raw_output("yolov8"), np.outer(POINTS.ravel(), np.ones(CELLS))])
    output[[0, 1, 2, 3, *range(7, len(output))]] /= SIZE
    network = lambda _: output[None]  # noqa: E731
    found = load_detector(network, input_size=SIZE, task="pose", class_names=NAMES)(grey(0))
    assert found.xyxy.tolist() == [BOX] and found.keypoints[0, :, :2] == pytest.approx(POINTS)


def test_thin_boxes_that_cross_both_survive_nms():
    output = shaped_output("obb", "yolov8")[0]
    output[:, 9:12] = np.transpose(
        [
            [32, 32, 50, 4, 0, SCORE - lower, 0, turn * math.pi / 4]
            for lower, turn in ((0, 1), (0.1, -1), (0.2, 1))
        ]
    )
    found = load_detector(lambda _: output[None], input_size=SIZE, task="obb")(grey(0))
    assert found.scores == pytest.approx([SCORE, SCORE - 0.1])


def test_an_angle_that_could_be_a_score_is_asked_about():
    output = np.vstack([raw_output("yolov8"), np.full(CELLS, 0.7)])
    with pytest.raises(InputError, match="--task obb or --task detect"):
        load_detector(lambda _: output[None], input_size=SIZE)


def test_max_dets_raises_the_boxes_that_are_kept(cli, tmp_path):
    truth, images = write_data_set(tmp_path, count=1)
    corners = [[x, y, x + 2, y + 2] for x in range(0, 60, 3) for y in range(0, 60, 3)]
    rows = np.array([[*box, 0.9 - place / 1000, 1] for place, box in enumerate(corners)], np.float32)
    content = json.loads(truth.read_text())
    content["annotations"] = [
        {"id": place, "image_id": 1, "category_id": 20, "bbox": [2 * x, 2 * y, 4, 4], "area": 16}
        for place, (x, y, _, _) in enumerate(corners, 1)
    ]
    truth.write_text(json.dumps(content))
    model = write_network(tmp_path / "model.onnx", rows, names=NAMES)

    def run(*flags):
        return cli("run", model, truth, "--images", images, "--no-timing", "--no-resume", "--json", *flags)

    for flags, best in ((["--max-dets", 500], 1), (["--protocol", "ultralytics"], 0.995)):
        assert run(*flags).document["metrics"]["AP"] == pytest.approx(best)
    for flags, expected in (([], ("400", "evidence")), (["--max-boxes", 300], ("300", "user"))):
        document = run("--protocol", "voc12", *flags).document
        (decision,) = (each for each in document["reading"] if each["question"] == "max-boxes")
        assert (decision["answer"], decision["by"]) == expected and "400 objects" in decision["note"]
        assert document["metrics"]["AP"] == pytest.approx(int(expected[0]) / 400)


def test_yolov5_has_its_mask_coefficients_after_objectness_and_classes():
    prototypes = shaped_output("segment", "yolov8")[1]
    output = np.hstack([raw_output("yolov5"), np.outer(np.ones(3 * CELLS), np.eye(32)[3] * 2)])
    found = load_detector(lambda _: (output[None], prototypes[None]), input_size=SIZE)(grey(0))
    assert (found.class_ids.tolist(), rle.toBbox(found.masks[0]).tolist()) == ([1], [16, 24, 16, 16])
