"""What `io` offers the other packages of detectval. None of it is public."""

from detectval.data.joining import IMAGE_SUFFIXES, composed, in_order, parts_of, stem_of
from detectval.data.joining import require_real_sizes as _require_real_sizes
from detectval.io._coco_json import Box, box_column
from detectval.io._coco_results import decode_with_shapes, first_record
from detectval.io._collector import collector_paused
from detectval.io._disk.folders import list_files
from detectval.io._disk.image_files import image_paths
from detectval.io._disk.image_sizes import read_size
from detectval.io._disk.names import read_names
from detectval.io._disk.yaml_maps import NO_VALUE, read_typed_yaml, read_yaml_as_text
from detectval.io._reading import read_truth, with_open_images_files
from detectval.io._scanner import scan

__all__ = [
    "IMAGE_SUFFIXES",
    "NO_VALUE",
    "Box",
    "_require_real_sizes",
    "box_column",
    "collector_paused",
    "composed",
    "decode_with_shapes",
    "first_record",
    "image_paths",
    "in_order",
    "list_files",
    "parts_of",
    "read_names",
    "read_size",
    "read_truth",
    "read_typed_yaml",
    "read_yaml_as_text",
    "scan",
    "stem_of",
    "with_open_images_files",
]
