import json

import numpy as np
import pytest

from detectval import InputError, yolo
from tests.support import nms_reference as reference

WIDTH, HEIGHT = 96, 64
STRIDES = (8, 16, 32)
CELLS = np.array([(x, y, s) for s in STRIDES for y in range(HEIGHT // s) for x in range(WIDTH // s)], "f")
ANCHORS = [[(10, 13), (16, 30)], [(30, 61), (62, 45), (59, 119)]]


def corners(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def made_output(head, dtype=np.float32, classes=11):
    """A batch of two, with each image's boxes and class scores decoded in NumPy."""
    random = np.random.default_rng(0)
    rows = random.random((2, len(CELLS), 5 + classes)) ** 3
    if head != "yolox":
        rows[..., :4] = random.uniform(20, 60, (2, len(CELLS), 4))
    rows = rows.astype(dtype)
    wide = rows.astype(np.float32)
    centres, sizes, scores = wide[..., :2], wide[..., 2:4], wide[..., 4:5] * wide[..., 5:]
    if head == "yolox":
        centres, sizes = (centres + CELLS[:, :2]) * CELLS[:, 2:], np.exp(sizes) * CELLS[:, 2:]
    if head == "yolov8":
        rows, scores = rows.transpose(0, 2, 1), wide[..., 4:]
    return rows, corners(centres, sizes), scores


def assert_found(found, boxes, scores, threshold, multi_label, iou_threshold=0.7, agnostic=False):
    eligible = True if multi_label else np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    rows, classes = np.nonzero((scores > np.float32(threshold)) & eligible)
    boxes, scores = boxes[rows], scores[rows, classes]
    kept = reference.greedy(boxes, scores, iou_threshold, None if agnostic else classes)[:300]
    assert kept
    assert found.class_ids.tolist() == classes[kept].tolist()
    np.testing.assert_allclose(found.scores, scores[kept], rtol=1e-6)
    np.testing.assert_allclose(found.xyxy, boxes[kept], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "size", "convention", "options"),
    [
        ("yolov8n_int8", 640, "ultralytics-val", {"head": "yolov8", "multi_label": True, "clip": True}),
        ("yolox_nano", 416, "yolox", {"head": "yolox", "iou_threshold": 0.65}),
    ],
)
def test_real_heads_give_the_saved_results(data, model, size, convention, options):
    truth = json.loads((data / "coco2017-50/instances.json").read_bytes())
    saved = json.loads((data / f"coco2017-50/results/{model}.json").read_bytes())
    sizes = {image["id"]: (image["width"], image["height"]) for image in truth["images"]}
    categories = np.sort([category["id"] for category in truth["categories"]])
    with np.load(data / f"heads/{model}.npz") as raw:
        output, ids = raw["output"], raw["image_ids"]
    frames = [yolo.letterbox(sizes[image_id], size, convention=convention) for image_id in ids]
    batch = yolo.postprocess(output, score_threshold=0.001, letterboxes=frames, image_ids=ids, **options)
    for image_id, found in zip(ids, batch, strict=True):
        rows = [row for row in saved if row["image_id"] == image_id]
        assert found.image_ids.tolist() == [image_id] * len(rows)
        assert categories[found.class_ids].tolist() == [row["category_id"] for row in rows]
        assert found.scores.tolist() == [row["score"] for row in rows]
        np.testing.assert_allclose(found.boxes, [row["bbox"] for row in rows], rtol=0, atol=2e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("head", ["yolov5", "yolov8", "yolox"])
@pytest.mark.parametrize("threshold", [0.1, 0.6])
def test_heads_equal_plain_numpy(head, multi_label, dtype, threshold):
    output, boxes, scores = made_output(head, dtype)
    batch = yolo.postprocess(
        output, head=head, score_threshold=threshold, multi_label=multi_label, input_size=(WIDTH, HEIGHT)
    )
    for image in range(2):
        assert_found(batch[image], boxes[image], scores[image], threshold, multi_label)
        assert set(batch[image].image_ids) == {image}


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(("fields_last", "dtype"), [(False, np.float32), (True, np.float16)])
@pytest.mark.parametrize(("scales", "squared"), [((1.2, 1), False), ((2, 2), True)])
def test_darknet_grids_equal_plain_numpy(scales, squared, fields_last, dtype, multi_label):
    random, outputs, boxes, scores = np.random.default_rng(0), [], [], []
    for anchors, stride, scale in zip(ANCHORS, (16, 32), scales, strict=True):
        rows, columns = HEIGHT // stride, WIDTH // stride
        logits = random.normal(0, 1, (2, len(anchors), rows, columns, 8)).astype(dtype)
        outputs.append(logits if fields_last else np.moveaxis(logits, -1, 2).reshape(2, -1, rows, columns))
        raw = logits[1].astype(float)
        squashed = 1 / (1 + np.exp(-raw))
        cells = np.stack(np.meshgrid(range(columns), range(rows)), axis=-1)
        centres = (squashed[..., :2] * scale - (scale - 1) / 2 + cells) * stride
        growth = (2 * squashed[..., 2:4]) ** 2 if squared else np.exp(raw[..., 2:4])
        boxes.append(corners(centres, growth * np.array(anchors)[:, None, None]).reshape(-1, 4))
        scores.append((squashed[..., 4:5] * squashed[..., 5:]).reshape(-1, 3))
    head = yolo.Darknet(ANCHORS, (16, 32), scale_xy=scales, squared_sizes=squared)
    found = yolo.postprocess(outputs, head=head, multi_label=multi_label)[1]
    assert_found(found, np.vstack(boxes), np.vstack(scores), 0.25, multi_label)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([(1, 84, 8400)], "it fits yolov8"),
        ([(1, 16, 4, 6)], "2 grids, but the output has 1"),
        ([(1, 16, 4, 6), (1, 25, 2, 3)], "no grid of 3 anchors"),
        ([(1, 16, 4, 6), (1, 27, 2, 3)], "same classes"),
        ([(1, 16, 2, 3), (1, 24, 4, 6)], "order of the outputs"),
        ([(1, 16, 4, 6), (2, 24, 2, 3)], "batch axis"),
    ],
)
def test_darknet_checks_its_grids(shapes, cause):
    with pytest.raises(InputError, match=cause):
        yolo.postprocess([np.zeros(shape) for shape in shapes], head=yolo.Darknet(ANCHORS, (16, 32)))


@pytest.mark.parametrize(("anchors", "strides"), [(ANCHORS, [8]), ([[1, 2, 3]], [8]), (ANCHORS, [8, 0])])
def test_darknet_checks_its_settings(anchors, strides):
    with pytest.raises(InputError, match=r"anchors|strides"):
        yolo.Darknet(anchors, strides)


def test_one_row_read_as_v5_and_as_v8():
    row = np.array([50, 50, 20, 10, 0.8, 0.5, 0.25])
    for head, shape, score in [("yolov5", (1, 1, 7), 0.4), ("yolov8", (1, 7, 1), 0.8)]:
        (found,) = yolo.postprocess(row.reshape(shape), head=head)
        assert (found.xyxy.tolist(), found.class_ids.tolist()) == ([[40, 45, 60, 55]], [0])
        assert found.scores == pytest.approx([score])


@pytest.mark.parametrize("nms", yolo.NMS_METHODS)
def test_end2end_is_filtered_sorted_and_capped_but_never_suppressed(nms):
    output = np.zeros((1, 300, 6), np.float16)
    output[0, :4] = [[0, 0, 9, 9, score, 3] for score in (0.5, 0.75, 0.25, 0.375)]
    (found,) = yolo.postprocess([output], head="end2end", nms=nms)
    assert (found.scores.tolist(), found.class_ids.tolist()) == ([0.75, 0.5, 0.375], [3] * 3)
    assert len(yolo.postprocess(output, head="end2end", nms=nms, max_detections=2)[0]) == 2


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_decoder_of_class_scores(multi_label):
    _, boxes, scores = made_output("yolov5")
    batch = yolo.postprocess([boxes, scores], head=lambda *parts: parts, multi_label=multi_label)
    assert_found(batch[1], boxes[1], scores[1], 0.25, multi_label)


def test_a_decoder_of_labelled_boxes():
    output = np.array([[[0, 0, 9, 9, 0.5], [0, 0, 9, 8, 0.75], [0, 0, 9, 9, 0.625]]])
    (found,) = yolo.postprocess(output, head=lambda rows: (rows[:, :4], rows[:, 4], ["cat", "cat", "dog"]))
    assert (found.scores.tolist(), found.class_ids.tolist()) == ([0.75, 0.625], ["cat", "dog"])


def test_agnostic_nms():
    output, boxes, scores = made_output("yolov8")
    found = yolo.postprocess(output, class_agnostic=True, iou_threshold=0.4)[0]
    assert_found(found, boxes[0], scores[0], 0.25, False, iou_threshold=0.4, agnostic=True)


@pytest.mark.parametrize("nms", yolo.NMS_METHODS)
def test_candidates_kept_at_a_low_score_give_what_postprocess_gives(nms):
    output, frame = made_output("yolov8")[0], yolo.letterbox((50, 31), (WIDTH, HEIGHT))
    options = {"score_threshold": 0.5, "iou_threshold": 0.45, "nms": nms, "sigma": 0.3, "clip": True}
    direct = yolo.postprocess(output, multi_label=True, letterboxes=frame, image_ids=["a", "b"], **options)[1]
    candidates = yolo.decode(output, score_threshold=0.01, multi_label=True)[1]
    later = candidates.select(letterbox=frame, image_id="b", **options)
    for name in ("boxes", "scores", "class_ids", "image_ids"):
        np.testing.assert_array_equal(getattr(later, name), getattr(direct, name))

    boxes, scores, classes = candidates.boxes, candidates.scores, candidates.class_ids
    if nms.startswith("soft"):
        kept, lowered = reference.soft(boxes, scores, nms.removeprefix("soft-"), 0.45, 0.3, 0.5, classes)
    else:
        kept = reference.greedy(boxes, scores, 0.45, classes, "diou" if nms == "diou" else "iou")
        kept = [row for row in kept if scores[row] > 0.5]
        lowered = scores[kept]
    np.testing.assert_allclose(later.scores, lowered)
    np.testing.assert_allclose(later.xyxy, frame.to_image(boxes[kept], clip=True))
    with pytest.raises(InputError, match=r"above 0\.01 were decoded"):
        candidates.select(score_threshold=0.001)


def test_every_float16_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    output = np.zeros((1, 5, len(values)), np.float16)
    output[0, 0], output[0, 4] = values, 1
    np.testing.assert_array_equal(yolo.decode(output, max_candidates=None)[0].boxes[:, 0], values)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("threshold", [0, 0.001, 0.25, 0.3, 0.7, 1])
def test_exactly_the_scores_above_the_threshold_pass(threshold, dtype):
    near = dtype(threshold)
    scores = np.array([np.nextafter(near, dtype(2)), near, np.nextafter(near, dtype(-1)), -0.0, -3], dtype)
    output = np.zeros((1, 5, 5000), dtype)
    output[0, 4, ::1000] = scores
    expected = [score for score in scores.tolist() if score > float(np.float32(threshold))]
    assert yolo.decode(output, score_threshold=threshold)[0].scores.tolist() == expected


def test_the_best_of_very_many_candidates_are_kept():
    output, _, scores = made_output("yolov8", classes=400)
    (candidates,) = yolo.decode(output[:1], score_threshold=0, multi_label=True, class_count=401)
    np.testing.assert_array_equal(candidates.scores, np.sort(scores[0], axis=None)[::-1][:30_000])


def test_every_copy_of_a_dense_image_gets_the_same_detections():
    output = made_output("yolov8", classes=70)[0][:1].repeat(8, axis=0)
    before = output.copy()
    batch = yolo.postprocess(output, score_threshold=0.001, multi_label=True)
    assert [len(found) for found in batch] == [300] * 8
    assert all((found.boxes == batch[0].boxes).all() for found in batch)
    np.testing.assert_array_equal(output, before)


@pytest.mark.parametrize("nms", yolo.NMS_METHODS)
@pytest.mark.parametrize(
    ("head", "shape"),
    [("yolov8", (2, 84, 100)), ("yolov8", (2, 7, 0)), ("yolox", (2, 21, 7)), ("end2end", (2, 0, 6))],
)
def test_nothing_found(head, shape, nms):
    assert [found.boxes.shape for found in yolo.postprocess(np.zeros(shape), head=head, nms=nms)] == [
        (0, 4)
    ] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("head", ["yolov5", "yolov8"])
@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [(4, np.nan, "NaN"), (5, -np.nan, "NaN"), (5, np.inf, "infinite"), (2, np.inf, "box"), (5, 7, "logits")],
)
def test_broken_values_are_never_passed_over(head, dtype, field, value, cause):
    row = np.array([50, 50, 20, 10, 0.8, 0.5, 0.25], dtype)
    row[field] = value
    with pytest.raises(InputError, match=cause):
        yolo.postprocess(row.reshape((1, 7, 1) if head == "yolov8" else (1, 1, 7)), head=head)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"score_threshold": 25}, "score_threshold"),
        ({"iou_threshold": np.nan}, "iou_threshold"),
        ({"nms": "soft"}, "soft-linear"),
        ({"max_candidates": -1}, "max_candidates"),
        ({"clip": True}, "needs a letterbox"),
        ({"image_ids": [1]}, "1 entries for a batch of 2"),
        ({"letterboxes": []}, "0 entries for a batch of 2"),
        ({"letterboxes": [(640, 480), (640, 480)]}, "yolo.letterbox"),
        ({"class_count": 80}, "80 classes"),
        ({"head": lambda image: None}, "a decoder must return"),
        ({"head": lambda image: (np.ones((2, 4)), np.ones(2))}, "class scores must have shape"),
        ({"head": lambda image: (np.ones((2, 4)), np.ones(2), [1])}, "gave 2 boxes"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        yolo.postprocess(made_output("yolov8")[0], **options)
