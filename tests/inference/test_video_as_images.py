"""A video file in the place of a folder of images."""

import numpy as np
import pytest

import detectval as dv
from detectval.formats._images import image_paths
from detectval.inference._images import read_image
from detectval.inference._videos import writing_frames
from tests.support.datasets import coco, decided, write

LENGTH, SIDE = 150, 16


def left_of(position):
    return 2 * position


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A white square that moves two pixels a frame."""
    path = tmp_path_factory.mktemp("video") / "clip.mp4"
    with writing_frames(path, 10) as add:
        for position in range(LENGTH):
            frame = np.zeros((32, 320, 3), np.uint8)
            frame[:SIDE, left_of(position) : left_of(position) + SIDE] = 255
            add("", frame)
    return path


def left_in(frame):
    return int((frame[4:12].mean(axis=(0, 2)) > 128).argmax())


def detect(frame):
    return dv.Detections([[left_in(frame), 0, SIDE, SIDE]], [0.9], 0, 0, box_format="xywh")


def mot(positions):
    return "gt.txt", {"gt.txt": "".join(f"{at + 1},1,{left_of(at)},0,16,16,1,1,1\n" for at in positions)}


def yolo(positions, first=0):
    rows = {at: f"0 {(left_of(at) + 8) / 320} 0.25 0.05 0.5" for at in positions}
    return "labels", {f"labels/clip_{at + first}.txt": row for at, row in rows.items()}


def read(folder, files, video, **options):
    return dv.io.read_ground_truth(write(folder, files[1]) / files[0], images=video, **options)


@pytest.mark.parametrize(
    ("files", "first"),
    [
        (mot(range(3, 140)), ("1", "file")),
        (yolo(range(140)), ("0", "evidence")),
        (yolo(range(5, LENGTH), 1), ("1", "evidence")),
    ],
)
def test_each_label_meets_its_frame_and_empty_frames_count(tmp_path, video, files, first):
    truth = read(tmp_path, files, video)
    assert decided(truth, "first-frame") == [first]
    found = dv.inference.predict(truth, detect, checkpoints=tmp_path / "kept").detections
    lefts = dict(zip(found.image_ids.tolist(), found.boxes[:, 0].tolist(), strict=True))
    assert len(lefts) == LENGTH
    assert [lefts[id_] for id_ in truth.image_ids.tolist()] == pytest.approx(truth.boxes[:, 0])


def test_frames_can_be_read_in_any_order(tmp_path, video):
    paths = image_paths(read(tmp_path, mot(range(LENGTH)), video).images)
    order = [140, 3, 149, 0, 77, 76, 76, *np.random.default_rng(0).integers(0, LENGTH, 20)]
    assert [left_in(read_image(paths[position])) for position in order] == list(map(left_of, order))


def test_predict_takes_a_video_too(video):
    dataset = coco({7: "frame_0.jpg", 8: "frame_30.jpg"}, {0: "square"}, [(8, 0, [60, 0, 16, 16])])
    dataset["images"] = [{**each, "width": 320, "height": 32} for each in dataset["images"]]
    found = dv.inference.predict(dv.io.read_ground_truth(dataset), detect, images=video, image_ids=[8])
    assert found.detections.boxes.tolist() == [[60, 0, 16, 16]]


def test_what_cannot_be_told_is_asked(tmp_path, video):
    with pytest.raises(dv.InputError, match="count from 0 or from 1, with --first-frame"):
        read(tmp_path, yolo(range(5, 140)), video)
    truth = read(tmp_path, yolo(range(5, 140)), video, first_frame=0)
    assert left_in(read_image(image_paths(truth.images)[0])) == pytest.approx(truth.boxes[0, 0])
    with pytest.raises(dv.InputError, match="has frames 1 to 150, but the labels are on frames 1 to 200"):
        read(tmp_path, mot(range(200)), video)
    with pytest.raises(dv.Stop, match="only on frames 1 to 20"):
        read(tmp_path, mot(range(20)), video)
    with pytest.raises(dv.InputError, match="neither a folder of images nor a video"):
        read(tmp_path, mot(range(20)), write(tmp_path, {"notes.mp4": "no video"}) / "notes.mp4")
