"""Data frames of pandas or Polars, which are used without importing either."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._tabular.loading.cells import LoadedCells, connect

_MISSING = ("<NA>", "NaT")  # how pandas prints its own marks


def load_frame(frame: Any) -> LoadedCells:
    index_names = getattr(getattr(frame, "index", None), "names", ())
    if levels := [name for name in index_names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = (series for _, series in frame.items()) if hasattr(frame, "items") else frame.get_columns()
    arrays = {f"c{index}": _as_cells(series) for index, series in enumerate(columns)}
    database = connect().execute("SET enable_external_access = false")
    database.register("frame", arrays or {"c0": np.empty(0)})
    database.execute("CREATE TABLE cells AS FROM frame").unregister("frame")
    names = tuple(str(name).strip() for name in frame.columns)
    return LoadedCells(database, names, lambda row: f"row {row}")


def _as_cells(series: Any) -> Array:
    """Numbers as they are, with their exact values; all else as text."""
    values = np.asarray(series)
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else None)
    return np.array([cell if type(cell) is str else _as_text(cell) for cell in series.to_list()], object)


def _as_text(cell: Any) -> str:
    cell = _plain(cell)
    if isinstance(cell, list | tuple | dict):
        return json.dumps(cell, default=lambda item: _plain(item) if hasattr(item, "tolist") else str(item))
    text = str(cell)
    return "" if cell is None or text in _MISSING or cell != cell else text


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
