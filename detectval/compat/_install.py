"""Puts our classes in the place of other libraries', for code whose imports cannot be changed."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from detectval.compat._cocoeval import COCOeval
from detectval.compat._dataset import COCO

# Its rules change from one series to the next, and ours are held against this one.
_FASTER_SERIES = "1.8."
_FASTER_HOMES = ("faster_coco_eval", "faster_coco_eval.core", "faster_coco_eval.core.faster_eval_api")


def install() -> None:
    """Make pycocotools hand out these classes in this process. Call it before importing what uses them.

    Where faster-coco-eval 1.8 is installed, its `COCOeval_faster` gets the native matcher too.
    """
    for module, ours in _replacements():
        setattr(module, ours.__name__, ours)


def uninstall() -> None:
    """Undo `install`. Modules that have imported the classes since then keep them."""
    for module, ours in _replacements():
        setattr(module, ours.__name__, ours.__base__)


def _replacements() -> Iterator[tuple[Any, Any]]:
    yield import_module("pycocotools.coco"), COCO
    yield import_module("pycocotools.cocoeval"), COCOeval
    try:
        version = import_module("faster_coco_eval").__version__
    except ImportError:
        return
    if version.startswith(_FASTER_SERIES):
        from detectval.compat._faster import COCOeval_faster

        yield from ((import_module(home), COCOeval_faster) for home in _FASTER_HOMES)
