"""A model that is merely weak is never stopped, and its results are never read another way."""

import json

import numpy as np
import pytest

import detectval as dv
from detectval.data._ids import COCO_IDS
from detectval.errors import suppress_warnings
from tests.support.reference import pycocotools_eval

KINDS = [
    "untrained",
    "collapsed",
    "loose",
    "biased",
    "one class",
    "one label",
    "confused",
    "high threshold",
    "tiny",
]


def weak_scene(seed):
    """COCO's dicts for a set of any size, and the results of a model of one of KINDS."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    images = int(random.integers(1, 4) if kind == "tiny" else random.choice([4, 10, 30, 100]))
    count = int(random.choice([1, 2, 3, 8, 80]))
    class_ids = [np.arange(count), np.arange(1, count + 1), COCO_IDS[:count]][random.integers(3)]
    shares = np.arange(1.0, count + 1) ** -random.choice([0, 1, 2])
    sizes = random.choice([[640, 480], [480, 640], [1280, 720], [500, 375]], images)

    def scatter(mean):
        owners = np.repeat(np.arange(images), random.poisson(mean, images))
        sides = sizes[owners] * np.exp(random.uniform(-3, -0.5, (len(owners), 1)))
        sides *= random.uniform(0.7, 1.3, sides.shape)
        boxes = np.hstack([random.random(sides.shape) * (sizes[owners] - sides), sides])
        return boxes, random.choice(class_ids, len(owners), p=shares / shares.sum()), owners

    boxes, labels, owners = scatter(random.choice([1, 3, 8]))
    recall = 0 if kind in ("untrained", "collapsed") else random.uniform(0.2, 1)
    seen = np.flatnonzero(random.random(len(boxes)) < recall)
    jitter = random.uniform(0.15, 0.5) if kind == "loose" else 0.05
    near = boxes[seen] + random.normal(0, jitter, (len(seen), 4)) * np.tile(boxes[seen, 2:], 2)
    near[:, 2:] = np.abs(near[:, 2:])
    if kind == "biased":
        near = near * [1, 1, *random.uniform(0.7, 1.4, 2)] + [*random.uniform(-15, 15, 2), 0, 0]
    is_wrong = random.random(len(seen)) < (random.uniform(0.5, 1) if kind == "confused" else 0.1)
    guessed = np.where(is_wrong, random.choice(class_ids, len(seen)), labels[seen])
    stray, stray_labels, stray_owners = scatter(random.choice([2, 20] if not recall else [0, 2, 20]))
    ease = random.uniform(random.choice([0.3, 1]), 1, images)  # some images are hard for the model
    scores = np.concatenate(
        [random.random(len(seen)) ** 0.5 * ease[owners[seen]], random.random(len(stray)) ** 4 / 2]
    )
    found, found_labels = np.vstack([near, stray]), np.concatenate([guessed, stray_labels])
    found_owners, kept = np.concatenate([owners[seen], stray_owners]), np.ones(len(scores), bool)
    if kind == "collapsed":
        found[:], found_labels[:], scores[:] = [100, 100, 200, 150], class_ids[0], 0.5
    elif kind == "one class":
        kept = found_labels == random.choice(class_ids)
    elif kind == "one label":
        found_labels[:] = class_ids[0]
    elif kind == "high threshold":
        kept = scores >= random.choice([0.25, 0.5, 0.7, 0.9])

    def records(**columns):
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    ids = np.arange(1, len(boxes) + 1)
    crowd = (random.random(len(boxes)) < 0.05).astype(int)
    dataset = {
        "images": records(id=np.arange(images), width=sizes[:, 0], height=sizes[:, 1]),
        "categories": [{"id": id_, "name": f"class {id_}"} for id_ in class_ids.tolist()],
        "annotations": records(
            id=ids,
            image_id=owners,
            category_id=labels,
            bbox=boxes,
            area=boxes[:, 2] * boxes[:, 3],
            iscrowd=crowd,
        ),
    }
    results = records(
        image_id=found_owners[kept], category_id=found_labels[kept], bbox=found[kept], score=scores[kept]
    )
    return dataset, results


def is_scored_as_given(dataset, results):
    try:
        with suppress_warnings():
            checked, as_given = (dv.evaluate(dataset, results, diagnose=each) for each in (True, False))
    except dv.Stop as stop:
        return str(stop)
    return np.array_equal(checked.precision, as_given.precision)


@pytest.mark.parametrize(
    "seeds", [range(108), pytest.param(range(108, 3000), marks=pytest.mark.slow)], ids=["some", "thousands"]
)
def test_none_is_stopped(seeds):
    outcomes = {seed: is_scored_as_given(*weak_scene(seed)) for seed in seeds}
    assert not {seed: outcome for seed, outcome in outcomes.items() if outcome is not True}


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_a_table_of_them_gets_the_bits_of_pycocotools(tmp_path, seed):
    """A table leaves the layout and the numbering open, so it is the likeliest to be read another way."""
    dataset, results = weak_scene(seed)
    rows = [[each["image_id"], each["category_id"], each["score"], *each["bbox"]] for each in results]
    lines = ["image_id,class,score,x,y,w,h", *(",".join(map(repr, row)) for row in rows)]
    (tmp_path / "found.csv").write_text("\n".join(lines))
    with suppress_warnings():
        result = dv.evaluate(dataset, tmp_path / "found.csv")
    if results:
        assert np.array_equal(result.precision, pycocotools_eval(dataset, results).eval["precision"])
    else:
        assert not result.metrics["AP"] > 0


@pytest.mark.parametrize(
    "pair",
    [
        "coco2014-100/instances.json coco2014-100/bbox_results.json",
        "coco2017-50/instances.json coco2017-50/results/yolox_nano.json",
        "coco2017-50/instances.json coco2017-50/results/yolov8n_int8.json",
    ],
)
def test_real_models_made_weaker(data, pair):
    dataset, results = (json.loads((data / path).read_bytes()) for path in pair.split())
    weaker = {
        f"above {cut}": [each for each in results if each["score"] >= cut] for cut in np.arange(0.1, 1, 0.05)
    }
    weaker |= {
        f"only {id_}": [each for each in results if each["category_id"] == id_] for id_ in COCO_IDS[::3]
    }
    weaker |= {f"best {n}": sorted(results, key=lambda each: -each["score"])[:n] for n in (1, 3, 10, 30, 100)}
    weaker["all people"] = [each | {"category_id": 1} for each in results]
    outcomes = {name: is_scored_as_given(dataset, each) for name, each in weaker.items()}
    assert not {name: outcome for name, outcome in outcomes.items() if outcome is not True}
