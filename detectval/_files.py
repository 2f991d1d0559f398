"""Reading and writing files, with errors that name the file, and no output that replaces an input."""

from __future__ import annotations

import codecs
import errno
import io
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, TypeAlias

from detectval.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 8 << 30  # of an input that is held in memory, once it is expanded
# Beyond this size, a compressed file may grow only by this factor. Real ones stay far below it.
_FREELY_EXPANDED, _MOST_EXPANSION = 512 << 20, 200
_GZIP_CHUNK = 1 << 22
_HELD_UNMEASURED = 1 << 27  # more than this is expanded twice: to measure it, and then to hold it
CACHE_DAYS = 30  # for which an unused kernel, resume file or engine is kept
_UTF8 = "utf-8-sig"  # with or without a byte order mark
_encoding: ContextVar[str] = ContextVar("encoding", default=_UTF8)
_encoding_flag: ContextVar[str] = ContextVar("encoding_flag", default="--encoding")


class _Inputs:
    """The files that one job reads. They are known by identity, as one file has many paths."""

    def __init__(self) -> None:
        self.unexamined: list[PathLike] = []  # reading stays free of the cost of looking them up
        self._by_identity: dict[tuple[int, int], PathLike] = {}

    def __contains__(self, path: PathLike) -> bool:
        while self.unexamined:
            with suppress(OSError, ValueError):
                source = self.unexamined.pop()
                self._by_identity[_identity(source)] = source
        with suppress(OSError, KeyError):
            return os.path.samefile(path, self._by_identity[_identity(path)])  # identities are reused
        return False


def _identity(path: PathLike) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


_jobs: list[_Inputs] = []  # not a context variable: a job reads on threads that it does not start itself


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Make `write_atomically` refuse every file that is read inside. Also serves as a decorator."""
    _jobs.append(inputs := _Inputs())
    try:
        yield
    finally:
        _jobs.remove(inputs)


def protect(path: PathLike) -> None:
    """Count `path` as an input, where it is read later or by a library."""
    for inputs in _jobs:
        inputs.unexamined.append(path)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Protect `path`, and turn a failure to read or decode it into an InputError."""
    protect(path)
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except UnicodeError as error:
        name = "UTF-8" if text_encoding() == _UTF8 else text_encoding()
        raise InputError(
            f"{path}: is not {name} text; name its encoding with {_encoding_flag.get()} (such as cp1252, "
            f"gbk or utf-16), or save it as UTF-8 ({error})"
        ) from error


@contextmanager
def decoding_as(encoding: str | None, flag: str = "--encoding") -> Iterator[None]:
    """Read text in this encoding inside. None leaves it as it is. Errors say to name it with `flag`."""
    token = _encoding.set(text_encoding() if encoding is None else _codec_name(encoding))
    flag_token = _encoding_flag.set(flag)
    try:
        yield
    finally:
        _encoding_flag.reset(flag_token)
        _encoding.reset(token)


def _codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)  # codecs.lookup also knows codecs that are not for text, such as hex
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{encoding!r} is not an encoding; examples are cp1252, gbk and utf-16") from error
    name = codecs.lookup(encoding).name
    return _UTF8 if name == "utf-8" else name


def text_encoding() -> str:
    return _encoding.get()


def json_encoding(content: bytes) -> str:
    """Return the encoding of JSON: the UTF that its standard gives it, or the user's if it is in none."""
    import json

    encoding = json.detect_encoding(content)
    if encoding == "utf-8" and not text_encoding().startswith("utf"):
        try:
            codecs.utf_8_decode(content)  # which lets the last character be cut off
        except UnicodeError:
            return text_encoding()
    return _UTF8 if encoding == "utf-8" else encoding


def decoded(content: bytes, encoding: str | None = None) -> str:
    """Return a file's bytes as text with plain line ends. Call it inside `reading`."""
    encoding = encoding or text_encoding()
    if content.startswith(codecs.BOM_UTF8) and encoding != _UTF8:
        raise UnicodeError("it starts with the byte order mark of utf-8")
    return io.TextIOWrapper(io.BytesIO(content), encoding).read()


