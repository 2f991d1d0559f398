import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import rc_context

import detectval as dv
from detectval import report
from detectval.report._names import short_names
from tests.support.reports import SIGNS, TURNS, legend_of, one_hit_each

pytestmark = pytest.mark.may_warn("equal-scores", "no-detections", "plot-font-missing")


def rows_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(("names", "parts"), [(SIGNS, ["30_", "50_", "80_", "120_"]), (TURNS, ["左", "右"])])
@pytest.mark.parametrize(
    ("plot", "labels_of"),
    [(report.plot_class_ap, rows_of), (report.plot_confusion, rows_of), (report.plot_pr_curves, legend_of)],
)
def test_figures_keep_the_part_in_which_names_differ(names, parts, plot, labels_of):
    with rc_context({"svg.fonttype": "none"}):  # labels keep their characters, whichever fonts there are
        labels = [label for label in labels_of(plot(one_hit_each(names))) if "…" in label]
    assert [[part for part in parts if part in label] for label in labels] == [[part] for part in parts]


def test_a_name_differs_from_siblings_that_are_not_drawn():
    [label] = legend_of(report.plot_pr_curves(one_hit_each(SIGNS), classes=SIGNS[1]))
    assert "50" in label


def test_labels_on_pictures_differ_too():
    truth = one_hit_each(SIGNS).truth
    nothing = dv.Detections([], [], [], [])
    ax = report.plot_image(dv.analysis.worst_images(dv.evaluate(truth, nothing)).images[0])
    assert len({text.get_text() for text in ax.texts}) == len(SIGNS)


@settings(max_examples=60, deadline=None)
@given(
    st.text("ab_猫 ", max_size=30), st.sets(st.text("ab1…猫 ", max_size=12), max_size=8), st.integers(9, 24)
)
def test_different_names_get_different_labels(shared, middles, width):
    names = [shared + middle + shared for middle in middles]
    assert len(set(short_names(names, width))) == len(names)


def test_short_names_are_left_alone():
    assert short_names(["cat", "traffic light", 7]) == ["cat", "traffic light", "7"]
