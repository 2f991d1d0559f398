"""Small data sets and predictions as other tools export them, each with its right outcome."""

import json
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).resolve().parents[3] / "shared" / "exports").glob("*/case.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_export(cli, monkeypatch, path):
    case = json.loads(path.read_text(encoding="utf-8"))
    monkeypatch.chdir(path.parent)
    outcome = cli(*case["args"], "--json")
    assert outcome.status in case["exit"], outcome.stderr
    said = outcome.stderr
    if outcome.status == 0:
        said += json.dumps(outcome.document["warnings"])
        for name, value in case.get("metrics", {}).items():
            assert outcome.document["metrics"][name] == pytest.approx(value, abs=1e-6), said
    if words := case.get("mentions_any"):
        assert any(word.lower() in said.lower() for word in words), said
