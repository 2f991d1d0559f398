"""The real command, in Chromium."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.browser
MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def url(files, tmp_path):
    arguments = [*files, "--images", tmp_path / "images", "--marks", tmp_path / "marks.json", "--no-browser"]
    with subprocess.Popen(
        [sys.executable, "-m", "detectval", "explore", *arguments],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as server:
        yield server.stdout.readline().strip()
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def page(browser, url, expect):
    """It must raise no error and no dialog, and load nothing from elsewhere."""
    page, events = browser.new_page(viewport={"width": 1400, "height": 900}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda request: request.url.startswith(url) or events.append(request.url))
    page.goto(url)
    expect(page.locator("#selection")).to_have_text("7 mistakes")
    yield page
    page.close()
    assert not events


def point_at(page, x, y):
    """Where a point of the photo is on the screen."""
    script = "(svg, at) => new DOMPoint(...at).matrixTransform(svg.getScreenCTM()).toJSON()"
    point = page.locator("#panes svg").first.evaluate(script, [x, y])
    return point["x"], point["y"]


def test_numbers_lead_to_pictures_and_the_url_keeps_the_view(page, expect):
    page.locator("#classes tr", has_text="table").locator("button").last.click()
    expect(page.locator("#selection")).to_have_text("1 miss of table")
    page.locator(".card").click()
    expect(page.locator("#chosen")).to_contain_text("taken for =1+1")
    page.reload()
    expect(page.locator("#viewer-file")).to_contain_text("day/two.png")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    page.locator("#confusion td.mixed button").click()
    expect(page.locator("#selection")).to_have_text("1 case labelled table, detected as =1+1")
    page.get_by_role("button", name="Only B finds 1").click()  # of the tables
    page.locator("#clear").click()
    page.get_by_role("button", name="Only B finds 2").click()
    expect(page.locator(".card.pair")).to_have_count(2)


def test_the_counts_follow_the_threshold(page, expect):
    counts = page.locator("#counts tr").nth(1).locator("button")
    page.locator("#score-slider").fill("0.05")
    expect(counts).to_have_text(["3", "4", "2"])
    page.get_by_role("button", name="Find score").click()
    expect(page.locator("#score")).to_have_value("0.9")
    expect(counts).to_have_text(["1", "0", "4"])
    page.locator("#curve").click(position={"x": 170, "y": 78})
    expect(page.locator("#score")).to_have_value("0.6")
    expect(page.locator(".card").first).to_contain_text("0.60")


def test_the_smallest_shape_under_the_pointer_wins(page, url, expect):
    page.goto(f"{url}?image=0")
    expect(page.locator("#viewer")).to_be_visible()
    page.mouse.click(*point_at(page, 70, 50))
    expect(page.locator("#chosen h3")).to_have_text("=1+1")
    page.mouse.click(*point_at(page, 150, 50))
    expect(page.locator("#chosen h3")).to_have_text("table 0.80")


def test_the_keyboard_does_it_all(page, expect):
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#chosen h3")).to_have_text("=1+1 0.70")
    page.keyboard.press("w")
    expect(page.locator("#shapes mark").first).to_have_text("wrong")
    page.keyboard.press("+")
    assert page.locator("#panes svg").first.get_attribute("viewBox") != "0 0 200 140"
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer-file")).to_contain_text(f"night/{MARKUP}.png")
    expect(page.locator("#chosen h3")).to_have_text(f"{MARKUP} 0.50")
    expect(page.locator("#photo-problem")).to_contain_text("No photo")
    page.keyboard.press("Escape")
    expect(page.locator(".card").nth(2)).to_be_focused()
    page.keyboard.press("m")
    expect(page.locator("#show-marks")).to_have_text("Marks: 2")
    page.keyboard.press("]")
    expect(page.locator("#score")).to_have_value("0.26")


def test_a_missing_label_is_drawn_and_exported(page, url, expect):
    page.goto(f"{url}?image=1")
    page.locator("#drawn-class").select_option("table")
    page.keyboard.down("Shift")
    page.mouse.move(*point_at(page, 100, 90))
    page.mouse.down()
    page.mouse.move(*point_at(page, 140, 120))
    page.mouse.up()
    page.keyboard.up("Shift")
    expect(page.locator("#shapes mark").first).to_have_text("missing")
    page.locator("#close").click()
    page.locator("#show-marks").click()
    expect(page.locator("#selection")).to_have_text("1 mark")
    with page.expect_download() as download:
        page.locator("#export").click()
    *named, x, y, width, height = (
        Path(download.value.path()).read_text("utf-8-sig").splitlines()[1].split(",")
    )
    assert named == ['"missing"', "2", '"day/two.png"', '"table"']
    assert list(map(float, (x, y, width, height))) == pytest.approx([100, 90, 40, 30], abs=1)


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