def read_text(path: PathLike) -> str:
    with reading(path):
        return decoded(Path(path).read_bytes())


def require_within_limit(path: PathLike, size: int, *, packed: int | None = None) -> None:
    """Fail if the content of `path` is too large to hold in memory. `packed` is the size of its file."""
    if size > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES >> 30} GiB")
    if packed is not None and size > max(_FREELY_EXPANDED, _MOST_EXPANSION * packed):
        raise InputError(
            f"{path}: expands past the limit of {_FREELY_EXPANDED >> 20} MiB or {_MOST_EXPANSION} times its "
            "size, whichever is more; if it is sound, save it as plain CSV or JSON"
        )


def gunzip(path: PathLike, packed: BinaryIO) -> io.BytesIO:
    """Return the expanded content of a seekable gzip stream. One over the limit fails without being held."""
    import gzip
    import zlib

    content, size = io.BytesIO(), 0
    try:
        with gzip.open(packed) as file:
            while chunk := file.read(_GZIP_CHUNK):
                size += len(chunk)
                require_within_limit(path, size, packed=packed.tell())
                if size <= _HELD_UNMEASURED:
                    content.write(chunk)
            file.seek(content.tell())
            while content.tell() < size and (chunk := file.read(_GZIP_CHUNK)):
                content.write(chunk)
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is truncated or damaged: {error}") from error
    content.seek(0)
    return content


def cache_folder() -> Path:
    """Return the folder for compiled kernels and engines."""
    return Path(os.environ.get("DETECTVAL_CACHE_DIR") or user_cache_folder())


def user_cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "detectval")


def prune_cache(folder: Path, pattern: str) -> None:
    """Delete the entries of the cache that have not been changed for `CACHE_DAYS`.

    The folder may hold the user's own files, so only names that match the pattern go.
    """
    import shutil

    oldest = time.time() - CACHE_DAYS * 86_400
    for entry in folder.glob(pattern):
        with suppress(OSError):  # another process may be at the same work
            if entry.lstat().st_mtime < oldest:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def distinct_names(paths: Sequence[PathLike]) -> list[str]:
    """Return each file's name, below as few of its folders as tell it from the other files."""
    whole = [Path(os.path.abspath(path)).parts for path in paths]

    def shortest(parts: tuple[str, ...]) -> str:
        others = [other for other in whole if other != parts]
        depth = 1
        while any(other[-depth:] == parts[-depth:] for other in others):
            depth += 1
        return Path(*parts[-depth:]).as_posix()

    return [shortest(parts) for parts in whole]


def require_writable(path: PathLike, *, update: bool = False) -> None:
    """Fail if `write_atomically` would refuse `path`, so that a caller learns of it before its work."""
    if os.path.isfile(path):
        if not update and any(path in inputs for inputs in _jobs):
            raise InputError(
                f"this would overwrite {path}, which is the source itself or another input; "
                "choose another target"
            )
        if not os.access(path, os.W_OK):  # renaming over it would succeed all the same
            raise InputError(f"{path}: cannot be written: {os.strerror(errno.EACCES)}")
    folder = next((each for each in Path(os.path.realpath(path)).parents if os.path.exists(each)), Path(path))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot be written: {folder} is not a folder that may be written to")


def write_atomically(
    path: PathLike, content: str | bytes, *, update: bool = False, private: bool = False
) -> None:
    """Write the whole file or leave what was there. Text is written as UTF-8.

    `update` says that the file was read in order to be written again, so that it is no input.
    A `private` file can be read only by its owner, from its first byte on.
    """
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    with replacing(path, update=update, private=private) as draft:
        draft.write_bytes(data)


@contextmanager
def replacing(
    path: PathLike, *, update: bool = False, private: bool = False, suffix: str = ".tmp"
) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` unless there is an error.

    It ends in `suffix`, for libraries that choose their format by it.
    """
    with writing(path):
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device cannot be replaced
            yield Path(path)
            return
        require_writable(path, update=update)
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{os.urandom(8).hex()}{suffix}")
        try:
            if private:
                draft.touch(0o600, exist_ok=False)
            yield draft
            if not private:
                with suppress(FileNotFoundError):
                    draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turn a failure to write `path` into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error
