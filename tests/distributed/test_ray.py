import contextlib
import os
import signal
import socket
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import detectval as dv
from detectval import demo
from detectval.distributed._ray import RayEngine
from detectval.errors import suppress_warnings
from tests.support.demo import reference_metrics
from tests.support.exports import WRITERS
from tests.support.networks import NAMES, SIZE, raw_output, write_data_set, write_light_meter, write_network
from tests.support.tasks import write_shaped_data_set, write_shaped_network

SCENES = 48  # six tasks, of which two CPUs are given four at a time


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return demo.write(tmp_path_factory.mktemp("scenes"), scenes=SCENES)


@pytest.fixture(scope="module")
def run(cli, scenes, tmp_path_factory):
    """The outcome of a run on the scenes, and the bytes that it saves."""

    def with_flags(*flags):
        saved = tmp_path_factory.mktemp("run") / "results.json"
        outcome = cli("run", scenes.model, scenes.truth, "--save", saved, "--json", *flags)
        assert outcome.status == 0, outcome.stderr
        return outcome.document, saved.read_bytes()

    return with_flags


@pytest.fixture(scope="module")
def local(run):
    return run("--no-timing")


@pytest.fixture
def joined(cluster):
    import ray

    ray.init(cluster.address, log_to_driver=False)
    yield ray
    ray.shutdown()


@pytest.fixture
def dogs(tmp_path):
    truth, images = write_data_set(tmp_path, count=20)
    return dv.io.read_ground_truth(truth), images


def assert_as_local(outcome, local):
    (document, saved), (local_document, local_saved) = outcome, local
    assert saved == local_saved
    assert document["metrics"] == local_document["metrics"] | {"fps": document["timing"]["fps"]}
    assert document["warnings"] == local_document["warnings"]
    assert document["timing"]["images"] == SCENES


def assert_same_detections(one, other):
    for name in ("boxes", "scores", "class_ids", "image_ids"):
        found, expected = (getattr(each.predictions.detections, name) for each in (one, other))
        assert len(found)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.frameworks
def test_a_cluster_gives_the_bytes_of_a_local_run_and_throughput_for_latency(cluster, run, local, scenes):
    document, _ = outcome = run("--ray", cluster.address)
    assert_as_local(outcome, local)
    assert document["metrics"]["AP"] == pytest.approx(reference_metrics(scenes)["AP"], abs=1e-6)
    timing = document["timing"]
    assert set(timing) == {"fps", "mode", "images", "seconds", "workers", "hosts"}
    assert (timing["fps"], timing["hosts"]) == (SCENES / timing["seconds"], 1)


@pytest.mark.frameworks
def test_workers_killed_midway_change_nothing(cluster, run, local, monkeypatch):
    killed = []

    def kill_workers_after_the_first_task(done, total):
        import psutil  # Ray brings it

        for process in psutil.Process(cluster.pid).children(recursive=True) if done == 1 else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                if "".join(process.cmdline()).startswith(("ray::detect_chunk", "ray::IDLE")):
                    process.kill()
                    killed.append(process.pid)

    monkeypatch.setattr(
        "detectval.cli.run.progress_bar",
        lambda *_, **__: contextlib.nullcontext(kill_workers_after_the_first_task),
    )
    document, _ = outcome = run("--ray", cluster.address)
    assert killed
    assert document["timing"]["workers"] >= 2
    assert_as_local(outcome, local)


def dying_light_meter(tombstone):
    """A network that kills the first worker to call it three times, which is in the middle of a task."""
    output, driver, calls = raw_output("yolov8"), os.getpid(), []

    def network(batch):
        calls.append(None)
        if os.getpid() != driver and len(calls) == 3:
            with contextlib.suppress(FileExistsError):
                tombstone.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return output[None] * np.where(np.arange(7) < 4, 1, batch.mean()).astype(np.float32)[:, None]

    return network


def as_detector(network):
    return dv.inference.load_detector(network, input_size=SIZE, class_names=NAMES, purpose="validation")


@pytest.mark.frameworks
def test_a_task_whose_worker_dies_inside_the_network_is_run_again(joined, dogs, tmp_path):
    (truth, images), tombstone = dogs, tmp_path / "tombstone"
    detector = as_detector(dying_light_meter(tombstone))
    result = dv.distributed.run_on_ray(truth, detector, images=images)
    assert tombstone.exists()
    assert_same_detections(result, dv.inference.run(truth, detector, images=images, timed=False))
    assert (result.metrics["AP"], result.throughput.images, result.speed) == (pytest.approx(1), 20, None)
    assert joined.is_initialized()  # the caller's connection stays


@pytest.mark.frameworks
def test_a_network_that_fails_on_the_workers_gives_one_message(joined, dogs):
    output, driver = raw_output("yolov8")[None], os.getpid()

    def network(batch):
        if os.getpid() != driver:
            raise MemoryError("the device is full")
        return output

    with pytest.raises(dv.InputError, match=r"a Ray worker failed on the images from .*the device is full"):
        dv.distributed.run_on_ray(dogs[0], as_detector(network), images=dogs[1])


@pytest.mark.frameworks
def test_a_network_that_cannot_be_sent_is_named_as_the_cause(joined, dogs):
    output = raw_output("yolov8")[None]
    with socket.socket() as handle, pytest.raises(dv.InputError, match=r"cannot be sent .*socket"):
        dv.distributed.run_on_ray(dogs[0], as_detector(lambda _: handle and output), images=dogs[1])


