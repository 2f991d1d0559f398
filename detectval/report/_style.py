"""What plots, pictures and sections agree on: colours, and how many classes a figure has room for."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from detectval.detection import Evaluation

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY)
INK, GREY, FAINT = "#1c2733", "#66727f", "#d5dbe1"

MOST_BARS = 15
MOST_CURVES = 80
MOST_CONFUSED = 12
MOST_DIFFERENCES = 20
MOST_TIMELINES = 40


def commonest(result: Evaluation) -> list[str]:
    """Return the classes that have objects, those with most first."""
    names = [name for name, each in result.per_class.items() if each.objects]
    return sorted(names, key=lambda name: -result.per_class[name].objects)
