"""The `>>>` examples in the package's docstrings give what they show."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

# Examples are small, and timed on a busy machine.
EXPECTED = pytest.mark.may_warn(
    "equal-scores", "few-images", "images-not-searched", "timing-drift", "timing-noise"
)
pytestmark = [pytest.mark.examples, EXPECTED]
ROOT = Path(__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("detectval/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_of_a_module(module, monkeypatch):
    monkeypatch.chdir(ROOT)
    outcome = doctest.testmod(import_module(module), optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed
