"""Each kind of mistake is made in sound results; the stop or warning must name it and the AP without it."""

import itertools

import numpy as np
import pytest

import detectval as dv
from detectval.data._ids import COCO_IDS
from tests.support.diagnosis import findings, stops
from tests.support.reference import pycocotools_eval
from tests.support.scenes import simulated
from tests.support.shapes import save


def generated_pair():
    """Like COCO and a small YOLO: its class ids with their gaps, many people, and photos of many sizes."""
    random = np.random.default_rng(1)
    shares = 1 / np.arange(1, len(COCO_IDS) + 1)
    sizes = random.choice([[640, 480], [640, 427], [480, 640], [500, 375], [427, 640], [612, 612]], 50)
    annotations, results = [], []

    def scatter(image, count):
        for label in random.choice(COCO_IDS, count, p=shares / shares.sum()).tolist():
            sides = sizes[image] * np.exp(random.uniform(-3, -0.5)) * random.uniform(0.7, 1.3, 2)
            box = np.concatenate([random.random(2) * (sizes[image] - sides), sides])
            yield box, {"image_id": image + 1, "category_id": label}

    for image in range(len(sizes)):
        for box, where in scatter(image, 1 + random.poisson(6)):
            plain = {"id": len(annotations) + 1, "area": box[2] * box[3], "iscrowd": 0}
            annotations.append(where | plain | {"bbox": box.tolist()})
            if random.random() < 0.75:
                near = box + random.normal(0, 0.05, 4) * np.tile(box[2:], 2)
                results.append(where | {"bbox": near.tolist(), "score": random.random() ** 1.5})
        for box, where in scatter(image, 30):
            results.append(where | {"bbox": box.tolist(), "score": 0.5 * random.random() ** 8})
    dataset = {
        "images": [{"id": row + 1, "width": w, "height": h} for row, (w, h) in enumerate(sizes.tolist())],
        "categories": [
            {"id": id_, "name": f"class {id_}" if id_ > 1 else "person"} for id_ in COCO_IDS.tolist()
        ],
        "annotations": annotations,
    }
    return dataset, results


PAIR = generated_pair()
TRUE_AP = f"AP would be {pycocotools_eval(*PAIR).stats[0]:.3f}"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    truth_file, results_file = save(tmp_path_factory.mktemp("sound"), *PAIR)
    truth = dv.io.read_ground_truth(truth_file)
    return truth, dv.io.read_detections(results_file, truth)


def altered(found, box_format="xywh", **columns):
    kept = {name: getattr(found, name) for name in ("boxes", "scores", "class_ids", "image_ids")}
    return dv.Detections(**kept | columns, box_format=box_format)


def altered_truth(truth, **columns):
    names = ("boxes", "class_ids", "image_ids", "crowd", "images", "classes")
    return dv.GroundTruth(**{name: getattr(truth, name) for name in names} | columns, box_format="xywh")


def image_sizes(truth, table):
    by_id = dict(zip(truth.images.ids.tolist(), truth.images.sizes, strict=True))
    return np.array([by_id[id_] for id_ in table.image_ids.tolist()])


def corners(boxes, _=None):
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def centres(boxes, _=None):
    return np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]])


def fractions(boxes, sizes):
    return boxes / np.tile(sizes, 2)


def letterboxed(boxes, sizes, side, centred=True):
    scale = side / sizes.max(axis=1, keepdims=True)
    return np.hstack([boxes[:, :2] * scale + centred * (side - sizes * scale) / 2, boxes[:, 2:] * scale])


