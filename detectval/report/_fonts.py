"""Fonts for the names that matplotlib's own font cannot draw."""

from __future__ import annotations

import functools

from matplotlib import font_manager, rcParams

from detectval.errors import warn

_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "Malgun Gothic",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "SimHei",
    "Arial Unicode MS",
    "Droid Sans Fallback",
)


@functools.cache
def cjk_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _CJK_FONTS if name in installed][:2]


def font_file_for(text: str) -> str:
    """Return the first font that has all of the characters."""
    paths = [_font_file(family) for family in ("DejaVu Sans", *cjk_fonts())]
    for path in paths:
        if all(map(font_manager.get_font(path).get_char_index, map(ord, text))):
            return path
    warn_of_missing_font()
    return paths[-1]


def drawable(text: str) -> str:
    """Return the text with a box for each character that no font has, so that matplotlib does not warn."""
    if text.isascii() or rcParams["svg.fonttype"] == "none":  # such an SVG leaves the fonts to its viewer
        return text
    families = [*rcParams["font.family"], *cjk_fonts()]
    fonts = [font_manager.get_font(_font_file(family)) for family in families]
    missing = {ord(each) for each in text if not any(font.get_char_index(ord(each)) for font in fonts)}
    if missing := missing - {ord("\n")}:
        warn_of_missing_font()
    return text.translate(dict.fromkeys(missing, "□"))


def _font_file(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


def warn_of_missing_font() -> None:
    warn(
        "plot-font-missing",
        "some characters of names are drawn as boxes, for lack of a font; the HTML report shows them. "
        "For Chinese, Japanese or Korean, install Noto Sans CJK and delete matplotlib's font cache",
    )
