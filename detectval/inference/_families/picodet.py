"""PicoDet: NanoDet's outputs, for images that are prepared otherwise."""

from __future__ import annotations

from detectval.inference._families.nanodet import NanoDet


class PicoDet(NanoDet):
    name = preset = "picodet"
    also_covers = "paddle"
