"""One scene, as each format holds it.

A module here is named like its format. It has `truth(scene)` or `detections(scene)` or both, which give the
path to read and the files to write (see `tests.support.datasets.write`). If the format fixes the names of
classes or images, the module sets its own `SCENE`.
"""

import json
from typing import NamedTuple

WIDTH, HEIGHT = 200, 100


class Box(NamedTuple):
    image: str
    number: int  # of its class, from 0
    name: str
    x: int
    y: int
    w: int
    h: int
    score: float

    @property
    def xywh(self):
        return [self.x, self.y, self.w, self.h]

    @property
    def xyxy(self):
        return [self.x, self.y, self.x + self.w, self.y + self.h]

    @property
    def corners(self):
        left, top, right, bottom = self.xyxy
        return [left, top, right, top, right, bottom, left, bottom]

    @property
    def fractions(self):
        """The centre and the size, as YOLO has them."""
        x, y, w, h = self.xywh
        return [(x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT]


class Scene(NamedTuple):
    names: tuple[str, ...] = ("cat", "größe")
    images: tuple[str, ...] = ("a.jpg", "b.jpg")

    @property
    def boxes(self):
        first, second = self.images
        last = len(self.names) - 1
        return [
            Box(first, 0, self.names[0], 10, 20, 30, 40, 0.875),
            Box(first, last, self.names[last], 120, 5, 70, 60, 0.5),
            Box(second, last, self.names[last], 50, 45, 20, 50, 0.25),
        ]

    def on(self, image):
        return [box for box in self.boxes if box.image == image]


def stem(image):
    return image.rpartition(".")[0]


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)
