"""What every loader makes: the table `cells`, with the columns c0, c1, ..., in a private DuckDB database.

DuckDB reads a copy under a fixed name, so it never takes a user's path for a glob, a URL or a
partition, and it may neither fetch extensions nor open any other file.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from detectval._files import PathLike
from detectval.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SPACES = " \t\n\u00a0\u200b\ufeff"


class LoadedCells(NamedTuple):
    database: DuckDBPyConnection
    columns: tuple[str, ...]
    locate: Callable[[int], str]  # a row's index to the words that find it in the file
    delimiter: str = ""


def connect() -> DuckDBPyConnection:
    import duckdb

    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    return database.execute("SET enable_progress_bar = false; SET temp_directory = ''")


@contextmanager
def sandboxed_database(path: PathLike, content: bytes) -> Iterator[tuple[DuckDBPyConnection, str]]:
    """Return a database, and the SQL name of the one file that it may read, which holds `content`."""
    import duckdb

    try:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "table")
            copy.write_bytes(content)
            database = connect()
            database.execute(f"SET allowed_paths = [{literal(copy)}]; SET enable_external_access = false")
            yield database, literal(copy)
    except OSError as error:
        raise InputError(
            f"{path}: its copy cannot be written to the temporary folder {tempfile.tempdir or ''}: "
            f"{error.strerror or error}; make room there, or name another folder with TMPDIR"
        ) from error
    except duckdb.Error as error:
        cause = _cause(str(error)).replace(str(copy), Path(path).name)
        raise InputError(f"{path}: cannot be read as a table: {cause}") from error


def _cause(message: str) -> str:
    """Return what DuckDB found, without its advice on options that a user cannot set."""
    if "Error when sniffing" in message:
        return "its lines do not split into cells; is a quote left open, or not doubled within a quoted cell?"
    lines = message.partition("Possible")[0].splitlines()
    return "; ".join(line for line in lines if line and not line.startswith(("Original Line", "LINE", " ")))


def store(database: DuckDBPyConnection, table: str, scan: str) -> list[str]:
    """Store `scan` with the columns c0, c1, ..., and return their own names."""
    names = database.sql(f"FROM {scan}").columns
    aliases = ", ".join(f"c{index}" for index in range(len(names)))
    database.execute(f"CREATE TABLE {table} AS FROM {scan} AS file({aliases})")
    return names


def first_value(database: DuckDBPyConnection, query: str) -> Any:
    """Return the first cell of the answer to a query that always has one."""
    return database.execute(query).fetchall()[0][0]


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def trimmed(expression: str) -> str:
    """Return SQL for a cell as text without stray spaces, or NULL if nothing is left."""
    text = f"CAST({expression} AS VARCHAR)"
    has_space = " OR ".join(f"contains({text}, '{space}')" for space in SPACES)  # far quicker than trim
    return f"nullif(CASE WHEN {has_space} THEN trim({text}, '{SPACES}') ELSE {text} END, '')"
