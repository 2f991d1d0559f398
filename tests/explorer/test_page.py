"""The explorer in Chromium. The tests share their servers and pages, since those are slow to start."""

import csv
import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import uvicorn
from PIL import Image

import detectval as dv
from detectval.errors import suppress_warnings
from detectval.explorer._review import Review
from detectval.explorer._server import Api, application, listen
from detectval.explorer._session import Session
from detectval.formats._marks import MarkFile

pytestmark = pytest.mark.browser
MARKUP = '<img src=x onerror="alert(1)">'
LONG, CHINESE = "stainless_steel_hexagon_socket_head_cap_screw_" * 2, "不锈钢内六角圆柱头螺钉" * 4


@pytest.fixture(scope="module")
def marks_file(tmp_path_factory):
    return tmp_path_factory.mktemp("marks") / "marks.json"


@pytest.fixture
def saved(marks_file):
    """Start with no marks, and give a function that reads them."""
    marks_file.unlink(missing_ok=True)
    return lambda: json.loads(marks_file.read_text())["marks"] if marks_file.exists() else []


@pytest.fixture(scope="module")
def url(module_files, marks_file):
    """The real command, on the small scene."""
    images = module_files[0].with_name("images")
    arguments = [*module_files, "--images", images, "--marks", marks_file, "--no-browser"]
    with subprocess.Popen(
        [sys.executable, "-m", "detectval", "explore", *arguments],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as server:
        yield server.stdout.readline().strip()
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    """40 photos with four objects each. The first of them is in the training set too."""
    folder, random = tmp_path_factory.mktemp("screws"), np.random.default_rng(0)
    names = [f"{number}.png" for number in range(40)]
    for name in names:
        Image.fromarray(random.integers(0, 255, (7, 10, 3), np.uint8)).resize((200, 140)).save(folder / name)
    (folder / "copy.png").write_bytes((folder / "0.png").read_bytes())

    def split(names):
        images = dv.data.Images(
            range(len(names)), file_names=names, sizes=[[200, 140]] * len(names), folder=folder
        )
        boxes = [[x, 40, x + 30, 80] for x in (10, 60, 110, 160)] * len(names)
        labels, image_ids = [0, 1, 0, 1] * len(names), np.repeat(images.ids, 4)
        return dv.GroundTruth(boxes, labels, image_ids, images=images, classes=[LONG, CHINESE])

    return {"val": split(names), "train": split(["copy.png"])}


@contextmanager
def serving(splits, marks_file, port=0):
    """Serve a model that finds the first half of the labels, with scores that round up, on spoilt truth."""
    truth = splits["val"]
    found = dv.Detections(truth.xyxy, 0.9606789 - np.arange(160) / 200, truth.class_ids, truth.image_ids)[:80]
    labels = truth.class_ids.copy()
    labels[[8, 12]] = 1
    with suppress_warnings():
        spoilt = truth.replace_unchecked(class_ids=labels)[np.delete(np.arange(160), [17, 21])]
        session = Session("screws", [("model", dv.evaluate(spoilt, found, diagnose=False))])
    listener = listen(port)
    app = application(
        Api(session, Review(session, MarkFile(marks_file), lambda: splits)).routes(), listener.token
    )
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none"))
    thread = threading.Thread(target=server.run, args=[[listener.socket]])
    thread.start()
    try:
        yield listener.url
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def screws(splits, marks_file):
    with serving(splits, marks_file) as address:
        yield address


@pytest.fixture(scope="module")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


def watched_page(browser, **options):
    """Yield a page that must raise no error and no dialog, and load nothing from elsewhere."""
    page, events = browser.new_page(**options), []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on("console", lambda line: "Failed to load resource" in line.text or events.append(line))
    page.on(
        "request", lambda request: urlsplit(request.url).hostname == "127.0.0.1" or events.append(request)
    )
    yield page
    page.close()
    assert not events


@pytest.fixture(scope="module")
def desktop(browser):
    yield from watched_page(browser, viewport={"width": 1400, "height": 900})


@pytest.fixture(scope="module")
def phone(browser):
    yield from watched_page(browser, viewport={"width": 390, "height": 720}, has_touch=True, is_mobile=True)


@pytest.fixture
def page(desktop, url, saved):
    return visit(desktop, url)


def visit(page, address):
    page.goto(address)
    page.wait_for_selector("body[aria-busy=false]")
    if "image=" in address:
        page.wait_for_selector("#panes svg")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def sight(page):
    return list(map(float, page.locator("#panes svg").first.get_attribute("viewBox").split()))


def exported(page):
    with page.expect_download() as download:
        page.locator("#export").click()
    return list(csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines()))


