import csv
import io
import json
import math
import os
import queue
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest
from PIL import Image
from starlette.testclient import TestClient

import detectval as dv
from detectval._decisions import decide
from detectval.errors import suppress_warnings
from detectval.explorer._review import Review
from detectval.explorer._server import Api, application, listen, opened_in_browser
from detectval.explorer._session import Session
from detectval.formats._marks import MarkFile

ORIGIN = "http://127.0.0.1:8000"
TOKEN = "5f0c9e"
CUP = "=1+1"


def marking(image=0, present=True, **mark):
    mark = {"kind": "wrong", "class_name": CUP, "box": [60, 40, 20, 20]} | mark
    return {"image": image, "mark": mark, "present": present}


def post(client, **mark):
    return client.post("/api/marks", json=marking(**mark), headers={"origin": ORIGIN})


def client_of(results, marks):
    session = Session("truth", [(f"model {place}", result) for place, result in enumerate(results)])
    review = Review(session, MarkFile(marks), lambda: {"all": results[0].truth})
    return TestClient(application(Api(session, review).routes(), TOKEN), base_url=f"{ORIGIN}/{TOKEN}")


@pytest.fixture
def start(files, tmp_path):
    def started():
        truth = dv.io.read_ground_truth(files[0], images=tmp_path / "images")
        return client_of([dv.evaluate(truth, found) for found in files[1:]], tmp_path / "marks.json")

    return started


@pytest.fixture
def client(start):
    return start()


def get(client, path, **view):
    response = client.get(f"/api/{path}", params={key.rstrip("_"): value for key, value in view.items()})
    assert response.status_code == 200, response.text
    return response.json()


def subjects(client, **view):
    return [card["panes"][0][0]["key"] for card in get(client, "cards", **view)["cards"]]


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ({}, (2, 4, 3)),
        ({"score": 0.05}, (3, 4, 2)),
        ({"score": 0.85}, (1, 0, 4)),
        ({"iou": 0.9}, (1, 5, 4)),
        ({"class_": CUP}, (1, 1, 1)),
        ({"size": "small"}, (0, 1, 1)),
        ({"slice": "light=night"}, (0, 2, 1)),
        ({"file": "TWO"}, (1, 1, 1)),
        ({"file": "no such name"}, (0, 0, 0)),
    ],
)
def test_counts_follow_the_view(client, view, expected):
    counts = get(client, "summary", **view)["counts"][0]
    assert (counts["tp"], counts["fp"], counts["fn"]) == expected


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ({}, ["d1", "d2", "d4", "d5", "o4", "o2", "o1"]),
        ({"show": "miss", "order": "small"}, ["o1", "o2", "o4"]),
        ({"show": "hit", "order": "unsure"}, ["d3", "d0"]),
        ({"error": "duplicate"}, ["d1"]),
        ({"error": "class"}, ["d2", "o2"]),
        ({"error": "localisation"}, ["d4", "o4"]),
        ({"error": "background"}, ["d5"]),
        ({"error": "missed"}, ["o1"]),
        ({"show": "cell", "truth": "table", "predicted": CUP}, ["d2"]),
        ({"show": "cell", "truth": CUP}, ["o1"]),
        ({"show": "gained"}, ["o2", "o1"]),
        ({"show": "lost"}, ["o3"]),
        ({"show": "miss", "model": "B"}, ["o4", "o3"]),
    ],
)
def test_a_selection_holds_its_objects(client, view, expected):
    assert subjects(client, **view) == expected


def test_a_precision_gives_its_threshold(client):
    assert get(client, "threshold", precision=0.9)["score_threshold"] == 0.9
    assert get(client, "threshold", precision=0.5)["score_threshold"] == 0.6
    assert get(client, "threshold", precision=0.9, class_=CUP)["score_threshold"] is None


def test_a_point_of_the_curve_has_the_counts_of_its_score(client):
    assert get(client, "summary")["curves"][0] == [[0.2, 1, 0.9], [0.4, 0.5, 0.6], [0.6, 3 / 7, 0.1]]


def assert_numbers_lead_to_as_many_objects(client, **view):
    def total(**more):
        return get(client, "cards", **view | more)["total"]

    summary, outcomes = get(client, "summary", **view), {"tp": "hit", "fp": "false_alarm", "fn": "miss"}
    for key, outcome in outcomes.items():
        assert total(show=outcome) == summary["counts"][0][key]
        for row in summary["classes"][:3]:
            assert total(show=outcome, class_=row["name"]) == row[key]
    assert sum(summary["errors"].values()) == total()
    for error, count in summary["errors"].items():
        assert total(error=error) == count
    for change, count in summary["changes"].items():
        assert total(show=change) == count
    names, counts = summary["confusion"]["names"], np.array(summary["confusion"]["counts"])
    for row, column in np.argwhere(counts):
        cell = {key: name for key, name in (("truth", names[row]), ("predicted", names[column])) if name}
        assert total(show="cell", **cell) == counts[row, column]


