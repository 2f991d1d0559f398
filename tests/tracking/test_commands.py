"""`track`, and `compare` on trackers' files."""

import math
from itertools import pairwise

import numpy as np
import pytest

import detectval as dv
from tests.support.datasets import write
from tests.support.reports import charts_in, text_of
from tests.support.tracks import by_trackeval, scene, write_mot

NAMES = ["b&night", *"abcde"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`good` follows the truth closely, and `poor` is the scenes' own tracker."""
    folder = tmp_path_factory.mktemp("trackers")
    scenes = {name: scene(seed, 4) for seed, name in enumerate(NAMES)}
    write_mot(folder / "poor", scenes)
    write_mot(
        folder / "good",
        {name: (truth, truth[:, :6] * [1, 1, 1, 1, 1.1, 1]) for name, (truth, _) in scenes.items()},
    )
    return folder


def test_track_gates_and_reports(cli, folder, tmp_path):
    expected = by_trackeval(folder / "poor")
    config = (
        write(tmp_path, {"c.yaml": "protocol: mot20\nrequire: [pedestrian.HOTA>0.1, 'IDSW[a]<1']"}) / "c.yaml"
    )
    outputs = "--html", tmp_path / "r.html", "--csv", tmp_path / "r.csv", "--json"
    outcome = cli("track", folder / "poor/gt", folder / "poor/tracker", "--config", config, *outputs)
    document, page = outcome.document, (tmp_path / "r.html").read_text("utf-8")
    assert (outcome.status, [gate["passed"] for gate in document["gates"]]) == (1, [True, False])
    assert (
        document["metrics"] == document["per_class"]["pedestrian"] == pytest.approx(expected["COMBINED_SEQ"])
    )
    assert document["per_sequence"]["a"] == pytest.approx(expected["a"])
    assert {"question": "protocol", "answer": "mot20", "by": "user"} in document["reading"]
    assert document["switches"][0].keys() >= {"frame", "object_id", "old_id", "new_id"}
    assert charts_in(page) >= {"hota", "timelines_1"} and "Objects of b&night" in text_of(page)
    assert len((tmp_path / "r.csv").read_text("utf-8").splitlines()) == 3 + len(NAMES)


def test_the_terminal_puts_the_worst_sequence_first(cli, folder):
    expected = by_trackeval(folder / "poor")
    lines = cli("track", folder / "poor/gt", folder / "poor/tracker").stdout.splitlines()
    first = next(line for before, line in pairwise(lines) if before.startswith("---"))
    worst = min(expected, key=lambda name: expected[name]["HOTA"])
    assert first.split()[:2] == [worst, f"{expected[worst]['HOTA']:.3f}"]


def test_compare_takes_trackers_files(cli, folder):
    paths = folder / "poor/gt", folder / "poor/tracker", folder / "good/tracker"
    poor, good = (by_trackeval(folder / name)["COMBINED_SEQ"] for name in ("poor", "good"))
    outcome = cli("compare", *paths, "--resamples", 100, "--require", "HOTA.low>0", "--json")
    assert outcome.status == 0
    for name, change in outcome.document["metrics"].items():
        assert change["difference"] == pytest.approx(good[name] - poor[name])
        assert change["low"] <= change["difference"] <= change["high"]
    assert "is higher than that of" in cli("compare", *paths, "--resamples", 100).stdout
    few = cli("compare", *paths, "--only-sequences", "a,b", "--json")
    assert (few.document["metrics"]["HOTA"]["low"], few.warning_codes) == (None, ["few-groups"])
    assert (
        "AP" in cli("compare", *paths, "--protocol", "coco", "--resamples", 20, "--json").document["metrics"]
    )


def test_the_interval_is_students_for_the_mean_of_equal_videos():
    """Each video has one object on 20 frames, so MOTA is the mean over the videos of the share found."""
    found, boxes = np.random.default_rng(0).integers(5, 20, 12), np.tile([0, 0, 9, 9], (240, 1))
    images = dv.Images(range(240), file_names=[f"v{row // 20}/{row % 20}.jpg" for row in range(240)])
    truth = dv.GroundTruth(boxes, 0, range(240), images=images, fields={"track_id": [1] * 240})
    perfect = dv.Detections(boxes, [1] * 240, 0, range(240), fields={"track_id": [1] * 240})
    trackers = {"all": perfect, "some": perfect[np.arange(240) % 20 < found.repeat(20)]}
    results = {name: dv.tracking.evaluate(truth, each) for name, each in trackers.items()}
    change = dv.analysis.compare_trackers(results, resamples=2000).metrics["MOTA"]
    assert change.high - change.low == pytest.approx(
        2 * 2.201 * np.std(found / 20, ddof=1) / math.sqrt(12), rel=0.1
    )
