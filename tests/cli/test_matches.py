"""--matches, and the gates on classes and on counts."""

import csv

import duckdb
import pytest

from tests.support.datasets import write
from tests.support.oracles import Verdicts, scene
from tests.support.reference import pycocotools_eval


@pytest.fixture
def case(tmp_path):
    dataset, results = scene(0)
    dataset["categories"][0]["name"] = '=HYPERLINK("x"),猫'
    dataset["categories"][1]["name"] = "traffic light"
    write(tmp_path, {"truth.json": dataset, "found.json": results, "none.json": []})
    return dataset, results, ["eval", tmp_path / "truth.json", tmp_path / "found.json"]


def test_a_spreadsheet_gets_the_printed_counts_and_no_formula(cli, case, tmp_path):
    dataset, results, command = case
    outcome = cli(*command, "--matches", tmp_path / "rows.csv", "--at-score", 0.4, "--json")
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    counts = [sum(row["outcome"] == name for row in rows) for name in ("hit", "false_alarm", "miss")]
    assert counts == list(map(len, Verdicts(dataset, results).at(0.4)))
    assert {row["class_name"] for row in rows} == {'\'=HYPERLINK("x"),猫', "traffic light", "class 2"}
    assert "analysis" not in outcome.document


def test_parquet_keeps_names_and_types_as_they_are(cli, case, tmp_path):
    dataset, results, command = case
    cli(*command, "--matches", tmp_path / "it's.parquet")
    table = duckdb.read_parquet(str(tmp_path / "it's.parquet"))
    hits = table.filter("outcome = 'hit'").select("class_name, score, object").fetchall()
    names = [each["name"] for each in dataset["categories"]]
    expected = Verdicts(dataset, results).at(0.25)[0]
    assert set(hits) == {
        (names[each["category_id"]], each["score"], each["partner"] - 1) for each in expected
    }
    assert table.filter("outcome = 'miss'").select("score").distinct().fetchall() == [(None,)]


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [("rows.xlsx", [], ".csv or .parquet"), ("rows.csv", ["--protocol", "all"], "one protocol")],
)
def test_what_cannot_be_written_is_refused(cli, case, tmp_path, name, flags, cause):
    outcome = cli(*case[2], "--matches", tmp_path / name, *flags)
    assert (outcome.status, cause in outcome.stderr, (tmp_path / name).exists()) == (2, True, False)


def gated(cli, command, *names):
    flags = [part for name in names for part in ("--require", f"{name}>=-1")]
    return [gate["value"] for gate in cli(*command, *flags, "--json").document["gates"]]


def test_gates_take_classes_and_the_printed_counts(cli, case):
    dataset, results, command = case
    tp, fp, fn = map(len, Verdicts(dataset, results).at(0.25))
    own = pycocotools_eval(dataset, results, catIds=[1]).stats
    assert gated(cli, command, "traffic light.AP", "Traffic Light.ap50", "precision", "recall", "F1") == (
        pytest.approx([own[0], own[1], tp / (tp + fp), tp / (tp + fn), 2 * tp / (2 * tp + fp + fn)])
    )


def test_a_protocols_own_precision_keeps_its_name(cli, case):
    command = [*case[2], "--protocol", "ultralytics"]
    document = cli(*command, "--json").document
    assert gated(cli, command, "precision") == [document["metrics"]["precision"]]
    assert document["metrics"]["precision"] != document["operating_point"]["precision"]


def test_a_comparison_has_the_same_gates(cli, case, tmp_path):
    dataset, results, (_, truth, found) = case
    hits, _, missed = map(len, Verdicts(dataset, results).at(0.25))
    own = pycocotools_eval(dataset, results, catIds=[1]).stats[0]
    command = [
        "compare",
        truth,
        tmp_path / "none.json",
        found,
        "--resamples",
        10,
        "--accept",
        "partial-results",
    ]
    names = "traffic light.AP.difference", "B.traffic light.AP", "B.recall", "gained", "lost"
    assert gated(cli, command, *names) == pytest.approx([own, own, hits / (hits + missed), hits, 0])


def test_a_csv_of_plain_names_needs_no_special_encoding(cli, tmp_path):
    write(tmp_path, dict(zip(["truth.json", "found.json"], scene(0), strict=True)))
    cli("eval", tmp_path / "truth.json", tmp_path / "found.json", "--matches", tmp_path / "rows.csv")
    assert next(csv.reader((tmp_path / "rows.csv").read_text("ascii").splitlines()))[0] == "image_id"
