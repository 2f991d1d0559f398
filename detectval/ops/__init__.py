"""Boxes, their overlaps and non-maximum suppression, on plain arrays.

Boxes are xyxy unless `box_format` says otherwise. Floats of up to 32 bits are computed in float32 and
everything else in float64, so neither float16 nor small integers can overflow.
"""

from typing import TYPE_CHECKING

from detectval._lazy import lazy_exports

if TYPE_CHECKING:
    from detectval.ops._boxes import box_area, box_iou, clip_boxes, convert_boxes, paired_iou
    from detectval.ops._nms import diou_nms, nms, soft_nms
    from detectval.ops._oriented import oriented_iou, oriented_nms

__all__ = [
    "box_area",
    "box_iou",
    "clip_boxes",
    "convert_boxes",
    "diou_nms",
    "nms",
    "oriented_iou",
    "oriented_nms",
    "paired_iou",
    "soft_nms",
]

# Imported on first use, so that scoring does not wait for NMS.
__getattr__, __dir__ = lazy_exports(__name__, "._boxes", "._nms", "._oriented")
