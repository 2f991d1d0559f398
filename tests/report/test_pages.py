import base64
import io
import re
import subprocess
import sys

import matplotlib as mpl
import pytest
from PIL import Image

import detectval as dv
from detectval import report
from detectval.errors import Notice
from tests.support.reports import FILE_NAME, NAMES, charts_in, known_result, text_of

pytestmark = pytest.mark.may_warn("no-detections", "no-objects", "scores-above-one")


@pytest.fixture(scope="module")
def page():
    return report.html(known_result(), title="<i>mine</i>", warnings=[Notice("odd", "a <b>warning")])


def pictures_in(page):
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in re.findall(r'base64,([^"]+)', page)]


def test_a_plain_evaluation_gets_every_analysis(page):
    assert charts_in(page) == {
        "class_ap",
        "pr_curves",
        "thresholds",
        "error_costs",
        "confusion",
        "calibration",
    }
    text = text_of(page)
    assert "finds 3 of 6 objects and raises 2 false alarms" in text
    assert f"{FILE_NAME} 3 hits, 2 false alarms, 3 misses" in text
    assert f"objects {NAMES[1]} {NAMES[2]} 1" in text


def test_warnings_come_before_the_details(page):
    text = text_of(page)
    assert text.index("Warning: a <b>warning") < text.index("Every class") < text.index("iou_thresholds")


def test_users_text_is_never_markup(page):
    assert page.count("<script") == 1
    assert "<i>mine" not in page and "<b>街" not in page and "<b>warning" not in page
    assert all(name in text_of(page) for name in NAMES)


def test_the_page_refers_to_nothing_outside(page):
    assert all(target.startswith(("#", "data:")) for target in re.findall(r'(?:href|src)="([^"]*)', page))


def test_the_users_style_neither_shows_nor_changes(page):
    with mpl.rc_context({"text.usetex": True, "axes.facecolor": "black", "svg.fonttype": "path"}):
        again = report.html(known_result(), title="<i>mine</i>", warnings=[Notice("odd", "a <b>warning")])
        assert mpl.rcParams["text.usetex"] and mpl.rcParams["svg.fonttype"] == "path"
    assert again == page


def test_without_the_picture_the_canvas_is_blank(page):
    assert not pictures_in(page)
    assert 'viewBox="0 0 200 100"' in page and "--images names their folder" in page


def test_a_picture_is_upright_and_in_its_own_colours(tmp_path):
    upright = Image.new("RGB", (200, 100), "blue")
    upright.paste("red", (0, 0, 100, 100))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    upright.rotate(90, expand=True).save(tmp_path / FILE_NAME, "JPEG", exif=exif)
    whole, around_the_false_alarm = pictures_in(report.html(known_result(tmp_path)))
    assert whole.size == (200, 100)
    assert whole.getpixel((20, 50)) == pytest.approx((255, 0, 0), abs=10)
    assert around_the_false_alarm.getpixel((120, 120)) == pytest.approx((0, 0, 255), abs=10)


def test_a_damaged_picture_costs_only_itself(tmp_path):
    (tmp_path / FILE_NAME).write_text("not an image")
    page = report.html(known_result(tmp_path))
    assert not pictures_in(page) and "3 hits, 2 false alarms, 3 misses" in page


@pytest.mark.parametrize(
    ("objects", "scores", "expected"),
    [
        (1, [], "finds 0 of 1 object and raises 0 false alarms"),
        (0, [0.5], "There are no objects"),
        (1, [7.5], "no calibration"),
    ],
)
def test_results_with_next_to_nothing_in_them(objects, scores, expected):
    box = [[0, 0, 9, 9]]
    truth = dv.GroundTruth(box * objects, 0, 1, images=[1], classes=["cat"])
    found = dv.Detections(box * len(scores), scores, 0, 1, box_format="xyxy")
    text = text_of(report.html(dv.evaluate(truth, found)))
    assert expected in text
    assert not re.search(r"\bnan\b", text, re.IGNORECASE)


def test_what_is_no_result_is_refused():
    with pytest.raises(dv.InputError, match="no report for dict"):
        report.html({"AP": 0.5})


def test_the_terminal_does_not_wait_for_matplotlib():
    code = (
        "import sys; from tests.support.reports import known_result; "
        "from detectval.report._show import text_of; text_of(known_result()); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    unneeded = {
        "matplotlib",
        "jinja2",
        "PIL",
        "detectval.analysis",
        "detectval.inference",
        "detectval.ranking",
    }
    assert not unneeded & set(loaded.split())
