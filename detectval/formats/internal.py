"""What `io` offers the other packages of detectval. None of it is public."""

from detectval.formats._folders import list_files
from detectval.formats._images import image_paths
from detectval.formats._names import read_names
from detectval.formats._yaml import NO_VALUE, read_typed_yaml, read_yaml_as_text
from detectval.formats.coco.records import (
    Annotations,
    Document,
    NotFiniteError,
    annotations_of,
    scan_document,
)
from detectval.formats.coco.results import result_keys, to_detections
from detectval.formats.coco.shapes import keys_of as shape_keys
from detectval.formats.coco.truth import repeated_ids
from detectval.formats.coco.writing import write_results

__all__ = [
    "NO_VALUE",
    "Annotations",
    "Document",
    "NotFiniteError",
    "annotations_of",
    "image_paths",
    "list_files",
    "read_names",
    "read_typed_yaml",
    "read_yaml_as_text",
    "repeated_ids",
    "result_keys",
    "scan_document",
    "shape_keys",
    "to_detections",
    "write_results",
]
