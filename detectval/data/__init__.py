"""Immutable column types: one array per field, validated once, with boxes as float64 xywh."""

from detectval.data._lists import Classes, Images
from detectval.data._rows import Detections, GroundTruth

__all__ = ["Classes", "Detections", "GroundTruth", "Images"]
