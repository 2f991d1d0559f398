"""Ultralytics with no network, and a small data set in its layout."""

import cv2
import numpy as np

SIZES = [(96, 48), (64, 96), (96, 72), (80, 80), (90, 41), (50, 96)]


def offline_ultralytics(folder, monkeypatch):
    for name, value in {"OFFLINE": "true", "AUTOINSTALL": "false", "CONFIG_DIR": str(folder)}.items():
        monkeypatch.setenv(f"YOLO_{name}", value)
    import ultralytics
    from ultralytics.data import utils

    monkeypatch.setattr(utils, "check_font", lambda name: None)  # which would download it
    return ultralytics


def write_yolo_set(folder, count, label="0 0.5 0.5 0.5 0.5"):
    """Images of noise in several shapes, each with this label. Returns the data.yaml."""
    for part in ("images", "labels"):
        (folder / part / "val").mkdir(parents=True)
    for number in range(count):
        width, height = SIZES[number % len(SIZES)]
        pixels = np.random.default_rng(number).integers(0, 256, (height, width, 3), np.uint8)
        cv2.imwrite(str(folder / "images" / "val" / f"{number}.png"), pixels)
        (folder / "labels" / "val" / f"{number}.txt").write_text(label)
    (folder / "data.yaml").write_text("train: images/val\nval: images/val\nnames: [cat]\n")
    return folder / "data.yaml"
