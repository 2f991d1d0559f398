"""The closing sentence and the front, for models whose speeds are made up."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from detectval.analysis import compare
from tests.support.oracles import scene, scored


def timed(skills, speeds, margin=0.02):
    comparison = compare(*(scored(*scene(0, images=60, skill=skill)) for skill in skills), resamples=200)
    timings = [
        SimpleNamespace(fps=fps, fps_interval=(fps * (1 - margin), fps * (1 + margin))) for fps in speeds
    ]
    contenders = (
        replace(each, speed=SimpleNamespace(timing=timing))
        for each, timing in zip(comparison.contenders, timings, strict=True)
    )
    return replace(comparison, contenders=tuple(contenders))


@pytest.mark.parametrize(
    ("speeds", "margin", "pace"),
    [
        ((10, 31), 0.02, "3.1x faster"),
        ((15, 10), 0.02, "1.50x slower"),
        ((10, 10.1), 0.02, "not measurably faster"),
        ((10, 11), np.nan, "not measurably faster"),
    ],
)
def test_a_gain_in_speed_is_claimed_only_where_the_intervals_part(speeds, margin, pace):
    assert timed((3, 1), speeds, margin).verdict.startswith(f"B is {pace} than A; its AP is lower (-0.")


def test_the_front_leaves_out_what_is_both_slower_and_worse():
    assert timed((3, 1, 0.5), (10, 5, 40)).front == ("A", "C")


def test_among_equals_the_fastest_is_named():
    verdict = timed((3, 3, 0.5), (10, 20, 40)).verdict
    assert verdict.endswith("A has the highest AP, but not measurably above B; the fastest of these is B.")
