"""What every result turns into: a JSON document, and tables in a notebook."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from detectval._version import __version__
from detectval.errors import Decision, Notice

SCHEMA = 1


class Tabulated:
    """A result that a notebook shows as tables."""

    def _repr_html_(self) -> str | None:
        # By name, since `report` lies above every result. Only a notebook comes here.
        html: str | None = import_module("detectval.report.internal").notebook_html(self)
        return html


def plain(value: Any) -> Any:
    """`value` in JSON's own types; NaN and infinities become None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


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
