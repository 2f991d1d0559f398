"""Track ids, sequences and frames reach the tables from every format that has them."""

import json

import pytest

from detectval import DetectvalWarning
from detectval.io import convert, read_detections, read_ground_truth, write_detections
from tests.io.samples import cvat_tracks
from tests.support.datasets import coco, result, write

FRAMES = coco({1: "clip_1.jpg", 2: "clip_2.jpg"}, {0: "cat"})
BOX = {"x1": 10, "y1": 20, "x2": 40, "y2": 60}


def tracked(truth):
    """Return each object's sequence, frame and track."""
    images = truth.images
    frames = dict(
        zip(images.ids, zip(images.fields["sequence"], images.fields["frame"], strict=True), strict=True)
    )
    return [
        (*frames[image], id_) for image, id_ in zip(truth.image_ids, truth.fields["track_id"], strict=True)
    ]


def scalabel(video, index, *ids):
    labels = [{"id": id_, "category": "car", "box2d": BOX} for id_ in ids]
    return {"name": f"{index}.jpg", "videoName": video, "frameIndex": index, "labels": labels}


@pytest.mark.parametrize(
    ("files", "path", "expected"),
    [
        (
            {
                "one/gt/gt.txt": "1,5,9,9,20,20,1,1,1\n1,6,9,9,20,20,0,3,1\n2,7,9,9,20,20,1,1,1\n",
                "two/gt/gt.txt": "2,5,9,9,20,20,1,1,1\n",
            },
            ".",
            [("one", 1, 5), ("one", 2, 7), ("two", 2, 5)],  # the class 3, a car, is left out
        ),
        (
            cvat_tracks.truth(cvat_tracks.SCENE)[1],
            "annotations.xml",
            [("annotations", 0, 0), ("annotations", 0, 1), ("annotations", 1, 2)],
        ),
        (
            {"t.json": [scalabel("one", 0, "00012", "00003"), scalabel("two", 4, "00012")]},
            "t.json",
            [("one", 0, 12), ("one", 0, 3), ("two", 4, 12)],
        ),
        (
            {"t.json": [scalabel("one", 0, "x", "y"), scalabel("one", 1, "y")]},
            "t.json",
            [("one", 0, 1), ("one", 0, 2), ("one", 1, 2)],
        ),
        (
            {"clip_8.txt": "0 .5 .5 .2 .2 4\n0 .5 .5 .2 .2 9", "clip_8.jpg": (20, 10)},
            ".",
            [("clip", 8, 4), ("clip", 8, 9)],
        ),
        (
            {"t.csv": "frame,track_id,class,x1,y1,x2,y2\n3,8,cat,1,2,30,40\n4,,cat,1,2,30,40"},
            "t.csv",
            [("", 3, 8), ("", 4, -1)],
        ),
        (
            {"t.csv": "video,frame,track_id,class,x1,y1,x2,y2\na,3,8,cat,1,2,30,40\nb,3,8,cat,1,2,30,40"},
            "t.csv",
            [("a", 3, 8), ("b", 3, 8)],
        ),
    ],
)
def test_truth(tmp_path, files, path, expected):
    assert tracked(read_ground_truth(write(tmp_path, files) / path)) == expected


@pytest.mark.parametrize(
    ("path", "files"),
    [
        (".", {"clip_1.txt": "0 .5 .5 .2 .2 .9", "clip_2.txt": "0 .5 .5 .2 .2 .9 7"}),
        (
            "f.csv",
            {"f.csv": "img,cls,tracker_id,conf,x1,y1,x2,y2\nclip_1,0,,.9,1,2,3,4\nclip_2,0,7,.9,1,2,3,4"},
        ),
        (
            ".",
            {
                "clip_1.json": [{"class": 0, "confidence": 0.9, "box": BOX}],
                "clip_2.json": [{"class": 0, "confidence": 0.9, "box": BOX, "track_id": 7}],
            },
        ),
    ],
)
def test_detections(tmp_path, path, files):
    truth = read_ground_truth(write(tmp_path, {"t.json": FRAMES}) / "t.json")
    found = read_detections(write(tmp_path / "found", files) / path, truth)
    assert (found.fields["track_id"].tolist(), found.scores.tolist()) == ([-1, 7], [0.9, 0.9])


def test_rows_without_tracks_have_no_such_field(tmp_path):
    write(tmp_path, {"gt.txt": "1,5,9,9,20,20,1,1,1\n", "det.txt": "1,-1,9,9,20,20,0.5\n"})
    assert not read_detections(tmp_path / "det.txt", read_ground_truth(tmp_path / "gt.txt")).fields


@pytest.mark.parametrize("from_file", [True, False])
def test_coco(tmp_path, from_file):
    objects = [(1, 0, [1, 2, 30, 40], more) for more in ({"track_id": 4}, {}, {"track_id": 0})]
    dataset = coco({1: "a.jpg"}, {0: "cat"}, objects)
    results = [result(1, 0, track_id=None), result(1, 0, track_id=7)]
    write(tmp_path, {"t.json": dataset, "r.json": results})
    truth = read_ground_truth(tmp_path / "t.json" if from_file else dataset)
    found = read_detections(tmp_path / "r.json" if from_file else results, truth)
    assert (truth.fields["track_id"].tolist(), found.fields["track_id"].tolist()) == ([4, -1, 0], [-1, 7])


def test_coco_is_written_with_them_and_voc_says_that_it_is_not(tmp_path):
    source = write(tmp_path / "in", cvat_tracks.truth(cvat_tracks.SCENE)[1])
    with pytest.warns(DetectvalWarning) as caught:
        convert(source, tmp_path / "t.json")
        convert(source, tmp_path / "voc")
    assert ["track ids" in str(each.message) for each in caught] == [False, True]
    truth = read_ground_truth(tmp_path / "t.json")
    assert tracked(truth) == [("annotations", 0, 0), ("annotations", 0, 1), ("annotations", 1, 2)]
    write_detections(tmp_path / "r.json", read_detections([result(1, 0, track_id=7)], truth))
    assert json.loads((tmp_path / "r.json").read_text())[0]["track_id"] == 7
