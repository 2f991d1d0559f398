import inspect

import pytest

import detectval as dv
from tests.support.reports import NAMES, known_result, many_classes, text_of, two_detectors

pytestmark = pytest.mark.may_warn("baseline-not-beaten", "equal-scores", "few-images", "plot-font-missing")
PACKAGES = ["detection", "analysis", "inference", "timing", "classification", "ranking", "regression"]
NOT_RESULTS = {"Evaluator", "Detector", "ModelSpec", "Job", "Schedule"}


def shown(result):
    cell = result._repr_html_()
    assert "<table" in cell and "<script" not in cell
    return text_of(cell)


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_result_has_the_hook(package):
    module = getattr(dv, package)
    public = {name: getattr(module, name) for name in set(module.__all__) - NOT_RESULTS}
    classes = {name: each for name, each in public.items() if inspect.isclass(each)}
    assert classes and not [name for name, each in classes.items() if not hasattr(each, "_repr_html_")]


def test_the_parts_of_an_evaluation():
    result = known_result()
    point = result.operating_point()
    assert f"{NAMES[0]} 2 1 1 0.667 0.667 0.667" in shown(point)
    assert f"{NAMES[0]} 2 1 1 0.667 0.667 0.667" in shown(point.per_class)
    assert "tp fp fn precision recall f1 2 1 1 0.667" in shown(point.per_class[0])
    assert f"{NAMES[3]} 3 1 1 1.000" in shown(result.per_class)
    assert f"3 {NAMES[3]} 1 1 1.000" in shown(result.per_class[3])
    assert "1.000 0.333 0.950 0.500 0.333 0.900 0.667 0.667 0.850" in shown(result.pr_curve(0))


def test_the_single_analyses():
    result = known_result()
    assert f"{NAMES[0]} 2 0 0 0 0 1" in shown(dv.analysis.confusion_matrix(result))
    assert "day 1 6" in shown(dv.analysis.slices(result, tags={"day": [1]}))
    for part in ("operating_points", "error_breakdown", "calibration", "worst_images", "missing_labels"):
        shown(getattr(dv.analysis, part)(result))


def test_the_parts_of_a_comparison():
    result = two_detectors()
    assert "a0 -1.000 - -" in shown(result.per_class)
    assert "value low high 1.000" in shown(result.contenders[0].per_class["common"])


def test_the_parts_of_a_classification():
    result = dv.classification.evaluate([0, 0, 1, 1], scores=[0.1, 0.6, 0.35, 0.8])
    assert "0.600 0.500 0.500 0.500" in shown(result.curves[1])
    assert "0.350 0.667 1.000 0.800" in shown(result.curves[1].at(0.35))


def test_a_long_table_is_cut_and_says_so():
    assert "first 300 of 400 rows" in shown(many_classes(400))


def test_a_plot_and_its_figure_show_without_pyplot():
    ax = dv.report.plot_pr_curves(known_result())
    for each in (ax, ax.figure):
        assert each._repr_png_()[0].startswith(b"\x89PNG")
