"""The files that examples name and the demo does not write: a reader's own, in the docs.

A page gets those that it mentions. Each maker runs in a copy of the demo's folder.
"""

import json
import shutil
from pathlib import Path

from tests.support import shapes
from tests.support.networks import raw_output, write_network

ROOT = Path(__file__).parents[2]
MAKERS = {}


def makes(*names):
    def register(maker):
        MAKERS.update(dict.fromkeys(names, maker))
        return maker

    return register


@makes("assets/sample")
def sample(cli):
    shutil.copytree(ROOT / "assets" / "sample", "assets/sample")


@makes("model.onnx")
def model(cli):
    shutil.copy("shapes.onnx", "model.onnx")


@makes("old.json", "new.json")
def two_result_files(cli):
    shutil.copy("results.json", "new.json")
    Path("old.json").write_text(json.dumps(json.loads(Path("results.json").read_text())[::2]))


@makes("dynamic.onnx")
def model_of_any_size(cli):
    names = [each["name"] for each in json.loads(Path("instances.json").read_text())["categories"]]
    write_network("dynamic.onnx", raw_output("end2end"), shape=(1, 3, "h", "w"), names=dict(enumerate(names)))


@makes("predictions.csv")
def table_of_detections(cli):
    import pandas as pd

    truth = json.loads(Path("instances.json").read_text())
    rows = pd.read_json("results.json")
    rows["file_name"] = rows.pop("image_id").map({each["id"]: each["file_name"] for each in truth["images"]})
    rows["class"] = rows.pop("category_id").map({each["id"]: each["name"] for each in truth["categories"]})
    rows.to_csv("predictions.csv", index=False)


@makes("screening.csv", "search.csv", "forecast.csv")
def tables_of_samples(cli):
    Path("screening.csv").write_text("y_true,score,site\n0,.1,a\n1,.8,a\n1,.4,b\n0,.2,b\n0,.5,a\n")
    Path("search.csv").write_text("query,item_id,relevance,score\nq,a,1,.9\nq,b,0,.5\nr,a,0,.7\nr,c,1,.6\n")
    Path("forecast.csv").write_text(
        "date,actual,forecast\n2024-01-01,10,11\n2024-01-02,20,19\n2024-01-03,30,40\n"
    )


@makes("lvis_val.json")
def federated_truth(cli):
    dataset = json.loads(Path("instances.json").read_text())
    for image in dataset["images"]:
        image.update(neg_category_ids=[], not_exhaustive_category_ids=[])
    for category in dataset["categories"]:
        category["frequency"] = "f"
    Path("lvis_val.json").write_text(json.dumps(dataset))


@makes("oi-boxes.csv", "labelTxt task1")
def files_of_open_images_and_dota(cli):
    files = {
        "oi-boxes.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/cat,0.1,0.5,0.1,0.5,0\n",
        "oi-found.csv": "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,/m/cat,0.9,0.1,0.5,0.1,0.5\n",
        "oi-labels.csv": "ImageID,LabelName,Confidence\na,/m/cat,1\n",
        "oi-tree.json": '{"Subcategory": [{"LabelName": "/m/a", "Subcategory": [{"LabelName": "/m/cat"}]}]}',
        "labelTxt/P0001.txt": "20 0 40 20 20 40 0 20 ship 0\n",
        "task1/Task1_ship.txt": "P0001 0.9 21 0 40 20 20 40 0 20\n",
    }
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content)


@makes("annotation_val.odgt")
def files_of_three_benchmarks(cli):
    car, box = "Car 0 0 0 10 10 90 60 1 1 1 1 1 1 1", [10, 10, 80, 50]
    people = {"ID": "a", "width": 99, "height": 99}
    files = {
        "training/label_2/000000.txt": car,
        "kitti-results/000000.txt": f"{car} 0.9",
        "VisDrone2019-DET-val/annotations/a.txt": "10,10,80,50,1,4,0,0",
        "visdrone-results/a.txt": "10,10,80,50,0.9,4,-1,-1",
        "annotation_val.odgt": json.dumps(people | {"gtboxes": [{"fbox": box}]}),
        "results.odgt": json.dumps(people | {"dtboxes": [{"box": box, "score": 0.9}]}),
    }
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)


@makes("shapes_truth.json", "shapes_results.json")
def masks_and_poses(cli):
    for name, content in zip(("shapes_truth.json", "shapes_results.json"), shapes.scene(0), strict=True):
        Path(name).write_text(json.dumps(content))


@makes("classifier.onnx")
def classifier_and_its_folders(cli):
    import numpy as np

    names = ["day", "dusk", "night"]
    write_network("classifier.onnx", np.float32([0.6, 0.3, 0.1]), names=names, task="classify")
    for name in names:
        Path("by-class", name).mkdir(parents=True)
        shutil.copy("images/scene-0001.jpg", Path("by-class", name))


@makes("street.mp4")
def street(cli):
    import cv2

    video = cv2.VideoWriter("street.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 25, (320, 240))
    for path in sorted(Path("images").iterdir())[:8]:
        video.write(cv2.resize(cv2.imread(str(path)), (320, 240)))
    video.release()
