"""The device path on a CUDA GPU, beside Ultralytics' `predict` on the same frames.

    python scripts/benchmark_gpu.py yolov8n.pt IMAGES [--truth instances.json] [--onnx yolov8n.onnx]

The model is a checkpoint of Ultralytics', and runs in float16 at 640 pixels. --truth adds the AP of each
way to run it, and --onnx times that file on CUDA and TensorRT. `--device cpu --quick` needs no GPU.
"""

import argparse
import os
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}

import torch
from benchmarking import OURS, interleaved, print_machine, print_table

import detectval as dv
from detectval.inference import load_detector, measure_speed
from detectval.inference._images import image_files, sample_frames
from detectval.timing import Schedule, measure

WAYS = {
    "default": {"preprocess_on": "device"},
    "without a graph": {"preprocess_on": "device", "backend_options": {"cuda_graph": False}},
    "preprocessing on the host": {"preprocess_on": "host"},
}
TARGETS = {1: "at most 0.8 ms beside the network", 32: "3x Ultralytics"}
FIGURES = ("fps", "throughput_fps", "network_ms", "joules_per_frame", "device_memory_mb")


def figures(metrics):
    return [
        f"{value:.4g}" for value in (*map(metrics.get, FIGURES), metrics["mean_ms"] - metrics["network_ms"])
    ]


def peer_fps(arguments, frames, batch, schedule):
    from ultralytics import YOLO

    peer, groups = YOLO(arguments.model), [frames[at : at + batch] for at in range(0, len(frames), batch)]
    options = {
        "device": arguments.device,
        "half": arguments.device != "cpu",
        "rect": False,
        "imgsz": arguments.size,
    }

    def predict(group):
        return [result.boxes.data.cpu() for result in peer.predict(group, **options)]

    return measure(predict, groups, batch_size=batch, schedule=schedule).fps


def torch_rows(arguments, options, frames, schedule):
    for batch in (1, len(frames)):
        theirs = peer_fps(arguments, frames, batch, schedule)
        for way, settings in WAYS.items():
            detector = load_detector(arguments.model, batch_size=batch, **options, **settings)
            metrics = measure_speed(detector, frames, schedule=schedule, streams=2).metrics
            is_graph = detector.record()["backend_settings"].get("cuda_graph", False)
            target = TARGETS.get(batch, "") if way == "default" else ""
            yield [batch, way, is_graph, *figures(metrics), f"{metrics['fps'] / theirs:.2f}x", target]


def accuracy_rows(arguments, options):
    truth = dv.io.read_ground_truth(arguments.truth)
    for way, settings in WAYS.items():
        detector = load_detector(arguments.model, purpose="validation", **options, **settings)
        yield [
            way,
            f"{dv.inference.run(truth, detector, images=arguments.images, timed=False).metrics['AP']:.4f}",
        ]


def onnx_rows(arguments, frames, schedule):
    """TensorRT is loaded twice, since the second time should come from the cache."""
    on_gpu = [("cuda", None), ("cuda", "fp32"), ("tensorrt", "fp16"), ("tensorrt", "fp16")]
    for device, precision in [("cpu", None)] if arguments.device == "cpu" else on_gpu:
        detector = load_detector(arguments.onnx, device=device, precision=precision)
        metrics = measure_speed(detector, frames, schedule=schedule, streams=2).metrics
        ready = f"{(metrics['load_ms'] + metrics['first_call_ms']) / 1e3:.1f}"
        yield [device, detector.record()["precision"], ready, *figures(metrics)]


def mask_milliseconds(device, count, rounds):
    """For one image of 640 x 480 with this many masks, which lie on the device."""
    down, across = torch.arange(480, device=device)[:, None], torch.arange(640, device=device)
    centres = 100 + 280 * torch.rand(count, 2, 1, 1, device=device)
    masks = (down - centres[:, 0]) ** 2 + (across - centres[:, 1]) ** 2 < 80**2
    labels = torch.zeros(count, dtype=torch.int64, device=device)
    found = {"masks": masks, "labels": labels, "scores": torch.rand(count, device=device)}
    truth = {"masks": masks[:1], "labels": labels[:1]}
    job = {OURS: lambda: dv.Evaluator(iou_type="segm").update([truth], [found])}
    return interleaved(job, rounds)[OURS] * 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=lambda path: Path(path).resolve(strict=True))  # or it may be downloaded
    parser.add_argument("images")
    parser.add_argument("--truth")
    parser.add_argument("--onnx")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    arguments = parser.parse_args()
    count, arguments.size, masks, rounds = (2, 160, 3, 1) if arguments.quick else (32, 640, 107, 20)
    schedule = (
        Schedule(warmup_calls=1, warmup_seconds=0, min_calls=2, min_seconds=0) if arguments.quick else None
    )
    precision = None if arguments.device == "cpu" else "fp16"
    options = {"device": arguments.device, "precision": precision, "input_size": arguments.size}
    frames = sample_frames(image_files(arguments.images), count)

    print_machine(["torch", "ultralytics"])
    if arguments.device != "cpu":
        print(torch.cuda.get_device_name(arguments.device), end="\n\n")
    headers = [*FIGURES, "ms beside the network"]
    print_table(
        ["batch", "way", "graph", *headers, "lead", "target"],
        torch_rows(arguments, options, frames, schedule),
    )
    if arguments.truth:
        print_table(["way", "AP"], accuracy_rows(arguments, options))
    if arguments.onnx:
        print_table(
            ["device", "precision", "s until ready", *headers], onnx_rows(arguments, frames, schedule)
        )
    print(f"Evaluator takes {mask_milliseconds(arguments.device, masks, rounds):.1f} ms for {masks} masks")


if __name__ == "__main__":
    main()
