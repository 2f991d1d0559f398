"""The demo's video: shapes that cross the image, their labels, and tracks with planted faults."""

from __future__ import annotations

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from detectval._opencv import import_opencv
from detectval.demo._scenes import CLASSES, DEMO_SEED, HEIGHT, WIDTH, PaintedShape, compose, paint
from detectval.inference._videos import writing_frames

FRAMES, _RATE = 24, 8
_SCENE = 3  # it has shapes of every class
# By tracker: jitter as a share of a box's size, the chance that a box is lost, and that its id then is.
_TRACKERS = {"hasty": (0.04, 0.08, 0.5), "steady": (0.02, 0.03, 0.15)}


def clip_files() -> dict[str, bytes]:
    """Return the video, its truth in MOT's layout and two trackers' files, by their paths in the folder."""
    scene, random = compose(DEMO_SEED, _SCENE), Random(DEMO_SEED)
    courses = [_course(shape, random) for shape in scene.shapes]
    frames = [scene._replace(shapes=list(shapes)) for shapes in zip(*courses, strict=True)]
    with TemporaryDirectory() as scratch:
        cv2, video = import_opencv(), Path(scratch, "clip.mp4")
        with writing_frames(video, _RATE) as write:
            for each in frames:
                write("", cv2.imdecode(np.frombuffer(paint(each), np.uint8), cv2.IMREAD_COLOR))
        content = video.read_bytes()
    objects = [course for course in courses if course[0].name in CLASSES]
    truth = [
        _row(frame, id_, shape.box, shape)
        for id_, each in enumerate(objects, 1)
        for frame, shape in enumerate(each, 1)
    ]
    about = f"[Sequence]\nframeRate={_RATE}\nseqLength={FRAMES}\nimWidth={WIDTH}\nimHeight={HEIGHT}\n"
    texts = {
        "clip/gt/gt.txt": "".join(truth),
        "clip/gt/labels.txt": "\n".join(CLASSES),
        "clip/seqinfo.ini": about,
    }
    texts |= {
        f"{name}/clip.txt": _tracks(objects, Random(name), *faults) for name, faults in _TRACKERS.items()
    }
    return {"clip.mp4": content} | {name: text.encode() for name, text in texts.items()}


def _course(shape: PaintedShape, random: Random) -> list[PaintedShape]:
    """Return the shape on each frame, on a straight way to another place in the image."""
    x, y, width, height = shape.box
    way = np.array([random.uniform(0, WIDTH - width) - x, random.uniform(0, HEIGHT - height) - y]) / 2
    return [shape._replace(outline=shape.outline + way * part) for part in np.linspace(0, 1, FRAMES)]


def _tracks(
    objects: list[list[PaintedShape]], random: Random, jitter: float, loss: float, renaming: float
) -> str:
    rows, newest = [], 100
    for course in objects:
        newest += 1
        for frame, shape in enumerate(course, 1):
            if random.random() < loss:
                newest += random.random() < renaming
            else:
                box = [each + random.gauss(0, jitter * max(shape.box[2:])) for each in shape.box]
                rows.append(_row(frame, newest, box, shape))
    return "".join(rows)


def _row(frame: int, id_: int, box: list[float], shape: PaintedShape) -> str:
    numbers = ",".join(f"{each:.1f}" for each in box)
    return f"{frame},{id_},{numbers},1,{list(CLASSES).index(shape.name) + 1},1\n"
