"""What other libraries hold in memory gives pycocotools' numbers. Their classes are only imitated."""

import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import detectval as dv
from tests.support import shapes
from tests.support.reference import pycocotools_eval, stats_of

DATASET, RESULTS = shapes.scene(3)
for entry in DATASET["images"]:
    entry["file_name"] = f"photo{entry['id']}.jpg"
IMAGE_IDS = [image["id"] for image in DATASET["images"]]
RESULTS = [each for each in RESULTS if each["image_id"] != IMAGE_IDS[0]]  # one image's objects are all missed
CLASS_IDS = [9, 5, 7, 2]  # in the model's order
NAMES = {label: f"class {id_}" for label, id_ in enumerate(CLASS_IDS)}


def assert_as_pycocotools(result, iou_type="bbox", dataset=DATASET, **params):
    expected = pycocotools_eval(dataset, RESULTS, iou_type, **params).stats
    assert stats_of(result.metrics) == pytest.approx(expected.tolist(), abs=1e-9)


def image_dict(records, image_id):
    own = [each for each in records if each["image_id"] == image_id]
    boxes = np.reshape([each["bbox"] for each in own], (-1, 4))
    image = {
        "image_id": image_id,
        "boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        "labels": np.array([each["category_id"] for each in own], int),
        "keypoints": np.reshape([each["keypoints"] for each in own], (-1, 17, 3)),
    }
    if records is not RESULTS:
        return image | {key: [each[key] for each in own] for key in ("area", "iscrowd")}
    masks = np.reshape(
        [shapes.decode(each["segmentation"]) for each in own], (-1, shapes.HEIGHT, shapes.WIDTH)
    )
    return image | {"scores": np.array([each["score"] for each in own]), "masks": masks.astype(bool)}


def as_ultralytics(image_id):
    """Its masks are in the network's frame: here twice the size, with bars above and below."""
    image = image_dict(RESULTS, image_id)
    labels = np.array([CLASS_IDS.index(label) for label in image["labels"]], float)
    masks = np.pad(image["masks"].repeat(2, axis=1).repeat(2, axis=2), [(0, 0), (10, 10), (0, 0)])
    return SimpleNamespace(
        path=f"/elsewhere/photo{image_id}.jpg",
        names=NAMES,
        orig_shape=(shapes.HEIGHT, shapes.WIDTH),
        boxes=SimpleNamespace(xyxy=image["boxes"], conf=image["scores"], cls=labels),
        keypoints=SimpleNamespace(data=image["keypoints"][:, :, :2]),
        masks=SimpleNamespace(data=masks) if len(masks) else None,
        obb=None,
    )


def as_supervision(image_id):
    image = image_dict(RESULTS, image_id)
    return SimpleNamespace(
        xyxy=image["boxes"],
        confidence=image["scores"],
        class_id=np.array([CLASS_IDS.index(label) for label in image["labels"]], int),
        mask=image["masks"] if len(image["masks"]) else None,
        data={"class_name": np.array([f"class {label}" for label in image["labels"]], str)},
    )


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
class TestEvaluate:
    def test_a_dict_and_a_list_which_stay_as_they_were(self, iou_type):
        given = copy.deepcopy((DATASET, RESULTS))
        assert_as_pycocotools(dv.evaluate(*given, iou_type=iou_type), iou_type)
        assert given == (DATASET, RESULTS)

    def test_pycocotools_objects(self, iou_type):
        loaded = pycocotools_eval(DATASET, RESULTS)
        assert_as_pycocotools(dv.evaluate(loaded.cocoGt, loaded.cocoDt, iou_type=iou_type), iou_type)

    def test_ultralytics_results(self, iou_type):
        result = dv.evaluate(DATASET, list(map(as_ultralytics, IMAGE_IDS)), iou_type=iou_type)
        expected = pycocotools_eval(DATASET, RESULTS, iou_type).stats[:3]  # sizes go by the shapes here
        assert stats_of(result.metrics)[:3] == pytest.approx(expected.tolist(), abs=1e-9)


def test_a_data_frame():
    import pandas

    assert_as_pycocotools(
        dv.evaluate(DATASET, pandas.DataFrame(RESULTS).drop(columns=["segmentation", "keypoints"]))
    )


FEEDS = {
    "a list of dicts": lambda id_: [image_dict(RESULTS, id_)],
    "one dict": lambda id_: image_dict(RESULTS, id_),
    "a map by id": lambda id_: {id_: image_dict(RESULTS, id_)},
    "a map by file name": lambda id_: {f"photo{id_}.jpg": as_supervision(id_)},
    "one Results": as_ultralytics,
    "a stream of Results": lambda id_: (each for each in [as_ultralytics(id_)]),
    "COCO's results": lambda id_: [each for each in RESULTS if each["image_id"] == id_],
}


@pytest.mark.parametrize("feed", FEEDS)
def test_an_evaluator_with_a_truth_file(tmp_path, feed):
    evaluator = dv.Evaluator(shapes.save(tmp_path, DATASET, [])[0])
    for image_id in IMAGE_IDS:
        evaluator.add(FEEDS[feed](image_id))
    (tmp_path / "gt.json").unlink()
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    assert_as_pycocotools(result)
    assert "images-not-seen" not in dict(result.warnings)


@pytest.mark.may_warn("images-not-seen")
def test_images_that_never_came_are_not_scored():
    evaluator = dv.Evaluator(DATASET)
    evaluator.add([image_dict(RESULTS, id_) for id_ in IMAGE_IDS[:4]])
    result = evaluator.compute()
    assert_as_pycocotools(result, imgIds=IMAGE_IDS[:4])
    assert dict(result.warnings)["images-not-seen"].startswith("3 of")


