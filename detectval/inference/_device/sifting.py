"""Filtering by score on the device, for the heads that score every cell in one table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, as_array
from detectval.inference._families import Family, YoloTable
from detectval.inference._probe import BOX
from detectval.inference._runtimes import Network, ResidentModule, Tensors
from detectval.yolo import Candidates
from detectval.yolo.internal import Filter, pick

_IMAGE, _ROW, _CLASS, _SCORE, _VALUES = range(5)  # the columns of what comes back


class Survivors(NamedTuple):
    table: Array  # a row for each score that passes, image after image
    starts: list[int]  # where each image's rows begin, and the last one's end
    others: Tensors  # the outputs that the task needs whole, such as the prototypes of masks


class Sieve:
    def __init__(self, module: ResidentModule, head: YoloTable) -> None:
        self._module, self._head = module, head

    def run(self, inputs: Tensors, wanted: Filter) -> Survivors:
        head = self._head
        with self._module.running(inputs) as outputs:
            whole = self._module.torch.as_tensor(outputs[head.output])
            table = as_array(
                self._passing(whole.transpose(1, 2) if head.has_boxes_last else whole, wanted), "boxes"
            )
            others = {name: as_array(outputs[name], name) for name in head.task.outputs}
        return Survivors(table, np.searchsorted(table[:, _IMAGE], np.arange(len(whole) + 1)).tolist(), others)

    def decode(self, survivors: Survivors, slot: int, size: tuple[int, int], wanted: Filter) -> Candidates:
        table = survivors.table[survivors.starts[slot] : survivors.starts[slot + 1]]
        picked = pick(table[:, _SCORE], table[:, _CLASS].astype(np.int64), wanted)
        table = table[picked.rows]
        picked = picked._replace(rows=table[:, _ROW].astype(np.int64))
        others = self._head.of_image(survivors.others, slot)
        return self._head.decode_picked(picked, table[:, _VALUES:], others, size)

    def _passing(self, table: Any, wanted: Filter) -> Any:
        """`table` is (images, boxes, numbers). NaN passes every test here, to be refused by name later."""
        torch, threshold = self._module.torch, wanted.score_threshold
        first, end = self._head.first_class, self._head.scores_end
        best = table[..., first:end].amax(2).float()
        if first > BOX:
            best *= table[..., BOX]
        places = (~(best <= threshold)).nonzero()
        rows = table[places[:, 0], places[:, 1]].float()
        scores = rows[:, first:end] * rows[:, BOX:first] if first > BOX else rows[:, first:end]
        values = torch.cat([rows[:, :BOX], rows[:, end:]], 1) if end < rows.shape[1] else rows[:, :BOX]
        if wanted.multi_label:
            which, classes = (~(scores <= threshold)).nonzero(as_tuple=True)
            places, values, scores = places[which], values[which], scores[which, classes]
        else:
            scores, classes = scores.max(1)
        # Float32 holds whole numbers up to 16 million, and one tensor takes one copy.
        return torch.cat([places.float(), classes[:, None].float(), scores[:, None], values], 1)


def sieve_for(network: Network, head: Family, preprocess_on: str | None) -> Sieve | None:
    """It changes no detection, so an accelerator has one wherever its pixels are prepared."""
    module = network.resident
    if module is None or (module.device.type == "cpu" and preprocess_on == "host"):
        return None
    return Sieve(module, head) if isinstance(head, YoloTable) and head.is_batched else None
