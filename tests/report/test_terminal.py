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


def test_a_comparison_says_what_is_gained_and_lost():
    result = two_detectors(classes_of_a=3, classes_of_b=5)
    text = text_of(result)
    assert {"all 14 5 3 +2", "a0 1 0 1 -1", "image 0 5 3"} <= set(rows_in(text))
    assert text.splitlines()[-1] == result.verdict
