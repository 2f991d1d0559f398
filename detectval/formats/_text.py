"""Text files of labels: finding them in a folder, and splitting their lines however they are separated."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from detectval._files import PathLike, read_text, reading, text_encoding
from detectval.data._file_names import IMAGE_SUFFIXES, composed, split_suffix, suffix_of
from detectval.errors import InputError, warn
from detectval.formats._folders import is_names_file, is_note, list_files

_BOX_VALUES = 4
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_SEPARATOR = re.compile(r"\s*;\s*|\s*,\s+|\s+,\s*|[,;]$")
_ROW_WORDS, _NOTE_START = 5, 200


_IMAGE_LIST = re.compile(r"(train|val|valid|trainval|test)[-_]?(dev)?([0-9]{4})?\.txt", re.IGNORECASE)


def lines_of(file: str) -> list[str]:
    return read_text(file).split("\n")


def rows_of(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the lines that are neither blank nor comments, each after its number."""
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#"))


def settings_in(file: PathLike) -> dict[str, str]:
    """Return the values of `key = value` lines, by their keys in lower case."""
    pairs = (line.partition("=") for _, line in rows_of(lines_of(str(file))))
    return {key.strip().lower(): value.strip() for key, _, value in pairs if value.strip()}


def starts_with_a_row(file: str) -> bool:
    _, line = next(rows_of(lines_of(file)), (0, ""))
    return sum(number_in(word) is not None for word in words_of(line)) >= _BOX_VALUES


def words_of(line: str) -> list[str]:
    """Split a line at spaces, semicolons, or commas that are not decimal ones."""
    if "," not in line and ";" not in line:
        return line.split()
    words = _SEPARATOR.sub(" ", line.strip()).split()
    # A comma that is left in a row of enough words is a decimal comma.
    return (words if len(words) > _BOX_VALUES else " ".join(words).replace(",", " ").split()) or [line]


def number_in(word: str) -> float | None:
    """Return the number that a word spells, with a decimal point or comma, or None."""
    if "," in word and _THOUSANDS.fullmatch(word):
        return math.inf  # thousands or decimals: refused with the other numbers that cannot be used
    try:
        return None if "_" in word else float(word.replace(",", "."))
    except ValueError:
        return None


def warn_of_background(path: Path, images: list[str], total: int) -> None:
    """Warn that these images have no label file, which in the format means that they have no objects."""
    message = (
        f"{path}: {len(images):,} of the {total:,} images have no label file, such as {images[0]}. They "
        "count as background, where every detection is a false alarm."
    )
    warn("images-without-labels", message)


def pairing_key(name: str) -> str:
    """Return what an image's name and its label file's have in common."""
    return composed(split_suffix(name)[0])


def label_files(folder: Path, *, deep: bool = True) -> dict[str, str]:
    """Return a folder's label files by their pairing keys, without notes and lists."""
    files: dict[str, str] = {}
    start = os.path.join(folder, "")
    for name in list_files(folder, (".txt",), deep=deep):
        file = start + name
        if not _is_label_file(file, name.rpartition("/")[2]):
            continue
        if files.setdefault(pairing_key(name), file) != file:
            raise InputError(f"{file}: is for the same image as {files[pairing_key(name)]}; remove one")
    return files


def _is_label_file(file: str, name: str) -> bool:
    is_list = is_names_file(name) or _IMAGE_LIST.fullmatch(name)
    return not ((is_note(name) and _holds_a_note(file)) or (is_list and holds_a_list(file)))


def _holds_a_note(file: str) -> bool:
    """Return whether the file is a note, and not the labels of license.jpg. Notes come in any encoding."""
    with reading(file), open(file, encoding=text_encoding(), errors="replace") as text:
        words = words_of(text.read(_NOTE_START).strip().partition("\n")[0] or "?")
    return len(words) < _ROW_WORDS or None in map(number_in, words[1:])


def holds_a_list(file: str) -> bool:
    """Return whether the file lists names or images. It could also be the labels of test.jpg."""
    first_line = read_text(file).strip().partition("\n")[0]
    is_image = len(first_line.split()) == 1 or suffix_of(first_line.strip()) in IMAGE_SUFFIXES
    return (
        bool(first_line)
        and (is_image or is_names_file(os.path.basename(file)))
        and not starts_with_a_row(file)
    )
