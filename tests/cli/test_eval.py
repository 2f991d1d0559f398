import json
import os
import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.support.reference import COCO_KEYS, stats_of

CASES = ROOT / "tests/cases"
CLEAN = CASES / "clean-control/gt.json", CASES / "clean-control/dt.json"


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda path: path.name)
def test_awkward_pairs(cli, case):
    expected = json.loads((case / "expect.json").read_bytes())
    outcome = cli("eval", case / "gt.json", case / "dt.json", "--json")
    if expected["outcome"] == "stop":
        assert (outcome.status, outcome.stdout) == (2, "")
        code = re.search(r"--accept ([a-z-]+)", outcome.stderr)[1]
        outcome = cli("eval", case / "gt.json", case / "dt.json", "--json", "--accept", code)
        assert {"question": "accept", "answer": code, "by": "user"} in outcome.document["reading"]
    if expected["outcome"] == "error":
        assert (outcome.status, outcome.stdout) == (2, "")
        assert "dt.json" in outcome.stderr.splitlines()[-1]
    else:
        assert outcome.status == 0
        assert stats_of(outcome.document["metrics"]) == expected["stats"]
        assert bool(outcome.warning_codes) == ("stderr_mentions_any" in expected)
    if "stderr_mentions_any" in expected:
        message = outcome.stderr.replace(str(case), "").lower()
        assert any(words in message for words in expected["stderr_mentions_any"])


def test_prints_cocos_published_table(cli, data):
    outcome = cli("eval", data / "coco2014-100/instances.json", data / "coco2014-100/bbox_results.json")
    values = [line.split()[-1] for line in outcome.stdout.splitlines() if line.split(" ")[0] in COCO_KEYS]
    assert (
        " ".join(value[1:] for value in values)
        == ".505 .697 .573 .586 .519 .501 .387 .594 .595 .640 .566 .564"
    )
    assert "\nperson " in outcome.stdout


def test_the_document_records_its_settings(cli):
    document = cli(
        "eval", *CLEAN, "--json", "--iou", "0.5:0.7:0.1", "--max-dets", "300", "--at-score", "0.6"
    ).document
    assert (document["schema"], document["warnings"]) == (1, [])
    assert document["settings"]["iou_thresholds"] == pytest.approx([0.5, 0.6, 0.7])
    assert document["settings"]["max_detections"] == [1, 10, 300]
    assert document["operating_point"]["score_threshold"] == 0.6
    assert document["metrics"]["AP75"] is None


@pytest.mark.parametrize(
    ("gates", "status"),
    [
        (["AP>=0.59"], 0),
        (["AP >= 0.6"], 1),
        (["ap50>.8", "AR1<0.1"], 1),
        (["AP=>0.4"], 2),
        (["mAP>0"], 2),
        (["AP"], 2),
    ],
)
def test_gates(cli, gates, status):
    assert cli("eval", *CLEAN, *(f"--require={gate}" for gate in gates)).status == status


def test_an_undefined_metric_fails_its_gate(cli):
    case = CASES / "no-ground-truth"
    outcome = cli("eval", case / "gt.json", case / "dt.json", "--require", "AP<=1", "--json")
    assert (outcome.status, outcome.document["gates"][0]["passed"]) == (1, False)


def test_a_config_equals_its_flags_and_yields_to_them(cli):
    config = ("eval", *CLEAN, "--json", "--config", ROOT / "configs/small-objects.yaml")
    flags = (
        "--iou",
        "0.25,0.5,0.75",
        "--max-dets",
        "1,100,1000",
        "--area-ranges",
        "tiny=0:256,small=256:1024",
    )
    assert cli(*config).document == cli("eval", *CLEAN, "--json", "--protocol", "coco", *flags).document
    assert cli(*config, "--iou", "0.4").document["settings"]["iou_thresholds"] == [0.4]


def test_the_example_gate(cli):
    outcome = cli("eval", *CLEAN, "--json", "--config", ROOT / "configs/gate.yaml")
    assert [gate["passed"] for gate in outcome.document["gates"]] == [True, True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("iuo: 0.5", "no setting 'iuo'"),
        ("max_dets: 2.5", "max_dets"),
        ("at_score: [1]", "at_score"),
        ("- 1", "YAML map"),
        ("a: [", "valid YAML"),
    ],
)
def test_bad_configs(cli, tmp_path, content, cause):
    (tmp_path / "bad.yaml").write_text(content)
    outcome = cli("eval", *CLEAN, "--config", tmp_path / "bad.yaml")
    assert outcome.status == 2
    assert "bad.yaml" in outcome.stderr
    assert cause in outcome.stderr


def test_class_names_stay_text(cli, tmp_path):
    dataset = json.loads(CLEAN[0].read_bytes())
    for category, name in zip(dataset["categories"], ["[bold]x", "\x1b[2Jy\n", "größe 猫"], strict=True):
        category["name"] = name
    (tmp_path / "gt.json").write_text(json.dumps(dataset))
    printed = cli("eval", tmp_path / "gt.json", CLEAN[1]).stdout
    assert all(name in printed for name in ["[bold]x", r"\x1b[2Jy\n", "größe 猫"])


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stderr.split()


def test_help_loads_nothing_heavy():
    assert not {"numpy", "numba", "cv2"} & set(
        modules_after("from detectval.cli import main; main(['--help'])")
    )


def test_a_warm_start_does_not_load_numba(cli):
    cli("eval", *CLEAN)
    loaded = modules_after(f"from detectval.cli import main; main(['eval', *{list(map(str, CLEAN))}])")
    assert "llvmlite" in loaded
    assert not {"numba", "cv2", "matplotlib", "duckdb"} & set(loaded)


def test_an_interrupt_is_not_taken_for_a_failed_gate(cli, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("detectval.cli._inputs.Inputs.truth", interrupt)
    assert cli("eval", "truth.json", "results.json").status == 130


def run_process(*arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([sys.executable, "-m", "detectval", *arguments], text=True, check=False, **streams)


@pytest.mark.parametrize(("gate", "status"), [("AP>=0", 0), ("AP>=1", 1)])
def test_the_gate_decides_the_status_when_the_reader_has_gone(gate, status):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    with open(writing_end, "w") as pipe:
        done = run_process("eval", *CLEAN, "--require", gate, stdout=pipe)
    assert done.returncode == status
    assert done.stderr.splitlines()[-1].startswith("gate")


needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")


@needs_full_device
@pytest.mark.parametrize("arguments", [("eval", *CLEAN), ("--help",)])
def test_a_full_disk_under_standard_output_is_one_message(arguments):
    with open("/dev/full", "w") as full:
        done = run_process(*arguments, stdout=full)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("error:")
    assert "Traceback" not in done.stderr


@needs_full_device
def test_a_warning_that_cannot_be_printed_does_not_lose_the_result():
    with open("/dev/full", "w") as full:
        done = run_process("eval", CLEAN[0], CASES / "empty-results/dt.json", "--json", stderr=full)
    assert (done.returncode, json.loads(done.stdout)["metrics"]["AP"]) == (0, 0)
