"""The `>>>` examples in the package's docstrings give what they show."""

import ast
import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

# Examples are small, and timed on a busy machine.
EXPECTED = pytest.mark.may_warn(
    "equal-scores", "few-groups", "few-images", "images-not-searched", "timing-drift", "timing-noise"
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
    module, runner = import_module(module), doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    # From the source, since doctest's own search misses a class that names another module as its home.
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text, name = ast.get_docstring(node) or "", getattr(node, "name", module.__name__)
            runner.run(doctest.DocTestParser().get_doctest(text, vars(module), name, module.__file__, 0))
    assert runner.tries and not runner.failures
