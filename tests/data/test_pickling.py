"""Tables are saved whole, in a form that names nothing private."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import detectval as dv
from detectval._shapes import Keypoints
from detectval.data import Classes, Images
from detectval.data._lists import FileImages
from detectval.data._origin import Numbering, Origin
from detectval.data._rows import shape_of
from detectval.errors import Notice

MASKS = [[[0, 0, 4, 0, 4, 4]], {"size": [4, 4], "counts": [2, 3, 11]}]
CORNERS = [[[0, 0], [4, 0], [4, 2], [0, 2]], [[1, 0], [2, 1], [1, 2], [0, 1]]]
IDS = ["a", "b" * 500, "c"]


class OnlyPublic(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in ("detectval.data", "detectval.errors")
        return super().find_class(module, name)


def reopened(value):
    return OnlyPublic(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize("again", [reopened, copy.copy, copy.deepcopy])
def test_truth_comes_back_whole(again):
    images = FileImages(IDS, file_names="xyz", folder="a/b", fields={"light": [1, 2, 3]}).replace_unchecked(
        nominal=True
    )
    truth = dv.GroundTruth(
        [[0, 0, 4, 4], [1, 1, 2, 3]],
        [1, 2],
        IDS[:2],
        masks=MASKS,
        keypoints=Keypoints(np.ones((2, 1, 3)), np.array([0, 1])),
        corners=CORNERS,
        images=images,
        classes=Classes([1, 2], names=["cat", "dog"], fields={"frequency": "rf"}),
    )
    back = again(truth.replace_unchecked(warnings=(Notice("code", "Message."),)))
    assert back.xyxy.tolist() == [[0, 0, 4, 4], [1, 1, 2, 3]]
    assert not back.boxes.flags.writeable
    assert (back.masks.tolist(), back.corners.tolist()) == (MASKS, CORNERS)
    assert shape_of(back, "keypoints").counts().tolist() == [0, 1]
    assert back.warnings[0].code == "code"
    assert isinstance(back.images, FileImages)
    assert (back.images.ids.tolist(), back.images.folder, back.images.nominal) == (IDS, Path("a/b"), True)
    assert (back.images.fields, back.classes.fields) == ({"light": (1, 2, 3)}, {"frequency": ("r", "f")})


def test_detections_keep_how_they_were_read():
    numbering = Numbering(np.array([0]), np.array([7]), Classes([0], names=["cat"]), None, "ids")
    found = dv.Detections([0, 0, 1, 1], [0.5], 7, 1).replace_unchecked(
        origin=Origin("xyxy", "given", numbering)
    )
    origin = reopened(found).origin
    assert (origin.box_format, origin.layout, origin.numbering.listed.names) == ("xyxy", "given", ("cat",))
    assert (origin.numbering.written.tolist(), origin.numbering.joined.tolist()) == ([0], [7])


def test_empty_tables():
    assert len(reopened(dv.Detections([], [], [], [], masks=[], keypoints=[], corners=[]))) == 0
    assert type(reopened(Images([]))) is Images


def test_a_later_release_is_named_as_the_cause():
    with pytest.raises(dv.InputError, match="later release"):
        Images.__new__(Images).__setstate__(Images([1]).__getstate__() | {"version": 99})


def test_open_fields_follow_their_rows():
    found = dv.Detections([[0, 0, 1, 1]] * 3, [0.1, 0.2, 0.3], 7, 1, fields={"track_id": [5, 6, 8]})
    assert reopened(found[found.scores > 0.15]).fields["track_id"].tolist() == [6, 8]
    assert dv.Detections.concatenate([found[2:], found[:1]]).fields["track_id"].tolist() == [8, 5]
    with pytest.raises(dv.InputError, match="track_id has 2 entries for 1 boxes"):
        dv.GroundTruth([[0, 0, 1, 1]], 7, 1, fields={"track_id": [5, 6]})
