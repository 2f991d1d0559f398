"""Users' names, made short enough for a figure while they still differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import takewhile

from rich.cells import cell_len, set_cell_size

from detectval._text import printable

NAME_WIDTH = 22
_LEAST_WIDTH = 9
_CONTEXT = 4  # characters before a difference that are kept if they belong to its word, as the 1 of 120


def short(name: object, width: int = NAME_WIDTH) -> str:
    """Shorten a name in the middle, since names such as paths often differ only at their end."""
    text = printable(name)
    if cell_len(text) <= width:
        return text
    half = (width - 1) // 2
    return f"{_start(text, half)}…{_start(text[::-1], half)[::-1]}"


def short_names(names: Iterable[object], width: int = NAME_WIDTH, among: Iterable[object] = ()) -> list[str]:
    """Shorten names.

    Each keeps the part that tells it from the others, and from those `among` which it was chosen.
    """
    texts = list(map(printable, names))
    labels = _told_apart({*texts, *map(printable, among)}, width)
    uses = Counter(labels.values())
    return [labels[text] if uses[labels[text]] == 1 else text for text in texts]


def _start(text: str, width: int) -> str:
    return set_cell_size(text, width).rstrip()


def _told_apart(texts: Iterable[str], width: int) -> dict[str, str]:
    alike = defaultdict(list)
    for text in texts:
        alike[short(text, width)].append(text)
    labels: dict[str, str] = {}
    for label, group in alike.items():
        labels |= _from_their_difference(group, width) if len(group) > 1 else {group[0]: label}
    return labels


def _from_their_difference(texts: list[str], width: int) -> dict[str, str]:
    """Return a little of the start that they share, and then the rest from where they part."""
    places = takewhile(lambda characters: len(set(characters)) == 1, zip(*texts, strict=False))
    shared = "".join(characters[0] for characters in places)
    head, parting = _start(shared, width // 4), len(shared)
    word = max(parting - _CONTEXT, 0)
    while word < parting and not shared[word:].isalnum():
        word += 1
    parting = word if shared[word:].isascii() else parting
    if parting <= len(head):
        return {text: text for text in texts}
    rests = _told_apart((text[parting:] for text in texts), max(width - cell_len(head) - 1, _LEAST_WIDTH))
    return {text: f"{head}…{rests[text[parting:]]}" for text in texts}
