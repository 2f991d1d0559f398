"""Small data sets and predictions as other tools export them, each with its right outcome."""

import json
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
SHARED = TESTS.parents[1] / "shared"
FOLDERS = (TESTS / "defaults", SHARED / "exports", SHARED / "reports")
CASES = sorted(path for folder in FOLDERS for path in folder.glob("*/case.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_export(cli, monkeypatch, path):
    case = json.loads(path.read_text(encoding="utf-8"))
    monkeypatch.chdir(path.parent)
    outcome = cli(*case["args"], "--json")
    assert outcome.status in case["exit"], outcome.stderr
    said = outcome.stderr
    if outcome.status == 0:
        said += json.dumps([outcome.document[key] for key in ("warnings", "reading")])
        for name, value in case.get("metrics", {}).items():
            assert outcome.document["metrics"][name] == pytest.approx(value, abs=1e-6), said
        ap = outcome.document["metrics"].get("AP")
        assert "AP_above" not in case or ap > case["AP_above"]
        assert (
            "same_as" not in case
            or ap == cli(*case["args"], *case["same_as"], "--json").document["metrics"]["AP"]
        )
    words = case.get("mentions_any", [])
    if outcome.status == 0 and len(case["exit"]) > 1:  # a flag is advice, which only a refusal needs to give
        words = [word for word in words if not word.startswith("--")]
    if words:
        assert any(word.lower() in said.lower() for word in words), said
