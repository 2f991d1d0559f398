"""Reading images: from files, folders and users' arrays to upright 8-bit BGR."""

from __future__ import annotations

import os
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from detectval._arrays import Array, as_array
from detectval._decisions import decide
from detectval._files import PathLike, reading
from detectval._opencv import import_opencv
from detectval.data import Images
from detectval.data._file_names import IMAGE_SUFFIXES
from detectval.data._ids import positions
from detectval.errors import InputError, suppress_warnings
from detectval.formats._folders import list_files
from detectval.formats._video import POSITION, file_of, read_frame
from detectval.reading._video import on_video

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")
_CHANNEL_COUNTS = (1, 3, 4)
_DEPTHS = (8, 10, 12, 14, 16)  # in bits
_WHITE = 255
_AVIF = b"ftypavi"
_ALWAYS_8_BITS = (b"\xff\xd8", b"BM", b"RIFF", b"GIF")  # how JPEG, BMP, WebP and GIF files start
_PNG_DEPTH = 24  # the byte that holds it
_opencv_threads: int | None = None
FRAMES = 32  # they are all held decoded, which is 200 MB at 1080p


def use_opencv_threads(threads: int) -> None:
    """Set OpenCV's number of threads. OpenCV has one pool for the whole process, and resizing it is not free.

    On macOS it reports the same count whatever was set, so what was set last is remembered too.
    """
    global _opencv_threads
    cv2 = import_opencv()
    if _opencv_threads != threads or cv2.getNumThreads() != threads:
        cv2.setNumThreads(_opencv_threads := threads)


@contextmanager
def restoring_opencv_threads() -> Iterator[None]:
    before = import_opencv().getNumThreads()
    try:
        yield
    finally:
        use_opencv_threads(before)


def read_image(path: PathLike, bit_depth: int | None = None) -> Array:
    """Return an image file as 8-bit BGR, turned as its EXIF tag says.

    `bit_depth` is how many bits a 16-bit image uses. By default, its brightest value shows that.
    """
    cv2, image = import_opencv(), _in_8_bits(_decode(path), os.fspath(path), bit_depth)
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def _decode(path: PathLike) -> Array:
    if file_of(path) != Path(path):
        return read_frame(path)
    cv2 = import_opencv()
    # Not imread: it cannot open non-ASCII paths on Windows, and it pads a cut-off JPEG with grey.
    with reading(path):
        encoded = Path(path).read_bytes()
    try:
        if encoded[4:11] == _AVIF:
            return _read_avif(encoded)
        image = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except (OSError, RuntimeError, SyntaxError, ImportError):  # Pillow's; it reads AVIF since 11.3
        image = None
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem or "MAX_IMAGE" in error.err:
            raise InputError(f"{path}: has too many pixels to decode; cut it into smaller images") from error
        image = None
    if image is None:
        raise InputError(f"{path}: is damaged, or is not an image that OpenCV can decode")
    return image


def _read_avif(encoded: bytes) -> Array:
    """Decode with Pillow, since OpenCV ignores the rotation that AVIF keeps outside EXIF."""
    from PIL.AvifImagePlugin import AvifImageFile

    return as_image(AvifImageFile(BytesIO(encoded)))


def placed_on(source: PathLike | None, chosen: Images, all_images: Images) -> Images:
    """Return the chosen images, as frames if `source` is a video that the truth was not read with."""
    if source is None or not os.path.isfile(source) or POSITION in chosen.fields:
        return chosen
    if not all_images.declared:
        raise InputError(f"{source}: give it to read_ground_truth as `images`, which adds its empty frames")
    return on_video(all_images, Path(source)).take(positions(chosen.ids, all_images.ids))


def read_or_fault(path: PathLike, bit_depth: int | None) -> Array | InputError:
    try:
        return read_image(path, bit_depth)
    except InputError as error:
        return error


def settle_bit_depth(paths: Iterable[PathLike], given: int | None) -> int | None:
    """Return and record the bits that the 16-bit images among these use, or None if there are none.

    Cameras store 10, 12 or 14 bits as 16, which would turn all but black if taken for the whole range. One
    depth serves all the images, or a dark one would be brightened.
    """
    if given:
        decide("bit-depth", given, "user")
        return given
    depth = 0
    for path in filter(_may_be_deep, paths):
        with suppress(InputError):  # it is reported when its turn comes
            if (pixels := _decode(path)).dtype.kind != "f" and pixels.itemsize > 1:
                depth = max(depth, _depth_of(pixels))
        if depth == _DEPTHS[-1]:
            break
    if depth:
        note = f"no value of the 16-bit images reaches {1 << depth:,}, so they are scaled from {depth} bits"
        decide("bit-depth", depth, "evidence", note if depth < _DEPTHS[-1] else "")
    return depth or None


