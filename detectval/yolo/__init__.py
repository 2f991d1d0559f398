"""YOLO's definitions, and the way from an image to a network's input and from its output to detections."""

from detectval.yolo._candidates import NMS_METHODS, Candidates
from detectval.yolo._darknet import Darknet
from detectval.yolo._definitions import class_scores, confidence, objectness, true_class_scores
from detectval.yolo._heads import HEADS, check_shape, matching_heads
from detectval.yolo._postprocess import decode, postprocess
from detectval.yolo._preprocess import CONVENTIONS, Letterbox, letterbox, preprocess

__all__ = [
    "CONVENTIONS",
    "HEADS",
    "NMS_METHODS",
    "Candidates",
    "Darknet",
    "Letterbox",
    "check_shape",
    "class_scores",
    "confidence",
    "decode",
    "letterbox",
    "matching_heads",
    "objectness",
    "postprocess",
    "preprocess",
    "true_class_scores",
]
