import numpy as np
import pytest

import detectval as dv
from detectval import report
from detectval.report._show import text_of
from tests.support import reports
from tests.support.reports import known_result, two_detectors

pytestmark = pytest.mark.may_warn("baseline-not-beaten", "equal-scores", "few-images")
RESULTS = {
    "analysis": lambda: dv.analysis.analyze(reports.one_hit_each(["cat", "dog"]), target_precision=0.9),
    "protocols": lambda: dv.detection.compare_protocols(known_result().truth, known_result().detections),
    "comparison": two_detectors,
    "classification": lambda: dv.classification.evaluate([0, 0, 1, 1], scores=[0.1, 0.6, 0.35, 0.8]),
    "regression": lambda: dv.regression.evaluate([1, 2, 3], [2, 2, 5]),
}


def rows_in(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize("kind", RESULTS)
def test_a_notebook_has_the_terminals_tables(kind):
    result = RESULTS[kind]()
    text, cell = text_of(result), result._repr_html_()
    lines = text.splitlines()
    first_rows = [lines[at + 1] for at, line in enumerate(lines) if line.startswith("--")]
    assert len(first_rows) == cell.count("<table") > 0
    assert all(" ".join(row.split()) in reports.text_of(cell) for row in first_rows)
    assert text.isascii()  # whatever encoding a log has
    assert "<script" not in cell and "<button" not in cell


def test_a_class_with_nothing_to_count_has_no_row():
    boxes = [[0, 0, 9, 9]] * 3
    truth = dv.GroundTruth(boxes[:1], 0, 1, classes=["cat", "faint", "loud", "absent"])
    text = text_of(dv.evaluate(truth, dv.Detections(boxes, [0.9, 0.01, 0.8], [0, 1, 2], 1)))
    assert "loud 0 - - - 0 1 0 0.000 - 0.000" in rows_in(text)
    assert "faint" not in text and "absent" not in text and "Not shown: 2 classes" in " ".join(text.split())


def test_a_threshold_stands_only_beside_what_was_counted_at_it():
    boxes = [[0, 0, 9, 9], [20, 20, 29, 29]]
    truth = dv.GroundTruth(boxes[:1], 0, 1, classes=["cat"])
    analysis = dv.analysis.analyze(dv.evaluate(truth, dv.Detections(boxes, [0.75, 0.5], 0, 1)))
    at_default, at_best = (
        "cat 1 1.000 1.000 1.000 1 1 0 0.500 1.000 0.667",
        "cat 0.75000 1 0 0 1.000 1.000 1.000",
    )
    assert {at_default, at_best} <= set(rows_in(text_of(analysis)))
    page = reports.text_of(report.html(analysis))
    assert f"{at_default} all" in page and at_best in page


def test_keypoints_never_speak_of_iou():
    points = np.column_stack([np.linspace(10, 90, 17), np.linspace(20, 80, 17), np.full(17, 2)])[None]
    truth = dv.GroundTruth([[0, 0, 100, 100]], 0, 1, keypoints=points, classes=["person"])
    found = dv.Detections([[0, 0, 100, 100]], [0.9], 0, 1, keypoints=points)
    analysis = dv.analysis.analyze(dv.evaluate(truth, found, iou_type="keypoints"))
    for text in (text_of(analysis), reports.text_of(report.html(analysis))):
        assert "OKS" in text and "IoU" not in text


def test_a_comparison_starts_with_its_verdict_and_fits_a_screen():
    result = two_detectors(classes_of_a=3, classes_of_b=80)
    lines = text_of(result).splitlines()
    assert lines[0] == result.verdict and len(lines) <= 45


def test_a_comparison_says_what_is_gained_and_lost_and_by_what_rule():
    text = reports.text_of(report.html(two_detectors(classes_of_a=3, classes_of_b=5)))
    assert "all 14 5 3 +2" in text and "a0 1 0 1 -1" in text
    assert "would add to AP at IoU 0.50" in text
    assert text.count("objects that both hit, where one score or both reach 0.25") == 2


def test_a_measurable_loss_leads_the_classes_that_moved():
    classes, images = np.repeat(range(10), 30), np.tile(range(30), 10)
    boxes = [[20 * each, 0, 20 * each + 9, 9] for each in classes]
    truth, found = dv.GroundTruth(boxes, classes, images), dv.Detections(boxes, [0.9] * 300, classes, images)
    old, new = (classes == 9) | (images < 2), (classes < 9) | (images < 15)
    sides = (dv.evaluate(truth, found[kept], diagnose=False) for kept in (old, new))
    result = dv.analysis.compare(*sides, resamples=100, group_by="none", accept="partial-results")
    assert rows_in(text_of(result).partition("The classes that moved")[2])[3].startswith("9 1.000")


def test_more_false_alarms_are_not_passed_over():
    boxes, images = [[0, 0, 9, 9]] * 40 + [[50, 50, 59, 59]] * 80, [*range(40)] * 3
    truth, found = dv.GroundTruth(boxes[:40], 0, images[:40]), dv.Detections(boxes, [0.9] * 120, 0, images)
    sides = (dv.evaluate(truth, each, diagnose=False) for each in (found[:40], found))
    result = dv.analysis.compare(*sides, resamples=5, group_by="none")
    assert "false alarms go from 0 to 80 (+80)" in " ".join(text_of(result).split())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "bbox:"),
        ({"class_agnostic": True}, "bbox, class-agnostic:"),
        ({"classes": ["dog"]}, "bbox, only classes dog:"),
        ({"images": [1]}, "bbox, only chosen images:"),
    ],
)
def test_the_header_names_what_narrows_the_scoring(options, said):
    whole = reports.one_hit_each(["cat", "dog"])
    assert said in text_of(dv.evaluate(whole.truth, whole.detections, **options)).splitlines()[0]
