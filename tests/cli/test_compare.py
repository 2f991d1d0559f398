import os
import shlex
from pathlib import Path

import pytest
import yaml

from detectval import demo
from tests.support.datasets import write
from tests.support.networks import (
    NAMES,
    QUICKLY,
    raw_output,
    write_data_set,
    write_light_meter,
    write_network,
)
from tests.support.oracles import scene

# From pycocotools 2.0.11, whose last digits vary with NumPy's release.
YOLOX_AP, YOLOV8_AP = 0.3236282749691578, 0.44790460173625996


def test_real_results(cli, data):
    folder = data / "coco2017-50"
    files = (
        folder / "instances.json",
        folder / "results/yolox_nano.json",
        folder / "results/yolov8n_int8.json",
    )
    outcome = cli("compare", *files, "--json")
    document, change = outcome.document, outcome.document["metrics"]["AP"]
    yolox, yolov8 = (each["metrics"]["AP"]["value"] for each in document["contenders"])
    assert (yolox, yolov8) == pytest.approx((YOLOX_AP, YOLOV8_AP), abs=1e-15)
    assert 0 < change["low"] < change["difference"] == yolov8 - yolox < change["high"]
    assert (document["schema"], document["settings"]["resamples"]) == (1, 1000)
    assert "rare-classes" in outcome.warning_codes
    lines = cli("compare", *files).stdout.splitlines()
    assert len(lines) <= 50 and lines[0].startswith(
        "The AP of yolov8n_int8.json is higher than that of yolox_nano.json (+0.124, "
    )


def test_real_masks_against_themselves(cli, data):
    truth, masks = data / "coco2014-100/instances.json", data / "coco2014-100/segm_results.json"
    document = cli("compare", truth, masks, masks, "--iou-type", "segm", "--resamples", 20, "--json").document
    assert round(document["contenders"][1]["metrics"]["AP"]["value"], 3) == 0.320  # COCO's published table
    expected = {"difference": 0, "low": 0, "high": 0, "is_measurable": False, "is_testable": True}
    assert document["metrics"]["AP"] == expected


def test_masks_are_not_set_against_boxes(cli, data):
    names = "instances.json", "segm_results.json", "bbox_results.json"
    outcome = cli("compare", *(data / "coco2014-100" / name for name in names))
    assert outcome.status == 2 and "bbox_results.json cannot be scored by segm" in outcome.stderr


@pytest.fixture
def files(tmp_path):
    dataset, old = scene(0, images=40)
    contents = {"truth.json": dataset, "old/found.json": old, "none.json": []}
    contents["new/found.json"] = scene(0, images=40, skill=3)[1]
    write(tmp_path, contents)
    return [tmp_path / name for name in ("truth.json", "old/found.json", "new/found.json", "none.json")]


def test_files_of_one_name_are_told_apart_by_their_folders(cli, files):
    assert (
        "The AP of new/found.json is higher than that of old/found.json" in cli("compare", *files[:3]).stdout
    )


@pytest.mark.parametrize(
    ("gate", "status"),
    [("AP.low>0", 0), ("B.AP50.high<0", 1), ("C.AP.high<0", 0), ("C.AP==0", 0), ("B.fps>1", 2)],
)
def test_gates(cli, files, gate, status):
    flags = "--resamples", 100, "--require", gate, "--accept", "partial-results"
    assert cli("compare", *files, *flags).status == status


def test_a_gate_does_not_pass_on_an_empty_baseline(cli, files):
    outcome = cli("compare", files[0], files[3], files[1], "--require", "AP.low>-0.01")
    assert outcome.status == 2 and "none.json" in outcome.stderr and "partial-results" in outcome.stderr


def test_a_gate_does_not_pass_on_four_images(cli, files):
    command = "compare", files[0], files[1], files[1], "--require", "AP.low>-0.01", "--only-images"
    assert [cli(*command, ids).status for ids in ("1,2,3,4", "1,2,3,4,5")] == [1, 0]


