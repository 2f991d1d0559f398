import copy
import gc
import io
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from detectval import InputError, compat
from tests.support.drop_in import IOU_TYPES, PYCOCOTOOLS, assert_same_on_both, finished, load, started
from tests.support.shapes import save, scene

ATTRIBUTES = ["dataset", "anns", "imgToAnns", "catToImgs", "imgs", "cats"]


@pytest.mark.parametrize("first", ATTRIBUTES)
@pytest.mark.parametrize("field", ["bbox", "segmentation", "keypoints"])
def test_attributes_whichever_is_touched_first(tmp_path, first, field):
    files = save(tmp_path, *scene(1, [field], images=2))
    assert_same_on_both(
        lambda api: [[getattr(coco, name) for name in (first, *ATTRIBUTES)] for coco in load(api, files)]
    )


@pytest.mark.filterwarnings("ignore:__array__")
def test_methods(files):
    def use(api):
        truth, found = load(api, files)
        answers = [truth.getCatIds(), truth.getCatIds(catNms=["class 2"]), truth.getCatIds(catIds=7)]
        answers += [truth.loadCats(2), truth.loadImgs(truth.getImgIds()), found.getCatIds(supNms=["all"])]
        answers += [truth.getImgIds(catIds=[2]), found.getAnnIds(catIds=5, areaRng=[0, 3000]), truth.info()]
        return [*answers, truth.annToMask(truth.loadAnns(truth.getAnnIds(iscrowd=False))[0])]

    assert_same_on_both(use)


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_scoring_files_builds_nothing_per_annotation(files, iou_type):
    evaluation = started(compat, files, iou_type)
    evaluation.cocoGt.loadCats(evaluation.cocoGt.getCatIds())
    finished(evaluation)
    built = {*vars(evaluation), *vars(evaluation.cocoGt), *vars(evaluation.cocoDt)}
    assert not built & {"dataset", "anns", "imgToAnns", "catToImgs", "evalImgs", "ious", "_gts", "_dts"}


def test_the_index_and_the_dataset_share_their_dicts(files):
    truth, found = load(compat, files)
    for coco in (truth, found):
        image, category = coco.imgs[99], coco.cats[9]
        assert coco.dataset["images"][-1] is image is truth.imgs[99]
        assert coco.dataset["categories"][-1] is category
        first = coco.dataset["annotations"][0]
        assert coco.anns[first["id"]] is first is coco.imgToAnns[first["image_id"]][0]
    assert gc.isenabled()


def test_files_may_go_once_they_are_loaded(tmp_path):
    def use(api):
        files = save(tmp_path, *scene(2))
        evaluation = started(api, files, "segm")
        for path in files:
            path.unlink()
        return finished(evaluation), len(evaluation.cocoDt.anns)

    assert_same_on_both(use)


