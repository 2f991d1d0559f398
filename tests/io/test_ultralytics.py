"""Ultralytics loads what `convert` writes."""

import numpy as np
import pytest

from detectval.io import convert, read_ground_truth

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize(
    ("source", "iou_type", "task", "objects"),
    [
        ("coco2017-50/instances.json", "bbox", "detect", 377),
        ("coco2017-50/instances.json", None, "segment", 377),
        ("coco2017-50/person_keypoints.json", None, "pose", 123),
        ("rotated-40/labelTxt", None, "obb", 367),
    ],
)
def test_a_converted_data_set_loads(data, tmp_path, monkeypatch, source, iou_type, task, objects):
    for name, value in {"OFFLINE": "true", "AUTOINSTALL": "false", "CONFIG_DIR": str(tmp_path)}.items():
        monkeypatch.setenv(f"YOLO_{name}", value)
    from ultralytics.data import YOLODataset, utils

    monkeypatch.setattr(utils, "check_font", lambda name: None)  # which would download it
    written = convert(data / source, tmp_path / "set", iou_type=iou_type)
    described = utils.check_det_dataset(str(written.target), autodownload=False)
    labels = YOLODataset(img_path=described["val"], data=described, task=task, augment=False).labels
    assert sum(len(image["cls"]) for image in labels) == objects
    if task == "detect":
        truth = read_ground_truth(data / source)
        sizes = np.vstack([image["bboxes"][:, 2:] * image["shape"][::-1] for image in labels])
        np.testing.assert_allclose(np.sort(sizes, 0), np.sort(truth.boxes[~truth.crowd, 2:], 0), atol=0.01)