@pytest.mark.parametrize("view", [{}, {"size": "medium", "score": 0.1}, {"file": "1", "iou": 0.75}])
def test_every_number_leads_to_as_many_objects(data, tmp_path, view):
    folder = data / "coco2017-50"
    names = ("yolox_nano", "yolov8n_int8")
    results = [dv.evaluate(folder / "instances.json", folder / f"results/{name}.json") for name in names]
    assert_numbers_lead_to_as_many_objects(client_of(results, tmp_path / "marks.json"), **view)


@pytest.mark.parametrize(
    ("truth", "found", "options", "most_points"),
    [
        ("voc-100/Annotations", "voc-100/detections_as_dataset.json", {"protocol": "voc12"}, 5),
        (
            "lvis-100/instances.json",
            "lvis-100/segm_results.json",
            {"protocol": "lvis", "iou_type": "segm"},
            None,
        ),
        ("rotated-40/data.yaml", "rotated-40/predictions/labels", {"iou_type": "obb"}, 5),
        ("yolo-pose-50/data.yaml", "yolo-pose-50/predictions/labels", {"iou_type": "keypoints"}, 2),
        ("yolo-128/data.yaml", "yolo-128/predictions/labels", {"class_agnostic": True}, 5),
    ],
)
def test_other_formats_shapes_and_protocols(data, tmp_path, truth, found, options, most_points):
    with suppress_warnings():  # what the readers say of these files is tested with them
        result = dv.evaluate(data / truth, data / found, **options)
    client = client_of([result], tmp_path / "marks.json")
    assert_numbers_lead_to_as_many_objects(client)
    card = get(client, "cards", show="hit")["cards"][0]
    (shapes,) = get(client, f"image/{card['image']}")["panes"]
    assert card["panes"][0][0] in shapes
    points = max(len(line) for shape in shapes for line in shape["lines"])
    assert points == most_points if most_points else points > 5


def test_models_may_name_images_and_classes_that_the_truth_does_not(tmp_path):
    truth = dv.GroundTruth([[0, 0, 9, 9]], [5], [5])
    found = [dv.Detections([[0, 0, 9, 9]] * 2, [0.9, 0.8], [5, other], [5, other]) for other in (1, 7)]
    client = client_of([dv.evaluate(truth, each) for each in found], tmp_path / "marks.json")
    for model, name in (("A", "1"), ("B", "7")):
        (card,) = get(client, "cards", model=model)["cards"]
        assert (card["file"], card["panes"][0][0]["name"]) == (name, name)


def test_nothing_found_and_nothing_labelled(tmp_path):
    with pytest.warns(dv.DetectvalWarning):
        nothing = dv.evaluate(dv.GroundTruth([], [], []), dv.Detections([], [], [], []))
    client = client_of([nothing], tmp_path / "marks.json")
    assert get(client, "overview")["images"] == 0
    assert_numbers_lead_to_as_many_objects(client)


def picture(client, path):
    response = client.get(path)
    assert response.headers["content-type"] == "image/jpeg"
    return np.asarray(Image.open(io.BytesIO(response.content)), int)


def test_a_crop_shows_its_part_of_the_photo(client):
    crop = picture(client, "/crop/0?x=60&y=100&side=80")
    assert crop[80, 80] == pytest.approx([255, 0, 0], abs=3)
    assert crop[80, 240] == pytest.approx([0, 0, 255], abs=3)
    assert crop[240, 80] == pytest.approx(picture(client, "/photo/2")[0, 0], abs=3)  # below the photo


def test_a_missing_photo_is_a_blank_canvas(client):
    assert np.ptp(picture(client, "/photo/2"), axis=(0, 1)).max() == 0
    described = get(client, "image/2")
    assert described["frame"] == [200, 140]
    assert "cannot be read" in described["problem"]


@pytest.mark.parametrize("name", ["../other.png", "{folder}/other.png", "../truth.json"])
def test_only_photos_in_the_images_folder_are_served(files, start, tmp_path, name):
    Image.new("RGB", (200, 140), "green").save(tmp_path / "other.png")
    files[0].write_text(files[0].read_text().replace("day/one.png", name.format(folder=tmp_path.as_posix())))
    client = start()
    assert np.array_equal(picture(client, "/photo/0"), picture(client, "/photo/2"))
    assert [client.get(path).status_code for path in ("/photo/3", "/%2e%2e/_server.py")] == [400, 404]