def _may_be_deep(path: PathLike) -> bool:
    """Return whether a file may have more than 8 bits a channel, by its header alone."""
    try:
        with open(path, "rb") as file:
            start = file.read(_PNG_DEPTH + 1)
            if start.startswith(b"\x89PNG"):
                return start[_PNG_DEPTH:] == b"\x10"
            if start.startswith((b"II*", b"MM\0*")):
                from PIL.TiffImagePlugin import BITSPERSAMPLE, ImageFileDirectory_v2

                tags = ImageFileDirectory_v2(start[:8])
                file.seek(tags.next)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # about damage, which decoding reports
                    tags.load(file)
                    return max(tags.get(BITSPERSAMPLE, (1,))) > _DEPTHS[0]
    except (OSError, ValueError, TypeError, SyntaxError):
        return False
    return not start.startswith(_ALWAYS_8_BITS) and start[4:11] != _AVIF


def _depth_of(pixels: Array) -> int:
    high = int(pixels.max())
    return next((each for each in _DEPTHS if high < 1 << each), _DEPTHS[-1])


def _in_8_bits(pixels: Array, name: str, bit_depth: int | None) -> Array:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind == "f" and 0 <= low <= high <= 1:
        return np.rint(pixels * _WHITE).astype(np.uint8)
    if pixels.dtype.kind == "f" or not 0 <= low <= high < 1 << _DEPTHS[-1]:
        raise InputError(
            f"{name}: holds {pixels.dtype} values from {low:g} to {high:g}, and nothing says which is white; "
            "convert it to 8 bits as it was for training"
        )
    return np.minimum(pixels >> ((bit_depth or _depth_of(pixels)) - _DEPTHS[0]), _WHITE).astype(np.uint8)


def as_image(image: Any, bit_depth: int | None = None) -> Array:
    """Return 8-bit BGR from a path, a PIL image, or a uint8 array that is grey, BGR or BGRA."""
    if isinstance(image, str | os.PathLike):
        return read_image(image, bit_depth)
    if hasattr(image, "getexif"):
        from PIL.ImageOps import exif_transpose

        upright: Any = exif_transpose(image)
        if upright.mode.startswith(("I", "F")):  # Pillow would clip these to white
            image = _in_8_bits(np.asarray(upright), "the image", bit_depth)
        else:
            image = np.asarray(upright.convert("RGB"))[..., ::-1]
    pixels = as_array(image, "the image")
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    is_shaped = pixels.ndim == 3 and pixels.shape[2] in _CHANNEL_COUNTS and pixels.size
    if pixels.dtype != np.uint8 or not is_shaped:
        raise InputError(
            f"an image must be uint8 of shape (height, width, channels), not {pixels.dtype} {pixels.shape}"
        )
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels[..., :3])


def as_images(images: Iterable[Any], bit_depth: int | None) -> Iterator[Array]:
    """Return `as_image` of each in turn, with one bit depth for all the files."""
    images = as_image_list(images)
    paths = [each for each in images if isinstance(each, str | os.PathLike)]
    bit_depth = bit_depth or settle_bit_depth(paths, None)
    return (as_image(each, bit_depth) for each in images)


def as_image_list(images: Iterable[Any]) -> list[Any]:
    """Return the images as a list, and refuse a single one.

    One image would pass for several: an array's rows for grey images, a path's letters for paths.
    """
    shape: Any = getattr(images, "shape", ())
    is_one_array = len(shape) == 3 and shape[-1] in _CHANNEL_COUNTS
    if is_one_array or isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise InputError("a list of images is needed here; put a single image in a list")
    return list(images)


def synthetic_image(size: tuple[int, int]) -> Array:
    """Return seeded blotches of colour, for when there is no real image."""
    blotches = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    return import_opencv().resize(blotches, size)


def evenly_spaced(total: int, count: int) -> list[int]:
    """Return at most `count` positions below `total`, evenly apart."""
    count = min(count, total)
    return [index * total // count for index in range(count)]


def loading_ahead(
    load: Callable[[Item], Loaded], items: Iterable[Item], ahead: int
) -> Generator[Loaded, None, None]:
    """Return `map(load, items)`, with a thread that stays at most `ahead` items in front."""
    pool = ThreadPoolExecutor(1, "detectval-images")
    pending: deque[Future[Loaded]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, load, item))  # so that its warnings are heard
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def image_files(folder: PathLike, leave_out: PathLike | None = None) -> list[Path]:
    """Return the images below a folder.

    `leave_out` may be a folder inside it, such as one of drawings from an earlier run.
    """
    paths = [Path(folder, name) for name in list_files(folder, IMAGE_SUFFIXES)]
    if leave_out is not None and Path(folder).resolve() in (inner := Path(leave_out).resolve()).parents:
        paths = [path for path in paths if inner not in path.parent.resolve().joinpath(path.name).parents]
    if not paths:
        raise InputError(f"{folder}: is not a folder with images in it")
    return paths


def sample_frames(paths: Sequence[Path], count: int = FRAMES) -> list[Array]:
    """Return up to `count` of the images, spread evenly over them."""
    chosen = [paths[position] for position in evenly_spaced(len(paths), count)]
    with suppress_warnings():  # what is timed does not depend on the depth
        return list(as_images(chosen, None))
