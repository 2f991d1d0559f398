"""NanoDet-Plus: NanoDet's outputs, with the sides measured from the corner of a cell, not from its centre."""

from __future__ import annotations

from detectval.inference._families.nanodet import NanoDet, find_levels
from detectval.inference._sample import SampleOutput


class NanoDetPlus(NanoDet):
    name = preset = "nanodet-plus"
    offset = 0.0

    @classmethod
    def is_usual_for(cls, sample: SampleOutput) -> bool:
        """Return whether scores and sides are one table, of four strides."""
        levels = find_levels(sample) if cls.recognises(sample) else None
        return levels is not None and not levels.sides and 64 in levels.strides
