"""A page as one HTML file."""

from __future__ import annotations

import base64
import functools
import hashlib
import io
import math
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup
from PIL import Image

from detectval._document import plain
from detectval._text import printable
from detectval._version import __version__
from detectval.report._figures import svg
from detectval.report._page import Bar, Page, Sparkline
from detectval.report._pictures import CANVAS, KINDS, describe
from detectval.report._text import UNDEFINED, cell

_JPEG_QUALITY = 72
_VALUES_SHOWN = 20
_SPARKLINE_SIZE = (50, 16)


def render(page: Page) -> str:
    script = _asset("page.js")
    return _template().render(
        page=page,
        sections=[section for section in page.sections if section.blocks],
        settings=list(_flat(plain(page.settings))),
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        kinds=KINDS,
        canvas=CANVAS,
        version=__version__,
    )


def _asset(name: str) -> str:
    return files("detectval.report").joinpath(name).read_text(encoding="utf-8")


@functools.cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters |= {
        "cell": _cell,
        "svg": lambda chart: Markup(svg(chart)),
        "jpeg": _jpeg,
        "kind": lambda block: type(block).__name__,
        "describe": lambda box: describe(box, box.name),
        "g": "{:.6g}".format,
    }
    return environment.from_string(_asset("page.html.jinja"))


def _cell(value: Any) -> str:
    if isinstance(value, Sparkline):
        width, height = _SPARKLINE_SIZE
        points = zip((value.x * width).tolist(), ((1 - value.y) * height).tolist(), strict=True)
        line = " ".join(f"{x:.3g},{y:.1f}" for x, y in points)
        return Markup(f'<svg viewBox="0 0 {width} {height}"><path d="M0,{height} {line} V{height}z"/></svg>')
    if isinstance(value, Bar) and not math.isnan(value):
        return Markup(f'<i class="bar" style="--part:{value:.0%}"></i>{cell(value)}')
    return cell(value)


def _jpeg(pixels: Image.Image) -> Markup:
    data = io.BytesIO()
    pixels.save(data, "JPEG", quality=_JPEG_QUALITY)
    return Markup(f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}")


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", _setting(value)


def _setting(value: Any) -> str:
    if isinstance(value, list):
        parts = [
            f"({_setting(each)})" if isinstance(each, list) else _setting(each)
            for each in value[:_VALUES_SHOWN]
        ]
        return ", ".join(parts) + (
            f" and {len(value) - len(parts):,} more" if len(value) > len(parts) else ""
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return UNDEFINED if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
