"""PicoDet: NanoDet's outputs, for images that are prepared otherwise."""

from __future__ import annotations

from detectval.inference._families.nanodet import NanoDet, find_levels
from detectval.inference._sample import SampleOutput


class PicoDet(NanoDet):
    name = preset = "picodet"
    also_covers = ("paddle", "boxes-scores")

    @classmethod
    def is_usual_for(cls, sample: SampleOutput) -> bool:
        """Return whether scores and sides are apart, for four strides."""
        levels = find_levels(sample) if cls.recognises(sample) else None
        return levels is not None and bool(levels.sides) and 64 in levels.strides
