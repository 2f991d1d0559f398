import copy
import json
import math
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks

import detectval as dv
from tests.support.diagnosis import answers
from tests.support.epochs import NAMES, as_columns, as_dicts, epoch, fed, oracle, without
from tests.support.reference import COCO_KEYS, assert_same_arrays, pycocotools_eval, stats_of

PAIRS = epoch()
BOX = [[0, 0, 10, 10]]
TARGET = {"boxes": BOX, "labels": [1], "image_id": 5000}
FOUND = {"boxes": BOX, "labels": [1], "scores": [0.5]}
STREAM_CODES = {"repeated-images", "image-id-reused", "identical-images"}


@pytest.fixture(scope="module")
def reference():
    return oracle(PAIRS)


def assert_exact(result, reference):
    assert stats_of(result.metrics) == reference.stats.tolist()
    assert_same_arrays(result, reference)


def assert_identical(one, other):
    assert one.to_dict() == other.to_dict()
    for name in ("precision", "recall", "scores"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


def codes(result):
    return [notice.code for notice in result.warnings if notice.code in STREAM_CODES]


def dealt_out(pairs, rng, forms, **options):
    """The images shuffled, dealt to some evaluators that take a trip through pickle, and merged."""
    pairs, ranks = rng.sample(pairs, len(pairs)), rng.randint(1, 4)
    shards = [
        fed(pairs[rank::ranks], rng.randint(1, 9), rng.choice(forms), **options) for rank in range(ranks)
    ]
    return dv.Evaluator(**options).merge(*pickle.loads(pickle.dumps(shards)))


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_any_sharding_and_order_gives_the_bits_of_pycocotools(seed):
    pairs = epoch(seed)
    result = dealt_out(pairs, random.Random(seed), [as_dicts, as_columns]).compute()
    assert_exact(result, oracle(pairs))
    assert codes(result) == []


def test_the_epoch_has_ties_that_the_order_of_images_decides(reference):
    renumbered = [(target | {"image_id": place}, found) for place, (target, found) in enumerate(PAIRS)]
    assert oracle(renumbered).stats[0] != reference.stats[0]


@pytest.mark.parametrize("protocol", ["coco", "voc07", "voc12", "ultralytics", "ultralytics-8.3"])
def test_every_protocol_scores_as_evaluate_does_on_rows_in_order_of_image(protocol):
    in_order = sorted(PAIRS, key=lambda pair: pair[0]["image_id"])
    images = [target["image_id"] for target, _ in PAIRS]
    one_shot = dv.evaluate(*as_columns(in_order, images=images), protocol=protocol)
    assert_identical(dealt_out(PAIRS, random.Random(1), [as_dicts], protocol=protocol).compute(), one_shot)


def test_options_reach_the_result():
    options = {"iou_thresholds": [0.3, 0.6], "max_detections": [1, 2, 3], "class_names": NAMES}
    result = fed(PAIRS, classes=iter(["cat", "dog"]), **options).compute()
    assert_same_arrays(result, oracle(PAIRS, iouThrs=np.array([0.3, 0.6]), maxDets=[1, 2, 3], catIds=[0, 1]))
    assert list(result.per_class) == ["cat", "dog"]


@pytest.mark.parametrize("protocol", ["coco", "voc12"])
@pytest.mark.parametrize("seed", range(5))
def test_without_ids_the_order_still_has_no_effect(protocol, seed):
    pairs = without(PAIRS, "image_id")
    one_shot = fed(pairs, len(pairs), protocol=protocol).compute()
    assert_identical(dealt_out(pairs, random.Random(seed), [as_dicts], protocol=protocol).compute(), one_shot)


def test_without_ids_and_without_ties_the_result_is_that_of_pycocotools():
    rng = np.random.default_rng(0)
    pairs = [(target, found | {"scores": rng.random(len(found["scores"]))}) for target, found in PAIRS]
    result = fed(without(pairs, "image_id")).compute()
    assert stats_of(result.metrics) == oracle(pairs).stats.tolist()
    assert result.to_dict()["counts"]["images"] == len(pairs)
    assert codes(result) == []


@pytest.mark.may_warn("identical-images")
def test_without_ids_an_image_that_comes_twice_counts_twice_with_a_warning():
    with pytest.warns(dv.DetectvalWarning, match="2 of 26 images repeat .* image_id"):
        result = fed(without([*PAIRS, *PAIRS[1:3]], "image_id")).compute()
    assert len(result.truth) == sum(len(target["labels"]) for target, _ in [*PAIRS, *PAIRS[1:3]])
    assert codes(result) == ["identical-images"]


@pytest.mark.parametrize(("form", "batch_size"), [(as_dicts, 4), (as_dicts, 100), (as_columns, 4)])
def test_padding_counts_once(reference, form, batch_size):
    result = fed([*PAIRS, *PAIRS[1:3]], batch_size, form).compute()
    assert_exact(result, reference)
    assert answers(result)["repeated-images"] == ("counted-once", "evidence")


def test_of_copies_that_differ_the_same_one_is_kept_in_any_order():
    pairs = [*PAIRS, *((target, found | {"boxes": found["boxes"] + 3}) for target, found in PAIRS[:9])]
    results = [dealt_out(pairs, random.Random(seed), [as_dicts]).compute() for seed in range(4)]
    for result in results[1:]:
        assert_identical(result, results[0])
    assert len(results[0].detections) == sum(len(found["labels"]) for _, found in PAIRS)


def test_ids_that_start_again_in_each_batch_are_named_as_the_cause():
    pairs = [(target | {"image_id": place % 4}, found) for place, (target, found) in enumerate(PAIRS)]
    with pytest.raises(dv.Stop, match="image-id-reused"):
        fed(pairs).compute()


@pytest.mark.parametrize("whole_truth_each_time", [False, True])
def test_slices_of_a_data_set_keep_all_that_is_known_of_its_images(reference, whole_truth_each_time):
    ids = sorted(target["image_id"] for target, _ in PAIRS)
    listed = dv.Images(
        ids, file_names=[f"{id_}.jpg" for id_ in ids], sizes=[(id_, 9) for id_ in ids], fields={"rank": ids}
    )
    truth, found = as_columns(PAIRS, images=listed, classes=NAMES)
    evaluator = dv.Evaluator()
    for chunk in np.array_split(ids[::-1], 5):
        part = truth if whole_truth_each_time else truth[np.isin(truth.image_ids, chunk)]
        evaluator.update(part, found[np.isin(found.image_ids, chunk)])
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    assert_exact(result, reference)
    assert ("repeated-images" in answers(result)) == whole_truth_each_time
    images = result.truth.images
    assert (images.file_names, images.fields) == (listed.file_names, listed.fields)
    assert images.sizes.tolist() == listed.sizes.tolist()
    assert list(result.per_class) == NAMES


def test_ids_may_be_text_or_wrapped_in_an_array(reference):
    for spell in (lambda id_: f"img-{id_:04}", lambda id_: np.array([id_]), np.int32):
        pairs = [(target | {"image_id": spell(target["image_id"])}, found) for target, found in PAIRS]
        assert_exact(fed(pairs).compute(), reference)


def test_batches_with_and_without_declared_classes_lose_no_class(reference):
    evaluator = fed(PAIRS[1:])
    evaluator.update(*as_columns(PAIRS[:1], classes={1: "dog"}))
    result = evaluator.compute()
    assert_exact(result, reference)
    assert list(result.per_class) == ["0", "dog", "2"]


def test_one_class_under_two_names_is_refused():
    evaluator = fed(PAIRS[:4], form=lambda pairs: as_columns(pairs, classes=NAMES))
    with pytest.raises(dv.InputError, match="class 0 is 'größe' here, but was 'cat'"):
        evaluator.update(*as_columns(PAIRS[4:], classes=NAMES[::-1]))


def test_images_of_one_batch_may_differ_in_keys_and_types():
    big = 2**24 + 1  # float32 cannot hold it
    evaluator = dv.Evaluator()
    evaluator.update(
        [
            {"boxes": np.array(BOX, np.float16), "labels": np.array([big]), "area": [5000], "iscrowd": [0]},
            {"boxes": BOX, "labels": np.array([2], np.float32)},
            {"boxes": [], "labels": []},
        ],
        [FOUND | {"labels": [big]}, {"boxes": np.zeros((0, 4)), "labels": [], "scores": []}, FOUND],
    )
    result = evaluator.compute()
    assert result.classes.ids.tolist() == [1, 2, big]
    assert (result.metrics["APm"], result.metrics["APs"]) == pytest.approx((1, 0))


def test_box_format_and_detections_for_each_image(reference):
    def as_xywh(image):
        return image | {"boxes": image["boxes"] - np.pad(image["boxes"][:, :2], ((0, 0), (2, 0)))}

    assert_exact(fed([tuple(map(as_xywh, pair)) for pair in PAIRS], box_format="xywh").compute(), reference)
    pairs = [
        (target, dv.Detections(each["boxes"], each["scores"], each["labels"], 0)) for target, each in PAIRS
    ]
    assert_exact(fed(pairs).compute(), reference)


def test_buffers_can_be_reused_after_an_update(reference):
    pairs = copy.deepcopy(PAIRS)
    evaluator = fed(pairs, batch_size=1)
    for image in (image for pair in pairs for image in pair):
        for values in image.values():
            if isinstance(values, np.ndarray):
                values[...] = 0
    assert_exact(evaluator.compute(), reference)


@pytest.mark.parametrize(
    ("truth", "found", "message"),
    [
        ([FOUND], [TARGET], "truth comes first.*torchmetrics"),
        (*as_columns(PAIRS)[::-1], "truth comes first.*not Detections and GroundTruth"),
        (TARGET, FOUND, "two lists"),
        ([TARGET], [], "truth for 1 images and detections for 0"),
        ([TARGET], [np.zeros((1, 6))], "one dict for each image, not ndarray"),
        ([TARGET], [{"boxes": BOX, "labels": [1]}], "in the detections, the key 'scores' is missing"),
        ([TARGET, TARGET], [FOUND, FOUND | {"scores": [math.nan]}], "image 1 of the batch.*scores.*finite"),
        ([TARGET | {"boxes": [[0, 0, 1, 1, 1]]}], [FOUND], r"in the truth, boxes must have shape \(N, 4\)"),
        ([TARGET | {"labels": [0.5]}], [FOUND], "whole number"),
        ([TARGET | {"labels": 1}], [FOUND], "labels must have one entry for each box"),
        ([TARGET | {"labels": [3]}], [FOUND], "label 3, which class_names lacks"),
        ([TARGET | {"image_id": [1, 2]}], [FOUND], "image_id must be one id"),
        ([TARGET], [FOUND | {"image_id": 6}], "image_id 5000 and the detections have 6"),
        ([{"boxes": BOX, "labels": [1]}], [FOUND], "only some of the images have ids"),
        ([TARGET, {"boxes": BOX, "labels": [1]}], [FOUND, FOUND], "only some of the images have ids"),
        # The totals agree, so only a count for each image shows the fault.
        (
            [TARGET, TARGET],
            [FOUND | {"scores": [0.5, 0.5]}, FOUND | {"scores": []}],
            "image 0 .* scores has 2 entries for 1 labels",
        ),
        (dv.GroundTruth(BOX, 1, 1, images=[1]), dv.Detections(BOX, [1], 1, 2), "ground truth does not have"),
    ],
)
def test_a_rejected_update_names_the_cause_and_changes_nothing(truth, found, message):
    evaluator = fed(PAIRS, class_names=NAMES)
    before = pickle.dumps(evaluator)
    with pytest.raises(dv.InputError, match=message):
        evaluator.update(truth, found)
    assert pickle.dumps(evaluator) == before


@pytest.mark.parametrize(
    "options",
    [
        {"protocol": "cocoa"},
        {"max_detection_thresholds": [1, 10, 100]},
        {"box_format": "ltrb"},
        {"class_names": "cat"},
        {"class_names": []},
        {"score_threshold": math.nan},
        {"threads": 0},
    ],
)
def test_bad_options_are_refused_before_the_epoch(options):
    with pytest.raises(dv.InputError):
        dv.Evaluator(**options)


def test_merge_adds_to_the_first_and_leaves_the_other_alone(reference):
    first, second = fed(PAIRS[:10], threads=1), fed(PAIRS[10:], max_detections=100)
    assert first.merge(second) is first
    assert repr(second) == "Evaluator(coco, bbox: 14 images added)"
    second.reset()
    assert_exact(first.compute(), reference)


@pytest.mark.parametrize(
    "options", [{"max_detections": 300}, {"class_names": NAMES}, {"classes": [1]}, {"iou_type": "keypoints"}]
)
def test_a_rejected_merge_names_the_option_and_changes_nothing(options):
    evaluator = fed(PAIRS[:10])
    with pytest.raises(dv.InputError, match=f"differ in .*{next(iter(options))}"):
        evaluator.merge(fed(PAIRS[10:]), dv.Evaluator(**options))
    assert "10 images" in repr(evaluator)


@pytest.mark.may_warn("no-detections", "no-objects")
def test_compute_can_come_midway_and_reset_starts_afresh(reference):
    evaluator = fed(PAIRS[:10])
    twin, early = copy.copy(evaluator), evaluator.compute()
    evaluator.update(*as_dicts(PAIRS[10:]))
    assert_exact(evaluator.compute(), reference)
    for result in (early, twin.compute()):
        assert_exact(result, oracle(PAIRS[:10]))
    evaluator.reset()
    evaluator.update([], [])
    assert all(map(math.isnan, evaluator.compute().metrics.values()))
    evaluator.update([{"boxes": BOX, "labels": [1]}], [{"boxes": [], "labels": [], "scores": []}])
    assert evaluator.compute().metrics["AP"] == 0


@pytest.mark.may_warn("no-detections", "no-objects")
def test_threads_can_update_and_compute_at_once(reference):
    evaluator = dv.Evaluator()

    def add(pair):
        evaluator.update(*as_dicts([pair]))
        evaluator.compute()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, PAIRS))
    assert_exact(evaluator.compute(), reference)


