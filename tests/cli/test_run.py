import errno
import json
import os
import time
from pathlib import Path

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detectval import demo
from tests.support.demo import reference_metrics
from tests.support.networks import (
    NAMES,
    QUICKLY,
    raw_output,
    write_data_set,
    write_light_meter,
    write_network,
)

CONFIGS = Path(__file__).parents[2] / "configs" / "models"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("detectval.cli.run.user_cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr("detectval.cli.run.cache_folder", lambda: tmp_path / "cache")


@pytest.fixture
def run(cli, tmp_path):
    truth, images = write_data_set(tmp_path)

    def with_model(*flags, model=None):
        model = model or write_light_meter(tmp_path / "model.onnx")
        return cli("run", model, truth, "--images", images, *QUICKLY, *flags)

    return with_model


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    files = demo.write(tmp_path_factory.mktemp("demo"), scenes=6)
    return files, reference_metrics(files)


@pytest.mark.parametrize("backend", ["onnxruntime", "opencv", "openvino"])
def test_a_trained_network_scores_as_by_an_independent_route(cli, scenes, tmp_path, backend):
    files, expected = scenes
    saved = tmp_path / "results.json"
    flags = ["--backend", backend, "--threads", 1, "--save", saved, *QUICKLY, "--json"]
    outcome = cli("run", files.model, files.truth, *flags)
    metrics = outcome.document["metrics"]
    assert (outcome.status, outcome.warning_codes) == (0, [])
    assert metrics["AP"] == pytest.approx(expected["AP"], abs=1e-4)
    truth = COCO(files.truth)
    evaluation = COCOeval(truth, truth.loadRes(str(saved)), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert metrics["AP"] == evaluation.stats[0]
    assert list(tmp_path.iterdir()) == [saved]


@pytest.mark.parametrize("nms", ["greedy", "soft-gaussian"])
def test_ap_at_the_timed_threshold_is_that_of_a_run_at_it(cli, scenes, nms):
    arguments = ["run", scenes[0].model, scenes[0].truth, "--nms", nms, "--no-timing", "--json"]
    cut = cli(*arguments, "--timed-threshold", 0.7).document["metrics"]
    rerun = cli(*arguments, "--score-threshold", 0.7).document["metrics"]
    assert cut["AP"] > cut["AP_timed"] == rerun["AP"] == rerun["AP_timed"]


def test_the_document_says_which_threshold_is_which(run):
    document = run("--json").document
    # The darkest of four images scores 0.2: recall 0.75 reaches 76 of COCO's 101 points.
    assert (document["metrics"]["AP"], document["metrics"]["AP_timed"]) == pytest.approx((1, 76 / 101))
    assert (document["settings"]["model"]["score_threshold"], document["timing"]["score_threshold"]) == (
        0.001,
        0.25,
    )
    assert document["timing"]["fps"] == document["metrics"]["fps"] > 0
    assert len(document["timing"]["latencies_ms"]) == 3


def test_what_was_inferred_is_printed(run, tmp_path):
    model = write_network(tmp_path / "x.onnx", raw_output("yolox"), names=["cat\x1b[31m", "dog", "bird"])
    text = " ".join(run(model=model).stdout.split())
    for expected in (
        "on cpu",
        "head yolox (from its metadata and output)",
        "64x64",
        "BGR / 1",
        "cat\\x1b[31m",
    ):
        assert expected in text
    assert "accuracy 0.001 1.000 - speed 0.25 1.000" in text


@pytest.mark.parametrize("head", ["yolov5", "yolov8", "yolox", "end2end"])
def test_each_familys_config_states_what_is_inferred(cli, run, tmp_path, head):
    model, config = write_network(tmp_path / "x.onnx", raw_output(head)), CONFIGS / f"{head}.yaml"
    inferred, given = (run("--json", *flags, model=model).document for flags in ([], ["--config", config]))
    assert given["metrics"]["AP"] == pytest.approx(1)
    assert given["settings"]["model"].pop("sources")["head"] == "given"
    del given["settings"]["model"]["settled_by_labels"]
    assert given["settings"]["model"].items() <= inferred["settings"]["model"].items()
    assert cli("fps", model, "--config", config, *QUICKLY).status == 0


def test_flags_override_a_config_which_overrides_the_family(run, tmp_path):
    config = tmp_path / "tuned.yaml"
    config.write_text(
        "nms: diou\nnms_iou: 0.4\nmulti_label: no\nmodel_names: [bird, dog, cat]\ninput_size: 64\n"
    )
    model = run("--config", config, "--nms-iou", 0.5, "--json").document["settings"]["model"]
    assert (model["nms"], model["iou_threshold"], model["multi_label"]) == ("diou", 0.5, False)
    assert model["class_names"] == ["bird", "dog", "cat"]


@pytest.mark.parametrize("metadata", [{}, {"names": ["Hund", "Katze", "Vogel"]}])
def test_a_wrong_guess_is_never_scored_as_zero(run, tmp_path, metadata):
    model = write_network(tmp_path / "x.onnx", raw_output("yolov8")[[0, 1, 2, 3, 5, 4, 6]], **metadata)
    refused = run(model=model)
    assert (refused.status, refused.stdout) == (2, "")
    assert "--model-names" in refused.stderr and "[class-numbering]" in refused.stderr
    (tmp_path / "names.txt").write_text("dog\ncat\nbird\n")
    assert run("--model-names", tmp_path / "names.txt", "--require", "AP>0.99", model=model).status == 0


def test_finding_nothing_stops_only_if_the_reading_is_a_guess(run, tmp_path):
    output = raw_output("yolov8")
    output[:2] = 5  # far from every object
    model = write_network(tmp_path / "x.onnx", output)
    stopped = run(model=model)
    assert (stopped.status, "[next-to-nothing-found]" in stopped.stderr) == (2, True)
    accepted = run("--accept", "next-to-nothing-found", "--json", model=model).document
    assert (accepted["metrics"]["AP"], accepted["predictions"]["resumed"]) == (0, 4)
    confirmed = run("--head", "yolov8", "--json", model=model)
    stated = run("--json", model=write_network(model, output, names=NAMES))
    for outcome in (confirmed, stated):
        assert (outcome.document["metrics"]["AP"], "next-to-nothing-found" in outcome.warning_codes) == (
            0,
            True,
        )


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("not a picture")])
def test_an_unreadable_image_is_named_or_counted_as_missed(run, tmp_path, damage):
    damage(tmp_path / "pictures" / "größe 图3.png")
    refused = run()
    assert (refused.status, "größe 图3.png" in refused.stderr) == (2, True)
    skipping = run("--skip-unreadable", "--json")
    assert skipping.document["metrics"]["AP"] == pytest.approx(76 / 101)
    assert "images-skipped" in skipping.warning_codes


