"""The verdict and the front, for models whose speeds are made up."""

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


def test_among_equals_of_one_speed_none_is_called_the_fastest():
    assert timed((3, 3, 0.5), (10, 10.1, 40)).verdict.endswith("but not measurably above B.")


@pytest.mark.parametrize(
    ("min_fps", "winner", "start"),
    [
        (10, "A", "A is the most accurate model that reaches 10 FPS"),
        (11, "B", "B is the most accurate model that reaches 11 FPS"),
        (30, "C", "C is the only model that reaches 30 FPS"),
        (41, None, "No model reaches 41 FPS here: A has 10.0, B has 20.0, C has 40.0."),
    ],
)
def test_the_most_accurate_model_within_a_budget_wins(min_fps, winner, start):
    result = replace(timed((3, 1, 0.5), (10, 20, 40)), min_fps=min_fps)
    assert (result.winner and result.winner.name) == winner and result.verdict.startswith(start)