def test_hugging_face_targets():
    dataset = DATASET | {
        "annotations": [each | {"area": np.prod(each["bbox"][2:])} for each in DATASET["annotations"]]
    }
    evaluator = dv.Evaluator()
    for image_id in IMAGE_IDS:
        image = image_dict(DATASET["annotations"], image_id)
        starts, ends = np.hsplit(image["boxes"] / ([shapes.WIDTH, shapes.HEIGHT] * 2), 2)
        target = {
            "image_id": np.array([image_id]),
            "class_labels": image["labels"],
            "boxes": np.hstack([(starts + ends) / 2, ends - starts]),
            "iscrowd": image["iscrowd"],
            "area": np.multiply(image["area"], 16),  # at the network's scale
            "orig_size": np.array([shapes.HEIGHT, shapes.WIDTH]),
        }
        evaluator.update([target], [image_dict(RESULTS, image_id)])
    assert_as_pycocotools(evaluator.compute(), dataset=dataset)


def test_keypoints_without_visibility_are_all_labelled():
    dataset, evaluator = copy.deepcopy(DATASET), dv.Evaluator(iou_type="keypoints")
    for each in dataset["annotations"]:
        each["keypoints"][2::3], each["num_keypoints"] = [2] * 17, 17
    for image_id in IMAGE_IDS:
        sides = [image_dict(records, image_id) for records in (dataset["annotations"], RESULTS)]
        evaluator.update(*([side | {"keypoints": side["keypoints"][:, :, :2]}] for side in sides))
    expected = pycocotools_eval(dataset, RESULTS, "keypoints").stats[0]
    assert evaluator.compute().metrics["AP"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32", "bfloat16"])
def test_only_the_runs_of_masks_leave_torch(dtype):
    import torch

    taken_out = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            if function.__name__ in ("cpu", "numpy", "__array__", "tolist", "__dlpack__"):
                taken_out.append(arguments[0].numel())
            return function(*arguments, **options or {})

    evaluator = dv.Evaluator(DATASET, iou_type="segm")
    images = [image_dict(RESULTS, id_) for id_ in IMAGE_IDS]
    images = [
        each | {"masks": torch.from_numpy(each["masks"][:, None]).to(getattr(torch, dtype))}
        for each in images
    ]
    with Watch():
        evaluator.add(images)
    assert 0 < max(taken_out) < shapes.HEIGHT * shapes.WIDTH / 4
    assert evaluator.compute().metrics["AP"] == pycocotools_eval(DATASET, RESULTS, "segm").stats[0]


NONSENSE = [
    object(),
    3.5,
    -1,
    True,
    "nonsense",
    b"\0",
    [object()],
    [[1], [2, 3]],
    {"a": None},
    {1},
    np.eye(3),
    len,
]
OPTIONS = list(dv.evaluate.__kwdefaults__)


def calls_with(value):
    truth, found = dv.GroundTruth([[0, 0, 9, 9]], 0, 1), dv.Detections([[0, 0, 9, 9]], [0.9], 0, 1)
    result, target = dv.evaluate(truth, found), {"boxes": [[0, 0, 9, 9]], "labels": [0]}
    prediction = target | {"scores": [0.9], "image_id": 1}
    yield "truth", lambda: dv.evaluate(value, found)
    yield "detections", lambda: dv.evaluate(truth, value)
    yield "compared", lambda: dv.detection.compare_protocols(truth, value)
    yield "flattened", lambda: dv.detection.flatten(value)
    yield "known truth", lambda: dv.Evaluator(value)
    yield "merged", lambda: dv.Evaluator().merge(value)
    yield "targets", lambda: dv.Evaluator().update(value, [prediction])
    yield "predictions", lambda: dv.Evaluator().update([target], value)
    yield "predictions alone", lambda: dv.Evaluator(truth).add(value)
    yield "one image", lambda: dv.Evaluator(truth).add({1: value})
    yield "class", lambda: result.pr_curve(value)
    yield "score", lambda: result.operating_point(value)
    for name in ("iou_threshold", "area"):
        yield name, lambda name=name: result.operating_point(**{name: value})
    for name in OPTIONS:
        yield name, lambda name=name: dv.evaluate(truth, found, **{name: value})
    for name in [*OPTIONS, "class_names", "box_format"]:
        yield f"Evaluator's {name}", lambda name=name: dv.Evaluator(**{name: value}).compute()
    for iou_type, key in [("bbox", key) for key in prediction] + [
        ("segm", "masks"),
        ("keypoints", "keypoints"),
        ("obb", "corners"),
    ]:
        image = prediction | {key: value}
        yield key, lambda image=image, name=iou_type: dv.Evaluator(truth[:0], iou_type=name).add([image])


@pytest.mark.parametrize("value", NONSENSE, ids=lambda value: type(value).__name__)
@pytest.mark.may_warn("no-detections", "no-objects")
def test_a_wrong_argument_never_gets_another_error_than_ours(value):
    refused, crashed = set(), {}
    for name, call in calls_with(value):
        try:
            call()
        except dv.InputError:
            refused.add(name)
        except Exception as error:
            crashed[name] = repr(error)
    assert not crashed
    assert refused >= {
        "truth",
        "detections",
        "merged",
        "targets",
        "predictions",
        "protocol",
        "iou_type",
        "boxes",
    }


def test_each_way_to_feed_an_evaluator_points_to_the_other():
    with pytest.raises(dv.InputError, match=r"call add\(predictions\)"):
        dv.Evaluator(DATASET).update([], [])
    with pytest.raises(dv.InputError, match=r"call update\(targets, predictions\)"):
        dv.Evaluator().add([])
