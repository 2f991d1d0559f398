"""Image ids that are the stems of file names, and happen to be the ids of other images too."""

from __future__ import annotations

from detectval.data.internal import positions
from detectval.detection._diagnosis.case import Case
from detectval.errors import Notice
from detectval.reading import ids_as_stems


def stems_for_ids(case: Case) -> Notice | None:
    """YOLOv5 gives 10.jpg the id 10, which a COCO file may well use for another image."""
    found, images = case.detections, case.truth.images
    if (ids := ids_as_stems(found.image_ids, images)) is None:
        return None
    ap = case.ap_with(detections=found.replace_unchecked(image_ids=ids))
    if not case.is_clear_gain(ap):
        return None
    example = found.image_ids[ids != found.image_ids][:1]
    name = (images.file_names or ())[positions(example, images.ids)[0]]
    return Notice(
        "image-ids-or-stems",
        f"The detections' image ids look like the stems of the file names, as YOLOv5 writes them, but in the "
        f"ground truth {example[0]} is {name!r}; joined by file name, {case.would_be(ap)}. Put the file's "
        "name in place of each image id.",
    )
