"""A video file in the place of a folder of images. Its twelfth frame has the path `clip.mp4/11.frame`."""

from __future__ import annotations

import functools
import os
import threading
from bisect import bisect_left
from pathlib import Path
from typing import Any

from detectval._arrays import Array
from detectval._files import PathLike, reading
from detectval._opencv import import_opencv
from detectval.errors import InputError

POSITION = "video_frame"  # the field of the images that says which frame each is, from 0
_SUFFIX = ".frame"
_NEAR = 64  # frames that are quicker to decode than to seek past
_SEEK_MARGIN = 4  # seeking is exact only at a constant frame rate


def frame_path(video: Path, position: int) -> Path:
    return video / f"{position}{_SUFFIX}"


def file_of(image: PathLike) -> Path:
    """Return the file that holds an image: the video for one of its frames, or else the image itself."""
    path = Path(image)
    is_frame = path.suffix == _SUFFIX and path.stem.isdecimal() and os.path.isfile(path.parent)
    return path.parent if is_frame else path


def open_video(path: PathLike) -> Any:
    """Return OpenCV's reader of a file, never of a camera or an address."""
    with reading(path):
        Path(path).open("rb").close()
    return import_opencv().VideoCapture(os.path.abspath(path))


def read_frame(image: PathLike) -> Array:
    """Return a frame as BGR. The reader is kept, so that frames in order are decoded once each."""
    video = file_of(image)
    status = video.stat()
    reader = _reader(video.absolute(), (status.st_size, status.st_mtime_ns, os.getpid()))
    return reader.read(int(Path(image).stem))


@functools.lru_cache(1)
def _reader(video: Path, version: object) -> FrameReader:
    return FrameReader(video)


class FrameReader:
    """Reads any frame of a video by its position, which is always the count of the frames before it."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock, cv2 = path, threading.Lock(), import_opencv()
        self._capture, self._position = open_video(path), -1
        self._times: list[float] = []  # of the frames that were passed in order, in milliseconds
        self._can_seek = True
        self.stated_length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.rate = max(float(self._capture.get(cv2.CAP_PROP_FPS)), 0)
        if not self._advance(0):
            raise InputError(f"{path}: is neither a folder of images nor a video that OpenCV can decode")
        self.size: tuple[int, int] = self.read(0).shape[1::-1]

    def count(self) -> int:
        """Return the number of frames, by decoding them all. Many containers only estimate it."""
        while self._advance(self._position + 1):
            pass
        return len(self._times)

    def read(self, position: int) -> Array:
        with self._lock:
            known = min(position, len(self._times) - 1)
            if position < self._position or known > self._position + _NEAR:
                self._jump_before(known)
            frame: Array | None = self._capture.retrieve()[1] if self._advance(position) else None
        if frame is None:
            raise InputError(
                f"{self.path}: only {len(self._times):,} frames can be read, not {position + 1:,}"
            )
        return frame

    def _advance(self, position: int) -> bool:
        while self._position < position:
            if not self._capture.grab():
                self._capture, self._position = open_video(self.path), -1
                return False
            self._position += 1
            if self._position == len(self._times):
                time = self._capture.get(import_opencv().CAP_PROP_POS_MSEC)
                self._can_seek &= not self._times or time > self._times[-1]
                self._times.append(time)
        return True

    def _jump_before(self, position: int) -> None:
        """Go to this frame or an earlier one. Where a seek ends is told by the frame's time, not trusted."""
        milliseconds = import_opencv().CAP_PROP_POS_MSEC
        if self._can_seek and position > _SEEK_MARGIN:
            self._capture.set(milliseconds, self._times[position - _SEEK_MARGIN])
            time = self._capture.get(milliseconds) if self._capture.grab() else -1
            self._position = bisect_left(self._times, time)
            if self._position <= position and self._times[self._position] == time:
                return
        self._capture, self._position = open_video(self.path), -1
