import re

import pytest
from markdown_it import MarkdownIt

import detectval as dv
from detectval import report
from detectval.errors import Notice
from detectval.report._renderers.markdown import _paragraph
from tests.support.reports import known_result, text_of, two_detectors

pytestmark = pytest.mark.may_warn("equal-scores", "few-images", "rare-classes", "similar-classes")
NAMES = [
    *("a|b", "a\\|b", "<img src=x> <!--", "[link](http://a.b) ![x](y)", "`x` ``y", "**bold** _it_ ~~x~~"),
    *("@octocat", "#12 GH-3 !4 %5", "www.a.org https://a.org a@b.org", ":tada: $x$ &amp;", "ends in \\"),
    *("# title", "- item", "1. one", "---", "> quote", "交通 (信号)"),
]


def rendered(summary):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(summary)


def tags_in(page):
    return re.findall(r"<(?!/|code)(\w+|!)", page)


def summary_about(name):
    """The name is that of a class, of a detector, of the summary, and part of a warning and a gate."""
    boxes, images = [[0, 0, 9, 9]] * 12, [*range(6)] * 2
    truth = dv.GroundTruth(boxes, [0] * 6 + [1] * 6, images, classes=[name, "cat"])
    found = dv.Detections(boxes, [0.9] * 12, truth.class_ids, images)
    sides = (dv.evaluate(truth, each, diagnose=False) for each in (found, found[3:]))
    result = dv.analysis.compare(*sides, names=["old", name], resamples=5, group_by="none")
    warnings = [Notice("odd", name)]
    return rendered(report.markdown(result, title=name, warnings=warnings, gates={name: False}))


@pytest.mark.parametrize("name", NAMES)
def test_users_text_stays_text(name):
    page = summary_about(name)
    assert tags_in(page) == tags_in(summary_about("dog"))
    assert f"{name} 1.000" in text_of(re.sub("</?code>", "", page))
    # GitHub makes its links, mentions and emoji afterwards, from all text that is not code.
    assert not re.search(r"[@#$!]|://|www\.|GH-|:tada|%5", re.sub("<code>.*?</code>", "", page))


@pytest.mark.parametrize("verdict", ["- a", "+ a", "1. a", "2) a", "---", "    a", "# a", "> a", "* a"])
def test_a_name_that_starts_a_line_starts_no_list(verdict):
    page = rendered(_paragraph(verdict))
    assert (tags_in(page), text_of(page)) == (["p"], verdict.strip())


def test_a_comparison_has_the_verdict_the_gates_and_the_classes_that_moved():
    result = two_detectors(classes_of_a=3, classes_of_b=25)
    text = text_of(rendered(report.markdown(result, gates={"one": True, "other": False})))
    parts = result.verdict, "Gate passed: one", "Gate FAILED: other", "AP50", "first 8 of 28 rows"
    assert sorted(parts, key=text.index) == list(parts) and "common" not in text


def test_an_evaluation_has_its_headline():
    text = text_of(rendered(report.markdown(known_result())))
    assert "Precision 0.600" in text and "AP50 0.50 all 100" in text and "Every class" not in text


@pytest.mark.parametrize("is_shared", [False, True])
def test_only_a_steps_summary_is_added_to(cli, tmp_path, monkeypatch, is_shared):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / ("out.md" if is_shared else "other.md")))
    (tmp_path / "table.csv").write_text("y_true,y_pred\n1,2\n2,2\n3,5\n")
    (tmp_path / "out.md").write_text("<p>earlier</p>")
    assert cli("regress", "table.csv", "--markdown", "out.md", "--require", "mae<1").status == 1
    page = rendered((tmp_path / "out.md").read_text("utf-8"))
    assert ("earlier" in page) == is_shared and "<h3>table.csv</h3>" in page
    assert "Gate FAILED: mae<1 (it is 1)" in text_of(page)