def shift_drag(page, start, end):
    page.keyboard.down("Shift")
    page.mouse.move(*point_at(page, *start))
    page.mouse.down()
    page.mouse.move(*point_at(page, *end))
    page.mouse.up()
    page.keyboard.up("Shift")


def touch(page, starts, ends):
    """Put a finger on each of `starts`, and move them to `ends`."""
    device = page.context.new_cdp_session(page)
    for kind, points in (("touchStart", starts), ("touchMove", ends), ("touchEnd", [])):
        fingers = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(points)]
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})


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
    expect(page.locator("#shapes mark").first).to_have_text("remove")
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


def test_suspects_are_worked_by_keyboard_and_give_a_corrected_ap(desktop, screws, saved, expect):
    page = visit(desktop, screws)
    press(page, "s")
    expect(page.locator("#selection")).to_contain_text("suspect labels")
    press(page, "ArrowRight", "Enter")
    # By falling score: two labels of the wrong class, then two that are missing.
    for photo, keys in (("2.png", "y"), ("3.png", "x"), ("4.png", ["c", "ArrowUp", "Enter"])):
        expect(page.locator("#viewer-file")).to_contain_text(photo)
        press(page, *keys)
    expect(page.locator("#viewer-file")).to_contain_text("5.png")
    press(page, "r", "ArrowRight", "Shift+ArrowDown", "Enter")
    expect(page.locator("#show-marks")).to_have_text("Marks: 4")
    assert [(mark["kind"], mark.get("new_class_name"), mark.get("new_box")) for mark in saved()] == [
        ("changed", LONG, None),
        ("dismissed", None, None),
        ("missing", LONG, None),
        ("missing", None, [61, 40, 30, 41]),
    ]
    expect(page.locator("#corrected")).to_contain_text("labels added 2, labels changed 1")
    expect(page.locator("#corrected")).to_contain_text("before the marks")
    expect(page.locator("#corrected")).to_contain_text("flatter")


def test_a_leaked_pair_is_shown_accepted_and_undone(desktop, screws, saved, expect):
    page = visit(desktop, f"{screws}?show=leak")
    expect(page.locator("#selection")).to_have_text("1 leaked pair")
    press(page, "ArrowRight", "y", "Enter")
    expect(page.locator("#panes figcaption")).to_have_text(["0.png", "train: copy.png"])
    expect(page.locator("#panes img")).to_have_js_property("naturalWidth", 200)
    expect(page.locator("#chosen mark")).to_have_text("leave out")
    assert saved() == [{"kind": "leaked", "image_id": 0, "file_name": "0.png", "copy": "train: copy.png"}]
    press(page, "u")
    expect(page.locator("#show-marks")).to_have_text("Marks: 0")


def test_error_types_show_their_cost_and_add_up(page, module_files, expect):
    with suppress_warnings():
        costs = dv.analysis.error_breakdown(dv.evaluate(*module_files[:2])).costs
    expect(page.locator("button.bar b")).to_have_text(
        [f"{cost:.3f}" for cost in sorted(costs.values())[::-1]]
    )
    assert sum(map(int, page.locator("button.bar .count").all_inner_texts())) == 7
    expect(page.locator("#selection")).to_have_text("7 mistakes")


