"""Finding the groups of a truth's images, and what intervals and splits then claim."""

import math

import numpy as np
import pytest

import detectval as dv
from detectval.analysis import compare, tune
from detectval.analysis._bootstrap import _t_quantile
from detectval.analysis._groups import find_groups
from detectval.data import Images
from detectval.errors import collecting
from tests.support.networks import grey

NAMES = {
    "video_id": "{image}.jpg",
    "folder": "site {group}/{frame}.jpg",
    "prefix": "night{group}_{frame:04}.jpg",
    "copies": "p{group}_jpg.rf.{image:032x}.jpg",
    "labels": "frame{image}.jpg",
}


def world(seed, source, *, groups=12, frames=10, classes=2, name=None, step=1.0):
    """Four objects in each group, which move by about `step` pixels from one frame to the next."""
    random, count = np.random.default_rng([seed, 0]), groups * frames
    corners = random.uniform(0, 400, (groups, 1, 4, 2)) + random.normal(
        0, step, (groups, frames, 4, 2)
    ).cumsum(1)
    sizes = np.broadcast_to(random.uniform(40, 90, (groups, 1, 4, 2)), corners.shape)
    labels = random.integers(classes, size=(groups, 1, 4)).repeat(frames, 1)
    names = [
        (name or NAMES[source]).format(image=at, group=at // frames, frame=at % frames) for at in range(count)
    ]
    fields = {source: [at // frames for at in range(count)]} if source == "video_id" else None
    return dv.GroundTruth(
        np.concatenate([corners, sizes], -1).reshape(-1, 4),
        labels.ravel(),
        np.arange(count).repeat(4),
        box_format="xywh",
        images=Images(range(count), file_names=names, fields=fields),
    )


def detected(truth, seed, frames=10, recall=0.7):
    """A detector that finds or misses an object, and scores it, alike in all frames of a group."""
    random, shape = np.random.default_rng(seed), (len(truth.images) // frames, 1, 4)
    is_hit, scores = (random.random(shape).repeat(frames, 1).ravel() for _ in range(2))
    boxes = truth.boxes + np.outer(is_hit > recall, [1000, 0, 0, 0])
    scores = 0.9 * scores + 0.1 * random.random(len(scores))
    found = dv.Detections(boxes, scores, truth.class_ids, truth.image_ids, box_format="xywh")
    return dv.evaluate(truth, found, iou_thresholds=0.5, area_ranges={}, diagnose=False)


def comparisons(trials, source, *, recalls=(0.7, 0.7), group_by=None, **options):
    for trial in range(trials):
        truth, frames = world(trial, source, **options), options.get("frames", 10)
        sides = [detected(truth, [trial, 1, side], frames, recall) for side, recall in enumerate(recalls)]
        with dv.errors.suppress_warnings():
            yield compare(*sides, resamples=256, seed=trial, threads=1, group_by=group_by)


def share_of_claims(results):
    return np.mean([any(pair.metrics["AP"].is_measurable for pair in each.pairs) for each in results])


def test_copies_of_photos_from_two_cameras_are_grouped_by_photo():
    truth = world(0, "copies", groups=40, frames=3)
    names = [("IMG_" if at < 60 else "DSC_") + name for at, name in enumerate(truth.images.file_names)]
    assert find_groups(truth.replace_unchecked(images=Images(range(120), file_names=names))).total == 40


@pytest.mark.parametrize("source", NAMES)
def test_groups_are_found_and_recorded(source):
    with collecting() as log:
        groups = find_groups(world(0, source, step=1 if source == "labels" else 300))
    assert groups.numbers.tolist() == np.arange(12).repeat(10).tolist()
    by = "file" if source == "video_id" else "evidence"
    assert [each[:3] for each in log.reading] == [("group-by", source, by)]


@pytest.mark.parametrize(
    ("name", "step"),
    [("cam{group}/{frame}.jpg", 300), ("{group}\\{frame}.png", 1), ("x{group}-{frame}.jpg", 1)],
)
def test_a_few_parts_are_videos_by_their_names_or_their_labels(name, step):
    assert find_groups(world(0, "", groups=3, name=name, step=step)).total == 3


@pytest.mark.parametrize(
    "name",
    ["IMG_{image:04}.jpg", "{image:012}.jpg", "200{group}_{image:06}.jpg", "videos/batch{group}/{frame}.jpg"],
)
def test_photos_are_independent(name):
    assert find_groups(world(0, "", groups=5, frames=30, name=name, step=300)).source == "none"


@pytest.mark.parametrize("name", ["breed{0}/{1}.jpg", "breed{0}_{1}.jpg"])
def test_centred_photos_sorted_by_class_are_independent(name):
    random, labels = np.random.default_rng(0), np.arange(20).repeat(15)
    sizes = random.uniform(60, 300, (20, 2))[labels] * random.uniform(0.8, 1.2, (300, 2))
    images = Images(range(300), file_names=[name.format(label, at) for at, label in enumerate(labels)])
    boxes = np.hstack([np.full((300, 2), 200), sizes])
    assert (
        find_groups(dv.GroundTruth(boxes, labels, range(300), box_format="cxcywh", images=images)).source
        == "none"
    )


@pytest.mark.parametrize(
    "path",
    [
        "coco2014-100/instances.json",
        "coco2017-50/instances.json",
        "lvis-100/instances.json",
        "openimages-150/boxes.csv",
        "rotated-40/data.yaml",
        "voc-100/Annotations",
        "voc-100/cvat_export.json",
        "yolo-128/data.yaml",
        "yolo-pose-50/data.yaml",
    ],
)
def test_real_photos_are_independent(data, path):
    with dv.errors.suppress_warnings():
        assert find_groups(dv.io.read_ground_truth(data / path)).source == "none"


def test_the_user_overrules():
    truth = world(0, "video_id", name="{frame}/{group}.jpg")
    assert [find_groups(truth, by).total for by in ("none", "folder", "video_id")] == [120, 10, 12]
    with pytest.raises(dv.InputError, match="video_id, folder"):
        find_groups(truth, "weather")


@pytest.mark.parametrize(
    ("level", "degrees", "tabled"), [(0.975, 4, 2.776), (0.9995, 10, 4.587), (0.975, 100_000, 1.960)]
)
def test_quantiles_of_t_are_those_of_the_tables(level, degrees, tabled):
    assert _t_quantile(level, degrees) == pytest.approx(tabled, abs=1e-3)


@pytest.mark.parametrize("groups", [1, 3])
def test_too_few_groups_make_no_claim(groups):
    (result,) = comparisons(1, "labels", groups=groups, frames=60, recalls=(0.1, 1))
    change = result.metrics["AP"]
    assert change.difference > 0.5 and math.isnan(change.low) and not change.is_measurable
    assert "too few independent images" in result.verdict
    assert [each.code for each in result.warnings] == ["few-groups"]


def test_frames_fool_only_a_comparison_that_takes_them_for_photos():
    assert share_of_claims(comparisons(20, "labels")) <= 0.1
    assert share_of_claims(comparisons(20, "labels", group_by="none")) >= 0.4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("video_id", {"groups": 5}),
        ("video_id", {"groups": 30}),
        ("folder", {"groups": 8}),
        ("prefix", {}),
        ("labels", {"step": 4}),
        ("copies", {"groups": 40, "frames": 3, "step": 300}),
        ("labels", {"groups": 60, "frames": 1, "recalls": [0.7] * 6}),
    ],
    ids=str,
)
def test_equal_detectors_are_seldom_told_apart(source, options):
    share = share_of_claims(comparisons(200, source, **options))
    assert share <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("images", [50, 200])
def test_among_twenty_classes_one_is_seldom_starred_by_chance(images):
    results = comparisons(200, "labels", groups=images, frames=1, classes=20)
    share = np.mean([any(change.is_measurable for change in each.per_class.values()) for each in results])
    assert share <= 0.1


def test_real_differences_are_still_found():
    assert share_of_claims(comparisons(10, "labels", groups=20, recalls=(0.5, 0.9))) >= 0.9
    (result,) = comparisons(1, "labels", groups=300, frames=1, classes=20, recalls=(0.4, 0.9))
    assert sum(each.is_measurable for each in result.per_class.values()) >= 18


@pytest.mark.parametrize(("groups", "held"), [(10, 3), (1, 1)])
def test_tuning_holds_out_whole_groups_or_else_the_end_of_the_video(tmp_path, groups, held):
    import cv2

    truth = world(0, "video_id", groups=groups, frames=20 // groups)
    for name in truth.images.file_names:
        cv2.imwrite(str(tmp_path / name), grey(0))
    found = dv.Detections([[0, 0, 50, 50]], [0.5], 0, 0)
    with dv.errors.suppress_warnings():
        result = tune(truth, lambda image: found, images=tmp_path, scoring={"diagnose": False})
    search, held_out = (set(part.image_ids // (20 // groups)) for part in (result.search, result.held_out))
    assert (len(held_out), len(result.held_out.image_ids)) == (held, 6)
    assert result.is_independent == search.isdisjoint(held_out) == (groups > 1)
    assert ("expect less elsewhere" in result.verdict) == (groups == 1)
    assert math.isnan(result.gain.low) and "few-groups" in [each.code for each in result.warnings]
    assert ("group-by", "video_id", "file") in [each[:3] for each in result.reading]
