"""A model file to mAP, as a whole command, beside `yolo val` on the same ONNX file and images.

    pip install ultralytics
    python scripts/benchmark_run.py MODEL.onnx DATA.yaml [--rounds 3]

The model must be an Ultralytics export for detection. Needs Linux or macOS, for peak memory.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarking import MAXRSS_PER_MB, OURS, lead, print_machine, print_table

PEER = "yolo val"
MOST_AP_GAP = 0.01
# Each program runs its tool's command, and prints the AP and the seconds spent inside ONNX Runtime.
CLOCK = """
import json, sys, time, onnxruntime
run, seconds = onnxruntime.InferenceSession.run, []
def timed(*arguments, **options):
    start = time.perf_counter()
    outputs = run(*arguments, **options)
    seconds.append(time.perf_counter() - start)
    return outputs
onnxruntime.InferenceSession.run = timed
"""
PROGRAMS = {
    OURS: """
import atexit, runpy
atexit.register(lambda: print(json.dumps(sum(seconds))))
sys.argv[1:] = ["run", *sys.argv[1:], "--protocol", "ultralytics", "--no-timing", "--no-resume", "--json"]
runpy.run_module("detectval", run_name="__main__")
""",
    PEER: """
from ultralytics import YOLO
found = YOLO(sys.argv[1], task="detect").val(data=sys.argv[2], plots=False, device="cpu", project="runs")
print(json.dumps({"metrics": {"AP": found.box.map}}), json.dumps(sum(seconds)), sep="\\n")
""",
}


class Outcome(NamedTuple):
    seconds: float
    network_seconds: float
    megabytes: float
    ap: float


def run(tool: str, model: Path, data: Path, folder: str) -> Outcome:
    quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    environment = os.environ | quiet | {"YOLO_CONFIG_DIR": folder, "ORT_DISABLE_TELEMETRY": "1"}
    command, start = [sys.executable, "-c", CLOCK + PROGRAMS[tool], model, data], time.perf_counter()
    with subprocess.Popen(command, cwd=data.parent, env=environment, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"error: {tool} failed")
    seconds, (document, _, network) = time.perf_counter() - start, printed.strip().rpartition("\n")
    ap = json.loads(document[document.index("{") :])["metrics"]["AP"]
    return Outcome(seconds, float(network), usage.ru_maxrss / MAXRSS_PER_MB, ap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "data", type=Path, help="a data.yaml; its folder is copied, as Ultralytics writes there"
    )
    parser.add_argument("--rounds", type=int, default=3, help="after one to warm up, unless it is 0")
    options = parser.parse_args()
    print_machine([OURS, "ultralytics", "onnxruntime"])
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(options.data.parent, Path(folder, "data"), copy_function=shutil.copyfile)
        rounds = [
            {tool: run(tool, options.model.resolve(), copy / options.data.name, folder) for tool in PROGRAMS}
            for _ in range(options.rounds + 1)
        ][-options.rounds :]
    medians = {
        tool: Outcome(*map(statistics.median, zip(*(each[tool] for each in rounds), strict=True)))
        for tool in PROGRAMS
    }
    if abs(medians[OURS].ap - medians[PEER].ap) > MOST_AP_GAP:
        sys.exit(f"error: the tools disagree: {medians}")
    rows = (
        [tool, f"{seconds:.2f}", f"{network / seconds:.0%}", f"{megabytes:.0f}", f"{ap:.4f}"]
        for tool, (seconds, network, megabytes, ap) in medians.items()
    )
    print_table(["tool", "seconds", "the network's share", "peak MB", "AP"], rows)
    print(f"lead: {lead({tool: each.seconds for tool, each in medians.items()}):.2f}x")


if __name__ == "__main__":
    main()