def test_headings_fit_their_cards(page, url, expect):
    page.locator("button.bar", has_text="missed").click()
    expect(page.locator("#selection")).to_contain_text("no detection of this score or more came near")
    expect(page.locator(".card")).to_contain_text("found only at 0.10")
    visit(page, f"{url}?show=cell&predicted=table")
    expect(page.locator("#selection")).to_have_text("2 detections of table, paired with no label")


def test_the_printed_score_gives_the_printed_figures(desktop, screws, expect):
    page = visit(desktop, f"{screws}?file=0.png&class={LONG}")
    page.locator("#precision").fill("100")
    page.get_by_role("button", name="Find score").click()
    expect(page.locator("#target-answer")).to_contain_text("precision 100.0% at recall 50.0%")
    printed = page.locator("#target-answer").inner_text().split()[1]
    expect(page.locator("#score")).to_have_value(printed)
    visit(page, f"{screws}?file=0.png&class={LONG}&score={printed}")
    expect(page.locator("#counts td.recall")).to_have_text("50.0%")


def test_the_menu_and_the_numbers_are_a_few_tabs_away(desktop, screws):
    page, focused = visit(desktop, screws), []
    for _ in range(20):
        press(page, "Tab")
        focused.append(page.evaluate("document.activeElement.name || document.activeElement.id"))
    assert "show" in focused[:4] and "score" in focused


def test_the_threshold_has_keys_that_keep_the_focus_and_the_range(page, url, expect):
    page.locator("#curve").focus()
    press(page, "ArrowLeft")
    expect(page.locator("#score")).to_have_value("0.6")
    expect(page.locator("#curve")).to_be_focused()
    visit(page, f"{url}?score=0.015")
    press(page, "ArrowRight", "ArrowRight")
    with page.expect_response("**/api/cards?score=0"):
        press(page, "[", "[", "[")
    page.wait_for_selector("body[aria-busy=false]")
    expect(page.locator("#score")).to_have_value("0")
    expect(page.locator(".card").nth(1)).to_be_focused()


def test_keys_move_the_photo_and_draw(page, url, saved, expect):
    visit(page, f"{url}?image=1")
    press(page, "n", "ArrowLeft", "Shift+ArrowDown", "Enter")
    expect(page.locator("#class-list")).to_be_focused()
    press(page, "t", "Enter")
    expect(page.locator("#shapes mark").first).to_have_text("add")
    assert [(mark["class_name"], mark["box"]) for mark in saved()] == [("table", [74, 52.5, 50, 36])]
    press(page, "+")
    left = sight(page)[0]
    press(page, "Shift+ArrowRight", "n", "Escape")
    assert sight(page)[0] > left
    expect(page.locator("#viewer")).to_be_visible()


def test_a_drawn_box_has_an_area_inside_the_photo(page, url, saved, expect):
    visit(page, f"{url}?image=1")
    shift_drag(page, (20, 100), (80, 100))
    shift_drag(page, (20, -20), (80, -5))
    expect(page.locator("#class-dialog")).to_be_hidden()
    shift_drag(page, (100, 90), (140, 170))
    page.get_by_role("button", name="Choose").click()
    expect(page.locator("#show-marks")).to_have_text("Marks: 1")
    assert [mark["box"] for mark in saved()] == [pytest.approx([100, 90, 40, 50], abs=1)]


def test_a_tab_from_an_earlier_start_saves_nothing(desktop, splits, marks_file, saved, expect):
    with serving(splits, marks_file) as address:
        page = visit(desktop, f"{address}?image=0&shape=o0")
    with serving(splits, marks_file, urlsplit(address).port):
        press(page, "w")
        expect(page.locator("#viewer .problem")).to_contain_text("new at each start")
    assert saved() == []


