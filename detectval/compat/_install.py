"""Puts our classes in the place of pycocotools', for code whose imports cannot be changed."""

from pycocotools import coco, cocoeval

from detectval.compat._cocoeval import COCOeval
from detectval.compat._dataset import COCO


def install() -> None:
    """Make pycocotools hand out these classes in this process. Call it before importing what uses them."""
    coco.COCO, cocoeval.COCOeval = COCO, COCOeval


def uninstall() -> None:
    """Undo `install`. Modules that have imported the classes since then keep them."""
    coco.COCO, cocoeval.COCOeval = COCO.__base__, COCOeval.__base__
