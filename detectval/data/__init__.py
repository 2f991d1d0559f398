"""Immutable column types: one array per field, validated once, with boxes as float64 xywh."""

from detectval.data._boxes import Detections, GroundTruth
from detectval.data._catalogues import Classes, Images

__all__ = ["Classes", "Detections", "GroundTruth", "Images"]
