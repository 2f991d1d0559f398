"""Small scenes whose answers can be read off their rows."""

import numpy as np
import pytest
from pycocotools import mask

import detectval as dv
from detectval.tracking import Stretch

BOX, FAR = [0, 0, 10, 10], [50, 50, 60, 60]


def truth_of(frames, ids=None, boxes=None, **more):
    fields = {"track_id": ids or [1] * len(frames)}
    return dv.GroundTruth(boxes or [BOX] * len(frames), 0, frames, fields=fields, **more)


def tracks_of(frames, ids, boxes=None):
    return dv.Detections(boxes or [BOX] * len(frames), [1] * len(frames), 0, frames, fields={"track_id": ids})


def test_switches_and_timelines_name_frames_and_both_ids():
    result = dv.tracking.evaluate(truth_of([1, 2, 3, 4, 5, 8]), tracks_of([1, 2, 4, 5, 8], [7, 7, 9, 9, 7]))
    assert [each[2:7] for each in result.switches] == [(4, 1, 7, 9, 2), (8, 1, 9, 7, 5)]
    [timeline] = result.timelines("")
    assert timeline.stretches == [Stretch(1, 2, 7), Stretch(3, 3, None), Stretch(4, 5, 9), Stretch(8, 8, 7)]
    assert timeline.switches == 2


def test_a_box_on_a_frame_without_objects_is_a_false_alarm():
    metrics = dv.tracking.evaluate(truth_of([1, 2]), tracks_of([1, 2, 4], [7, 7, 7])).metrics
    assert (metrics["CLR_FP"], metrics["CLR_Frames"], metrics["MOTA"]) == (1, 4, 0.5)


def test_a_crowd_absorbs_only_the_boxes_that_match_no_object():
    truth = truth_of([1, 1], [1, -1], [BOX, [0, 0, 40, 40]], crowd=[0, 1])
    tracks = tracks_of([1] * 4, [1, 2, 3, 4], [BOX, [20, 20, 30, 30], [25, 5, 35, 15], FAR])
    metrics = dv.tracking.evaluate(truth, tracks).metrics
    assert (metrics["GT_Dets"], metrics["CLR_TP"], metrics["CLR_FP"]) == (1, 1, 1)


def test_masks_are_matched_by_their_own_overlap():
    lower = np.tril(np.ones((20, 20), np.uint8))
    masks = [mask.encode(np.asfortranarray(each)) for each in (lower, lower.T)]
    images = dv.Images([1, 2], sizes=[[20, 20]] * 2)
    truth = dv.GroundTruth(None, 0, [1, 2], masks=masks[:1] * 2, images=images, fields={"track_id": [1, 1]})
    tracks = dv.Detections(None, [1, 1], 0, [1, 2], masks=masks, fields={"track_id": [5, 5]})
    assert dv.tracking.evaluate(truth, tracks).metrics["CLR_TP"] == 1
    assert dv.tracking.evaluate(truth, tracks, iou_type="bbox").metrics["CLR_TP"] == 2


@pytest.mark.may_warn("repeated-boxes")
def test_a_box_under_two_ids_is_warned_of():
    result = dv.tracking.evaluate(truth_of([1]), tracks_of([1, 1], [1, 2]))
    assert [each.code for each in result.warnings] == ["repeated-boxes"]


def test_rows_without_ids_are_left_out_if_they_are_a_trackers_few():
    truth = truth_of([1, 2, 3])
    assert dv.tracking.evaluate(truth, tracks_of([1, 2, 3], [-1, 4, 4])).metrics["Dets"] == 2
    with pytest.raises(dv.Stop, match="2 of the 3 tracked boxes have no track id"):
        dv.tracking.evaluate(truth, tracks_of([1, 2, 3], [-1, -1, 4]))
    with pytest.raises(dv.Stop, match=r"1 of the 2 objects have no track id.*missing-track-ids"):
        dv.tracking.evaluate(truth_of([1, 2], [1, -1]), tracks_of([1], [4]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "coco"}, "protocol must be"),
        ({"sequences": ["night"]}, "there is no sequence 'night'"),
        ({"classes": "cat"}, "there is no class 'cat'"),
        ({"frame_offset": 1}, "frame_offset is for files"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(dv.InputError, match=message):
        dv.tracking.evaluate(truth_of([1]), tracks_of([1], [1]), **options)
