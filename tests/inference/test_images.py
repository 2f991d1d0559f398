from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from detectval import Images, InputError
from detectval.errors import suppress_warnings
from detectval.formats._images import image_paths, read_size
from detectval.inference._images import as_image, loading_ahead, settle_bit_depth


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff", ".webp"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    stored = Image.new("RGB", (120, 60))
    stored.paste((255, 0, 0), (0, 0, 60, 60))
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn clockwise, so that the left half ends on top
    path = tmp_path / f"图{suffix}"
    stored.save(path, exif=exif)
    with Image.open(path) as opened:
        for image in (as_image(path), as_image(opened)):
            assert image.shape == (120, 60, 3)
            assert image[[10, 110], 30] == pytest.approx(np.array([[0, 0, 255], [0, 0, 0]]), abs=4)


@pytest.mark.parametrize(
    ("mode", "colour", "bgr"),
    [
        ("L", 80, [80] * 3),
        ("LA", (80, 9), [80] * 3),
        ("I;16", 80 * 257, [80] * 3),
        ("RGBA", (1, 2, 3, 9), [3, 2, 1]),
    ],
)
def test_grey_and_alpha_files_become_bgr(tmp_path, mode, colour, bgr):
    Image.new(mode, (4, 2), colour).save(tmp_path / "image.png")
    assert as_image(tmp_path / "image.png").tolist() == [[bgr] * 4] * 2


def test_arrays():
    assert (
        as_image(np.uint8([[7]])).tolist() == as_image(np.uint8([[[7, 7, 7, 0]]])).tolist() == [[[7, 7, 7]]]
    )
    for wrong in (np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), None):
        with pytest.raises(InputError, match="uint8 of shape"):
            as_image(wrong)


def test_damaged_files_are_named(tmp_path):
    path = tmp_path / "photo.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    for content in (path.read_bytes()[:1500], b"", b"<html>"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"photo\.jpg: is damaged"):
            as_image(path)


def test_loading_stays_only_a_little_ahead():
    asked = []
    loaded = loading_ahead(str, (asked.append(number) or number for number in range(100)), ahead=2)
    assert (next(loaded), asked) == ("0", [0, 1, 2])
    assert list(loaded) == list(map(str, range(1, 100)))


def test_files_are_found_as_data_sets_name_them(tmp_path):
    for name in ("a.JPG", "left/b.png", "left/c.png", "right/c.png", "7.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def located(name):
        return image_paths(Images([1], file_names=[name]), tmp_path)[0].relative_to(tmp_path)

    assert located("C:\\export\\a.jpg") == Path("a.JPG")
    assert located("left\\c.png") == Path("left/c.png")
    assert located("b") == Path("left/b.png")
    assert located("right/b.png") == Path("right/b.png")  # absent, and not to be swapped for left/b.png
    assert image_paths(Images([7]), tmp_path) == [tmp_path / "7.png"]
    with pytest.raises(InputError, match="could be"):
        located("c.png")


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_16_bit_images_keep_their_range(tmp_path, suffix, bits):
    levels = np.arange(256, dtype=np.uint16).reshape(16, 16)
    Image.fromarray(levels << (bits - 8)).save(path := tmp_path / f"deep{suffix}")
    with Image.open(path) as opened:
        assert all((as_image(each) == levels[..., None]).all() for each in (path, opened))
    with suppress_warnings() as log:
        assert settle_bit_depth([path], None) == bits
    assert [each[:3] for each in log.reading] == [("bit-depth", str(bits), "evidence")]


def test_floats_are_read_only_if_they_run_from_0_to_1(tmp_path):
    Image.fromarray(np.float32([[0, 0.2, 1]])).save(path := tmp_path / "float.tiff")
    assert as_image(path)[0, :, 0].tolist() == [0, 51, 255]
    Image.fromarray(np.float32([[-5, 310]])).save(path)
    with pytest.raises(InputError, match="from -5 to 310"):
        as_image(path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff", ".webp", ".avif"])
def test_decoded_pixels_have_the_size_that_the_readers_give(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (48, 16)).save(path := tmp_path / f"turned{suffix}", exif=exif)
    assert as_image(path).shape[1::-1] == tuple(read_size(path))


def test_an_image_past_the_pixel_limit_says_so(tmp_path):
    Image.new("RGB", (1, 1)).save(path := tmp_path / "huge.bmp")
    content = path.read_bytes()
    path.write_bytes(content[:18] + (40_000).to_bytes(4, "little") * 2 + content[26:])
    with pytest.raises(InputError, match="too many pixels"):
        as_image(path)
