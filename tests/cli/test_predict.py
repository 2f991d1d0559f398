import json
import signal
import sys

import cv2
import numpy as np
import pytest

from tests.support.networks import NAMES, grey, write_data_set, write_light_meter


@pytest.fixture
def model(tmp_path):
    return write_light_meter(tmp_path / "model.onnx", names=NAMES, shape=("n", 3, 64, 64))


@pytest.fixture
def video(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 12, (128, 128))
    for level in (0, 102, 153, 204, 255):
        writer.write(grey(level, 128, 128))
    writer.release()
    return tmp_path / "clip.avi"


def frames_of(path):
    capture = cv2.VideoCapture(str(path))
    return capture.get(cv2.CAP_PROP_FPS), int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.read()[1].shape


def test_a_folder_is_saved_so_that_eval_reads_it_and_every_image_is_drawn(cli, model, tmp_path):
    truth, images = write_data_set(tmp_path)
    saved, drawn = tmp_path / "saved.json", images / "drawn"
    for _ in range(2):  # the drawings are not taken for more images
        outcome = cli("predict", model, images, "--save", saved, "--draw", drawn, "--batch", 3, "--json")
        assert outcome.document["metrics"] == {"images": 4, "detections": 3, "images_with_detections": 3}
    first = json.loads(saved.read_text())[0]
    assert (first["file_name"], first["category_name"], first["bbox"]) == (
        "größe 图2.png",
        "dog",
        [32, 48, 64, 32],
    )
    assert cli("eval", truth, saved, "--json").document["metrics"]["AR100"] == pytest.approx(0.75)
    pictures = [cv2.imdecode(np.fromfile(path, np.uint8), 1) for path in sorted(drawn.iterdir())]
    assert [bool(np.ptp(each)) for each in pictures] == [False, True, True, True]


@pytest.mark.parametrize("name", ["out.mp4", "out.avi"])
def test_a_video_is_drawn_into_a_video(cli, model, video, tmp_path, name):
    outcome = cli("predict", model, video, "--draw", tmp_path / name, "--save", tmp_path / "saved.json")
    assert "4 detections on 4 of 5 frames" in outcome.stdout
    assert [each["image_id"] for each in json.loads((tmp_path / "saved.json").read_text())] == [1, 2, 3, 4]
    assert frames_of(tmp_path / name) == (12, 5, (128, 128, 3))


def test_a_video_into_a_folder_and_images_of_any_size_into_a_video(cli, model, video, tmp_path):
    assert cli("predict", model, video, "--draw", tmp_path / "frames", "--tile", 64).status == 0
    cv2.imwrite(str(tmp_path / "frames" / "0.png"), grey(200, 99, 51))
    assert cli("predict", model, tmp_path / "frames", "--draw", tmp_path / "out.mp4").status == 0
    assert frames_of(tmp_path / "out.mp4")[1:] == (6, (52, 100, 3))


def test_no_drawing_replaces_its_source(cli, model, video, tmp_path):
    _, images = write_data_set(tmp_path)
    before = {path: path.read_bytes() for path in (video, *images.iterdir())}
    for source, target in ((images, images), (video, video), (next(images.iterdir()), images)):
        outcome = cli("predict", model, source, "--draw", target)
        assert outcome.status == 2 and "overwrite" in outcome.stderr
    assert all(path.read_bytes() == content for path, content in before.items())


def test_what_cannot_be_read_is_named(cli, model, tmp_path):
    truth, images = write_data_set(tmp_path)
    (images / "bad.jpg").write_bytes(b"x")
    assert "bad.jpg: is damaged" in cli("predict", model, images).stderr
    assert cli("predict", model, images, "--skip-unreadable", "--json").warning_codes == ["images-skipped"]
    for source, words in ((truth, "not a video"), (tmp_path / "absent", "cannot be read")):
        outcome = cli("predict", model, source)
        assert outcome.status == 2 and words in outcome.stderr


def test_images_that_differ_only_in_their_suffix_keep_apart(cli, model, tmp_path):
    for name in ("1.png", "1.bmp"):
        cv2.imwrite(str(tmp_path / name), grey(200))
    cli("predict", model, tmp_path, "--save", tmp_path / "saved.json", "--html", tmp_path / "report.html")
    assert [each["image_id"] for each in json.loads((tmp_path / "saved.json").read_text())] == [
        "1.bmp",
        "1.png",
    ]


def test_a_video_that_ends_early_says_so(cli, tmp_path):
    writer = cv2.VideoWriter(
        str(video := tmp_path / "cut.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 64)
    )
    for frame in np.random.default_rng(0).integers(0, 256, (40, 64, 64, 3), np.uint8):
        writer.write(frame)
    writer.release()
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    outcome = cli("predict", write_light_meter(tmp_path / "model.onnx"), video, "--json")
    assert outcome.warning_codes == ["video-cut-short"] and 0 < outcome.document["metrics"]["images"] < 40


@pytest.mark.parametrize("name", ["drawn.mp4", "drawn.avi"])
def test_a_full_disk_leaves_the_earlier_video(cli, model, video, tmp_path, name):
    resource = pytest.importorskip("resource")
    (folder := tmp_path / "out").mkdir()
    assert cli("predict", model, video, "--draw", folder / name).status == 0
    good, limits = (folder / name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) // 2, limits[1]))
    try:
        outcome = cli("predict", model, video, "--draw", folder / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (outcome.status, f"{name}: cannot be written" in outcome.stderr) == (2, True)
    assert [path.read_bytes() for path in folder.iterdir()] == [good]


def test_sigterm_leaves_no_draft(cli, model, video, tmp_path, monkeypatch):
    frames = []

    def draw(pixels, *_):
        frames.append(pixels)
        if len(frames) == 3:
            assert callable(signal.getsignal(signal.SIGTERM))
            signal.raise_signal(signal.SIGTERM)
        return pixels

    monkeypatch.setattr("detectval.report._pictures.frames.draw_detections", draw)
    (folder := tmp_path / "out").mkdir()
    assert cli("predict", model, video, "--draw", folder / "drawn.mp4").status == 143
    assert not list(folder.iterdir())


def test_without_libgl_the_headless_opencv_is_named(cli, model, video, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "opencv-python-headless" in cli("predict", model, video).stderr
