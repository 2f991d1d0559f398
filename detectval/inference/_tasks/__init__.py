"""What a network gives beside each box, a file each: nothing, a mask, a pose or an angle."""

from __future__ import annotations

from detectval._arrays import Array
from detectval.errors import InputError
from detectval.inference._sample import SampleOutput
from detectval.inference._tasks._task import Task
from detectval.inference._tasks.obb import Orienting, PendingCorners
from detectval.inference._tasks.pose import PendingKeypoints, Posing
from detectval.inference._tasks.segment import PendingMasks, Segmenting

__all__ = ["CLASSIFY", "TASKS", "PendingCorners", "PendingKeypoints", "PendingMasks", "Task", "read_task"]

# Where a model does not state its task, the first that its output shows is taken.
TASKS: dict[str, type[Task]] = {task.name: task for task in (Segmenting, Posing, Orienting, Task)}
CLASSIFY = "classify"  # it has no boxes, so it is a family of its own


def read_task(
    sample: SampleOutput, values: Array, class_count: int | None, unlikely: tuple[str, ...] = ()
) -> Task:
    """Return the task that the model states, or that its output shows.

    `values` holds, for each box, its `class_count` scores and then the numbers of its shape.
    """
    if sample.task is None:
        kinds = (kind for name, kind in TASKS.items() if name not in unlikely)
        return next(task for each in kinds if (task := each.shown_by(sample, values, class_count)))
    if sample.task not in TASKS:
        raise InputError(f"gives boxes, which a model for the task {sample.task!r} does not")
    task = TASKS[sample.task].stated_for(sample, values, class_count)
    if not 0 <= task.width <= values.shape[1]:
        raise InputError(f"has too few numbers for each box for the task {sample.task!r}")
    return task
