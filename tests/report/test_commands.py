import csv
import json
import re

import pytest

from detectval import demo
from tests.support.oracles import scene
from tests.support.reports import charts_in, text_of

BRIEF = ("--warmup-seconds=0", "--min-seconds=0", "--min-calls=2")
ONE_CLASS = {"pr_curves", "thresholds", "calibration", "error_costs", "confusion"}
DETECTION = ONE_CLASS | {"class_ap"}
SPEED = {"stages", "latency"}


@pytest.fixture
def write(cli, tmp_path):
    """Runs a command with --html, --csv and --markdown, and returns the page and the rows."""

    def run(*arguments, status=0):
        files = {"--html": "page.html", "--csv": "main.csv", "--markdown": "summary.md"}
        outcome = cli(*arguments, *(f"{flag}={tmp_path / name}" for flag, name in files.items()))
        assert outcome.status == status, outcome.stderr
        assert (tmp_path / "summary.md").read_text("utf-8").count("\n| --- |") >= 2
        with open(tmp_path / "main.csv", encoding="utf-8-sig", newline="") as file:
            return (tmp_path / "page.html").read_text(encoding="utf-8"), list(csv.DictReader(file))

    return run


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return demo.write(tmp_path_factory.mktemp("shapes"), scenes=8)


def test_protocols_on_a_yolo_set_with_its_pictures(write, data):
    folder = data / "yolo-128"
    page, rows = write("eval", folder / "data.yaml", folder / "predictions/labels", "--protocol", "all")
    assert "ultralytics IoU 0.50:0.95 0.417 0.575 0.552 0.552" in text_of(page)
    assert charts_in(page) == DETECTION and page.count("data:image/jpeg") >= 12
    assert len(rows) == 80 and len(page) < 5e6


def test_masks_get_every_analysis_and_show_a_failed_gate(write, data):
    folder = data / "coco2014-100"
    files = folder / "instances.json", folder / "segm_results.json"
    page, _ = write("eval", *files, "--iou-type", "segm", "--require", "AP>=0.9", status=1)
    text = text_of(page)
    assert "segm_results.json on instances.json" in text and "AP 0.320" in text
    assert charts_in(page) == DETECTION and 'class="region"' in page
    assert "gate FAILED: AP>=0.9" in text


def test_keypoints_are_matched_by_oks(write, data, tmp_path):
    truth = data / "coco2017-50" / "person_keypoints.json"
    people = [each for each in json.loads(truth.read_text())["annotations"] if each["num_keypoints"]]
    exact = [
        {key: each[key] for key in ("image_id", "category_id", "keypoints")} | {"score": 0.9}
        for each in people
    ]
    (tmp_path / "exact.json").write_text(json.dumps(exact))
    page, [person] = write("eval", truth, tmp_path / "exact.json", "--iou-type", "keypoints")
    assert "AP 1.000 at OKS 0.50 to 0.95" in text_of(page) and charts_in(page) == ONE_CLASS
    assert int(person["TP"]) == len(people)


def test_run_and_then_eval_with_slices(write, shapes, tmp_path):
    saved = tmp_path / "results.json"
    page, rows = write("run", shapes.model, shapes.truth, "--save", saved, *BRIEF)
    assert charts_in(page) == DETECTION | SPEED | {"ap_against_fps"} and "data:image/jpeg" in page
    moved = tmp_path / "far from the images.json"
    moved.write_bytes(shapes.truth.read_bytes())
    flags = "--images", shapes.images, "--slice-by", "lighting", "--target-precision", "0.9"
    page, again = write("eval", moved, saved, *flags, "--plots", tmp_path / "plots")
    assert "lighting=day" in page and "threshold for precision >= 0.9" in text_of(page)
    assert "data:image/jpeg" in page and again == rows
    assert {path.stem for path in (tmp_path / "plots").iterdir()} >= DETECTION | {"worst_images"}


def test_a_sweep(write, shapes):
    page, rows = write("fps", shapes.model, "--batch", "1,2", *BRIEF)
    assert charts_in(page) == SPEED and "synthetic-frames" in page
    assert [row["setting"][-7:] for row in rows] == ["batch 1", "batch 2"]


def test_a_comparison_of_models(write, shapes, tmp_path):
    twin = tmp_path / "twin.onnx"
    twin.write_bytes(shapes.model.read_bytes())
    page, rows = write("compare", shapes.truth, shapes.model, twin, "--resamples=20", *BRIEF)
    assert charts_in(page) == SPEED | {"ap_against_fps", "differences_B", "class_differences_B"}
    assert {float(row["AP of twin.onnx less shapes.onnx"]) for row in rows} == {0}
    assert re.search(r'<h1>Which detector is better on instances.json\?</h1>\s*<p class="verdict">twin', page)


def test_a_tuning(write, shapes, tmp_path):
    page, rows = write("tune", shapes.model, shapes.truth, "--save", tmp_path / "tuned.yaml")
    assert charts_in(page) == {"tuning"} and "held-out images" in page
    scores = [float(row["F1"]) for row in rows]
    assert len(scores) > 1 and scores == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    ("command", "table", "charts", "expected"),
    [
        (
            "classify",
            "label,score\n0,0.1\n0,0.6\n1,0.35\n1,0.8\n",
            {"confusion", "roc_curves", "pr_curves"},
            "ROC AUC 0.750",
        ),
        ("regress", "y_true,y_pred\n1,2\n2,2\n3,5\n", {"error_histogram", "predictions"}, "MAE 1.000"),
        (
            "rank",
            "query,relevance,score\na,0,0.9\na,1,0.5\nb,1,0.7\nb,0,0.2\n",
            {"cutoffs"},
            "Mean reciprocal rank 0.750",
        ),
    ],
)
def test_the_tabular_commands(write, tmp_path, command, table, charts, expected):
    (tmp_path / "table.csv").write_text(table)
    page, rows = write(command, tmp_path / "table.csv")
    assert charts_in(page) == charts and expected in text_of(page) and rows


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--csv", "./table.csv"], "would overwrite"),
        (["--html", "table.csv"], "would overwrite"),
        (["--markdown", "table.csv"], "would overwrite"),
        (["--html", "out", "--csv", "out"], "would overwrite"),
        (["--html", "table.csv/report.html"], "cannot be written"),
        (["--plots", "table.csv/plots"], "cannot be written"),
    ],
)
def test_a_bad_target_is_refused_and_loses_nothing(cli, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text("y_true,y_pred\n1,2\n2,2\n")
    outcome = cli("regress", "table.csv", *flags)
    assert (outcome.status, outcome.stdout) == (2, "") and cause in outcome.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["y_true,y_pred\n1,2\n2,2\n"]


def test_a_title_tells_one_experiment_from_another(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset, results = scene(0)
    (tmp_path / "exp1").mkdir()
    (tmp_path / "truth.json").write_text(json.dumps(dataset))
    (tmp_path / "exp1/predictions.json").write_text(json.dumps(results))
    cli("eval", "truth.json", "exp1/predictions.json", "--html", "page.html")
    assert "<h1>exp1/predictions.json on truth.json</h1>" in (tmp_path / "page.html").read_text("utf-8")