def test_a_failed_run_is_resumed_without_being_asked(run, tmp_path):
    picture = tmp_path / "pictures" / "größe 图3.png"
    content = picture.read_bytes()
    picture.write_bytes(b"")
    assert run().status == 2
    picture.write_bytes(content)
    assert run("--no-resume", "--json").document["predictions"]["resumed"] == 0
    document = run("--json").document
    assert (document["predictions"]["resumed"], document["metrics"]["AP"]) == (2, pytest.approx(1))
    assert not list((tmp_path / "cache").rglob("*.partial"))


def test_a_run_needs_no_writable_cache(run, tmp_path):
    (tmp_path / "cache").touch()  # not even root can make a folder here
    outcome = run("--json")
    assert (outcome.status, outcome.document["metrics"]["AP"]) == (0, pytest.approx(1))
    assert "cannot be resumed" in outcome.stderr and "DETECTVAL_CACHE_DIR" in outcome.stderr


def test_a_cache_that_fills_up_does_not_stop_the_run(run, tmp_path, monkeypatch):
    def open_on_full_disk(path, flags):
        Path(path).touch()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("detectval.inference._journal._open_private", open_on_full_disk)
    document = run("--json", "--no-timing").document
    assert document["metrics"]["AP"] == pytest.approx(1)
    assert "progress-not-kept" in [each["code"] for each in document["warnings"]]
    assert not list((tmp_path / "cache").rglob("*.partial"))


