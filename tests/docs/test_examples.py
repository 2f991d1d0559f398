"""Every example of the docs, run as typed in the demo's folder."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from detectval._files import cache_folder
from tests.docs.examples import examples_of, is_printed, marker_of, run_python
from tests.docs.stand_ins import MAKERS, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
READINGS = [
    pytest.param(
        page,
        marker,
        id=page.stem + (marker and f"-{marker}"),
        marks=getattr(pytest.mark, marker or "examples"),
    )
    for page in PAGES
    for marker in sorted({marker_of(example) for _, _, example in examples_of(page)})
]


@pytest.fixture(scope="module")
def demo(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert cli("demo", "--folder", folder).status == 0
    return folder


@pytest.mark.parametrize(("page", "marker"), READINGS)
def test_examples(cli, demo, tmp_path, monkeypatch, page, marker):
    """In a process of its own, since an example may change its process for good."""
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "detectval-demo"))
    monkeypatch.setenv("DETECTVAL_CACHE_DIR", str(cache_folder()))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    examples = "\n".join(example for _, _, example in examples_of(page))
    for maker in dict.fromkeys(maker for name, maker in MAKERS.items() if name in examples):
        maker(cli)
    command = [sys.executable, "-m", "tests.docs.examples", page, marker]
    settings = {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("shown", "expected"),
    [("AP all 0.798", True), ("AP ... 0.799", True), ("AP all 0.81", False), ("AP50 all 0.798", False)],
)
def test_shown_output_is_checked(shown, expected):
    assert is_printed(shown, "metric  size  value\nAP      all   0.798\n") == expected


def test_shown_values_are_checked():
    run_python("x = 1  # a remark\nx / 3, ['a']  # 0.333, ['a']", "page", {})
    with pytest.raises(AssertionError, match=r"page:1: .* shows 0\.34"):
        run_python("1 / 3  # 0.34", "page", {})


def headings_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not heading or heading in headings_of(target), f"{name}#{heading}"
