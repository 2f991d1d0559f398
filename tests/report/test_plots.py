import io
import pickle
import warnings

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from sklearn import metrics

import detectval as dv
from detectval import report
from detectval.report import _fonts
from detectval.report._plots import axes as _axes
from tests.support.reports import NAMES, known_result, legend_of, many_classes, two_detectors

pytestmark = pytest.mark.may_warn(
    "baseline-not-beaten",
    "equal-scores",
    "few-images",
    "heavy-tailed-errors",
    "plot-font-missing",
    "targets-near-zero",
)
LABELS, SCORES = [0, 0, 1, 1, 0, 1], [0.1, 0.6, 0.35, 0.8, 0.2, 0.7]


def cells(ax):
    return {tuple(text.get_position()[::-1]): int(text.get_text()) for text in ax.texts}


@pytest.mark.parametrize(
    "name", ["class_ap", "pr_curves", "thresholds", "confusion", "error_costs", "calibration"]
)
def test_a_plot_uses_the_given_axes_and_leaves_matplotlib_alone(name):
    from matplotlib import pyplot

    plot, result, ax = getattr(report, f"plot_{name}"), known_result(), Figure().add_subplot()
    before = mpl.rcParams.copy(), pyplot.get_fignums()
    assert plot(result, ax=ax) is ax and ax.has_data()
    assert ax.figure.axes == [ax]
    assert plot(result).has_data()
    assert (mpl.rcParams.copy(), pyplot.get_fignums()) == before


@pytest.mark.parametrize("name", [name for name in report.__all__ if name.startswith("plot_")])
def test_a_plot_says_what_it_takes(name):
    with pytest.raises(dv.InputError, match=r"this plot takes .*, not str"):
        getattr(report, name)("results.json")


def test_the_heatmap_has_truth_in_rows_and_background_last():
    ax = report.plot_confusion(known_result())
    assert cells(ax) == {(0, 0): 2, (0, 5): 1, (1, 2): 1, (3, 3): 1, (4, 5): 1, (5, 0): 1}
    assert ax.get_yticklabels()[-1].get_text() == "(background)"


def test_the_heatmap_of_many_classes_keeps_every_count():
    ax = report.plot_confusion(many_classes(1200))
    assert [label.get_text() for label in ax.get_yticklabels()][-2:] == ["(1,188 more)", "(background)"]
    assert sum(cells(ax).values()) == 1200


def test_errors_among_the_other_classes_stay_off_the_diagonal():
    counts = cells(report.plot_confusion(many_classes(1200)))
    assert sum(count for (row, column), count in counts.items() if row == column) == 800  # two in three


def test_so_do_false_alarms_of_the_other_classes():
    truth = many_classes(40).truth
    elsewhere = dv.Detections([[60, 60, 90, 90]] * 40, [0.9] * 40, range(40), range(40))
    counts = cells(report.plot_confusion(dv.evaluate(truth, elsewhere)))
    assert sum(counts.values()) == 80 and all(row != column for row, column in counts)


def test_so_do_the_errors_of_a_classifier():
    truth = list(range(40))
    counts = cells(report.plot_confusion(dv.classification.evaluate(truth, truth[::-1])))
    assert sum(counts.values()) == 40 and all(row != column for row, column in counts)


def test_rare_classes_and_the_losers_wins_are_drawn():
    ax = report.plot_differences(two_detectors(classes_of_a=10, classes_of_b=25), per_class=True)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names[10:] == [f"a{each}" for each in range(10)] and legend_of(ax) == ["too rare to tell"]


@pytest.mark.parametrize(
    ("scale", "label"), [(1e7, "20M"), (1e-7, "200e-9"), (1e3, "2000"), (1e15, "2.0e15")]
)
def test_ticks_carry_their_own_factor(scale, label):
    values = np.arange(4) * scale
    ax = report.plot_predictions(dv.regression.evaluate(values, values[::-1]))
    ax.figure.draw_without_rendering()
    assert not ax.xaxis.get_offset_text().get_text() and not ax.yaxis.get_offset_text().get_text()
    assert label in [each.get_text() for each in ax.get_yticklabels()]


