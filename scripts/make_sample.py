"""Writes assets/sample: the truth of some demo scenes, and what the demo's network finds in them."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path

import detectval as dv
from detectval import demo

SAMPLE = Path(__file__).resolve().parents[1] / "assets" / "sample"
SCENES, SEED = 25, 7


def rounded(text: str) -> float:
    return round(float(text), 4)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = demo.write(folder, scenes=SCENES, seed=SEED)
        detector = dv.inference.load_detector(files.model, purpose="validation", score_threshold=0.01)
        result = dv.inference.run(dv.io.read_ground_truth(files.truth), detector, images=files.images)
        dv.io.write_detections(Path(folder, "results.json"), result.evaluation.detections)
        records = json.loads(Path(folder, "results.json").read_text(), parse_float=rounded)
        shutil.copyfile(files.truth, SAMPLE / "instances.json")
    (SAMPLE / "results.json").write_text("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n")


if __name__ == "__main__":
    main()