def test_a_gate_does_not_pass_on_two_videos(cli, files, tmp_path):
    dataset = scene(0, images=40)[0]
    write(
        tmp_path,
        {"truth.json": dataset | {"images": [{"id": at + 1, "video_id": at // 20} for at in range(40)]}},
    )
    command = "compare", *files[:3], "--require", "AP.low>0"
    outcome = cli(*command, "--json")
    assert (outcome.status, outcome.document["counts"]) == (1, {"images": 40, "groups": 2})
    assert "few-groups" in outcome.warning_codes
    assert "40 images in 2 groups" in cli(*command, "--html", tmp_path / "page.html").stdout
    assert cli(*command, "--group-by", "none").status == 0


@pytest.mark.parametrize(
    ("count", "flags", "cause"),
    [
        (2, [], "two detectors"),
        (3, ["--resamples", 0], "resamples"),
        (3, ["--confidence", 95], "confidence"),
        (3, ["--config-for", "B", "b.yaml"], "all result files"),
        (3, ["--min-fps", 30], "timed models"),
        (3, ["absent.json"], "absent.json"),
    ],
)
def test_bad_input(cli, files, count, flags, cause):
    outcome = cli("compare", *files[:count], *flags)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert cause in outcome.stderr


@pytest.fixture
def models(tmp_path):
    """Both find every dog; the light meter scores its four at 0.2, 0.4, 0.6 and 0.8."""
    truth, images = write_data_set(tmp_path)
    names = dict(enumerate(NAMES))
    steady = write_network(tmp_path / "steady.onnx", raw_output("yolov8"), names=names)
    return [
        "compare",
        truth,
        steady,
        write_light_meter(tmp_path / "meter.onnx", names=names),
        "--images",
        images,
    ]


def test_models_are_scored_and_timed_beside_a_result_file(cli, models, tmp_path):
    write(tmp_path, {"none.json": []})
    document = cli(
        *models, tmp_path / "none.json", "--accept", "partial-results", *QUICKLY, "--json"
    ).document
    steady, meter, saved = document["contenders"]
    assert [each["metrics"]["AP"]["value"] for each in (steady, meter, saved)] == pytest.approx([1, 1, 0])
    assert meter["AP_timed"] == pytest.approx(76 / 101)
    assert saved["timing"] is None
    assert document["front"] == [max(steady, meter, key=lambda each: each["timing"]["fps"])["name"]]
    assert "timed at score" in cli(*models, *QUICKLY).stdout
    assert cli(*models, "--no-timing", "--json").document["front"] == []


@pytest.mark.parametrize(("cut", "ap"), [(0.1, 1), (0.5, 51 / 101)])
def test_one_model_can_have_its_own_config(cli, models, tmp_path, cut, ap):
    write(tmp_path, {"b.yaml": f"score_threshold: {cut}\n"})
    outcome = cli(*models, "--config-for", "b", tmp_path / "b.yaml", *QUICKLY, "--json")
    assert [each["timing"]["score_threshold"] for each in outcome.document["contenders"]] == [0.25, cut]
    assert outcome.document["metrics"]["AP"]["difference"] == pytest.approx(ap - 1)
    assert "score-thresholds-differ" in outcome.warning_codes


@pytest.mark.parametrize(
    ("budget", "status", "winner", "start"),
    [(1e-9, 0, "steady.onnx", "steady.onnx is the most accurate model"), (1e9, 1, None, "No model reaches")],
)
def test_a_budget_of_speed(cli, models, tmp_path, budget, status, winner, start):
    write(tmp_path, {"b.yaml": "score_threshold: 0.5\n"})
    outcome = cli(*models, "--config-for", "B", tmp_path / "b.yaml", "--min-fps", budget, *QUICKLY, "--json")
    assert (outcome.status, outcome.document["winner"]) == (status, winner)
    assert outcome.document["verdict"].startswith(start)


def test_the_docs_job_fails_on_a_regression_and_only_then(cli, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/deciding.md").read_text("utf-8")
    workflow = yaml.safe_load(page.partition("```yaml\n")[2].partition("```")[0])
    command = workflow["jobs"]["accuracy"]["steps"][-1]["run"]
    files = demo.write(tmp_path, scenes=12)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    files.model.rename("model.onnx")
    cli("run", "model.onnx", files.truth, "--no-timing", "--save", "baseline.json")
    job = shlex.split(os.path.expandvars(command))[1:]
    assert [cli(*job).status, cli(*job, "--score-threshold", 0.9).status] == [0, 1]
    passed, failed = Path("summary.md").read_text("utf-8").split("### ")[1:]
    assert "FAILED" not in passed and "FAILED" in failed and "The classes that moved" in failed