def test_a_list_of_results_is_completed_in_place_and_stays_the_callers(files):
    def use(api):
        truth, results = api.COCO(files[0]), json.loads(files[1].read_bytes())
        found = truth.loadRes(results)
        assert (type(found), found.dataset["annotations"] is results) == (api.COCO, True)
        for each in results[::2]:
            each["score"] = 1 - each["score"]
        return finished(api.COCOeval(truth, found, "bbox")), results

    assert_same_on_both(use)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_as_an_array(files, dtype):
    results = json.loads(files[1].read_bytes())
    rows = np.array([[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in results], dtype)

    def use(api):
        truth = api.COCO(files[0])
        return finished(api.COCOeval(truth, truth.loadRes(rows), "bbox"))

    assert_same_on_both(use)


def test_captions(tmp_path):
    captions = [{"id": 5, "image_id": 2, "caption": "größe"}]
    files = save(tmp_path, {"images": [{"id": 1}, {"id": 2}], "annotations": captions}, captions)
    assert_same_on_both(lambda api: [coco.dataset for coco in load(api, files)])


@pytest.mark.parametrize(
    ("results", "error"),
    [
        ("[]", IndexError),
        ('[{"image_id": 1234, "category_id": 2, "bbox": [0, 0, 1, 1], "score": 1}]', AssertionError),
        ('[{"image_id": "99", "category_id": 2, "bbox": [0, 0, 1, 1], "score": 1}]', AssertionError),
        ('{"image_id": 99, "category_id": 2, "bbox": [0, 0, 1, 1], "score": 1}', AssertionError),
        ('[{"image_id": 99, "category_id": 2, "bbox": [0, 0, 1, 1]}]', KeyError),
        ('[{"image_id": 99, "category_id": 2, "bbox": [0, 0', json.JSONDecodeError),
    ],
)
@pytest.mark.parametrize("api", [compat, PYCOCOTOOLS])
def test_bad_results_raise_what_pycocotools_raises(files, api, results, error):
    files[1].write_text(results)
    with pytest.raises(error):
        started(api, files).evaluate()


@pytest.mark.parametrize("api", [compat, PYCOCOTOOLS])
def test_bad_truth_raises_what_pycocotools_raises(files, api):
    with pytest.raises(FileNotFoundError):
        api.COCO(files[0].with_name("absent.json"))
    with pytest.raises(AssertionError, match="not supported"):
        api.COCO(files[1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_and_files_saved_on_windows(files, encoding):
    expected = finished(started(PYCOCOTOOLS, files))["stats"]
    for path in files:
        path.write_text(json.dumps(json.loads(path.read_bytes()), indent=1), encoding, newline="\r\n")
    truth = compat.COCO(files[0])
    evaluation = compat.COCOeval(truth, truth.loadRes(files[1]), "bbox")
    np.testing.assert_array_equal(finished(evaluation)["stats"], expected)


@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda coco: pickle.loads(pickle.dumps(coco))])
def test_copies_share_what_they_share_in_pycocotools(files, clone, touched):
    def use(api):
        truth, found = load(api, files)
        if touched:
            truth.getAnnIds()
        twin = clone(truth)
        for each in twin.dataset["annotations"][::2]:
            each["iscrowd"] = 1
        assert twin.imgs[99] is twin.dataset["images"][-1]
        return [finished(api.COCOeval(each, clone(found), "bbox")) for each in (truth, twin)]

    assert_same_on_both(use)


def test_threads_that_touch_at_once_get_one_set_of_dicts(files):
    truth = compat.COCO(files[0])
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(truth.__getattribute__, ["anns", "dataset"] * 8))
    first = answers[1]["annotations"][0]
    assert all(anns[first["id"]] is first for anns in answers[::2])


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_a_list_of_boxes_is_followed_without_an_index(tmp_path, iou_type):
    files = save(tmp_path, *scene(3, ["bbox"]))

    def use(api):
        truth, results = api.COCO(files[0]), json.loads(files[1].read_bytes())
        found = truth.loadRes(results)
        added = [(each["id"], each["area"], each["iscrowd"]) for each in results]
        for each in results[::2]:
            each.update(score=1 - each["score"], area=5)
        kept = [results.pop() for _ in range(3)]
        outcome = finished(api.COCOeval(truth, found, iou_type))
        assert api is PYCOCOTOOLS or "anns" not in vars(found)
        outlines = [each["segmentation"] for each in found.anns.values()] if iou_type == "bbox" else None
        return added, outcome, outlines, len(kept), len(found.dataset["annotations"]), found.imgs, found.cats

    assert_same_on_both(use)


def test_a_pickle_of_loaded_results_keeps_their_dicts_shared(files):
    truth = compat.COCO(files[0])
    found = pickle.loads(pickle.dumps(truth.loadRes(json.loads(files[1].read_bytes()))))
    assert found.anns[1] is found.dataset["annotations"][0]
    assert list(found.cats) == list(truth.cats)


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_a_list_without_boxes_is_completed_as_pycocotools_completes_it(tmp_path, iou_type):
    files, key = save(tmp_path, *scene(2)), {"segm": "segmentation"}.get(iou_type, iou_type)

    def use(api):
        kept = ("image_id", "category_id", "score", key)
        results = [{name: each[name] for name in kept} for each in json.loads(files[1].read_bytes())]
        truth = api.COCO(str(files[0]))
        found = truth.loadRes(results)
        completed = copy.deepcopy(results)
        assert api is PYCOCOTOOLS or "anns" not in vars(found)
        return completed, finished(api.COCOeval(truth, found, iou_type)), list(found.anns)

    assert assert_same_on_both(use)[1]["stats"][0] > 0


class _PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in ("detectval.compat", "collections", "builtins"), module
        return super().find_class(module, name)


@pytest.mark.parametrize("touched", [False, True])
def test_a_pickle_names_nothing_private(files, touched):
    truth, from_file = load(compat, files)
    from_list = truth.loadRes(json.loads(files[1].read_bytes()))
    for each in (truth, from_file, from_list) * touched:
        each.getAnnIds()
    truth, *found = _PublicOnly(io.BytesIO(pickle.dumps([truth, from_file, from_list]))).load()
    expected = finished(started(PYCOCOTOOLS, files))["stats"].tolist()
    assert [finished(compat.COCOeval(truth, each, "bbox"))["stats"].tolist() for each in found] == [
        expected
    ] * 2


def test_a_pickle_of_a_later_release_is_refused():
    with pytest.raises(InputError, match="later release"):
        compat.COCO().__setstate__(compat.COCO().__getstate__() | {"version": 99})
