"""Programs rely on the codes of stops and warnings, so each must be explained in the docs and tested."""

import re
from pathlib import Path

import pytest

from detectval._decisions import STOP_CODES

ROOT = Path(__file__).parents[2]
WARNING = re.compile(r'\b(?:warn|Notice)\(\s*"([a-z0-9-]+)",')
NOT_A_WARNING = {"gate-failed"}  # a page shows a failed gate among its warnings


def text_of(*patterns):
    return "\n".join(path.read_text("utf-8") for pattern in patterns for path in ROOT.glob(pattern))


@pytest.fixture(scope="module")
def codes():
    warnings = set(WARNING.findall(text_of("detectval/**/*.py"))) - NOT_A_WARNING
    assert {"few-images", "scores-cut"} <= warnings
    return sorted(warnings.union(STOP_CODES))


@pytest.mark.parametrize("pattern", ["docs/*.md", "tests/**/test_*.py"])
def test_every_code_is_named(codes, pattern):
    words = set(re.findall(r"\w[\w-]*", text_of(pattern)))
    assert [code for code in codes if code not in words] == []
