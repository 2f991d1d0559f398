"""`COCO` and `COCOeval` that replace those of pycocotools with one changed import."""

from detectval.compat._cocoeval import COCOeval
from detectval.compat._dataset import COCO
from detectval.compat._install import install, uninstall

__all__ = ["COCO", "COCOeval", "install", "uninstall"]
