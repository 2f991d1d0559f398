"""What a model found where there is no truth."""

from __future__ import annotations

from typing import TYPE_CHECKING

from detectval.report._page import Page, Section, Table, Tile
from detectval.report._sections.model import model_facts
from detectval.report._wording import counted

if TYPE_CHECKING:
    from detectval.inference.internal import Sightings


def sightings_page(result: Sightings) -> Page:
    counts, noun = result.metrics, "image" if result.file_names else "frame"
    found, frames = len(result.detections), counted(result.frame_count, noun)
    classes = Table(
        "Detections by class",
        ["class", "detections", f"{noun}s", "mean score"],
        [[each["name"], each["detections"], each["images"], each["mean_score"]] for each in result.per_class],
    )
    return Page(
        kind="Predictions",
        title=result.model["name"],
        scope=f"{counted(found, 'detection')} on {counts['images_with_detections']:,} of {frames}",
        tiles=[Tile("Detections", f"{found:,}", f"on {frames}")],
        sections=[Section("Classes", classes), Section("Conditions", model_facts(result.model))],
        export=classes,
        settings={"model": result.model},
        warnings=result.warnings,
    )
