"""Users' text, made safe and short enough to show."""

import re
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

# Control characters, line separators and direction overrides: a terminal would act on them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Return users' text on one line, with control characters spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def listing(
    items: Collection[Any], spell: Callable[[Any], str] = str, *, most: int = 5, total: int | None = None
) -> str:
    """Return the first few of `items`, for a message.

    `total` is their number, if they are already cut short.
    """
    rest = (total or len(items)) - most
    return ", ".join(map(spell, islice(items, most))) + (f" and {rest:,} more" if rest > 0 else "")
