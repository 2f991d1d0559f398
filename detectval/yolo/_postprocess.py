"""A network's raw output to detections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from detectval._arrays import Array, ArrayLike, as_array
from detectval.data import Detections
from detectval.data._ids import as_ids
from detectval.errors import InputError
from detectval.ops._checks import as_fraction, as_size
from detectval.yolo._candidates import Candidates
from detectval.yolo._darknet import Darknet, lay_out, read_darknet
from detectval.yolo._heads import (
    check_shape,
    read_decoded,
    read_end2end,
    read_rows,
    read_yolov8,
    yolox_input_size,
)
from detectval.yolo._preprocess import Letterbox
from detectval.yolo._scan import Filter

Head: TypeAlias = str | Darknet | Callable[..., Any]


def postprocess(
    output: ArrayLike,
    *,
    head: Head = "yolov8",
    score_threshold: float = 0.25,
    iou_threshold: float = 0.7,
    multi_label: bool = False,
    max_detections: int | None = 300,
    nms: str = "greedy",
    sigma: float = 0.5,
    class_agnostic: bool = False,
    max_candidates: int | None = 30_000,
    letterboxes: Letterbox | Sequence[Letterbox] | None = None,
    clip: bool = False,
    image_ids: ArrayLike | None = None,
    input_size: ArrayLike | None = None,
    class_count: int | None = None,
) -> list[Detections]:
    """Turn a network's raw output into one `Detections` for each image, best first.

    This is `decode` followed by `Candidates.select`. Class ids are the network's, from 0.

    Parameters
    ----------
    output : array, or list of arrays
        A batch, or a list of them if the network has several outputs.
    head : {"yolov5", "yolov8", "yolox", "end2end"}, Darknet or callable
        How the output is laid out; see `decode`.
    score_threshold : float
        Only higher scores are kept.
    iou_threshold : float
        The overlap above which NMS suppresses a box.
    multi_label : bool
        Count a box for every class that passes, not only for its best.
    max_detections : int or None
        The most boxes to keep for each image.
    nms : {"greedy", "diou", "soft-linear", "soft-gaussian"}
        The kind of non-maximum suppression.
    sigma : float
        The width of "soft-gaussian".
    class_agnostic : bool
        Let boxes of different classes suppress each other.
    max_candidates : int or None
        The most boxes that go into NMS.
    letterboxes : Letterbox, or one for each image, optional
        Maps the boxes back to the image. Without it, they are in the pixels of the network's input.
    clip : bool
        Cut the boxes to the image of their letterbox.
    image_ids : array, optional
        One for each image; by default, its position in the batch.
    input_size : (width, height), optional
        Needed by "yolox", unless the input is square or there is a letterbox.
    class_count : int, optional
        Checks the output's shape, and settles a doubtful one.

    Examples
    --------
    >>> import numpy as np
    >>> from detectval import yolo
    >>> output = np.zeros((1, 84, 8400), np.float32)
    >>> output[0, :5, 0] = 320, 320, 100, 50, 0.9
    >>> (found,) = yolo.postprocess(output, head="yolov8")
    >>> found.xyxy.tolist()
    [[270.0, 295.0, 370.0, 345.0]]
    """
    frames = [letterboxes] if isinstance(letterboxes, Letterbox) else letterboxes
    if frames and not all(isinstance(frame, Letterbox) for frame in frames):
        raise InputError("letterboxes must be what yolo.letterbox or yolo.preprocess returned")
    batch = decode(
        output,
        head=head,
        score_threshold=score_threshold,
        multi_label=multi_label,
        max_candidates=max_candidates,
        input_size=frames[0].input_size if frames and input_size is None else input_size,
        class_count=class_count,
    )
    if letterboxes is None or isinstance(letterboxes, Letterbox):
        placements: Sequence[Letterbox | None] = [letterboxes] * len(batch)
    else:
        placements = letterboxes
    ids = range(len(batch)) if image_ids is None else as_ids(image_ids, "image_ids").tolist()
    for name, count in (("letterboxes", len(placements)), ("image_ids", len(ids))):
        if count != len(batch):
            raise InputError(f"{name} has {count} entries for a batch of {len(batch)} images")
    return [
        candidates.select(
            iou_threshold=iou_threshold,
            nms=nms,
            sigma=sigma,
            class_agnostic=class_agnostic,
            max_detections=max_detections,
            letterbox=frame,
            clip=clip,
            image_id=image_id,
        )
        for candidates, frame, image_id in zip(batch, placements, ids, strict=True)
    ]


def decode(
    output: ArrayLike,
    *,
    head: Head = "yolov8",
    score_threshold: float = 0.25,
    multi_label: bool = False,
    max_candidates: int | None = 30_000,
    input_size: ArrayLike | None = None,
    class_count: int | None = None,
) -> list[Candidates]:
    """Return each image's boxes that score above the threshold, before NMS.

    `output` is a batch, or a list of them if the network has several outputs. `head` is "yolov5", "yolov8",
    "yolox", "end2end", a Darknet, or a function that takes one image's part of each output and returns
    (xyxy boxes, scores per class) or (xyxy boxes, scores, class ids). A box counts once, for its best class,
    or with `multi_label` once for every class that passes. "yolox" needs `input_size` unless it is square.
    """
    wanted = Filter(as_fraction(score_threshold, "score_threshold"), bool(multi_label), max_candidates)
    outputs = _as_outputs(output)
    if isinstance(head, Darknet):
        grids = lay_out(head, [tensor.shape for tensor in outputs], class_count)
        return [read_darknet(image, head, grids, wanted) for image in _by_image(outputs)]
    if callable(head):
        return [read_decoded(head(*image), wanted) for image in _by_image(outputs)]

    if len(outputs) > 1:
        raise InputError(
            f"the {head} head gives one tensor, not {len(outputs)} of shapes "
            f"{[each.shape for each in outputs]}; raw anchor grids fit the Darknet head"
        )
    (batch,) = outputs
    check_shape(batch.shape, head, input_size=input_size, class_count=class_count)
    if head == "yolox":
        size = yolox_input_size(batch.shape[1]) if input_size is None else as_size(input_size, "input_size")
        return [read_rows(image, wanted, size) for image in batch]
    read = read_yolov8 if head == "yolov8" else read_rows if head == "yolov5" else read_end2end
    return [read(batch[image], wanted) for image in range(len(batch))]


def _as_outputs(output: ArrayLike) -> list[Array]:
    """Return the output as a list of tensors.

    A list of arrays is what a runtime returns; nested lists of numbers are one tensor.
    """
    is_several = (
        isinstance(output, list | tuple) and output and all(hasattr(item, "shape") for item in output)
    )
    return [as_array(item, "output") for item in (output if is_several else [output])]


def _by_image(outputs: list[Array]) -> list[tuple[Array, ...]]:
    if any(not tensor.ndim or tensor.shape[:1] != outputs[0].shape[:1] for tensor in outputs):
        raise InputError(
            f"outputs must share a batch axis, but have shapes {[each.shape for each in outputs]}"
        )
    return list(zip(*outputs, strict=True))
