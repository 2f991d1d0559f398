import functools

import pytest

import detectval as dv
from detectval import report
from tests.support.reports import NAMES, known_result, many_classes

pytestmark = [pytest.mark.browser, pytest.mark.may_warn("equal-scores", "few-images", "rare-classes")]
NUMBERS = ["0.5", "1,000", "0.15", "-2"]  # as names of classes
PHONE, A4, DESK = 360, 703, 1280
CUT_OFF_TEXT = """() => [...document.querySelectorAll(".chart text")].filter((text) => {
  const own = text.getBoundingClientRect(), chart = text.closest("svg").getBoundingClientRect();
  return own.left < chart.left - 3 || own.right > chart.right + 3 || own.top < chart.top - 3;
}).map((text) => text.textContent)"""


@functools.cache
def page_of(classes):
    if classes == "pairs":
        return report.html(nested_comparison())
    return report.html(many_classes(classes) if classes else known_result())


def nested_comparison():
    """On 3 images, A hits a small object and B does not. Both miss a large one around it."""
    small, large = [40, 40, 60, 60], [0, 0, 100, 100]
    truth = dv.GroundTruth([small, large] * 3, [0, 1, 2, 1, 3, 1], [0, 0, 1, 1, 2, 2], classes=NUMBERS)
    found = (dv.Detections([box] * 3, [0.9] * 3, [0, 2, 3], range(3)) for box in (small, [0, 0, 5, 5]))
    sides = (dv.evaluate(truth, each, diagnose=False) for each in found)
    return dv.analysis.compare(*sides, resamples=5, group_by="none")


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. It must then raise no error and no dialog, and ask for no other file."""
    path, page, events = tmp_path / "report.html", browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))

    def open_report(classes=None, width=DESK):
        path.write_text(page_of(classes), encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not events


def column(page, number):
    return page.locator(f"#classes tbody tr:not([hidden]) td:nth-child({number})").all_inner_texts()


def test_names_are_shown_as_they_are(show):
    page = show()
    assert set(column(page, 1)) == set(NAMES)
    assert {NAMES[0], *NAMES[2:]} <= set(page.locator("#chart-confusion text").all_text_contents())


def test_sorting_keeps_undefined_values_last(show):
    page = show()
    header = page.locator("#classes").get_by_role("button", name="AP", exact=True).element_handle()
    header.click()
    assert column(page, 3) == ["1.000", "0.554", "0.000", "0.000", "-"]
    header.press("Enter")
    assert column(page, 3) == ["0.000", "0.000", "0.554", "1.000", "-"]


def test_the_filter_finds_a_class_among_1200(show):
    page = show(1200)
    assert len(column(page, 1)) == 1200
    page.locator("#classes input").fill("类别 1199")
    assert column(page, 1) == ["类别 1199"] and not page.get_by_text("No class matches").first.is_visible()
    page.locator("#classes input").fill("类别 1200")
    assert page.locator("#classes").get_by_text("No class matches the filter.").is_visible()


def test_boxes_can_be_hidden_and_pictures_enlarged(show):
    page = show()
    hits, figure = page.locator(".frame .hits path:visible"), page.locator(".gallery figure")
    assert hits.count() == 3
    page.get_by_label("hit", exact=True).uncheck()
    assert hits.count() == 0 and page.locator(".frame .marks.misses path:visible").count() == 3
    page.emulate_media(media="print")
    assert hits.count() == 3  # as the printed key says
    page.emulate_media(media="screen")
    before = figure.bounding_box()["width"]
    figure.click()
    assert figure.bounding_box()["width"] > 2 * before


@pytest.mark.parametrize("classes", [None, 1, 80, 1200])
@pytest.mark.parametrize("width", [PHONE, DESK])
def test_nothing_sticks_out(show, classes, width):
    page = show(classes, width)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(CUT_OFF_TEXT) == []
    assert len(page_of(classes).encode()) < 5e6


@pytest.mark.parametrize("classes", [None, 1200])
def test_in_print_every_table_is_whole(show, classes):
    page = show(classes, A4)
    page.emulate_media(media="print")
    spare = (
        "(all) => all.map((e) => Math.max(e.scrollWidth - e.clientWidth, e.scrollHeight - e.clientHeight))"
    )
    assert max(page.locator(".scroll").evaluate_all(spare)) <= 1


def test_a_filter_does_not_hold_in_print(show):
    page = show(80)
    page.locator("#classes input").fill("类别 79")
    rows = page.locator("#classes tbody tr:visible")
    assert rows.count() == 1
    page.emulate_media(media="print")
    assert rows.count() == 80


@pytest.mark.parametrize(("width", "is_cut"), [(PHONE, True), (DESK, False)])
def test_a_table_that_is_cut_off_says_so(show, width, is_cut):
    from playwright.sync_api import expect

    expect(show(width=width).locator("#classes .hint")).to_be_visible(visible=is_cut)


def test_the_readout_follows_class_threshold_and_precision(show):
    readout = show().locator(".readout")

    def values():
        return " ".join(readout.locator("output").all_inner_texts())

    assert values() == "0.25 3 2 3 0.600 0.500 0.545"
    readout.get_by_label("Class").select_option(
        f"{NAMES[0]} (3)"
    )  # hits at 0.95 and 0.85, a false alarm at 0.9
    readout.get_by_label("Score threshold").fill("90")
    assert values() == "0.9 1 1 2 0.500 0.333 0.400"
    readout.get_by_label("Precision of at least").fill("0.9")
    assert values() == "0.95 1 0 2 1.000 0.333 0.500"
    readout.get_by_label("Class").select_option(f"{NAMES[1]} (1)")
    assert readout.locator(".unreached").is_visible()
    readout.get_by_label("Precision of at least").fill("90")
    assert readout.locator(".advice:visible").all_inner_texts() == [
        "Give the precision as a fraction, such as 0.9 for 90%."
    ]


def test_after_back_the_controls_agree_with_the_page(show):
    page = show(80)
    state = """() => [
      [...document.querySelectorAll("input, select, output")].map((each) => [each.value, each.checked]),
      document.querySelectorAll("tr[hidden], .off").length,
    ]"""
    fresh = page.evaluate(state)
    page.locator("#classes input").fill("类别 79")
    page.get_by_label("Precision of at least").fill("0.9")
    page.locator(".readout select").select_option(index=2)
    page.get_by_label("miss", exact=True).uncheck()
    used = page.evaluate(state)
    page.goto("about:blank")
    page.go_back()
    assert used != fresh and page.evaluate(state) in (fresh, used)


def test_a_comparisons_numbers_sort_its_pairs_hold_and_its_small_shapes_are_named(show):
    page = show("pairs")
    page.locator("#classes").get_by_role("button", name="class", exact=True).click()
    assert column(page, 1) == ["-2", "0.15", "0.5", "1,000"]
    figures = page.locator(".pairs figure").all()
    for clicked in figures[0], figures[3]:
        clicked.click()
        left, right = (each.bounding_box() for each in figures[4:])
        assert left["y"] == right["y"] and left["x"] < right["x"]
    named = """(frame) => {
      frame.scrollIntoView({ block: "center" });
      const { x, y, width, height } = frame.querySelector(".hits").getBoundingClientRect();
      return document.elementFromPoint(x + width / 2, y + height / 2).parentNode.textContent;
    }"""
    assert figures[0].evaluate(named).endswith(("hit: 0.5 0.90", "alone: 0.5"))
