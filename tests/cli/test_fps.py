import dataclasses
import hashlib

import cv2
import pytest

from detectval.inference._runtimes import RUNTIMES, Network
from tests.support.networks import QUICKLY, grey, raw_output, write_data_set, write_light_meter


@pytest.fixture
def model(tmp_path):
    return write_light_meter(tmp_path / "model.onnx", shape=("n", 3, 64, 64))


@pytest.fixture
def fps(cli, model, tmp_path):
    _, images = write_data_set(tmp_path)
    return lambda *flags: cli("fps", model, "--images", images, *QUICKLY, *flags)


def test_the_record(fps, model):
    outcome = fps("--threads", 1, "--json")
    timing, record = outcome.document["timing"], outcome.document["settings"]["model"]
    assert outcome.warning_codes == []
    assert timing["fps"] == pytest.approx(3000 / sum(timing["latencies_ms"]), rel=1e-3)
    stages = [timing[f"{stage}_ms"] for stage in ("preprocess", "inference", "postprocess")]
    assert sum(stages) == pytest.approx(timing["mean_ms"])
    assert (timing["mode"], timing["p90_ms"], timing["boxes_per_frame"]) == ("single-stream", None, 0.75)
    assert min(timing["load_ms"], timing["first_call_ms"]) > 0
    assert record["sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert (record["threads"], record["input_shape"], record["score_threshold"]) == (1, [1, 3, 64, 64], 0.25)
    assert record["backend_settings"]["pinning"] is False


@pytest.mark.parametrize(
    ("gate", "status"), [("fps>=0.001", 0), ("fps>=1e9", 1), ("p99_ms<=1e9", 1), ("AP>0", 2)]
)
def test_gates(fps, gate, status):
    assert fps("--require", gate).status == status


def test_a_sweep_is_one_table(fps):
    threads_before = cv2.getNumThreads()
    flags = ["--backend", "onnxruntime,opencv", "--threads", "1,2", "--batch", "1,3"]
    document = fps(*flags, "--json").document
    rows = document["sweep"]
    assert [
        (row["model"]["backend"], row["model"]["threads"], row["timing"]["batch_size"]) for row in rows
    ] == [
        (backend, threads, batch)
        for backend in ("onnxruntime", "opencv")
        for threads in (1, 2)
        for batch in (1, 3)
    ]
    assert [row["agreement"] and row["agreement"]["agrees"] for row in rows] == [None] * 4 + [True] * 4
    assert document["timing"]["fps"] == max(row["timing"]["fps"] for row in rows)
    assert fps(*flags).stdout.count(" agree\n") == 4
    assert cv2.getNumThreads() == threads_before


def test_back_ends_that_disagree_are_called_out(fps, monkeypatch):
    network = Network(lambda inputs: {"output": raw_output("yolov8")[None]}, "opencv", "0", "cpu")
    monkeypatch.setitem(RUNTIMES, "opencv", dataclasses.replace(RUNTIMES["opencv"], open=lambda *_: network))
    outcome = fps("--backend", "onnxruntime,opencv")
    assert "DIFFER: 0.0% same" in outcome.stdout
    assert "[backends-disagree]" in outcome.stderr


def test_frames_are_spread_over_a_video(cli, model, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "street.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (96, 96))
    for level in [0] * 10 + [200] * 10:
        video.write(grey(level, 96, 96))
    video.release()
    document = cli(
        "fps", model, "--video", tmp_path / "street.avi", "--frames", 4, *QUICKLY, "--json"
    ).document
    assert (document["settings"]["frames"]["count"], document["settings"]["frames"]["sizes"]) == (
        4,
        [[96, 96]],
    )
    assert document["timing"]["boxes_per_frame"] == 0.5


def test_a_cameras_raw_stream_gives_its_first_frames(cli, model, tmp_path):
    stream = tmp_path / "camera.mjpeg"
    stream.write_bytes(b"".join(cv2.imencode(".jpg", grey(level))[1] for level in [200] * 3 + [0] * 9))
    document = cli("fps", model, "--video", stream, "--frames", 4, *QUICKLY, "--json").document
    assert (document["settings"]["frames"]["count"], document["timing"]["boxes_per_frame"]) == (4, 0.75)


def test_no_frames_is_a_warning(cli, model):
    assert cli("fps", model, *QUICKLY, "--json").warning_codes == ["synthetic-frames"]


def test_bad_requests(cli, model, tmp_path):
    for flags, words in [
        (["--video", model], "not a video"),
        (["--video", tmp_path / "absent.mp4"], "absent.mp4: cannot be read"),
        (["--images", tmp_path], "not a folder with images"),
        (["--images", tmp_path, "--video", model], "not both"),
        (["--batch", "1,0"], "--batch"),
        (["--min-seconds", "nan"], "finite"),
    ]:
        outcome = cli("fps", model, *flags)
        assert (outcome.status, words in outcome.stderr) == (2, True)


def test_the_networks_own_time_is_within_inference(fps):
    for row in fps("--backend", "onnxruntime,opencv,openvino", "--json").document["sweep"]:
        assert 0 < row["timing"]["network_ms"] < row["timing"]["inference_ms"]
        assert (row["timing"]["device_memory_mb"], "throughput_fps" in row["timing"]) == (None, False)


@pytest.mark.parametrize("backend", ["onnxruntime", "opencv", "openvino"])
def test_streams_add_throughput_beside_latency(fps, backend):
    flags = ["--backend", backend, "--streams", 2, "--threads", 4, "--require", "throughput_fps>0"]
    outcome = fps(*flags, "--json")
    timing = outcome.document["timing"]
    assert (outcome.status, timing["mode"], timing["calls"]) == (0, "single-stream", 3)
    assert (timing["streams"], timing["stream_networks"], timing["stream_threads"]) == (2, 2, 2)
    assert "With 2 streams it handles" in fps(*flags).stdout


@pytest.mark.parametrize(
    ("setting", "sizes"),
    [
        ("--input-size=32,64x32", [[32, 32], [64, 32]]),
        ("--input-size=64x32", [[64, 32]]),
        ("input_size: [64, 32]", [[64, 32]]),
        ("input_size: 64,32", [[64, 64], [32, 32]]),
        ("input_size: [32, 64, 96]", [[32, 32], [64, 64], [96, 96]]),
        ("input_size: [32x64, 64]", [[32, 64], [64, 64]]),
    ],
)
def test_input_sizes_are_swept(fps, model, tmp_path, setting, sizes):
    write_light_meter(model, shape=("n", 3, "h", "w"))
    (config := tmp_path / "config.yaml").write_text(setting)
    document = fps(setting if setting.startswith("--") else f"--config={config}", "--json").document
    rows = document.get("sweep", [document["settings"]])
    assert [row["model"]["input_size"] for row in rows] == sizes
    assert not any(row.get("agreement") for row in rows)


@pytest.mark.parametrize(
    "text", ["{enable_mem_pattern: false}", "[enable_mem_pattern=false]", "enable_mem_pattern=false"]
)
def test_a_config_sets_the_back_end_and_the_streams(fps, tmp_path, text):
    (config := tmp_path / "config.yaml").write_text(f"backend_option: {text}\nprecision: fp32\nstreams: 1")
    document = fps("--config", config, "--json").document
    record = document["settings"]["model"]
    assert (record["backend_options"], record["precision_asked"]) == ({"enable_mem_pattern": "false"}, "fp32")
    assert document["timing"]["streams"] == 1


def test_a_config_names_no_library_to_load(fps, tmp_path):
    (config := tmp_path / "config.yaml").write_text("backend_option: {trt_extra_plugin_lib_paths: mine.so}")
    outcome = fps("--config", config)
    assert (outcome.status, "only the command line" in outcome.stderr) == (2, True)


@pytest.mark.parametrize(("decoded", "verdict"), [(0.5, "does not keep up"), (1e9, "keeps up")])
def test_whether_decoding_keeps_up(cli, model, tmp_path, monkeypatch, decoded, verdict):
    video = cv2.VideoWriter(
        path := str(tmp_path / "street.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (96, 96)
    )
    for level in range(5):
        video.write(grey(level, 96, 96))
    video.release()
    document = cli("fps", model, "--video", path, *QUICKLY, "--json").document
    assert (document["metrics"]["decode_fps"] > 0, document["settings"]["frames"]["video_fps"]) == (True, 10)
    monkeypatch.setattr("detectval.inference._videos.Video.decoding_fps", lambda *_: decoded)
    outcome = cli("fps", model, "--video", path, *QUICKLY)
    assert (f"Decoding {verdict}" in outcome.stdout, "[decoding-bound]" in outcome.stderr) == (
        True,
        decoded < 1,
    )
