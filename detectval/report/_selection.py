"""How many classes a figure has room for, and which come first. Plots obey this, and sections say so."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from detectval.detection import Evaluation

MOST_BARS = 15
MOST_CURVES = 80
MOST_CONFUSED = 12
MOST_DIFFERENCES = 20


def commonest(result: Evaluation) -> list[str]:
    """Return the classes that have objects, those with most first."""
    names = [name for name, each in result.per_class.items() if each.objects]
    return sorted(names, key=lambda name: -result.per_class[name].objects)
