"""Evaluators across the processes of torch.distributed."""

from __future__ import annotations

import copy
import sys
from typing import Any

from detectval.detection import Evaluator
from detectval.errors import InputError


def gather(evaluator: Evaluator, *, group: Any = None) -> Evaluator:
    """Return a new evaluator with the images of every rank in `group`.

    Each rank must call, and each gets them all.

    Outside a distributed run it is a copy, so the same code runs in one process.
    """
    if not isinstance(evaluator, Evaluator):
        raise InputError(f"gather takes an Evaluator, before compute(), not {type(evaluator).__name__}")
    ranks = sys.modules.get("torch.distributed")  # a process group cannot exist unless this is imported
    if ranks is None or not ranks.is_available() or not ranks.is_initialized():
        return copy.copy(evaluator)
    if ranks.get_rank(group) < 0:
        raise InputError(f"rank {ranks.get_rank()} is not in the group that it was to gather from")
    evaluators: list[Any] = [None] * ranks.get_world_size(group)
    ranks.all_gather_object(evaluators, evaluator, group=group)
    return evaluators[0].merge(*evaluators[1:])
