"""Reading the frames of a video file, and writing frames to a video or a folder."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike, replacing, write_atomically
from detectval._opencv import import_opencv
from detectval.errors import InputError, warn
from detectval.formats._video import open_video
from detectval.inference._images import evenly_spaced
from detectval.yolo import letterbox
from detectval.yolo._preprocess import resized

# Those that OpenCV's own wheels can encode; H.264 is not among them.
_CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG", ".webm": "VP80"}
_PROBE = 1 << 16  # bytes; more than is left in the last block of a file
_USUAL_RATE = 25.0
_FEWEST_DECODED = 60  # a decoder works ahead, so its first frames come faster than the rest
_LEAST_SHARE_READ = 0.9  # many containers only estimate their length


class Video:
    """A file, never a camera or an address. `length` is 0 where it is not stated, as in raw H.264."""

    def __init__(self, path: PathLike) -> None:
        self.path, cv2 = path, import_opencv()
        with self._opened() as capture:
            self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
            self.rate: float = capture.get(cv2.CAP_PROP_FPS)
            if not capture.grab():
                raise InputError(f"{path}: is damaged, or is not a video that OpenCV can decode")

    def __iter__(self) -> Iterator[Array]:
        count = 0
        with self._opened() as capture:
            while (frame := capture.read()[1]) is not None:
                count += 1
                yield frame
        if count < _LEAST_SHARE_READ * self.length:
            warn("video-cut-short", f"{self.path}: only {count:,} of its {self.length:,} frames can be read")

    def sample(self, count: int) -> list[Array]:
        """Return up to `count` frames, spread evenly, or the first ones of a video that states no length."""
        frames, next_frame = [], import_opencv().CAP_PROP_POS_FRAMES
        with self._opened() as capture:
            for position in evenly_spaced(self.length or count, count):
                if self.length and position != capture.get(next_frame):
                    capture.set(next_frame, position)
                frames.append(capture.read()[1])
        return [frame for frame in frames if frame is not None]

    def decoding_fps(self, seconds: float) -> float:
        """Measure decoding from the second frame on, since the first also sets the decoder up."""
        with self._opened() as capture:
            capture.read()
            count, start = 0, time.perf_counter()
            end = start
            while (count < _FEWEST_DECODED or end - start < seconds) and capture.read()[0]:
                count, end = count + 1, time.perf_counter()
        return count / (end - start) if count else math.nan

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        capture = open_video(self.path)
        try:
            yield capture
        finally:
            capture.release()


def read_video(path: PathLike, count: int) -> list[Array]:
    return Video(path).sample(count)


@contextmanager
def writing_frames(target: PathLike, rate: float | None) -> Iterator[Callable[[str, Array], None]]:
    """Yield a function that writes a named frame. The suffix of `target` says whether to a video."""
    path = Path(target)
    if path.suffix.lower() in _CODECS and not path.is_dir():
        with _writing_video(path, rate if rate and rate > 0 else _USUAL_RATE) as write:
            yield lambda _, frame: write(frame)
    elif path.is_file():
        raise InputError(f"{path}: is neither a folder nor one of the videos {', '.join(_CODECS)}")
    else:
        yield lambda name, frame: _write_image(path / name, frame)


def _write_image(path: Path, frame: Array) -> None:
    cv2 = import_opencv()
    path = path if cv2.haveImageWriter(path.suffix) else path.with_name(f"{path.name}.png")
    write_atomically(path, cv2.imencode(path.suffix, frame)[1].tobytes())


@contextmanager
def _writing_video(path: Path, rate: float) -> Iterator[Callable[[Array], None]]:
    """Yield a function that adds a frame to a video. The first frame sets the size."""
    cv2, suffix = import_opencv(), path.suffix.lower()
    with replacing(path, suffix=suffix) as draft, ExitStack() as closing:
        writer, size, written = cv2.VideoWriter(), (0, 0), 0
        closing.callback(writer.release)

        def write(frame: Array) -> None:
            nonlocal size, written
            if not writer.isOpened():
                size = frame.shape[1] + frame.shape[1] % 2, frame.shape[0] + frame.shape[0] % 2  # for codecs
                if not writer.open(str(draft), cv2.VideoWriter.fourcc(*_CODECS[suffix]), rate, size):
                    raise InputError(f"{path}: OpenCV cannot write such a video; give --draw a folder")
            writer.write(_fitted(frame, size))
            written += 1

        yield write
        writer.release()
        if draft.is_file():
            _require_whole(draft, written, path)


def _require_whole(draft: Path, frames: int, target: Path) -> None:
    """Fail unless every frame can be read back. OpenCV does not report a write that fails."""
    with draft.open("ab", buffering=0) as file:  # on a full disk, this fails with the system's own words
        size = file.tell()
        file.write(bytes(_PROBE))
        file.write(b"\0")  # the first write may only have been cut short
        file.truncate(size)
    capture = import_opencv().VideoCapture(str(draft))
    readable = sum(1 for _ in iter(capture.grab, False))
    capture.release()
    if readable < frames:
        raise InputError(
            f"{target}: cannot be written: only {readable:,} of {frames:,} frames reached the disk"
        )


def _fitted(frame: Array, size: tuple[int, int]) -> Array:
    if frame.shape[1::-1] == size:
        return frame
    place = letterbox((frame.shape[1], frame.shape[0]), size)
    (left, top), (width, height) = place.offset, place.resized_size
    canvas = np.zeros((size[1], size[0], 3), np.uint8)
    canvas[top : top + height, left : left + width] = resized(frame, place.resized_size)
    return canvas