@pytest.mark.parametrize("query", ["score=nan", "class=zebra", "slice=x", "model=C", "offset=-1", "error=x"])
def test_an_address_that_does_not_fit_is_refused(client, query):
    assert client.get(f"/api/cards?{query}").status_code == 400


def test_other_hosts_and_other_sites_are_refused(client, tmp_path):
    assert client.get("/api/overview", headers={"host": "other.test"}).status_code == 400
    assert client.get("/", headers={"host": "localhost:8000"}).status_code == 200
    for headers in (
        {},
        {"origin": "null"},
        {"origin": "http://other.test"},
        {"origin": "http://127.0.0.1:1"},
    ):
        assert client.post("/api/marks", json=marking(), headers=headers).status_code == 403
    assert not (tmp_path / "marks.json").exists()
    assert client.get("/").headers["content-security-policy"].startswith("default-src 'self'")


@pytest.mark.parametrize("prefix", ["", "/5f0c9", "/5f0c9ee", "/é"])
def test_every_route_needs_the_token(client, tmp_path, prefix):
    for path in ("", "main.js", "api/overview", "photo/0", "crop/0?x=0&y=0&side=9", "selection.csv"):
        assert client.get(f"{ORIGIN}{prefix}/{path}").status_code == 403
        allowed = client.get(f"/{path}")
        assert allowed.status_code == 200
        assert "set-cookie" not in allowed.headers  # it would go to every port of this host
    assert (
        client.post(f"{ORIGIN}{prefix}/api/marks", json=marking(), headers={"origin": ORIGIN}).status_code
        == 403
    )
    assert not (tmp_path / "marks.json").exists()


def test_each_start_has_a_token_of_its_own():
    one, other = listen(0), listen(0)
    with one.socket, other.socket:
        assert one.token != other.token
        assert one.url.endswith(f"/{one.token}/") and len(one.token) >= 32


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_marks_and_the_token_are_kept_from_other_users(client, tmp_path, monkeypatch):
    post(client)
    assert (tmp_path / "marks.json").stat().st_mode & 0o077 == 0
    opened = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    with opened_in_browser(f"{ORIGIN}/{TOKEN}/"):
        page = Path(url2pathname(urlsplit(opened.get(timeout=30)).path))
        assert TOKEN not in str(page) and TOKEN in page.read_text()
        assert page.parent.stat().st_mode & 0o077 == 0
    assert not page.exists()


def test_without_a_threshold_it_starts_on_the_scale_of_the_scores(tmp_path):
    boxes = [[20 * place, 0, 20 * place + 9, 9] for place in range(3)]
    found = dv.Detections(boxes, [90, 70, 4], [1] * 3, [1] * 3)
    with suppress_warnings():
        result = dv.evaluate(dv.GroundTruth(boxes[:2], [1, 1], [1, 1]), found)
    object.__setattr__(result, "score_threshold", math.nan)
    summary = get(client_of([result], tmp_path / "marks.json"), "summary")
    assert (summary["score"], summary["counts"][0]["tp"], summary["counts"][0]["fp"]) == (70, 2, 0)


def rows_of(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_marks_survive_a_restart_and_leave_the_data_alone(start, files, tmp_path):
    before = [path.read_bytes() for path in files]
    one, other = start(), start()
    post(one)
    post(other, kind="missing", image=1)
    again = start()
    assert [card["file"] for card in get(again, "cards", show="marked")["cards"]] == [
        "day/one.png",
        "day/two.png",
    ]
    assert [
        (row["mark"], row["image_id"], row["class_name"], row["x"])
        for row in rows_of(again.get("/selection.csv?show=marked"))
    ] == [
        ("wrong", "1", f"'{CUP}", "60.0"),
        ("missing", "2", f"'{CUP}", "60.0"),
    ]
    left = post(again, present=False).json()
    assert [mark["kind"] for mark in left["marks"]] == ["missing"]
    assert [path.read_bytes() for path in files] == before


def exported(tmp_path, names):
    """Return a client on a data set whose images are numbered in this order."""
    box = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}
    truth = {
        "images": [
            {"id": k, "file_name": name, "width": 99, "height": 99} for k, name in enumerate(names, 1)
        ],
        "categories": [{"id": 1, "name": CUP}],
        "annotations": [box | {"id": 1}],
    }
    return client_of([dv.evaluate(truth, [box | {"score": 0.9}])], tmp_path / "marks.json")