@pytest.mark.parametrize(
    ("mistake", "code", "words"),
    [
        (corners, "box-format", "(xyxy); converted to xywh"),
        (centres, "box-format", "(cxcywh); converted to xywh"),
        (lambda boxes, _: corners(boxes)[:, [1, 0, 3, 2]], "box-format", "y before x"),
        (fractions, "normalised-boxes", "normalised xywh"),
        (lambda boxes, sizes: fractions(centres(boxes), sizes), "normalised-boxes", "normalised cxcywh"),
        (lambda boxes, sizes: letterboxed(boxes, sizes, 640), "network-scale", "letterboxed to 640 x 640"),
        (lambda boxes, sizes: letterboxed(boxes, sizes, 416, False), "network-scale", "long side of 416"),
        (lambda boxes, sizes: fractions(boxes, sizes) * 320, "network-scale", "stretched to 320"),
        (lambda boxes, sizes: corners(letterboxed(boxes, sizes, 1280)), "network-scale", "read as xyxy"),
    ],
)
def test_misread_boxes(sound, mistake, code, words):
    truth, found = sound
    said = findings(truth, altered(found, boxes=mistake(found.boxes, image_sizes(truth, found))))
    assert list(said) == [code]
    assert words in said[code]
    assert said[code].startswith("stop: ")
    assert TRUE_AP in said[code]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda boxes, sizes: letterboxed(boxes, sizes, 1920), "letterboxed to 1920 x 1920"),
        (lambda boxes, sizes: fractions(boxes, sizes) * [640, 384, 640, 384], "stretched to 640 x 384"),
        (lambda boxes, sizes: fractions(boxes, sizes) * 100, "stretched to 100 x 100"),
        (lambda boxes, _: boxes * 3, "a factor of 3)"),
    ],
)
def test_unusual_scales_are_measured(sound, mistake, words):
    truth, found = sound
    said = findings(truth, altered(found, boxes=mistake(found.boxes, image_sizes(truth, found))))
    assert words in said["network-scale"]
    assert TRUE_AP[:-1] in said["network-scale"]


@pytest.mark.parametrize(
    ("scale", "shift"),
    [(1, [20, 15, 0, 0]), (1, [-18, -12, 0, 0]), ([1, 1, 1.4, 1.4], 0), ([1, 1, 0.7, 0.7], 0)],
)
def test_a_biased_model_is_not_at_another_scale(sound, scale, shift):
    truth, found = sound
    assert not findings(truth, altered(found, boxes=found.boxes * scale + shift))


def test_a_model_of_one_class_did_not_skip_images(sound):
    truth, found = sound
    assert not findings(truth, found[found.class_ids == 1])


def test_scattered_images_are_missing_from_a_small_set():
    boxes, images = [[0, 0, 9, 9], [20, 20, 29, 29], [40, 40, 49, 49]] * 12, np.repeat(range(12), 3)
    found = dv.Detections(boxes, np.linspace(0.01, 1, 36), 0, images)
    assert list(findings(dv.GroundTruth(boxes, 0, images), found[images % 2 == 0])) == ["partial-results"]


def test_sizes_taken_for_corners(sound):
    said = findings(sound[0], altered(sound[1], box_format="xyxy"))
    assert list(said) == ["box-format"]
    assert f"(xywh); converted to xyxy, {TRUE_AP}" in said["box-format"]


@pytest.mark.parametrize(
    ("mistake", "code"), [(corners, "truth-box-format"), (fractions, "truth-normalised-boxes")]
)
def test_misread_truth(sound, mistake, code):
    truth, found = sound
    said = findings(altered_truth(truth, boxes=mistake(truth.boxes, image_sizes(truth, truth))), found)
    assert list(said) == [code]
    assert TRUE_AP in said[code]


def test_both_sides_hold_corners(sound):
    truth, found = sound
    said = findings(
        altered_truth(truth, boxes=corners(truth.boxes)), altered(found, boxes=corners(found.boxes))
    )
    assert list(said) == ["truth-box-format"]


def test_fractions_with_no_image_sizes(sound):
    truth, found = sound
    unsized = altered_truth(truth, images=truth.images.ids)
    assert list(findings(unsized, altered(found, boxes=found.boxes / 640))) == ["normalised-boxes"]


