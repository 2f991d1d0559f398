"""The data set's photos, asked for by row and sent as new JPEGs, so that no other file can leave."""

from __future__ import annotations

import functools
import io
import os
from pathlib import Path

import numpy as np
from PIL import Image

from detectval.data import Images
from detectval.errors import InputError
from detectval.formats._images import image_paths

_CANVAS = "#39434e"
_CROP_SIDE = 320  # pixels
_LONGEST_SIDE = 8192
_KEPT_DECODED = 4


class ServedPhotos:
    def __init__(self, images: Images) -> None:
        self._images = images
        self._read = functools.lru_cache(_KEPT_DECODED)(self._decode)

    def problem(self, row: int) -> str | None:
        """Return why the canvas is blank, if it is."""
        return photo if isinstance(photo := self._read(row), str) else None

    def frame(self, row: int) -> tuple[float, float] | None:
        """Return the width and height that the boxes refer to."""
        width, height = self._images.sizes[row].tolist()
        if width and height:
            return width, height
        return None if isinstance(photo := self._read(row), str) else photo.size

    def whole(self, row: int) -> bytes:
        if isinstance(photo := self._read(row), str):
            return _blank()
        return _jpeg(photo.reduce(-(-max(photo.size) // _LONGEST_SIDE)))

    def crop(self, row: int, x: float, y: float, side: float) -> bytes:
        """Return a square in the boxes' coordinates, which may reach past the photo."""
        photo, frame = self._read(row), self.frame(row)
        if isinstance(photo, str) or frame is None:
            return _blank()
        origin, zoom = np.array([x, y]), _CROP_SIDE / side
        low, high = np.clip([origin, origin + side], 0, frame)
        canvas = Image.new("RGB", (_CROP_SIDE, _CROP_SIDE), _CANVAS)
        width, height = np.rint((high - low) * zoom).astype(int).tolist()
        if width and height:
            region = (np.array([low, high]) / frame * photo.size).ravel().tolist()
            left, top = np.rint((low - origin) * zoom).astype(int).tolist()
            canvas.paste(photo.resize((width, height), box=tuple(region), reducing_gap=2), (left, top))
        return _jpeg(canvas)

    def _decode(self, row: int) -> Image.Image | str:
        from detectval.inference._images import read_image

        try:
            (path,) = image_paths(self._images.take(np.array([row])))
            # By name only, since data sets often link to photos that are kept elsewhere.
            if not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(self._images.folder or "")):
                return f"{path}: is outside the images' folder; name a folder that holds it with --images"
            return Image.fromarray(read_image(path)[..., ::-1])
        except InputError as error:
            return str(error)


@functools.cache
def _blank() -> bytes:
    return _jpeg(Image.new("RGB", (8, 8), _CANVAS))


def _jpeg(photo: Image.Image) -> bytes:
    photo.save(encoded := io.BytesIO(), "JPEG", quality=90)
    return encoded.getvalue()
