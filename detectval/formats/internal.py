"""What `io` offers the other packages of detectval. None of it is public."""

from detectval.formats._coco.annotations import Annotations
from detectval.formats._coco.from_dicts import NotFiniteError, annotations_of
from detectval.formats._coco.from_text import Document, scan_document
from detectval.formats._coco.results import result_keys, to_detections
from detectval.formats._coco.shapes import keys_of as shape_keys
from detectval.formats._coco.truth import repeated_ids
from detectval.formats._coco.writing import write_results
from detectval.formats._disk.folders import list_files
from detectval.formats._disk.image_files import image_paths
from detectval.formats._disk.names import read_names
from detectval.formats._disk.yaml_maps import NO_VALUE, read_typed_yaml, read_yaml_as_text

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