FORKING = """
import os, signal, threading, time
from detectval.detection._streaming import evaluator as _evaluator
from tests.support.epochs import as_dicts, epoch, fed

pairs = epoch()
expected, evaluator, busy = fed(pairs).compute().metrics, fed(pairs[:10]), threading.Event()

def stall_in_an_update():
    with _evaluator._changing:
        busy.set()
        time.sleep(0.1)

threading.Thread(target=stall_in_an_update).start()
busy.wait()
if not (child := os.fork()):
    signal.alarm(60)
    evaluator.update(*as_dicts(pairs[10:]))
    os._exit(evaluator.compute().metrics != expected)
assert os.waitpid(child, 0)[1] == 0
"""


def test_a_fork_during_an_update_leaves_the_child_a_working_evaluator(request):
    subprocess.run([sys.executable, "-c", FORKING], cwd=request.config.rootpath, check=True, timeout=120)


def test_results_flatten_to_plain_floats(reference):
    result = fed(PAIRS, class_names=NAMES).compute()
    assert dv.detection.flatten(result) == dict(zip(COCO_KEYS, reference.stats, strict=True))
    flat = dv.detection.flatten(result, prefix="val/", per_class=True)
    assert list(flat) == [f"val/{key}" for key in (*COCO_KEYS, *(f"class_AP/{name}" for name in NAMES))]
    assert {type(value) for value in flat.values()} == {float}
    assert flat["val/class_AP/dog"] == pytest.approx(reference.eval["precision"][:, :, 1, 0, -1].mean())


