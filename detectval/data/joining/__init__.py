"""The one join of images and of classes, for readers, models and the diagnosis. None of it is public."""

from detectval.data._lists import FileImages
from detectval.data._origin import Layout, Numbering, Origin
from detectval.data.joining._classes import (
    NUMBERINGS,
    ClassJoin,
    are_ids_of,
    detector_classes,
    ids_under,
    in_order,
    loosely,
    rows_by_name,
)
from detectval.data.joining._file_names import (
    IMAGE_SUFFIXES,
    before_upload,
    composed,
    parts_of,
    stem_of,
    suffix_of,
    without_image_suffix,
)
from detectval.data.joining._images import (
    are_all_known,
    has_nominal_sizes,
    ids_as_stems,
    join_images,
    require_real_sizes,
)
from detectval.data.joining._model_classes import ClassMap, map_classes
from detectval.data.joining._origins import origin_of, with_origin

__all__ = [
    "IMAGE_SUFFIXES",
    "NUMBERINGS",
    "ClassJoin",
    "ClassMap",
    "FileImages",
    "Layout",
    "Numbering",
    "Origin",
    "are_all_known",
    "are_ids_of",
    "before_upload",
    "composed",
    "detector_classes",
    "has_nominal_sizes",
    "ids_as_stems",
    "ids_under",
    "in_order",
    "join_images",
    "loosely",
    "map_classes",
    "origin_of",
    "parts_of",
    "require_real_sizes",
    "rows_by_name",
    "stem_of",
    "suffix_of",
    "with_origin",
    "without_image_suffix",
]