def test_a_plot_shows_itself_in_a_notebook():
    ax = report.plot_class_ap(known_result())
    for shown in (ax, ax.figure, pickle.loads(pickle.dumps(ax))):
        data, size = shown._repr_png_()
        assert Image.open(io.BytesIO(data)).width == 2 * size["width"]


def test_a_classes_curve_is_the_interpolated_one():
    [line] = report.plot_pr_curves(known_result(), classes=NAMES[0]).lines
    # A hit, a false alarm and a hit, of three objects.
    assert line.get_ydata() == pytest.approx([1] * 34 + [2 / 3] * 33 + [0] * 34)


def test_the_roc_curve_encloses_scikit_learns_area():
    ax = report.plot_roc_curves(dv.classification.evaluate(LABELS, scores=SCORES))
    assert metrics.auc(*ax.lines[-1].get_data()) == pytest.approx(metrics.roc_auc_score(LABELS, SCORES))


def test_curves_need_scores():
    with pytest.raises(dv.InputError, match="need scores"):
        report.plot_roc_curves(dv.classification.evaluate(LABELS, LABELS))


def test_predictions_stand_over_their_truth():
    ax = report.plot_predictions(dv.regression.evaluate([1, 2, 3], [1.5, 2, 9]))
    assert ax.lines[0].get_xydata().tolist() == [[1, 1.5], [2, 2], [3, 9]]


def test_a_far_outlier_among_many_samples_stays_in_view():
    truth = np.arange(5000.0)
    ax = report.plot_predictions(dv.regression.evaluate(truth, np.where(truth == 7, 1e6, truth)))
    assert ax.collections[0].get_array().sum() == 5000 and ax.get_ylim()[1] >= 1e6


def test_boxes_are_drawn_where_they_are():
    ax = report.plot_image(dv.analysis.worst_images(known_result()).images[0])
    _, hits, false_alarms, misses = (each.get_paths() for each in ax.collections)
    assert (len(hits), len(misses)) == (3, 3)
    assert [path.get_extents().bounds for path in false_alarms] == [(150, 60, 40, 30), (60, 10, 15, 30)]
    assert ax.get_ylim() == (100, 0)


def test_names_are_neither_formulas_nor_hidden():
    ax = report.plot_pr_curves(known_result(), classes=NAMES[2:])
    ax.figure.draw_without_rendering()  # "$x^$" is not valid mathtext
    assert legend_of(ax) == list(NAMES[2:])


@pytest.mark.parametrize("plot", [report.plot_class_ap, report.plot_pr_curves])
def test_a_missing_font_gives_our_warning_and_not_matplotlibs(monkeypatch, plot):
    for module in (_axes, _fonts):
        monkeypatch.setattr(module, "cjk_fonts", list)
    result, figure = known_result(), Figure()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plot(result, ax=figure.add_subplot())
        figure.savefig(io.BytesIO(), format="png")
    assert {getattr(each.message, "code", each.message) for each in caught} == {"plot-font-missing"}


@pytest.mark.parametrize("has_font", [True, False])
def test_chinese_is_drawn_or_warned_of_once(tmp_path, monkeypatch, has_font):
    if not has_font:
        monkeypatch.setattr(_axes, "cjk_fonts", list)
    result = dv.classification.evaluate(["猫", "狗", "猫"], ["猫", "狗", "狗"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        [path] = report.save_plots(result, tmp_path / "图")
    assert [each.message.code for each in caught] == (
        [] if has_font and _fonts.cjk_fonts() else ["plot-font-missing"]
    )
    with Image.open(path) as picture:
        assert (path.name, picture.format) == ("confusion.png", "PNG")