def test_some_negative_sizes(sound):
    truth, found = sound
    boxes = found.boxes.copy()
    boxes[::9, 0] += boxes[::9, 2]
    boxes[::9, 2] *= -1
    assert findings(truth, altered(found, boxes=boxes))["negative-sizes"].startswith(f"{len(boxes[::9])} of")
    boxes = np.hstack([found.xyxy[:, 2:], -found.boxes[:, 2:]])
    assert TRUE_AP in findings(truth, altered(found, boxes=boxes))["box-format"]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda ids, known: np.searchsorted(known, ids), "counted from 0"),
        (lambda ids, known: np.searchsorted(known, ids) + 1, "counted from 1"),
        (lambda ids, known: ids + 1, "off by one"),
        (lambda ids, known: ids - 1, "off by one"),
    ],
)
def test_misread_classes(sound, mistake, words):
    truth, found = sound
    said = findings(truth, altered(found, class_ids=mistake(found.class_ids, truth.classes.ids)))
    assert list(said) == ["class-numbering"]
    assert words in said["class-numbering"]
    assert TRUE_AP in said["class-numbering"]


def test_cocos_ids_against_positions(sound):
    truth, found = sound
    labels = np.searchsorted(truth.classes.ids, truth.class_ids)
    said = findings(altered_truth(truth, class_ids=labels, classes=truth.classes.names), found)
    assert TRUE_AP in said["class-numbering"]


def test_classes_in_another_order():
    truth, found = simulated(0)
    said = findings(truth, altered(found, class_ids=np.array([2, 4, 1, 0, 3])[found.class_ids]))
    assert "--names" in said["class-numbering"]


def test_boxes_and_classes_both_misread(sound):
    truth, found = sound
    said = findings(truth, altered(found, boxes=corners(found.boxes), class_ids=found.class_ids - 1))
    assert list(said) == ["box-format", "class-numbering"]
    assert all(TRUE_AP in message for message in said.values())


def test_one_class_under_two_names(sound):
    truth, found = sound
    names = np.array(truth.classes.names)
    labels, guesses = (names[np.searchsorted(truth.classes.ids, each.class_ids)] for each in sound)
    by_name = altered_truth(truth, class_ids=labels, classes=None)
    assert not findings(by_name, altered(found, class_ids=guesses))
    renamed = altered(found, class_ids=np.where(guesses == "person", "human", guesses))
    said = findings(by_name, renamed)["unknown-class-names"]
    assert "('human' on 'person')" in said
    assert TRUE_AP in said


def test_undeclared_classes(sound):
    truth, found = sound
    said = findings(truth, altered(found, class_ids=np.where(found.class_ids == 3, 99, found.class_ids)))
    assert list(said) == ["undeclared-detection-classes"]
    assert "(99)" in said["undeclared-detection-classes"]


@pytest.mark.parametrize("protocol", ["coco", "ultralytics", "voc12"])
@pytest.mark.parametrize("images", [50, 1])
def test_written_twice(sound, images, protocol):
    truth, found = sound
    again = found[np.isin(found.image_ids, truth.images.ids[:images])]
    said = findings(truth, dv.Detections.concatenate([found, again]), protocol=protocol)
    assert list(said) == ["repeated-detections"]
    assert protocol != "coco" or TRUE_AP in said["repeated-detections"]


@pytest.mark.parametrize("chosen", [slice(25), slice(None, None, 3), slice(45)])
def test_results_for_some_images(sound, chosen):
    truth, found = sound
    images = truth.images.ids[chosen]
    part = found[np.isin(found.image_ids, images)]
    assert f"{len(images)} of 50 images" in findings(truth, part)["partial-results"]
    assert not findings(truth, part, images=images)


def test_a_run_cut_short_with_one_object_an_image():
    truth = dv.GroundTruth([[0, 0, 9, 9]] * 60, 0, range(60))
    found = dv.Detections([[0, 0, 9, 9]] * 30, np.linspace(0.01, 1, 30), 0, range(30))
    assert list(findings(truth, found)) == ["partial-results"]


@pytest.mark.parametrize("cut", [0.25, 0.3, 0.37, 0.5, 0.8])
def test_cut_at_a_high_score(sound, cut):
    truth, found = sound
    said = findings(truth, found[found.scores >= cut])
    assert list(said) == ["scores-cut"]
    assert f"{cut:.2f}" in said["scores-cut"]


