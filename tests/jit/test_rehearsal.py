"""A rehearsal that fails in its process goes unnoticed, but for the time that it costs."""

import pytest

from detectval._shapes import IOU_TYPES
from detectval.cli._rehearsal import rehearse
from detectval.errors import suppress_warnings


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_the_rehearsal_scores_every_shape(iou_type):
    with suppress_warnings() as log:
        rehearse(iou_type)
    assert not log.warnings