def shapes_epoch():
    """The epoch with a triangle and three keypoints in each box, and both as pycocotools takes them."""
    down, across = np.mgrid[:350, :360]
    objects, results, pairs = [], [], copy.deepcopy(PAIRS[:12])
    for target, prediction in pairs:
        for image, records in ((target, objects), (prediction, results)):
            left, top, right, bottom = image["boxes"].astype(float).T[..., None, None]
            image["masks"] = (
                (across >= left) & (down >= top) & (across + down < right + top) & (down < bottom)
            )
            points = image["boxes"][:, [[0, 1], [2, 1], [2, 3]]]
            image["keypoints"] = np.pad(points, ((0, 0), (0, 0), (0, 1)), constant_values=2)
            for row, mask in enumerate(image["masks"]):
                record = {"image_id": target["image_id"], "category_id": int(image["labels"][row])}
                record["segmentation"] = coco_masks.encode(np.asfortranarray(mask, np.uint8))
                record["keypoints"] = image["keypoints"][row].ravel().tolist()
                if image is prediction:
                    records.append(record | {"score": float(image["scores"][row])})
                else:
                    record |= {"id": len(records) + 1, "bbox": [0, 0, 0, 0], "num_keypoints": 3}
                    records.append(record | {key: image[key][row].item() for key in ("area", "iscrowd")})
    images = [{"id": target["image_id"], "width": 360, "height": 350} for target, _ in pairs]
    return (
        pairs,
        {"images": images, "annotations": objects, "categories": [{"id": n} for n in range(3)]},
        results,
    )


