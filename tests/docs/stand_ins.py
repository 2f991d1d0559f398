"""The files that examples name and the demo does not write: a reader's own, in the docs.

A page gets those that it mentions. Each maker runs in a copy of the demo's folder.
"""

import json
import shutil
from pathlib import Path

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
