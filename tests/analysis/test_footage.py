"""An operator's figures, on scenes whose answers are known by construction."""

import math

import numpy as np
import pytest

import detectval as dv
from detectval.analysis import analyze, footage
from tests.support.datasets import write
from tests.support.reports import text_of

pytestmark = pytest.mark.may_warn("equal-scores")
FRAMES = 20


def box(place):
    return [100 * place, 0, 100 * place + 20, 20]


def scored(objects, detections, stride=1):
    """Score two videos. An object is (video, frames, place), and a detection has a class and a score too."""
    fields = {"sequence": ["a"] * FRAMES + ["b"] * FRAMES, "frame": [*range(0, FRAMES * stride, stride)] * 2}
    images = dv.Images(range(2 * FRAMES), fields=fields)

    def columns(groups):
        rows = [
            (box(at), video * FRAMES + each, at, *more) for video, own, at, *more in groups for each in own
        ]
        return zip(*rows, strict=True)

    boxes, image_ids, ids = columns(objects)
    truth = dv.GroundTruth(boxes, 0, image_ids, images=images, classes=["x", "y"], fields={"track_id": ids})
    boxes, image_ids, _, labels, scores = columns(detections)
    return dv.evaluate(truth, dv.Detections(boxes, scores, labels, image_ids), diagnose=False)


@pytest.mark.parametrize(
    ("false_alarms", "events"),
    [
        ([(0, range(10), 5, 0, 0.9)], 1),
        ([(0, [0, 5, 10], 5, 0, 0.9)], 1),  # it flickers
        ([(0, [0, 6], 5, 0, 0.9)], 2),
        ([(0, range(3), 5, 0, 0.9), (0, range(3), 6, 0, 0.9)], 2),
        ([(0, range(3), 5, 0, 0.9), (0, range(3), 5, 0, 0.8)], 1),  # two boxes on one thing
        ([(0, range(3), 5, 0, 0.9), (0, range(3), 5, 1, 0.9)], 2),
        ([(0, [19], 5, 0, 0.9), (1, [0], 5, 0, 0.9)], 2),  # another video
        ([(0, [each], 5 + each / 20, 0, 0.9) for each in range(10)], 1),  # it moves
    ],
)
def test_a_false_box_that_persists_is_one_event(false_alarms, events):
    result = scored([(0, [0], 0)], [*false_alarms, (1, range(9), 9, 0, 0.1)])
    metrics = footage(result, frame_rate=10).metrics
    assert metrics["false_alarms_per_frame"] == sum(len(each[1]) for each in false_alarms) / 40
    assert (metrics["false_events"], metrics["false_events_per_hour"]) == (events, events * 900)


@pytest.mark.parametrize("stride", [1, 3])
def test_delays_and_flickers(stride):
    objects = [(0, range(2, 12), 0), (1, range(10), 0), (1, [0, 1, 8, 9], 1), (1, range(5), 2)]
    detections = [
        (0, [6, 7, 10], 0, 0, 0.9),  # four frames late, one flicker, and lost at the end
        (1, [2, 4, 6, 7, 8, 9], 0, 0, 0.9),  # two frames late, two flickers
        (1, [0, 1, 8, 9], 1, 0, 0.9),  # it is away in between
        (1, range(5), 2, 0, 0.1),
    ]
    result = scored(objects, detections, stride)
    seen = footage(result, frame_rate=4)
    assert (seen.objects, seen.metrics["objects_found"], seen.metrics["flickers_per_object"]) == (4, 0.75, 1)
    assert (seen.delay_frames, seen.delay_seconds, seen.seconds) == (2 * stride, stride / 2, 10 * stride)
    assert footage(result, score_threshold=0.05).found == 4
    assert math.isnan(analyze(result).metrics["false_events_per_hour"])
    assert "objects ever found" in text_of(dv.report.html(result))


def test_photos_are_no_footage():
    result = dv.evaluate(dv.GroundTruth([box(0)] * 2, 0, [1, 2]), dv.Detections([box(0)], [0.9], 0, 1))
    assert analyze(result).footage is None
    with pytest.raises(dv.InputError, match="not known to be frames"):
        analyze(result, frame_rate=25)


@pytest.mark.parametrize("about", ["[Sequence]\nseqLength=6\nframeRate=2", None])
def test_gates_on_mot_files(cli, tmp_path, about):
    files = {
        "s/gt/gt.txt": "".join(f"{frame},1,0,0,20,20,1,1,1\n" for frame in (1, 2, 3)),
        "s.txt": "2,-1,0,0,20,20,0.9\n3,-1,0,0,20,20,0.8\n6,-1,70,70,20,20,0.7\n",
    }
    write(tmp_path, files | ({"s/seqinfo.ini": about} if about else {}))
    gates = "--require", "false_events_per_hour<1", "--require", "delay_seconds<=0.5"
    rate = ["--analyze"] if about else ["--frame-rate", 2]
    outcome = cli("eval", tmp_path / "s", tmp_path / "s.txt", *rate, *gates, "--json")
    assert outcome.status == 1, outcome.stderr
    assert np.allclose([gate["value"] for gate in outcome.document["gates"]], [1200, 0.5])