@pytest.mark.parametrize("as_mask_rcnn", [False, True])
def test_masks_in_dicts(as_mask_rcnn):
    pairs, dataset, results = shapes_epoch()
    for target, prediction in pairs:
        if as_mask_rcnn:
            prediction["masks"] = np.where(prediction["masks"], 0.6, 0.4).astype(np.float32)[:, None]
        else:
            del target["boxes"], prediction["boxes"]
    result = dealt_out(pairs, random.Random(0), [as_dicts], iou_type="segm").compute()
    assert_exact(result, pycocotools_eval(dataset, results, "segm"))


def test_keypoints_in_dicts():
    pairs, dataset, results = shapes_epoch()
    sigmas = np.array([0.05, 0.07, 0.1])
    for record in results:
        del record["segmentation"]
    result = dealt_out(pairs, random.Random(0), [as_dicts], iou_type="keypoints", keypoint_sigmas=sigmas)
    assert_exact(result.compute(), pycocotools_eval(dataset, results, "keypoints", kpt_oks_sigmas=sigmas))


@pytest.mark.parametrize(
    ("iou_type", "shapes", "message"),
    [
        ("segm", {}, "'masks' is missing"),
        ("segm", {"masks": np.full((1, 4, 4), 3.5)}, "not logits"),
        ("segm", {"masks": [{"size": [4, 4], "counts": "1"}]}, "damaged"),
        ("keypoints", {"keypoints": np.ones((1, 5, 3))}, "5 keypoints each, but there are 17 sigmas"),
    ],
)
def test_bad_shapes_are_refused_at_once(iou_type, shapes, message):
    with pytest.raises(dv.InputError, match=message):
        dv.Evaluator(iou_type=iou_type).update([TARGET | shapes], [FOUND | shapes])


