"""YOLO folders and a CSV to AP, beside the fastest evaluators on COCO files; VOC files beside ElementTree.

pip install ultrafast-pycocotools hotcoco
python scripts/benchmark_formats.py [--quick]
"""

from __future__ import annotations

import argparse
import functools
import io
import json
import warnings
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from benchmarking import interleaved, print_machine, print_table, silenced, workload
from evaluators import EVALUATORS
from PIL import Image

import detectval as dv

PEERS = ["ultrafast-pycocotools", "hotcoco"]
MOST_AP_GAP = 0.01  # YOLO's rows are rounded, and cannot mark a crowd


def write_formats(truth_path: Path, results_path: Path, root: Path) -> None:
    """Write a workload as a YOLO data set with saved predictions, as VOC files, and as a CSV."""
    truth = json.loads(truth_path.read_bytes())
    images = {image["id"]: image for image in truth["images"]}
    names = [category["name"] for category in truth["categories"]]
    indices = {category["id"]: index for index, category in enumerate(truth["categories"])}
    rows, objects = defaultdict(str), defaultdict(str)
    table = ["file_name,label,xmin,ymin,xmax,ymax,score"]
    for record in truth["annotations"] + json.loads(results_path.read_bytes()):
        image, index = images[record["image_id"]], indices[record["category_id"]]
        (x, y, w, h), width, height = record["bbox"], image["width"], image["height"]
        row = f"{index} {(x + w / 2) / width:g} {(y + h / 2) / height:g} {w / width:g} {h / height:g}"
        if "score" in record:
            rows["predictions", image["id"]] += f"{row} {record['score']:g}\n"
            table.append(f"{image['file_name']},{names[index]},{x},{y},{x + w:g},{y + h:g},{record['score']}")
        else:
            rows["labels/val", image["id"]] += f"{row}\n"
            objects[image["id"]] += (
                f"<object><name>{names[index]}</name><difficult>0</difficult><bndbox><xmin>{x}</xmin>"
                f"<ymin>{y}</ymin><xmax>{x + w:g}</xmax><ymax>{y + h:g}</ymax></bndbox></object>"
            )
    for folder in ("images/val", "labels/val", "predictions", "voc"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for image_id, image in images.items():
        stem, size = Path(image["file_name"]).stem, (image["width"], image["height"])
        (root / "images/val" / image["file_name"]).write_bytes(photo(size))
        for folder in ("labels/val", "predictions"):
            (root / folder / f"{stem}.txt").write_text(rows[folder, image_id])
        sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
        (root / "voc" / f"{stem}.xml").write_text(f"<annotation>{sides}{objects[image_id]}</annotation>")
    (root / "data.yaml").write_text(f"val: images/val\nnames: {names}\n")
    (root / "found.csv").write_text("\n".join(table) + "\n")


@functools.cache
def photo(size: tuple[int, int]) -> bytes:
    picture, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 1  # upright, but the reader must parse the EXIF block to know
    Image.new("RGB", size).save(picture, "JPEG", exif=exif)
    return picture.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a small workload, to try the script")
    name, rounds = ("small", 1) if parser.parse_args().quick else ("coco", 5)
    truth, results = workload(name)
    root = truth.parent.with_name(f"{name}-formats")
    if not (root / "found.csv").exists():
        write_formats(truth, results, root)
    print_machine(["detectval", *PEERS])
    warnings.simplefilter("ignore", dv.DetectvalWarning)

    ours = {
        "YOLO folders": functools.partial(
            EVALUATORS["detectval"].run, root / "data.yaml", root / "predictions"
        ),
        "a CSV of detections": functools.partial(EVALUATORS["detectval"].run, truth, root / "found.csv"),
    }
    peers = {peer: functools.partial(EVALUATORS[peer].run, str(truth), str(results)) for peer in PEERS}
    with silenced():
        expected = peers[PEERS[0]]()[0]
        np.testing.assert_allclose([job()[0] for job in ours.values()], expected, atol=MOST_AP_GAP)
        seconds = interleaved(ours | peers, rounds)
    peer = min(PEERS, key=seconds.__getitem__)
    print_table(
        ["seconds to AP", "detectval", f"{peer}, on COCO files", "lead"],
        (
            [job, f"{seconds[job]:.3f}", f"{seconds[peer]:.3f}", f"{seconds[peer] / seconds[job]:.2f}x"]
            for job in ours
        ),
    )

    files = list(map(str, (root / "voc").iterdir()))
    reading, parsing = interleaved(
        {
            "detectval": lambda: dv.io.read_ground_truth(root / "voc"),
            "ElementTree": lambda: [len(ElementTree.parse(file).getroot()) for file in files],
        },
        rounds,
    ).values()
    row = [f"{len(files):,} VOC files", f"{reading:.3f}", f"{parsing:.3f}", f"{reading / parsing:.1f}"]
    print_table(["seconds to read", "detectval", "ElementTree's parse alone", "ratio"], [row])


if __name__ == "__main__":
    main()