def test_repeated_rows(sound):
    truth, found = sound
    assert TRUE_AP in findings(truth[np.r_[: len(truth), :30]], found)["repeated-objects"]


@pytest.mark.parametrize("protocol", ["coco", "voc07", "ultralytics"])
@pytest.mark.parametrize(
    "pair",
    [
        "coco2014-100/instances.json coco2014-100/bbox_results.json",
        "coco2017-50/instances.json coco2017-50/results/yolox_nano.json",
        "coco2017-50/instances.json coco2017-50/results/yolov8n_int8.json",
        "yolo-128/data.yaml yolo-128/predictions/labels",
    ],
)
def test_real_results_raise_nothing(data, pair, protocol):
    assert not findings(*(data / path for path in pair.split()), protocol=protocol)


WEAKNESSES = [
    {"recall": 0},
    {"recall": 0.1, "clutter": 0.2},
    {"recall": 0.3, "clutter": 0, "objects": 1},
    {"recall": 0.5, "clutter": 0},
    {"jitter": 0.2},
    {"jitter": 0.5},
    {"confusion": 1},
    {"confusion": 0.7, "classes": 2},
    {"confusion": 0.8, "classes": 80},
    {"recall": 0.2, "jitter": 0.3, "confusion": 0.5, "clutter": 40},
    {"recall": 0, "classes": 1, "objects": 20, "clutter": 30},
]


@pytest.mark.parametrize("weakness", WEAKNESSES, ids=str)
def test_a_merely_weak_model_raises_nothing(weakness):
    for seed, images in itertools.product(range(4), (3, 15, 120)):
        truth, found = simulated(seed, images=images, **weakness)
        assert not len(found) or not len(truth) or not findings(truth, found), (seed, images)


def test_warnings_are_issued_and_can_be_left_out():
    truth, nothing = simulated(0)[0], dv.Detections([], [], [], [])
    with pytest.warns(dv.DetectvalWarning, match="no detections") as caught:
        dv.evaluate(truth, nothing)
    assert (caught[0].message.code, caught[0].filename) == ("no-detections", __file__)
    assert not findings(truth, nothing, diagnose=False)


def test_a_stop_raises_until_it_is_accepted(sound):
    truth, found = sound
    wrong = altered(found, boxes=corners(found.boxes))
    with pytest.raises(dv.Stop, match="--accept box-format") as caught:
        dv.evaluate(truth, wrong)
    assert caught.value.code == "box-format"
    with pytest.warns(dv.DetectvalWarning, match="corners"):
        accepted = dv.evaluate(truth, wrong, accept="box-format")
    assert accepted.metrics == dv.evaluate(truth, wrong, diagnose=False).metrics
    with pytest.raises(dv.InputError, match="not 'box-fromat'"):
        dv.evaluate(truth, wrong, accept="box-fromat")


def test_an_evaluator_goes_on_after_a_stop(sound):
    truth, found = sound
    evaluator, is_early = dv.Evaluator(truth), found.image_ids <= 25
    evaluator.add(found[is_early])
    with pytest.raises(dv.Stop, match="partial-results"):
        evaluator.compute()
    evaluator.add(found[~is_early])
    assert evaluator.compute().metrics["AP"] == pycocotools_eval(*PAIR).stats[0]


def test_objects_of_an_undeclared_class(sound):
    truth, found = sound
    fewer = altered_truth(truth, classes=truth.classes.take(slice(1, None)))
    assert stops(fewer, found) == ["undeclared-truth-classes"]
    assert not stops(fewer, found, classes=[2, 3])


@pytest.mark.parametrize("first", range(5))
def test_cut_results_that_lack_every_fifth_image(data, first):
    truth = dv.io.read_ground_truth(data / "coco2014-100/instances.json")
    found = dv.io.read_detections(data / "coco2014-100/bbox_results.json", truth)
    found = found[found.scores >= 0.25]
    assert "partial-results" not in findings(truth, found)
    lost = np.isin(found.image_ids, truth.images.ids[first::5])
    assert findings(truth, found[~lost])["partial-results"].startswith("stop: ")
