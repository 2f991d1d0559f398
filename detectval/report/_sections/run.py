"""A model's accuracy together with its speed, or what it found where there is no truth."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from detectval.report._page import Chart, Facts, KeyFigure, Page, Scored, Section, Table
from detectval.report._sections.evaluation import evaluation_page
from detectval.report._sections.speed import (
    conditions_facts,
    fps_tile,
    model_facts,
    pace_finding,
    speed_blocks,
)
from detectval.report._sections.tabular import classification_page
from detectval.report._wording import counted, fps

if TYPE_CHECKING:
    from detectval.analysis._analyze import AnalyzedRun
    from detectval.inference import ClassifierRun, Run
    from detectval.inference._unlabelled import UnlabelledPredictions


def run_page(result: Run) -> Page:
    page, speed = evaluation_page(result.evaluation), result.speed
    model = model_facts(result.model, paired_by=result.predictions.class_rule)
    timed = (
        [*speed_blocks(speed, speed.rows), Chart("ap_against_fps", "AP against FPS", result)] if speed else []
    )
    page = replace(
        page,
        title=result.model["name"],
        tiles=[*page.tiles, fps_tile(speed.fastest)] if speed else page.tiles,
        findings=[pace_finding(speed.fastest)] if speed else [],
        sections=[
            *page.sections,
            Section("Shapes", _by_shape(result)),
            Section("Conditions", model, conditions_facts(speed) if speed else None),
            Section("Speed", *timed, _two_settings(result)),
        ],
        settings={**page.settings, "model": result.model, "timed_threshold": result.timed_threshold},
        warnings=result.warnings,
        unanalysed=Scored(result.evaluation, result.predictions.paths),
    )
    rate = getattr(result, "throughput", None)  # a cluster's run has it
    return _with_throughput(page, rate) if rate and rate.images else page


def analysed_run_page(result: AnalyzedRun) -> Page:
    from detectval.report._sections.analysis import with_analysis  # a plain run does without `analysis`

    return replace(with_analysis(run_page(result.run), result.analysis), warnings=result.warnings)


def classifier_run_page(result: ClassifierRun) -> Page:
    page, speed = classification_page(result.report), result.speed
    model = model_facts(result.model, paired_by=result.class_rule)
    return replace(
        page,
        title=result.model["name"],
        tiles=[*page.tiles, fps_tile(speed.fastest)] if speed else page.tiles,
        sections=[
            *page.sections,
            Section("Conditions", model, conditions_facts(speed) if speed else None),
            Section("Speed", *(speed_blocks(speed, speed.rows) if speed else ())),
        ],
        settings={**page.settings, "model": result.model},
        warnings=result.warnings,
    )


def _by_shape(result: Run) -> Table | None:
    rows = [
        [name, *map(each.metrics.get, ("AP", "AP50", "AP75"))] for name, each in result.evaluations.items()
    ]
    note = "The other tables are of the first row; --iou-type chooses it."
    return Table("By shape", ["IoU type", "AP", "AP50", "AP75"], rows, note) if len(rows) > 1 else None


def _two_settings(result: Run) -> Table:
    pace = result.speed and fps(result.speed.timing.fps)
    rows = [
        ["accuracy", f"{result.model['score_threshold']:g}", result.metrics["AP"], None],
        ["speed", f"{result.timed_threshold:g}", result.metrics["AP_timed"], pace],
    ]
    note = (
        "Published APs keep very low scores. A deployed model drops them, so the FPS goes with the second AP."
    )
    return Table("Accuracy and speed", ["setting for", "score above", "AP", "FPS"], rows, note)


def _with_throughput(page: Page, rate: Any) -> Page:
    lines = {
        "throughput": f"{rate.fps:,.1f} images a second, with reading, transfer and the workers' start",
        "work": f"{counted(rate.images, 'image')} in {rate.seconds:,.1f} seconds",
        "cluster": f"{counted(rate.workers, 'worker')} on {counted(rate.hosts, 'host')}",
    }
    facts = Facts("On the cluster", lines, "For latency, use `detectval fps`.")
    tile = KeyFigure("Throughput", fps(rate.fps), f"images a second on {counted(rate.workers, 'worker')}")
    return replace(page, tiles=[*page.tiles, tile], sections=[*page.sections, Section("Cluster", facts)])


def unlabelled_page(result: UnlabelledPredictions) -> Page:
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
        tiles=[KeyFigure("Detections", f"{found:,}", f"on {frames}")],
        sections=[Section("Classes", classes), Section("Conditions", model_facts(result.model))],
        export=classes,
        settings={"model": result.model},
        warnings=result.warnings,
    )
