"""The explorer on trackers' files."""

import io

import pytest
from PIL import Image
from starlette.testclient import TestClient

from detectval.explorer._server import application
from tests.support.datasets import write
from tests.support.reports import text_of

FILES = {
    "clip/gt/gt.txt": "".join(f"{frame},5,10,10,20,20,1,1,1\n" for frame in (1, 2, 3)),
    "clip/gt/labels.txt": "<b>cat",
    "clip/img1/000001.png": (60, 40),
    "clip/img1/000002.png": (60, 40),
    "clip/img1/000003.png": (64, 48),
    "clip.txt": "1,71,10,10,20,20\n3,72,11,10,20,20\n",
    "calm.txt": "1,71,10,10,20,20\n",
}


@pytest.fixture
def client(cli, tmp_path, monkeypatch):
    served = []
    monkeypatch.setattr("detectval.explorer._server.serve", lambda routes, listener: served.append(routes))
    monkeypatch.chdir(write(tmp_path, FILES))
    outcome = cli("explore", "clip", "clip.txt", "calm.txt", "--no-browser")
    assert outcome.status == 0, outcome.stderr
    return TestClient(application(served[0], "token"), base_url="http://127.0.0.1/token")


def test_a_switch_is_shown_on_the_frames_before_and_after(client):
    page = client.get("").text
    assert "<b>cat 5 had the id 71 , and then 72" in text_of(page) and "<b>" not in page
    assert 'href="?tracker=0&amp;switch=0#s0"' in page
    before, after = page.split("<figure>")[1:]
    assert all(part in before for part in ("frame 1", 'href="photo/0?', '<g class="old"><path d="M10.0 10.0'))
    assert all(part in after for part in ("frame 3", 'href="photo/2?', '<g class="new"><path d="M11.0 10.0'))
    assert Image.open(io.BytesIO(client.get("photo/2").content)).size == (64, 48)
    assert "No object changes its id" in client.get("?tracker=1").text


@pytest.mark.parametrize("address", ["?switch=1", "?switch=-1", "?tracker=2", "photo/3"])
def test_an_address_for_other_files_is_refused(client, address):
    assert client.get(address).status_code == 400