@pytest.mark.may_warn("few-images")
def test_a_mark_follows_its_photo_when_the_images_are_numbered_anew(tmp_path):
    first = exported(tmp_path, ["a.jpg", "b.jpg", "c.jpg"])
    post(first, image=1)
    assert get(exported(tmp_path, ["a.jpg", "c.jpg"]), "marks")["marks"] == []
    later = exported(tmp_path, ["b.jpg", "c.jpg"])
    assert [mark["image"] for mark in get(later, "marks")["marks"]] == [0]
    assert [
        (row["image_id"], row["file_name"]) for row in rows_of(later.get("/selection.csv?show=marked"))
    ] == [("1", "b.jpg")]
    post(later, present=False)
    assert MarkFile(tmp_path / "marks.json").read() == []


def test_two_explorers_that_write_at_once_keep_every_mark(start, tmp_path):
    def mark_a_row(client, y):
        for x in range(15):
            post(client, box=[x, y, 9, 9])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(mark_a_row, [start(), start()], [0, 1]))
    assert len(MarkFile(tmp_path / "marks.json").read()) == 30


def test_marks_of_version_1_open(start, tmp_path):
    mark = {
        "kind": "wrong",
        "image_id": 2,
        "file_name": "day/two.png",
        "class_name": "table",
        "box": [1, 2, 3, 4],
    }
    stored = {"detectval_marks": 1, "marks": [mark, mark | {"file_name": "gone.png"}]}
    (tmp_path / "marks.json").write_text(json.dumps(stored))
    client = start()
    (listed,) = get(client, "marks")["marks"]
    assert listed.items() >= (mark | {"image": 1}).items()
    post(client, kind="dismissed")
    saved = json.loads((tmp_path / "marks.json").read_text())
    assert (saved["detectval_marks"], saved["marks"][:2]) == (2, stored["marks"])


def test_the_page_and_the_command_agree_on_the_corrected_ap(cli, client, files, tmp_path):
    post(client)
    post(client, image=2, kind="missing", class_name="table", box=[150, 100, 20, 20])
    scored = [cli("eval", files[0], each, "--marks", tmp_path / "marks.json", "--json") for each in files[1:]]
    assert get(client, "corrected")["aps"] == [each.document["metrics"]["AP"] for each in scored]


def test_marks_name_real_classes_when_the_scoring_ignores_them(files, tmp_path):
    client = client_of([dv.evaluate(*files[:2], class_agnostic=True)], tmp_path / "marks.json")
    (shapes,) = get(client, "image/0")["panes"]
    assert [shape["name"] for shape in shapes[:2]] == ["table", CUP]


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"images": []}', "not a file of marks"), ('{"detectval_marks": 3}', "later release")],
)
def test_a_foreign_file_is_not_taken_for_marks(cli, files, tmp_path, content, cause):
    (tmp_path / "other.json").write_text(content)
    outcome = cli("explore", *files, "--marks", tmp_path / "other.json", "--no-browser")
    assert outcome.status == 2
    assert cause in outcome.stderr


def test_a_selection_exports_as_a_table_of_matches(client):
    rows = rows_of(client.get("/selection.csv", params={"class": CUP}))
    assert [(row["class_name"], row["outcome"], row["error"], row["object"]) for row in rows] == [
        (f"'{CUP}", "false_alarm", "class", "2"),
        (f"'{CUP}", "miss", "missed", "1"),
    ]


def test_a_port_in_use_is_named(cli, files, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = cli("explore", *files, "--port", port, "--marks", tmp_path / "marks.json", "--no-browser")
    assert outcome.status == 2
    assert f"port {port}" in outcome.stderr


def test_the_command_hands_its_reading_to_the_page(cli, files, tmp_path, monkeypatch):
    served = []
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: served.append(server.config.app))
    monkeypatch.setattr("detectval.detection.evaluate", deciding(dv.evaluate))
    outcome = cli("explore", *files, "--marks", tmp_path / "marks.json", "--no-browser")
    reading = get(TestClient(served[0], base_url=outcome.stdout.strip()), "overview")["reading"]
    assert [each["input"] for each in reading if each["question"] == "colour"] == ["a.json", "b.json"]


def deciding(evaluate):
    def decide_and_evaluate(*arguments, **options):
        decide("colour", "red", "evidence")
        return evaluate(*arguments, **options)

    return decide_and_evaluate
