"""Under Ultralytics' protocol, its models are run as `yolo val` runs them."""

import numpy as np
import pytest
from pycocotools.mask import area

from detectval import InputError
from detectval._shapes import Masks
from detectval.formats._images import read_size
from detectval.inference import load_detector, run
from detectval.inference._predict import detect_files
from detectval.inference._yolo_val import _redrawn, group_by_canvas
from detectval.io import read_ground_truth
from detectval.yolo import letterbox
from tests.support.networks import grey, raw_output, write_network
from tests.support.yolo import offline_ultralytics, write_yolo_set

AS_VAL = {"scoring": {"protocol": "ultralytics"}, "timed": False}
pytestmark = pytest.mark.may_warn(
    "next-to-nothing-found", "equal-scores", "quantisation-not-restored", "negative-sizes"
)


def export(folder, *, dynamic=True):
    shape = (1, 3, "height", "width") if dynamic else (1, 3, 64, 64)
    stated = {
        "names": ["cat"],
        "task": "detect",
        "imgsz": [64, 64],
        "stride": 32,
        "args": {"dynamic": dynamic},
    }
    return write_network(folder / "model.onnx", raw_output("yolov8", 1), shape=shape, **stated)


def inputs_of(truth, detector, **options):
    """Return the width and height of the input for each image, in order of name, and the run."""
    sizes = {}

    def engine(fed, paths):
        for path in paths:
            image = grey(0, *truth.images.sizes[int(path.stem)].astype(int))
            sizes[path.stem] = fed.stages()["preprocess"]([image])[0].tensors["images"].shape[:1:-1]
        return detect_files(fed, paths)

    result = run(truth, detector, engine=engine, **options)
    return [sizes[name] for name in sorted(sizes)], result


@pytest.fixture
def truth(tmp_path):
    return read_ground_truth(write_yolo_set(tmp_path / "set", 6))


def test_images_of_like_shape_share_a_rectangle(tmp_path, truth):
    # By height over width, the pairs are images 4 and 0, 2 and 3, and 1 and 5. At 128 the first pair is 64
    # high and the last 86 wide. Half a stride is added to each side, which is then rounded up to 32.
    detector = load_detector(export(tmp_path), input_size=128, rect_batch=2)
    wide, square, tall = (160, 96), (160, 160), (128, 160)
    assert inputs_of(truth, detector, **AS_VAL)[0] == [wide, tall, square, square, wide, tall]


@pytest.mark.parametrize(
    ("dynamic", "protocol", "options", "side", "clip"),
    [
        (True, "ultralytics", {}, 96, False),
        (True, "ultralytics", {"rect_batch": 0, "clip": True}, 64, True),
        (False, "ultralytics", {}, 64, False),
        (True, "coco", {}, 64, True),
    ],
)
def test_only_the_protocol_changes_the_defaults(tmp_path, truth, dynamic, protocol, options, side, clip):
    detector = load_detector(export(tmp_path, dynamic=dynamic), **options)
    sizes, result = inputs_of(truth, detector, scoring={"protocol": protocol}, timed=False)
    assert (set(sizes), result.model["clip"]) == ({(side, side)}, clip)
    assert (("rect-batch", "16") in [each[:2] for each in result.reading]) == (side == 96)


def test_rectangles_need_dynamic_sides(tmp_path):
    with pytest.raises(InputError, match="--rect-batch needs"):
        load_detector(export(tmp_path, dynamic=False), rect_batch=16)(grey(0))


def test_the_smallest_object_takes_a_cell_of_the_prototypes():
    large, small = ([[low, low, high, low, high, high, low, high]] for low, high in ((0, 15), (4, 7)))
    masks = _redrawn(Masks.of([small, large]), letterbox((32, 32), (32, 32)))
    assert masks.areas().tolist() == [4 * 4, 16 * 16 - 4 * 4]


def label_with_own_detections(data, detector):
    """Label each image with its best detections, moved a little, so that random weights have an AP."""
    task, random = detector.spec.task, np.random.default_rng(0)
    if task == "pose":
        data.write_text(data.read_text() + "kpt_shape: [17, 3]\n")
    as_in_val = detector.adjusted(rect_batch=16, clip=False)
    for fed, paths in group_by_canvas(as_in_val, sorted(data.parent.glob("images/val/*"))):
        for path in paths:
            found, size, rows = fed(path), read_size(path), []
            for row in range(min(len(found), 30)):
                shape = outline_of(found[row : row + 1], task)
                points = (shape + random.normal(0, 0.5, 2)) / size
                if points.min() < 0 or points.max() > 1:
                    continue
                if task in ("detect", "pose"):
                    box, keypoints = points[:2], np.pad(points[2:], [(0, 0), (0, 1)], constant_values=2)
                    points = np.hstack([box.mean(axis=0), box[1] - box[0], keypoints.ravel()])
                rows.append(" ".join(map(str, [0, *points.ravel()])))
            (data.parent / "labels" / "val" / f"{path.stem}.txt").write_text("\n".join(rows))