def test_resume_files_are_deleted_after_30_days(run, tmp_path):
    (folder := tmp_path / "cache" / "runs").mkdir(parents=True)
    ages = {"detectval-1.partial": 29, "detectval-2.partial": 31, "the user's own": 31}
    for name, days in ages.items():
        (folder / name).touch()
        os.utime(folder / name, (time.time() - days * 86_400,) * 2)
    assert run("--no-timing").status == 0
    assert sorted(path.name for path in folder.iterdir()) == ["detectval-1.partial", "the user's own"]


def test_a_misspelt_gate_does_not_cost_the_run(run, tmp_path):
    assert run("--require", "map>0.5").status == 2
    failed = run("--require", "AP>1.5", "--json")
    assert (failed.status, failed.document["predictions"]["resumed"]) == (1, 4)
    assert not list((tmp_path / "cache").rglob("*.partial"))


def test_an_interrupt_is_not_taken_for_a_failed_gate(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("detectval.inference._run.measure_speed", interrupt)
        outcome = run()
    assert (outcome.status, "same command" in outcome.stderr) == (130, True)
    assert run("--json").document["predictions"]["resumed"] == 4


def test_only_the_chosen_images_are_run(run, tmp_path):
    assert run("--only-images", "2,4", "--save", tmp_path / "out.json").status == 0
    assert [row["image_id"] for row in json.loads((tmp_path / "out.json").read_text())] == [2, 4]


def test_a_yolo_data_set(cli, tmp_path):
    _, images = write_data_set(tmp_path)
    images = images.rename(tmp_path / "images")
    (tmp_path / "labels").mkdir()
    for image in images.iterdir():
        (tmp_path / "labels" / f"{image.stem}.txt").write_text("0 .5 .5 .5 .25\n")
    (tmp_path / "data.yaml").write_text("val: images\nnames: [dog]\n")
    model = write_light_meter(tmp_path / "model.onnx", names=NAMES)
    outcome = cli("run", model, tmp_path / "data.yaml", "--protocol", "ultralytics", "--no-timing", "--json")
    assert outcome.document["metrics"]["AP"] == pytest.approx(0.995)


def test_bad_requests(cli, run, tmp_path):
    for flags, words in [
        (["--save", tmp_path / "truth.json"], "would overwrite"),
        (["--device", "abacus"], "no device"),
        (["--score-threshold", 0.5, "--timed-threshold", 0.3], "below the score threshold"),
        (["--images", tmp_path / "cache"], "cache"),
    ]:
        outcome = run(*flags)
        assert (outcome.status, words in outcome.stderr) == (2, True)
    assert "--images" in cli("run", tmp_path / "model.onnx", tmp_path / "truth.json").stderr


def test_a_run_is_analysed_as_its_saved_results_are(cli, tmp_path):
    files, saved, page = demo.write(tmp_path, scenes=6), tmp_path / "found.json", tmp_path / "page.html"
    flags = ["--slice-by", "lighting", "--json", "--require", "ECE<1"]
    live = cli("run", files.model, files.truth, "--no-timing", "--save", saved, "--html", page, *flags)
    assert live.status == 0
    assert live.document["analysis"] == cli("eval", files.truth, saved, *flags).document["analysis"]
    assert live.document["settings"]["model"]["name"] == "shapes.onnx"
    assert "lighting=" in page.read_text()


def test_the_ap_before_marks_includes_the_images_that_they_leave_out(run, tmp_path):
    plain = run("--no-timing", "--json").document
    image = json.loads((tmp_path / "truth.json").read_text())["images"][0]
    mark = {"kind": "leaked", "image_id": image["id"], "file_name": image["file_name"]}
    (tmp_path / "marks.json").write_text(json.dumps({"detectval_marks": 2, "marks": [mark]}))
    marked = run("--no-timing", "--json", "--marks", tmp_path / "marks.json").document
    assert marked["metrics"]["AP_before_marks"] == plain["metrics"]["AP"] > 0
    assert marked["counts"]["images"] == plain["counts"]["images"] - 1
