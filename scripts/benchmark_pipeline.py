"""The cost of the timing harness, and of pre- and postprocessing beside Ultralytics' on the same frames.

    python scripts/benchmark_pipeline.py [--model yolov8n.onnx --images FOLDER] [--quick]

The model must be an Ultralytics export. Without one, the demo's network and scenes are used, whose input
is 320 pixels and whose classes are few.
"""

import argparse
import os
import statistics
import tempfile
import time
import warnings

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}

import numpy as np
from benchmarking import OURS, interleaved, print_machine, print_table

from detectval import demo
from detectval.inference import load_detector
from detectval.inference._images import image_files, sample_frames
from detectval.timing import Schedule, measure

PEER = "ultralytics"


def harness_rows(samples, rounds):
    schedule = Schedule(warmup_calls=0, warmup_seconds=0, min_calls=samples, min_seconds=0)
    for name, timed in (("a function", id), ("three stages", dict.fromkeys("abc", id))):
        job = {OURS: lambda timed=timed: measure(timed, [0], schedule=schedule)}
        yield [name, f"{interleaved(job, rounds)[OURS] / samples * 1e6:.2f}", "under 2"]


def pipelines(model, first_frame):
    """Each tool's three stages, as its own `predict` runs them at score 0.25."""
    detector = load_detector(model)
    from ultralytics import YOLO

    peer = YOLO(model, task="detect")
    peer.predict(first_frame, imgsz=detector.input_shape[2:], rect=False)
    predictor = peer.predictor
    theirs = (
        lambda frames: (predictor.preprocess(frames), frames),
        lambda inputs: (predictor.inference(inputs[0]), *inputs),
        lambda outputs: predictor.postprocess(*outputs),
    )
    return {OURS: tuple(detector.stages().values()), PEER: theirs}


def one_pass(stages, frames):
    """Each stage's mean seconds, and the results. The network runs in between, as it empties the caches."""
    seconds, results = np.zeros(len(stages)), []
    for frame in frames:
        value = [frame]
        for index, stage in enumerate(stages):
            start = time.perf_counter()
            value = stage(value)
            seconds[index] += time.perf_counter() - start
        results += value
    return seconds / len(frames), results


def require_equal(ours, theirs):
    for found, result in zip(ours, theirs, strict=True):
        rows = np.column_stack([found.xyxy, found.scores, found.class_ids])
        expected = result.boxes.data.numpy()
        close = np.isclose(rows[:, None], expected, atol=1e-3).all(axis=2)  # tied scores come in any order
        if len(rows) != len(expected) or not close.any(axis=0).all():
            raise SystemExit(f"the detections differ:\n{rows}\n{expected}")


def pipeline_rows(model, frames, rounds):
    import torch

    tools = pipelines(model, frames[0])
    with torch.inference_mode():
        require_equal(*(one_pass(stages, frames)[1] for stages in tools.values()))
        passes = [
            {name: one_pass(stages, frames)[0] for name, stages in tools.items()} for _ in range(rounds)
        ]
    for label, stages, target in (("preprocess", [0], ""), ("postprocess", [2], ""), ("both", [0, 2], "0.5")):
        ours, theirs = (statistics.median(each[name][stages].sum() for each in passes) for name in tools)
        yield [label, f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", f"{ours / theirs:.2f}", target]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--images")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    arguments = parser.parse_args()
    samples, frame_count, rounds = (1000, 3, 1) if arguments.quick else (200_000, 32, 7)

    warnings.filterwarnings("ignore", module="__main__|benchmarking")  # timing nothing at all is noisy
    print_machine(["numpy", "onnxruntime", "opencv-python", PEER])
    print_table(["harness, timing", "microseconds a sample", "target"], harness_rows(samples, rounds))
    with tempfile.TemporaryDirectory() as folder:
        files = demo.write(folder, scenes=frame_count)
        frames = sample_frames(image_files(arguments.images or files.images), frame_count)
        rows = pipeline_rows(str(arguments.model or files.model), frames, rounds)
        print_table(["ms a frame", OURS, PEER, "ratio", "target, at most"], rows)


if __name__ == "__main__":
    main()
