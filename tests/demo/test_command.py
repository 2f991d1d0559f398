import shlex
import shutil

import pytest

from detectval import demo
from tests.support.demo import reference_metrics

BRIEF_TIMING = ("--warmup-seconds=0", "--min-seconds=0", "--min-calls=2")


@pytest.fixture(scope="module")
def first_run(cli, tmp_path_factory):
    """The folder that `detectval demo` was typed in, and its outcome."""
    place = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place)
        return place, cli("demo")


def test_it_prints_accuracy_and_speed(first_run):
    _, outcome = first_run
    assert outcome.status == 0
    assert {"AP", "AP50", "FPS", "hexagon"} <= set(outcome.stdout.split())


def test_it_writes_into_its_folder_alone(first_run):
    place, _ = first_run
    assert [path.name for path in place.iterdir()] == ["detectval-demo"]
    written = {path.name for path in (place / "detectval-demo").iterdir()}
    assert written >= {"images", "instances.json", "results.json", "shapes.onnx"}


def test_it_leaves_a_report_with_the_scenes_in_it(first_run):
    place, outcome = first_run
    assert "report.html in a browser" in outcome.stdout
    page = (place / "detectval-demo" / "report.html").read_text(encoding="utf-8")
    assert "hexagon" in page and "scene-00" in page
    assert page.count("data:image/jpeg") >= 12


def test_the_commands_that_it_suggests_work(first_run, cli, monkeypatch):
    place, outcome = first_run
    (cd, folder), *commands = map(shlex.split, outcome.stdout.split("files:\n\n")[1].splitlines())
    assert cd == "cd" and commands
    monkeypatch.chdir(place / folder)
    monkeypatch.setattr("detectval.explorer._server.serve", lambda *arguments: None)  # it would not return
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    for program, name, *arguments in commands:
        assert program == "detectval"
        followed = cli(name, *arguments, *(BRIEF_TIMING if name in ("run", "fps") else ()))
        assert followed.status == 0, followed.stderr


@pytest.mark.slow
def test_a_second_run_scores_what_other_libraries_score(first_run, cli, tmp_path):
    folder = shutil.copytree(first_run[0] / "detectval-demo", tmp_path / "größe 形")
    outcome = cli("demo", "--folder", folder, "--json", "--require", "AP>=0.99")
    assert outcome.status == 1
    assert outcome.document["timing"]["fps"] > 0
    assert all(code.startswith("timing-") for code in outcome.warning_codes)
    original = first_run[0] / "detectval-demo"
    files = demo.DemoFiles(original / "shapes.onnx", original / "instances.json", original / "images")
    for name, expected in reference_metrics(files).items():
        assert outcome.document["metrics"][name] == pytest.approx(expected, abs=1e-3)
    saved = cli("eval", folder / "instances.json", folder / "results.json", "--json")
    assert saved.document["metrics"]["AP"] == outcome.document["metrics"]["AP"]


def test_a_users_file_is_never_replaced(cli, tmp_path):
    (tmp_path / "instances.json").write_text("mine")
    outcome = cli("demo", "--folder", tmp_path)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "instances.json: is not as the demo wrote it" in outcome.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
