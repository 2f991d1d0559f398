"""What `io` offers the other packages of detectval. None of it is public."""

from detectval.io._coco.annotations import Annotations
from detectval.io._coco.from_dicts import NotFiniteError, annotations_of
from detectval.io._coco.from_text import Document, scan_document
from detectval.io._coco.results import result_keys, to_detections
from detectval.io._coco.shapes import keys_of as shape_keys
from detectval.io._coco.truth import repeated_ids
from detectval.io._coco.writing import write_results
from detectval.io._disk.folders import list_files
from detectval.io._disk.image_files import image_paths
from detectval.io._disk.names import read_names
from detectval.io._disk.yaml_maps import NO_VALUE, read_typed_yaml, read_yaml_as_text
from detectval.io._reading import read_truth, with_open_images_files

__all__ = [
    "NO_VALUE",
    "Annotations",
    "Document",
    "NotFiniteError",
    "annotations_of",
    "image_paths",
    "list_files",
    "read_names",
    "read_truth",
    "read_typed_yaml",
    "read_yaml_as_text",
    "repeated_ids",
    "result_keys",
    "scan_document",
    "shape_keys",
    "to_detections",
    "with_open_images_files",
    "write_results",
]
