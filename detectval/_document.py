"""What every result turns into: a JSON document, and tables in a notebook."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from detectval._version import __version__
from detectval.errors import Decision, Notice

SCHEMA = 1


class Tabulated:
    """A result that a notebook shows as tables."""

    # Set by `detectval/__init__.py`, because `report` lies above every result and cannot be imported here.
    _render: ClassVar[Callable[[Tabulated], str | None]]

    def _repr_html_(self) -> str | None:
        return Tabulated._render(self)


def plain(value: Any, *, for_json: bool = True) -> Any:
    """Return `value` with results, arrays and containers turned into dicts, lists and numbers.

    `for_json` also turns keys and paths into text, and NaN and infinities into None. A pickle keeps those.
    """
    if for_json:
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else None
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "to_dict"):
            return plain(value.to_dict())
    if hasattr(value, "tolist"):
        return plain(value.tolist()) if for_json else value.tolist()
    if isinstance(value, Mapping):
        keys = map(str, value) if for_json else plain(list(value), for_json=False)
        return dict(zip(keys, plain(list(value.values()), for_json=for_json), strict=True))
    if isinstance(value, list | tuple | range):
        return [plain(item, for_json=for_json) for item in value]
    return value


def document(
    *,
    metrics: Mapping[str, Any],
    warnings: Iterable[Notice],
    settings: Any,
    reading: Iterable[Decision] = (),
    **sections: Any,
) -> dict[str, Any]:
    """Return a result's JSON document."""
    head = {"schema": SCHEMA, "version": __version__, "metrics": metrics}
    tail = {"settings": settings, "reading": list(reading), "warnings": list(warnings)}
    return plain(head | sections | tail)