def outline_of(found, task):
    """Return the points that label one detection: four corners, or two and then any keypoints."""
    if task == "obb":
        return found.corners[0]
    corners = found.xyxy.reshape(2, 2)
    return np.vstack([corners, found.keypoints[0, :, :2]]) if task == "pose" else corners


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore")
class TestWithUltralytics:
    @pytest.fixture
    def ultralytics(self, tmp_path, monkeypatch):
        return offline_ultralytics(tmp_path, monkeypatch)

    @staticmethod
    def checkpoint(ultralytics, folder, name, **more):
        """Save a network of one class, with random weights whose outputs depend on the image."""
        import torch

        torch.manual_seed(0)
        model = ultralytics.YOLO(f"{name}.yaml")
        network = type(model.model)(f"{name}.yaml", nc=1, verbose=False)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
        if name.startswith("yolov8"):
            for branch in network.model[-1].cv2:  # short distances, so that boxes fit into the images
                branch[-1].bias.data = -torch.arange(16.0).repeat(4) / 2
        network.train()(torch.rand(8, 3, 96, 96))
        network.names = {0: "cat"}
        saved = {"model": network.eval(), "train_args": {"imgsz": 96, "task": model.task}, **more}
        torch.save(saved, folder / "model.pt")
        return folder / "model.pt"

    @pytest.mark.parametrize(
        ("name", "label"),
        [
            ("yolo26n", "0 0.5 0.5 0.5 0.5"),
            ("yolov8n-obb", "0 0.2 0.2 0.8 0.2 0.8 0.8 0.2 0.8"),
            ("yolov8n-seg", "0 0.1 0.2 0.8 0.1 0.9 0.8 0.5 0.6 0.2 0.9"),
        ],
    )
    def test_it_keeps_what_val_keeps(self, ultralytics, tmp_path, monkeypatch, name, label):
        from ultralytics.models.yolo.detect import DetectionValidator

        seen, update = {}, DetectionValidator.update_metrics

        def noting(validator, found, batch):
            for slot, file in enumerate(batch["im_file"]):
                seen[file] = found[slot], batch["masks"][slot] if "masks" in batch else None
            update(validator, found, batch)

        monkeypatch.setattr(DetectionValidator, "update_metrics", noting)
        path, data = self.checkpoint(ultralytics, tmp_path, name), write_yolo_set(tmp_path / "set", 6, label)
        ultralytics.YOLO(path).val(data=data, batch=2, plots=False, project=tmp_path, device="cpu")
        result = run(
            read_ground_truth(data), load_detector(path, purpose="validation", rect_batch=2), **AS_VAL
        )
        found = result.predictions.detections
        assert len(found)
        for image, file in result.predictions.paths.items():
            (expected, labelled), own = seen[str(file)], found[found.image_ids == image]
            assert own.scores == pytest.approx(expected["conf"].numpy(), abs=1e-3)
            if labelled is not None and file.stem == "2":  # its pixels are the input's, 16 to a cell
                inside = expected["masks"][:, 7:25, 4:28].sum((1, 2)).numpy()
                assert [area(each) for each in own.masks] == (inside * 16).tolist()
                truth = result.evaluations["segm"].truth
                assert area(truth.masks[truth.image_ids == image][0]) == labelled.sum() * 16

    @pytest.mark.parametrize(
        ("name", "iou_type", "metric"),
        [
            ("yolov8n", "bbox", "box"),
            ("yolov8n-pose", "keypoints", "pose"),
            ("yolov8n-obb", "obb", "box"),
        ],
    )
    def test_it_gives_the_ap_of_val(self, ultralytics, tmp_path, name, iou_type, metric):
        path, data = self.checkpoint(ultralytics, tmp_path, name), write_yolo_set(tmp_path / "set", 18)
        detector = load_detector(path, purpose="validation")
        label_with_own_detections(data, detector)
        printed = ultralytics.YOLO(path).val(data=data, plots=False, project=tmp_path, device="cpu")
        scoring = {"protocol": "ultralytics", "iou_type": iou_type}
        result = run(read_ground_truth(data, iou_type=iou_type), detector, scoring=scoring, timed=False)
        expected = getattr(printed, metric).map
        assert expected > 0 and result.metrics["AP"] == pytest.approx(expected, rel=1e-6)

    def test_the_head_without_nms_is_an_option(self, ultralytics, tmp_path):
        path = self.checkpoint(ultralytics, tmp_path, "yolo26n")
        heads = [load_detector(path, backend_options=each).spec.head for each in (None, "end2end=true")]
        assert heads == ["yolov8", "end2end"]

    def test_a_checkpoint_trained_for_int8_warns(self, ultralytics, tmp_path):
        detector = load_detector(self.checkpoint(ultralytics, tmp_path, "yolov8n", modelopt={"state": 1}))
        assert [code for code, _ in detector.warnings] == ["quantisation-not-restored"]
