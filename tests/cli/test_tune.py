import os

import pytest
import yaml

from detectval import demo
from tests.support.networks import NAMES, QUICKLY, raw_output, write_data_set, write_network


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return demo.write(tmp_path_factory.mktemp("shapes"), scenes=6)


@pytest.fixture
def inputs(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return files.model, files.truth, "--images", files.images


@pytest.mark.parametrize(
    "flags",
    [[], ["--objective", "ap"], ["--nms", "soft-gaussian", "--try-nms", "soft-gaussian", "--best-class"]],
    ids=str,
)
def test_run_and_fps_take_the_config_and_run_gives_the_promised_score(cli, files, inputs, flags):
    tuned = cli("tune", *inputs, *flags, "--json").document
    held_out = ",".join(map(str, tuned["held_out"]["image_ids"]))
    config = ["--config", "shapes.tuned.yaml", *QUICKLY, "--json"]
    ran = cli("run", *inputs, "--only-images", held_out, "--no-resume", *config).document
    point = ran["operating_point"]
    assert tuned["metrics"] == {
        "AP": ran["metrics"]["AP"],
        "F1": point["f1"],
        "precision": point["precision"],
        "recall": point["recall"],
    }
    timed = cli("fps", files.model, "--images", files.images, *config).document
    assert tuned["options"].items() <= timed["settings"]["model"].items()


def test_the_config_keeps_how_the_model_is_read_but_not_the_machine(cli, inputs, tmp_path):
    flags = ["--head", "yolov8", "--input-size", 320, "--threads", 1, "--device", "cpu"]
    outcome = cli("tune", *inputs, *flags, "--try-score", "0.1:0.7:0.1", "--save", "new/best.yaml")
    config = yaml.safe_load((tmp_path / "new/best.yaml").read_text())
    assert (config["head"], config["input_size"]) == ("yolov8", [320, 320])
    assert not {"threads", "device"} & config.keys()
    assert config["score_threshold"] == round(config["score_threshold"], 3)
    assert "held-out images its F1 is" in outcome.stdout.splitlines()[0]


def test_an_earlier_config_is_kept(cli, inputs, tmp_path):
    (tmp_path / "shapes.tuned.yaml").write_text("mine")
    assert "shapes.tuned-2.yaml" in cli("tune", *inputs, "--try-nms", "greedy").stderr
    assert (tmp_path / "shapes.tuned.yaml").read_text() == "mine"


def test_a_read_only_folder_is_refused_before_the_search(cli, inputs, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)  # root may write anywhere
    monkeypatch.setattr("detectval.analysis.tune", lambda *_, **__: pytest.fail("the search began"))
    outcome = cli("tune", *inputs)
    assert (outcome.status, "shapes.tuned.yaml: cannot be written" in outcome.stderr) == (2, True)


def test_the_truth_is_not_overwritten(cli, files, inputs):
    before = files.truth.read_bytes()
    assert cli("tune", *inputs, "--save", files.truth).status == 2
    assert files.truth.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--holdout", 1], "holdout"),
        (["--try-nms", "fastest"], "NMS method"),
        (["--try-nms-iou", "30,50"], "NMS threshold"),
        (["--try-input-size", "160,320"], "dynamic sides"),
        (["--at-score", 0.5], "--try-score"),
    ],
)
def test_bad_flags_write_nothing(cli, inputs, tmp_path, flags, cause):
    outcome = cli("tune", *inputs, *flags)
    assert (outcome.status, outcome.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert cause in outcome.stderr


@pytest.fixture
def dynamic(tmp_path, monkeypatch):
    """At any size it finds the same box of its input, which is the dog only at 64 pixels."""
    monkeypatch.chdir(tmp_path)
    truth, images = write_data_set(tmp_path)
    names = dict(enumerate(NAMES))
    model = write_network(tmp_path / "any.onnx", raw_output("end2end"), shape=(1, 3, "h", "w"), names=names)
    return model, truth, "--images", images, *QUICKLY


def test_the_config_holds_the_input_size_that_won(cli, dynamic, tmp_path):
    flags = ["--try-input-size", "64,128,256x128", "--min-fps", 0.001, "--plots", "plots", "--json"]
    outcome = cli("tune", *dynamic, *flags, "--require", "dog.AP>0.99")
    assert (outcome.status, outcome.document["options"]["input_size"]) == (0, [64, 64])
    assert len(outcome.document["finalists"]) == 3
    assert (tmp_path / "plots/ap_against_fps.png").exists()
    ran = cli("run", *dynamic, "--config", "any.tuned.yaml", "--no-resume", "--json").document
    assert ran["metrics"]["AP"] == pytest.approx(1)


def test_a_budget_that_nothing_meets_fails_and_writes_no_config(cli, dynamic, tmp_path):
    outcome = cli("tune", *dynamic, "--try-input-size", "64,128", "--min-fps", 1e9)
    assert outcome.status == 1 and outcome.stdout.splitlines()[0].startswith("No setting that was timed")
    assert not list(tmp_path.glob("*.yaml"))
