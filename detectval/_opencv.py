"""OpenCV, loaded only where pixels are needed, since it wants system libraries that servers often lack."""

from __future__ import annotations

from typing import Any

from detectval.errors import InputError


def import_opencv() -> Any:
    try:
        import cv2
    except ImportError as error:
        raise InputError(
            f"OpenCV cannot be loaded ({error}); "
            "if libGL is missing, run `apt-get install libgl1 libglib2.0-0`, or replace opencv-python with "
            "opencv-python-headless, which needs neither"
        ) from error
    return cv2
