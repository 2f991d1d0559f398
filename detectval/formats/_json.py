"""JSON files: one version of their content, within a limit, with errors that name the place."""

from __future__ import annotations

import codecs
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from detectval._decisions import stop
from detectval._files import PathLike, gunzip, json_encoding, reading, require_within_limit, text_encoding
from detectval._jit import collector_paused
from detectval.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_WORTH_MSGSPEC = 1 << 18  # bytes; `json` parses fewer sooner than msgspec is imported


@contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    """Open the text as a seekable binary file in UTF-8. A plain file is not read until it is needed."""
    with reading(path), open(path, "rb") as file:
        version = _version(file)
        require_within_limit(path, version[0])
        content: BinaryIO = file if file.seekable() else io.BytesIO(file.read())
        is_packed = content.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        content.seek(0)
        yield _as_utf8(gunzip(path, content) if is_packed else content)
        if file.seekable() and _version(file) != version:
            raise InputError(f"{path}: was changed while it was being read; try again once it is complete")


def _version(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _as_utf8(file: BinaryIO) -> BinaryIO:
    encoding = json_encoding(file.read(4 if text_encoding().startswith("utf") else -1))
    file.seek(0)
    return file if encoding.startswith("utf-8") else io.BytesIO(file.read().decode(encoding).encode())


def read_bytes(path: PathLike) -> bytes:
    with opened(path) as file:
        return bytes(file.read())


@collector_paused()
def parse(path: PathLike, content: bytes) -> list[Any]:
    """Return the JSON values in UTF-8 `content`: one, or one a line. As in pycocotools, NaN is a number."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if len(content) >= _WORTH_MSGSPEC:
        import msgspec

        # `json` takes more, and reports errors.
        with suppress(ValueError, msgspec.MsgspecError, RecursionError):
            value = msgspec.json.decode(content)
            if msgspec.json.encode(value).count(b":") == content.count(b":"):  # or else a key may be repeated
                return [value]
    with reading(path):
        return _parse_carefully(path, content.decode())


def _parse_carefully(path: PathLike, text: str) -> list[Any]:
    """Parse with `json`, which reports where a fault is and shows repeated keys."""
    overridden: Counter[str] = Counter()

    def to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            overridden.update(key for key, value in pairs if value not in [members[key]])
        return members

    decoder, visible = json.JSONDecoder(object_pairs_hook=to_dict), re.compile(r"[^ \t\r\n]")
    values, end = [], 0
    try:
        while start := visible.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: {_syntax_fault(error)}") from error
    except RecursionError as error:
        raise InputError(f"{path}: its brackets are nested too deeply, far past 64 levels") from error
    except ValueError as error:
        raise InputError(f"{path}: holds a number with thousands of digits") from error
    if not values:
        raise InputError(f"{path}: the file is empty")
    if overridden:
        message = (
            f"{path}: the key {next(iter(overridden))!r:.80} is repeated within one JSON object, and only "
            f"its last value would be read ({overridden.total():,} such values). Merge or remove them."
        )
        stop("repeated-json-keys", message)
    return values


def _syntax_fault(error: json.JSONDecodeError) -> str:
    place = f"line {error.lineno}, column {error.colno}"
    if error.msg.startswith("Unterminated string") or re.fullmatch(r"[-+.\w]*\s*", error.doc[error.pos :]):
        return f"is not valid JSON: it seems truncated, as it stops in the middle of a value at {place}"
    excerpt = error.doc[max(error.pos - 30, 0) : error.pos + 30]
    return f"is not valid JSON: {error.msg.removesuffix(' at')} at {place}, near {excerpt!r}"


@contextmanager
def errors_naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before the message of any InputError that lacks it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{path}: "):
            raise
        error.args = (f"{path}: {error}",)
        raise
