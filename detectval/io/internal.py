"""What `io` offers the other packages of detectval. None of it is public."""

from detectval.io._coco_json import Box, box_column
from detectval.io._coco_results import decode_with_shapes, first_record
from detectval.io._collector import collector_paused
from detectval.io._convert import require_apart
from detectval.io._join_classes import in_order
from detectval.io._names import read_names
from detectval.io._paths import IMAGE_SUFFIXES, composed, list_files, parts_of, stem_of
from detectval.io._reading import _require_real_sizes, read_source
from detectval.io._scanner import scan
from detectval.io._yaml import NO_VALUE, read_typed_yaml, read_yaml_as_text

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
    "in_order",
    "list_files",
    "parts_of",
    "read_names",
    "read_source",
    "read_typed_yaml",
    "read_yaml_as_text",
    "require_apart",
    "scan",
    "stem_of",
]
