"""detectval explore"""

from __future__ import annotations

import hashlib
import os
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from detectval._files import distinct_names
from detectval._members import TRACKING_PROTOCOLS
from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._output import announcing_compilation, printing, say
from detectval.cli._scoring import scoring_options
from detectval.cli._tracking import Sequences, sequence_options
from detectval.errors import collecting, record


@subcommand("explore")
@click.argument("truth")
@click.argument("first", metavar="A")
@click.argument("second", metavar="[B]", required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Where to listen.  [default: a free port]"
)
@click.option("--browser/--no-browser", default=True, help="Open the page, besides printing its URL.")
@click.option(
    "--slice-by", multiple=True, metavar="FIELD", help="Filter by this image field too. Repeatable."
)
@click.option("--tags", type=click.Path(dir_okay=False), help="Filter by the tags in this table of images.")
@scoring_options(extra_protocols=TRACKING_PROTOCOLS)
@sequence_options
@input_options
@config_option
def command(
    truth: str,
    first: str,
    second: str | None,
    port: int,
    browser: bool,
    slice_by: tuple[str, ...],
    tags: str | None,
    scoring: dict[str, Any],
    sequences: Sequences,
    inputs: Inputs,
) -> None:
    """Browse the hits, false alarms and misses of saved detections.

    Every number on the page leads to its pictures. With B, it shows what each finds that the other misses.
    Suspect labels and leaked images can be marked, in the file --marks or else in one among your settings.
    For trackers' files it shows each identity switch, unless --protocol names a detector's rules.
    The page is served until Ctrl-C, on this machine only, at an address with a secret token.
    """
    from detectval.analysis import read_tags
    from detectval.analysis._compare import attributed
    from detectval.detection import evaluate
    from detectval.explorer._review import Review
    from detectval.explorer._server import Api, listen, opened_in_browser, serve
    from detectval.explorer._session import Session
    from detectval.explorer._switches import SwitchPage
    from detectval.formats._marks import MarkFile

    paths = [first] if second is None else [first, second]
    truth_name, *names = distinct_names([truth, *paths])
    mark_file = MarkFile(inputs.marks or _usual_marks(truth, inputs.split))
    inputs = replace(inputs, marks=None)  # the page shows the labels as they are, with the marks on them
    listener = listen(port)
    with listener.socket, announcing_compilation():
        with collecting() as of_truth:
            read_truth = partial(inputs.truth, truth, iou_type=scoring.get("iou_type"))
            ground_truth, trackers = sequences.try_trackers(
                read_truth, dict(zip(names, paths, strict=True)), inputs, scoring
            )
        if trackers:
            record(*attributed({name: each.warnings for name, each in trackers.items()}))
            routes, note = SwitchPage(truth_name, trackers).routes(), ""
        else:
            results, reading = [], list(of_truth.reading)
            for name, path in zip(names, paths, strict=True):
                with collecting() as log:
                    detections = inputs.detections(path, ground_truth, iou_type=scoring.get("iou_type"))
                    results.append((name, evaluate(ground_truth, detections, **scoring)))
                own = [each for each in log.reading if each not in of_truth.reading]
                reading += [each._replace(input=name) if second else each for each in own]
            image_tags = read_tags(tags, ground_truth) if tags else None
            session = Session(truth_name, results, slice_by=slice_by, tags=image_tags, reading=reading)
            routes = Api(session, Review(session, mark_file, lambda: inputs.splits(truth))).routes()
            note = f"Marks are kept in {mark_file.path}. "
        with printing():
            click.echo(listener.url)
        say(f"{note}Ctrl-C stops the explorer.")
        with opened_in_browser(listener.url) if browser else nullcontext():
            serve(routes, listener)


def _usual_marks(truth: str, split: str | None) -> Path:
    """Return the default file of marks, among the settings, as the data set's folder may be read-only."""
    path = Path(os.path.realpath(truth))
    key = hashlib.sha256(os.fsencode(f"{path}\0{split or ''}")).hexdigest()[:12]
    return Path(click.get_app_dir("detectval"), "marks", f"{path.stem[:60]}-{key}.json")