@pytest.mark.frameworks
def test_weights_in_a_second_file_batches_and_unreadable_images(joined, dogs, tmp_path):
    truth, images = dogs
    path = write_light_meter(tmp_path / "model.onnx", shape=(3, 3, SIZE, SIZE), names=NAMES)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    detector = dv.inference.load_detector(path, purpose="validation")
    (images / "größe 图2.png").write_bytes(b"no picture")
    with pytest.raises(dv.InputError, match=r"größe 图2\.png.*--skip-unreadable"):
        dv.distributed.run_on_ray(truth, detector, images=images)

    (images / "größe 图11.png").unlink()
    options = {"images": images, "skip_unreadable": True}
    with pytest.warns(dv.DetectvalWarning, match="2 of the images cannot be read"):
        result = dv.distributed.run_on_ray(truth, detector, **options)
        expected = dv.inference.run(truth, detector, timed=False, **options)
    assert_same_detections(result, expected)
    assert (result.warnings, result.throughput.images) == (expected.warnings, 18)


@pytest.mark.frameworks
def test_a_local_run_that_was_interrupted_goes_on_in_the_cluster(joined, dogs, tmp_path):
    truth, images = dogs
    detector = dv.inference.load_detector(write_light_meter(tmp_path / "model.onnx", names=NAMES))
    options = {"images": images, "checkpoints": tmp_path / "progress"}

    def interrupt(done, total):
        if done == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dv.inference.run(truth, detector, progress=interrupt, **options)
    result = dv.distributed.run_on_ray(truth, detector, **options)
    assert (result.predictions.resumed, result.throughput.images) == (7, 13)
    assert_same_detections(result, dv.inference.run(truth, detector, images=images, timed=False))


@pytest.mark.frameworks
def test_the_terminal_shows_throughput_and_gates_and_the_report_work(
    cli, cluster, scenes, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    flags = ["--ray", "auto", "--no-resume", "--require", "fps>0", "--html", tmp_path / "report.html"]
    outcome = cli("run", scenes.model, scenes.truth, *flags)
    assert outcome.status == 0
    assert "images a second" in outcome.stdout
    assert "p50" not in outcome.stdout
    assert scenes.model.name in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.frameworks
@pytest.mark.parametrize("address", ["local", "", "6379", "127.0.0.1:99999", "http://127.0.0.1:8265", None])
def test_an_address_without_a_cluster_is_refused_at_once(cli, scenes, address):
    with socket.socket() as deaf:  # holds a port, and does not listen on it
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}" if address is None else address
        outcome = cli("run", scenes.model, scenes.truth, "--no-resume", "--ray", address)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert f"cannot join a Ray cluster at {address!r}" in outcome.stderr


def test_without_ray_the_extra_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    truth, images = write_data_set(tmp_path)
    model = write_light_meter(tmp_path / "model.onnx", names=NAMES)
    outcome = cli("run", model, truth, "--images", images, "--no-resume", "--ray", "auto")
    assert outcome.status == 2
    assert "the extra `ray`" in outcome.stderr


@pytest.mark.frameworks
@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_shapes_and_tiles_come_back_from_the_workers(cli, cluster, tmp_path, task):
    truth, images = write_shaped_data_set(tmp_path, task)
    model = write_shaped_network(tmp_path / "model.onnx", task, "yolov8")
    for name, flags in (("local", ["--no-timing"]), ("ray", ["--ray", cluster.address])):
        outcome = cli(
            "run", model, truth, "--images", images, "--tile", 96, "--save", tmp_path / name, *flags
        )
        assert outcome.status == 0, outcome.stderr
    assert (tmp_path / "ray").read_bytes() == (tmp_path / "local").read_bytes()


@pytest.mark.frameworks
def test_a_classifier_runs_on_the_workers(cli, cluster, tmp_path):
    _, images = write_data_set(tmp_path)
    images.rename(tmp_path / "dog")
    model = write_network(tmp_path / "model.onnx", np.float32([0.1, 0.7, 0.2]), names=NAMES, task="classify")
    outcome = cli("run", model, tmp_path, "--ray", cluster.address, "--no-resume", "--json")
    assert outcome.document["metrics"]["top1_accuracy"] == 1


@pytest.mark.frameworks
@pytest.mark.parametrize("backend", ["litert", "ncnn"])
def test_a_model_travels_with_its_other_files_and_its_decoder(cli, cluster, tmp_path, backend):
    truth, images = write_data_set(tmp_path)
    (tmp_path / "head.py").write_text(
        "def decode(output):\n    return [[16, 24, 48, 40]], output[5, 9:10], [1]"
    )
    flags = ["--images", images, "--decoder", f"{tmp_path}/head.py:decode", "--ray", cluster.address]
    outcome = cli("run", WRITERS[backend](tmp_path), truth, *flags, "--no-resume", "--json")
    assert outcome.document["metrics"]["AP"] == pytest.approx(1)


def test_a_cluster_without_room_for_a_task_says_that_it_waits():
    cluster = SimpleNamespace(nodes=lambda: [{"Alive": True, "Resources": {"CPU": 2}}])
    with suppress_warnings() as log:
        for needs in ({"CPU": 2}, {"CPU": 1, "GPU": 1}):
            RayEngine(cluster, 1)._warn_if_no_node_has(needs)
    assert [(each.code, "1 GPU" in each.message) for each in log.warnings] == [("waiting-for-a-node", True)]
