"""Runs commands and public functions on small inputs, until every kernel of the package has been called.

`python -m tests.jit.tour FILE`, in an empty folder, saves what they gave for test_modes.py to compare.

A platform wheel ships each kernel for just the argument types that it gets here: see scripts/build_wheel.py.
"""

import contextlib
import io
import itertools
import json
import sys
import warnings
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from PIL import Image

import detectval as dv
from detectval._jit import kernels, modes
from detectval._jit.marks import Marked
from detectval.cli import main
from detectval.data._ids import distinct
from tests.support import networks, shapes, tracks

COCO_IOU_TYPES = ("bbox", "segm", "keypoints")
PROTOCOLS = ("voc07", "voc12", "ultralytics", "openimages")
OPEN_IMAGES_STOPS = "no-image-labels,no-hierarchy"


def command(*arguments):
    outcome = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.stderr
    return json.loads(outcome.stdout)


def commands(rng):
    dataset, results = shapes.scene(1, images=12)
    shapes.save(Path(), dataset, results)
    boxes = [{key: each[key] for key in ("image_id", "category_id", "bbox", "score")} for each in results]
    Path("boxes.json").write_text(json.dumps(boxes))
    Path("fewer.json").write_text(json.dumps(boxes[::2], indent=1))
    for iou_type in (*COCO_IOU_TYPES, "boundary"):
        yield command("eval", "gt.json", "dt.json", "--iou-type", iou_type, "--analyze")
    for protocol in PROTOCOLS:
        yield command("eval", "gt.json", "boxes.json", "--protocol", protocol, "--accept", OPEN_IMAGES_STOPS)
    yield command("compare", "gt.json", "boxes.json", "fewer.json", "--resamples", 100)


def named_images(rng):
    """With ids that are text, LVIS's lists, and shapes in place of boxes."""
    dataset, results = shapes.scene(2, ("segmentation",), images=4)
    for image in dataset["images"]:
        image.update(id=f"n{image['id']}", neg_category_ids=[7], not_exhaustive_category_ids=[2])
    for category in dataset["categories"]:
        category["frequency"] = "f"
    for record in dataset["annotations"] + results:
        record["image_id"] = f"n{record['image_id']}"
    Path("named").mkdir()
    yield dv.evaluate(*shapes.save(Path("named"), dataset, results), iou_type="segm", protocol="lvis").metrics
    yield dv.Detections(None, [0.5], 0, 0, keypoints=rng.random((1, 5, 3))).boxes


def benchmarks(rng):
    boxes = np.hstack([corners := rng.uniform(0, 20, (12, 2)), corners + 50])
    truth = dv.GroundTruth(boxes, 0, 0, images=dv.Images([0], sizes=[[99, 99]]), classes=["Car"])
    found = dv.Detections(boxes + 1, rng.random(len(boxes)), 0, 0)
    for protocol in ("kitti", "visdrone", "crowdhuman"):
        yield dv.evaluate(truth, found, protocol=protocol, accept="converted-labels").metrics


def text_rows(rng):
    Path("labels").mkdir()
    np.savetxt("labels/a.txt", np.hstack([[[0], [1]], rng.uniform(0.3, 0.5, (2, 4))]))
    Image.new("RGB", (30, 20)).save("labels/a.jpg", exif=Image.Exif())
    yield (truth := dv.io.read_ground_truth("labels")).boxes
    np.savetxt("a.txt", np.hstack([[[0], [1]], rng.uniform(0.3, 0.5, (2, 5))]))
    yield dv.io.read_detections("a.txt", truth).boxes
    Path("a.csv").write_text("image,class,x1,y1,x2,y2\na.jpg,cat,1,2,30,40.5\n")
    yield dv.io.read_ground_truth("a.csv").boxes
    yield distinct(rng.integers(0, 9, 4096).astype("U1"))[1]


