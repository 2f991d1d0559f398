"""NanoDet-Plus: NanoDet's outputs, with the sides measured from the corner of a cell, not from its centre."""

from __future__ import annotations

from detectval.inference._families.nanodet import NanoDet


class NanoDetPlus(NanoDet):
    name = preset = "nanodet-plus"
    offset = 0.0