@pytest.mark.parametrize(("iou_type", "name"), [("bbox", "bbox_results.json"), ("segm", "segm_results.json")])
def test_real_results_in_batches(data, iou_type, name):
    paths = data / "coco2014-100" / "instances.json", data / "coco2014-100" / name
    truth = dv.io.read_ground_truth(paths[0], iou_type=iou_type)
    found = dv.io.read_detections(paths[1], truth, iou_type=iou_type)
    evaluator = dv.Evaluator(iou_type=iou_type)
    for ids in np.array_split(np.random.default_rng(0).permutation(truth.images.ids), 7):
        evaluator.update(truth[np.isin(truth.image_ids, ids)], found[np.isin(found.image_ids, ids)])
    result = evaluator.compute()
    assert_exact(result, pycocotools_eval(*paths, iou_type))
    assert json.dumps(result.to_dict()) == json.dumps(dv.evaluate(truth, found, iou_type=iou_type).to_dict())


def as_tensors(pairs):
    import torch

    return [
        tuple({key: torch.as_tensor(value) for key, value in each.items()} for each in pair) for pair in pairs
    ]


@pytest.mark.frameworks
def test_tensors_of_any_kind(reference):
    import torch

    pairs = as_tensors(PAIRS)
    for place, (target, prediction) in enumerate(pairs):
        target["image_id"] = target["image_id"].reshape(1)
        prediction["scores"] = prediction["scores"].to(torch.bfloat16).requires_grad_()
        prediction["boxes"] = prediction["boxes"].to(torch.float16 if place == 1 else torch.float32)
        if not len(target["labels"]):
            target["boxes"] = target["labels"] = torch.tensor([])
    assert_exact(fed(pairs).compute(), reference)


def test_boxes_that_know_their_format_are_believed():
    class CentredBoxes(np.ndarray):
        class format:  # as on torchvision's BoundingBoxes
            name = "CXCYWH"

    evaluator = dv.Evaluator()
    evaluator.update([TARGET | {"boxes": np.array([[5, 5, 10, 10]]).view(CentredBoxes)}, TARGET], [FOUND] * 2)
    assert evaluator.compute().truth.boxes.tolist() == BOX
    assert "repeated-images" in answers(evaluator.compute())


@pytest.mark.frameworks
def test_beside_forked_data_loader_workers(reference):
    from torch.utils.data import DataLoader

    evaluator = dv.Evaluator()
    loader = DataLoader(
        as_tensors(PAIRS), 5, num_workers=2, collate_fn=as_dicts, multiprocessing_context="fork", timeout=60
    )
    for _ in range(2):  # the second epoch's workers are forked after the kernels have run
        evaluator.reset()
        for targets, predictions in loader:
            evaluator.update(targets, predictions)
        assert_exact(evaluator.compute(), reference)