def drop_in(rng):
    for iou_type in COCO_IOU_TYPES:
        truth = dv.compat.COCO("gt.json")
        evaluation = dv.compat.COCOeval(truth, truth.loadRes("dt.json"), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        yield evaluation.eval["recall"], [each["dtMatches"] for each in evaluation.evalImgs if each]


def crowded_images(rng):
    """With ids far apart, and enough boxes for the kernels that small inputs are spared."""
    image_ids = rng.integers(1, 10**12, 40).repeat(150)
    boxes = rng.uniform(5, 60, (len(image_ids), 4))
    columns = {"image_ids": image_ids, "class_ids": rng.integers(0, 3, len(boxes))}
    boxes[:, 2:] += boxes[:, :2]
    truth = dv.GroundTruth(boxes[::30], **{name: column[::30] for name, column in columns.items()})
    yield dv.evaluate(truth, dv.Detections(boxes + 1, scores=rng.random(len(boxes)), **columns)).metrics


def operations(rng):
    for count, dtype in itertools.product((12, 1500), (np.float64, np.float32)):
        sized = rng.uniform(5, 60, (count, 4)).astype(dtype)
        boxes = dv.ops.convert_boxes(sized, "xywh", "xyxy")
        scores, classes = rng.random(count, dtype), rng.integers(0, 3, count)
        yield dv.ops.box_area(boxes), dv.ops.paired_iou(boxes, boxes[::-1])
        yield [dv.ops.box_iou(boxes[:9], boxes, kind=kind) for kind in ("iou", "giou", "diou", "ciou")]
        yield dv.ops.nms(boxes, scores), dv.ops.nms(boxes, scores, class_ids=classes)
        yield dv.ops.diou_nms(boxes, scores), dv.ops.soft_nms(boxes[:99], scores[:99])
        yield dv.yolo.confidence(boxes[:3], boxes)


def oriented_boxes(rng):
    boxes, scores = rng.uniform(5, 60, (40, 5)), rng.random(40)
    yield [dv.ops.oriented_iou(boxes, boxes, kind=kind) for kind in ("iou", "probiou")]
    yield dv.ops.oriented_nms(boxes, scores, iou_threshold=0.3)
    corners = dv.GroundTruth(None, 0, 0, corners=boxes).corners
    tables = (
        dv.GroundTruth(None, 0, 0, corners=corners),
        dv.Detections(None, scores, 0, 0, corners=corners + 2),
    )
    for protocol in ("dota", "ultralytics"):
        yield dv.evaluate(*tables, iou_type="obb", protocol=protocol).metrics


def heads(rng):
    for dtype in (np.float32, np.float16, np.uint8):
        batch = np.empty((3, 64, 64), dtype)
        frame = dv.yolo.preprocess(rng.integers(0, 256, (30, 50, 3), np.uint8), batch)
        yield batch
    rows = rng.random((1, 84, 16), np.float32) ** 3  # the cells of an input of 64 by 64
    boxed = rows * np.array([60] * 4 + [1] * 12, np.float32)
    grid = dv.yolo.Darknet([[(10, 13), (16, 30)]], (16,))
    outputs = [(boxed.transpose(0, 2, 1).copy(), "yolov8"), (boxed, "yolov5"), (rows, "yolox")]
    for values, head in [*outputs, (rng.normal(0, 1, (1, 16, 4, 4)), grid)]:
        for multi_label, dtype in itertools.product((False, True), (np.float32, np.float16)):
            output = [values.astype(dtype)] if head is grid else values.astype(dtype)
            options = {"multi_label": multi_label, "letterboxes": frame, "clip": True}
            (found,) = dv.yolo.postprocess(output, head=head, **options)
            assert len(found)
            yield found.boxes, found.scores, found.class_ids


def models(rng):
    """Networks that give the same few boxes whatever they see, with masks or angles, on two tiles."""
    rows = np.zeros((networks.CELLS, 4 + len(networks.NAMES)), np.float32)
    rows[:6] = rng.uniform([20, 20, 10, 10, 0, 0, 0], [44, 44, 30, 30, 1, 1, 1], (6, 7))
    prototypes = rng.normal(0, 1, (2, 16, 16))
    for task, more, beside in (("segment", 2, prototypes), ("obb", 1, None)):
        output = np.hstack([rows, rng.normal(0, 0.5, (len(rows), more))]).T
        metadata = {"task": task, "names": dict(enumerate(networks.NAMES))}
        path = networks.write_network(Path(f"{task}.onnx"), output, beside=beside, **metadata)
        found = dv.inference.load_detector(path, backend="opencv", tile=networks.SIZE)(
            networks.grey(99, width=100)
        )
        assert len(found)
        yield found.boxes, found.scores, found.masks, found.corners


def trackers(rng):
    yield command("track", *tracks.write_mot(Path(), {"clip": tracks.scene(0, labels=(1, 1, 7))}))


STOPS = (
    trackers,
    commands,
    named_images,
    benchmarks,
    text_rows,
    drop_in,
    crowded_images,
    operations,
    oriented_boxes,
    heads,
    models,
)


def reached_from(marked):
    yield f"{marked.__module__}.{marked.__name__}"
    for _, callee in marked.globals_used():
        if isinstance(callee, Marked):
            yield from reached_from(callee)


def travel():
    warnings.simplefilter("ignore", dv.DetectvalWarning)
    with contextlib.redirect_stdout(io.StringIO()):
        results = {stop.__name__: list(stop(np.random.default_rng(0))) for stop in STOPS}
    called = sorted({name for kernel, _ in kernels.called for name in reached_from(kernel)})
    return {
        "mode": modes.current(),
        "kernels": called,
        "imported_numba": "numba" in sys.modules,
        "imported_llvmlite": "llvmlite" in sys.modules,
        "results": results,
    }


def save(path):
    Path(path).write_text(json.dumps(travel(), default=lambda array: array.tolist()))


if __name__ == "__main__":
    save(sys.argv[1])
