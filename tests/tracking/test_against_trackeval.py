"""Every field is TrackEval's: on seeded scenes, and on real sequences with its stored values."""

import json

import numpy as np
import pytest

import detectval as dv
from tests.support.datasets import decided, write
from tests.support.tracks import by_trackeval, flat, scene, text, write_mot

LABELS = (1, 1, 1, 1, 2, 3, 6, 7, 12)


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


@pytest.mark.parametrize("protocol", ["mot15", "mot17", "mot20"])
def test_seeded_scenes(tmp_path, protocol):
    scenes = {f"s{seed}": scene(seed, 1 + 2 * seed, LABELS) for seed in range(8)}
    scenes["empty"] = scenes["s3"][0], []
    paths = write_mot(tmp_path, scenes)
    result, expected = (
        dv.tracking.evaluate(*paths, protocol=protocol),
        by_trackeval(tmp_path, protocol.upper()),
    )
    assert result.metrics == close(expected.pop("COMBINED_SEQ"))
    for name, fields in expected.items():
        assert result.per_sequence[name] == close(fields)
    assert len(result.switches) == result.metrics["IDSW"] > 20
    assert dv.tracking.evaluate(*paths, protocol=protocol, threads=1).to_dict() == result.to_dict()


@pytest.mark.parametrize(
    ("name", "benchmark", "by_default"),
    [
        ("mot15", "MOT15", True),
        ("mot17", "MOT17", True),
        ("mot17", "MOT15", False),
        ("corners", "MOT17", True),
        ("corners", "MOT20", False),
    ],
)
def test_stored_values(data, name, benchmark, by_default):
    expected = json.loads((data / "tracking/expected.json").read_text())["sets"][name][benchmark]
    paths = (data / "tracking" / name / side for side in ("gt", "tracker"))
    result = dv.tracking.evaluate(*paths, protocol=None if by_default else benchmark.lower())
    assert result.metrics == close(flat(expected["combined"]))
    for field, values in result.by_threshold.items():
        assert field == "alpha" or values.tolist() == close(expected["combined"]["HOTA"][field])
    assert result.per_sequence.keys() == expected["sequences"].keys()
    for sequence, fields in expected["sequences"].items():
        assert result.per_sequence[sequence] == close(flat(fields)), sequence


def test_classes_are_scored_apart_and_pooled_as_sequences_are(tmp_path):
    scenes = {"cat": scene(1), "dog": scene(2, 3)}
    write_mot(tmp_path, scenes)
    expected = by_trackeval(tmp_path)
    files = {
        f"{side}.csv": "frame,track_id,left,top,w,h,class\n"
        + "".join(text(rows[index][:, :6], f",{name}") for name, rows in scenes.items())
        for index, side in enumerate(["truth", "tracks"])
    }
    result = dv.tracking.evaluate(*(write(tmp_path, files) / name for name in files))
    assert result.metrics == close(expected["COMBINED_SEQ"])
    assert [result.per_class[name] for name in scenes] == [close(expected[name]) for name in scenes]
    assert result.class_mean["HOTA"] == close(np.mean([expected[name]["HOTA"] for name in scenes]))
    assert result.class_mean["IDSW"] == expected["COMBINED_SEQ"]["IDSW"]
    only = dv.tracking.evaluate(*(tmp_path / name for name in files), classes=["dog"])
    assert only.metrics == close(expected["dog"])


def test_the_names_of_mot20_choose_its_cleaning(tmp_path):
    result = dv.tracking.evaluate(*write_mot(tmp_path, {"MOT20-01": scene(0, 6, (1, 6))}))
    assert decided(result, "protocol") == [("mot20", "file")]
    assert result.metrics == close(by_trackeval(tmp_path, "MOT20")["COMBINED_SEQ"])
    assert result.metrics["Dets"] < by_trackeval(tmp_path, "MOT17")["COMBINED_SEQ"]["Dets"]


def test_oriented_boxes_score_as_they_do_before_the_scene_is_turned(tmp_path):
    truth, tracks = scene(4)
    write_mot(tmp_path, {"s": (truth, tracks)})
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])

    def columns(rows):
        corners = (rows[:, None, 2:4] + rows[:, None, 4:6] * [[0, 0], [1, 0], [1, 1], [0, 1]]) @ turn
        return {
            "class_ids": 0,
            "image_ids": rows[:, 0],
            "corners": corners,
            "fields": {"track_id": rows[:, 1]},
        }

    found = dv.Detections(None, np.ones(len(tracks)), **columns(tracks))
    result = dv.tracking.evaluate(dv.GroundTruth(None, **columns(truth)), found)
    assert result.settings["iou_type"] == "obb"
    assert result.metrics == close(by_trackeval(tmp_path)["COMBINED_SEQ"])