def test_a_mark_opens_on_itself_and_exports_follow_the_view(page, url, expect):
    visit(page, f"{url}?show=miss")
    press(page, "ArrowRight", "w", "ArrowRight", "w")
    expect(page.locator("#show-marks")).to_have_text("Marks: 2")
    visit(page, f"{url}?show=marked&class=table")
    assert [(row["mark"], row["file_name"], row["x"]) for row in exported(page)] == [
        ("wrong", "day/two.png", "20.0")
    ]
    page.locator(".card").click()
    expect(page.locator("#panes .marked.chosen")).to_be_visible()
    expect(page.locator("#chosen h3")).to_contain_text("table")
    visit(page, f"{url}?show=gained&class=table")
    assert [(row["model"], row["outcome"], row["score"]) for row in exported(page)] == [
        ("A", "miss", ""),
        ("B", "hit", "0.7"),
    ]


def test_a_banner_goes_with_its_cause(page, url, expect):
    visit(page, f"{url}?image=0&shape=o0")
    page.route("**/api/marks", lambda route: route.abort(), times=1)
    press(page, "w")
    expect(page.locator("#viewer .problem")).to_be_visible()
    press(page, "w")
    expect(page.locator("#show-marks")).to_have_text("Marks: 1")
    expect(page.locator(".problem:not([hidden])")).to_have_count(0)
    visit(page, f"{url}?class=zebra")
    expect(page.locator("#problem")).to_contain_text("zebra")
    page.locator("#clear").click()
    expect(page.locator("#selection")).to_have_text("7 mistakes")
    expect(page.locator("#problem")).to_be_hidden()


def test_reloading_keeps_the_position_and_the_order(desktop, screws, expect):
    page = visit(desktop, f"{screws}?show=all")
    page.locator("#classes").get_by_role("button", name="AP", exact=True).click()
    page.locator("#more").scroll_into_view_if_needed()
    page.locator(".card").nth(80).scroll_into_view_if_needed()
    page.reload()
    expect(page.locator(".card").nth(80)).to_be_in_viewport()
    expect(page.locator("#classes [aria-sort=ascending]")).to_have_text("AP")


def test_on_a_phone_a_number_brings_its_pictures_into_sight(phone, screws, expect):
    page = visit(phone, screws)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#counts td.fp button").tap()
    expect(page.locator("#selection")).to_have_text("4 false alarms")
    expect(page.locator(".card").first).to_be_in_viewport()


@pytest.mark.parametrize("view", ["image=2&shape=d8", "image=2&shape=s0&show=suspect"])
def test_on_a_phone_long_names_leave_room_for_the_buttons_and_the_list(phone, screws, expect, view):
    page = visit(phone, f"{screws}?{view}")
    parts = page.locator("#actions button, #chosen, #shapes").all()
    boxes = [list(each.bounding_box().values()) for each in parts]
    assert len(boxes) >= 7 and boxes[-1][3] >= 90
    assert all(x + width <= 390 and y + height <= 720 for x, y, width, height in boxes)
    assert np.count_nonzero(dv.ops.box_iou(boxes, boxes, box_format="xywh") > 0.001) == len(boxes)


def test_fingers_zoom_and_draw(phone, screws, saved, expect):
    page = visit(phone, f"{screws}?image=0")
    page.get_by_role("button", name="New label").tap()
    touch(page, [point_at(page, 20, 90)], [point_at(page, 80, 130)])
    page.get_by_role("button", name="Choose").click()  # Chromium drops a tap that comes right after a swipe
    expect(page.locator("#show-marks")).to_have_text("Marks: 1")
    assert [mark["box"] for mark in saved()] == [pytest.approx([20, 90, 60, 40], abs=1)]
    expect(page.locator("#panes [data-shape^=m]")).to_have_count(1)  # the redrawing would end a gesture
    touch(page, [(160, 300), (220, 300)], [(130, 300), (250, 300)])
    expect(page.locator("#panes svg")).not_to_have_attribute("viewBox", "0 0 200 140")
    assert sight(page)[2] == pytest.approx(100, abs=1)
