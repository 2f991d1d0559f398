"""The files that examples name and the demo does not write: a reader's own, in the docs.

A page gets those that it mentions. Each maker runs in a copy of the demo's folder.
"""

import shutil
from pathlib import Path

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
