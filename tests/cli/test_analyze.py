import pytest

from tests.support.datasets import write
from tests.support.oracles import Verdicts, scene
from tests.support.reference import pycocotools_eval


@pytest.fixture
def case(tmp_path):
    dataset, results = scene(0)
    dataset["categories"][0]["name"] = "[bold]猫\x1b[2J"
    for image in dataset["images"]:
        image["weather"] = "rain" if image["id"] < 5 else "sun"
    write(
        tmp_path, {"truth.json": dataset, "found.json": results, "tags.csv": "image_id,tag\n2,dark\n3,dark\n"}
    )
    return dataset, results, ["eval", tmp_path / "truth.json", tmp_path / "found.json"]


def test_the_matrix_is_taken_where_the_printed_counts_are(cli, case):
    dataset, results, command = case
    document = cli(*command, "--analyze", "--at-score", 0.4, "--json").document
    verdicts, confusion = Verdicts(dataset, results), document["analysis"]["confusion"]
    assert confusion["score_threshold"] == document["operating_point"]["score_threshold"] == 0.4
    assert [document["operating_point"][key] for key in ("tp", "fp", "fn")] == list(
        map(len, verdicts.at(0.4))
    )
    expected = verdicts.confusion(0.4)
    assert confusion["cells"] == [[*cell, expected[cell]] for cell in zip(*expected.nonzero(), strict=True)]


def test_a_printed_threshold_gives_the_printed_counts(cli, case):
    dataset, results, command = case
    lines = cli(*command, "--target-recall", 0.3).stdout.splitlines()
    rows = [line.split()[4:8] for line in lines if line.startswith("all, with one threshold")]
    assert len(rows) == 2
    for cut, *counts in rows:
        assert list(map(int, counts)) == list(map(len, Verdicts(dataset, results).at(float(cut))))


def test_slices_and_tags_can_be_gated(cli, case, tmp_path):
    dataset, results, command = case
    gates = ["--require", "AP[weather=rain]>=0", "--require", "AP[dark]>=0.99"]
    outcome = cli(*command, "--slice-by", "weather", "--tags", tmp_path / "tags.csv", *gates, "--json")
    expected = [pycocotools_eval(dataset, results, imgIds=ids).stats[0] for ids in ([1, 2, 3, 4], [2, 3])]
    assert outcome.status == 1
    assert [gate["value"] for gate in outcome.document["gates"]] == pytest.approx(expected)


def test_class_names_stay_text(cli, case):
    text = cli(*case[2], "--analyze").stdout
    assert "[bold]猫\\x1b[2J" in text.partition("Confusion matrix")[2]
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--analyze", "--protocol", "all"], "one protocol"),
        (["--slice-by", "season"], "weather"),
        (["--tags", "absent.csv"], "absent.csv"),
        (["--target-recall", 90], "target-recall"),
        (["--beta", "nan"], "beta"),
    ],
)
def test_bad_flags(cli, case, flags, cause):
    outcome = cli(*case[2], *flags)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert cause in outcome.stderr
