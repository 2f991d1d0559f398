"""The audit finds the faults that were planted, and no others."""

import json
import math

import cv2
import numpy as np
import pytest

import detectval as dv
from detectval import demo
from detectval.analysis import audit
from detectval.analysis._leaks import find_leaks
from detectval.analysis._suspects import find_suspects
from tests.support.spoiling import EDITS, edited, ranking_quality

ROW = "0 0.5 0.5 0.2 0.2\n"


def photo(seed):
    """Return blotches of every size, as in a photo."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(side, side, 3)), (400, 320), interpolation=2) for side in (3, 6, 12, 24)
    ]
    return (128 + 30 * sum(layers)).clip(0, 255).astype(np.uint8)


def write_set(folder, files, yaml="train: images/train\nval: images/val\n"):
    """Write a YOLO set. Each of `files` maps a path below images/ to pixels, or to pixels and rows."""
    for name, content in files.items():
        pixels, rows = content if isinstance(content, tuple) else (content, ROW)
        image, label = folder / "images" / name, (folder / "labels" / name).with_suffix(".txt")
        for path in (image, label):
            path.parent.mkdir(parents=True, exist_ok=True)
        if pixels is not None:
            image.write_bytes(pixels if isinstance(pixels, bytes) else cv2.imencode(image.suffix, pixels)[1])
        label.write_text(rows)
    (folder / "data.yaml").write_text(yaml + "names: [cat, dog, bird]\n")
    return folder / "data.yaml"


def pairs_of(result):
    return {(each.file.stem, each.other.stem) for each in result.leaks}


def test_every_kind_of_copy_is_found_and_nothing_else(tmp_path):
    rng, files = np.random.default_rng(0), {"val/alone.jpg": photo(50), "train/single.png": photo(51)}
    for seed, name in enumerate(EDITS):
        files |= {
            f"val/{name}.jpg": edited(photo(seed), [name], rng),
            f"train/{name}-source.png": photo(seed),
        }
    files["train/twin.jpg"] = np.ascontiguousarray(photo(51).transpose(1, 0, 2))
    result = audit(write_set(tmp_path, files))
    assert pairs_of(result) == {(name, f"{name}-source") for name in EDITS} | {("single", "twin")}
    assert (result.metrics["leaked_images"], result.metrics["repeated_images"]) == (len(EDITS), 1)
    assert [(each.split, each.other_split) for each in result.leaks[-2:]] == [
        ("val", "train"),
        ("train", "train"),
    ]


def test_blank_images_horizons_and_objects_on_a_plain_ground_do_not_match(tmp_path):
    rng, files = np.random.default_rng(0), {}
    for number in range(6):
        horizon, ground = photo(number) // 8, np.full((320, 400, 3), 255, np.uint8)
        horizon[:160] += 200
        outline = cv2.ellipse(
            np.zeros((320, 400), np.uint8), (200, 160), (120 + number, 90), 0, 0, 360, 1, -1
        )
        kinds = {
            "blank": ground,
            "grain": rng.normal(90, 2, ground.shape).astype(np.uint8),
            "ramp": (ground * np.linspace(0.2, 1, 400)[:, None]).astype(np.uint8),
            "horizon": horizon,
            "product": np.where(outline[..., None], photo(10 + number), ground),
        }
        files |= {f"{('val', 'train')[number % 2]}/{kind}{number}.jpg": each for kind, each in kinds.items()}
    result = audit(write_set(tmp_path, files))
    assert (result.leaks, result.flat_images, result.metrics["leaked_images"]) == ((), 18, 0)


def test_neighbouring_frames_are_a_leak_though_much_has_moved(tmp_path):
    def frame(time):
        pixels = np.roll(photo(0), 8 * time, axis=1)
        pixels[60:260, 40 + 40 * time : 170 + 40 * time] = photo(1)[:200, :130]
        return pixels

    files = {"train/clip_9.jpg": frame(0), "val/clip_10.jpg": frame(1), "val/clip_11.jpg": photo(2)}
    assert pairs_of(audit(write_set(tmp_path, files))) == {("clip_10", "clip_9")}


def test_a_search_in_many_pieces_finds_every_copy(monkeypatch):
    from detectval.analysis import _thumbnails

    monkeypatch.setattr(_thumbnails, "_STORED_AT_ONCE", 16)
    originals = [cv2.resize(photo(seed)[..., 0], (32, 32), interpolation=cv2.INTER_AREA) for seed in range(5)]
    noise = np.random.default_rng(0).integers(0, 256, (200, 32, 32), np.uint8)
    thumbnails = np.array(
        [*originals, *noise, *(np.rot90(each, turns) for turns, each in enumerate(originals))]
    )
    for splits in (np.zeros(210, int), np.arange(210) % 2):
        assert set(_thumbnails.find_copies(thumbnails, splits)) == {(row, 205 + row) for row in range(5)}


@pytest.mark.may_warn("labels-without-images", "image-sizes-unknown")
def test_faults_of_images_and_boxes(tmp_path):
    cut_off = cv2.imencode(".jpg", photo(9))[1].tobytes()[:3000]
    files = {
        "val/fine.jpg": (photo(0), "0 0.1 0.1 0.2 0.2\n1 0.5 0.5 1 1\n"),
        "train/twice.jpg": (photo(1), ROW * 2 + "2 0.5 0.5 0.2 0.2\n"),
        "train/thin.jpg": (photo(2), "0 0.5 0.5 0 0.2\n"),
        "train/outside.jpg": (photo(3), "0 0.95 0.5 0.2 0.2\n"),
        "train/cut.jpg": cut_off,
        "train/text.png": b"no picture",
        "train/gone.jpg": None,
    }
    result = audit(write_set(tmp_path, files))
    assert {(each.kind, each.split, each.image_id) for each in result.faults} == {
        ("repeated_box", "train", "twice"),
        ("empty_box", "train", "thin"),
        ("out_of_frame_box", "train", "outside"),
        ("broken_image", "train", "cut"),
        ("broken_image", "train", "text"),
        ("missing_image", "train", "gone"),
    }
    assert result.absent_classes == {"val": ("bird",), "train": ("dog",)}
    assert (result.metrics["broken_images"], result.metrics["absent_classes"]) == (2, 2)


def test_the_command_shows_ap_without_the_leaked_images_and_changes_nothing(cli, tmp_path):
    files = {"val/seen.jpg": photo(0), "val/new.jpg": photo(1), "train/old.jpg": photo(0)}
    truth = write_set(tmp_path / "set", files)
    (tmp_path / "found").mkdir()
    (tmp_path / "found/seen.txt").write_text(ROW.strip() + " 0.9\n")
    (tmp_path / "found/new.txt").write_text("0 0.1 0.1 0.1 0.1 0.5\n")
    before = {path: path.read_bytes() for path in (tmp_path / "set").rglob("*.*")}
    outputs = ("--html", tmp_path / "audit.html", "--csv", tmp_path / "audit.csv")
    outcome = cli("audit", truth, tmp_path / "found", "--json", "--require", "leaked_images==0", *outputs)
    metrics, (leak,) = outcome.document["metrics"], outcome.document["leaks"]
    assert (outcome.status, metrics["AP"], metrics["AP_without_leaks"]) == (1, pytest.approx(51 / 101), 0)
    assert (leak["file"], leak["other"]) == tuple(
        str(truth.parent / "images" / name) for name in ("val/seen.jpg", "train/old.jpg")
    )
    assert (leak["split"], leak["other_split"], leak["similarity"]) == ("val", "train", pytest.approx(1))
    assert "a copy of 1 of the 2 images of val" in (tmp_path / "audit.html").read_text("utf-8")
    assert before == {path: path.read_bytes() for path in (tmp_path / "set").rglob("*.*")}


def test_the_splits_of_a_coco_folder_are_searched_in_their_own_images(cli, tmp_path):
    (tmp_path / "annotations").mkdir()
    for split, seeds in (("train2017", (0, 1)), ("val2017", (2, 0))):
        write_set(
            tmp_path / "far",
            {f"{split}/{name}.jpg": photo(seed) for name, seed in zip("ab", seeds, strict=True)},
        )
        images = [{"id": row, "file_name": f"{name}.jpg"} for row, name in enumerate("ab")]
        dataset = {"images": images, "annotations": [], "categories": []}
        (tmp_path / f"annotations/instances_{split}.json").write_text(json.dumps(dataset))
    result = audit(tmp_path / "annotations", images=tmp_path / "far/images/val2017")
    assert (list(result.splits), pairs_of(result)) == (["val2017", "train2017"], {("b", "a")})
    unseen = cli("audit", tmp_path / "annotations", "--json", "--require", "leaked_images==0")
    assert (unseen.status, unseen.document["metrics"]["leaked_images"]) == (1, None)
    assert "images-not-searched" in unseen.warning_codes


@pytest.mark.may_warn("split-unread")
def test_leaks_are_undefined_if_the_training_split_cannot_be_read(tmp_path):
    result = audit(write_set(tmp_path, {"val/a.jpg": photo(0), "train/b.jpg": (photo(0), "0 0.5 x\n")}))
    assert math.isnan(result.metrics["leaked_images"])
    assert [each.code for each in result.warnings] == ["split-unread"]


@pytest.mark.parametrize(
    ("yaml", "train", "flags", "expected"),
    [
        ("train: images/train\nval: images/val\n", 1, (), "split val:"),
        ("train: images/train\nval: images/val\n", 1, ("--split", "train"), "split train (training images):"),
        ("train: images/train\nval: images/val\n", 0, (), "split val (training images):"),
        ("train: images/val\nval: ./images/val/\n", 1, (), "split val (training images):"),
        ("train: images\nval: images/val\n", 1, (), "split val (training images):"),
        ("train: nowhere\nval: images/val\n", 1, (), "split val:"),
    ],
)
def test_eval_names_the_split_and_says_if_it_was_trained_on(cli, tmp_path, yaml, train, flags, expected):
    truth = write_set(tmp_path / "set", {"val/a.jpg": photo(0), "train/a.jpg": photo(train)}, yaml)
    (tmp_path / "a.txt").write_text(ROW.strip() + " 0.9\n")
    assert expected in cli("eval", truth, tmp_path / "a.txt", *flags).stdout.splitlines()[0]


def test_a_file_that_is_named_for_training_says_so(tmp_path):
    for name, expected in (("instances_train2017", ["train2017"]), ("instances_val2017", []), ("trains", [])):
        (path := tmp_path / f"{name}.json").write_text('{"images": [], "annotations": [], "categories": []}')
        reading = dv.io.read_ground_truth(path).reading
        assert [each.answer for each in reading if each.question == "training-images"] == expected


def test_a_split_that_is_the_training_folder_leaks_wholly_even_if_blank(tmp_path):
    files = {"val/a.png": np.zeros((9, 9), np.uint8), "val/b.png": np.zeros((9, 9), np.uint8)}
    assert pairs_of(audit(write_set(tmp_path, files, "train: images/val\nval: images/val\n"))) == {
        ("a", "a"),
        ("b", "b"),
    }


def test_a_model_is_run_and_progress_reaches_its_total(tmp_path):
    files, steps = demo.write(tmp_path, scenes=4), []
    result = audit(files.truth, files.model, progress=lambda *step: steps.append(step))
    assert (result.metrics["AP"] > 0.5, result.leaks, steps[-1]) == (True, (), (8, 8))
    assert steps == sorted(steps)


def scenes(count=60):
    """Return the rows of a truth with a cat and a dog on each image, and detections that are a little off."""
    rng = np.random.default_rng(0)
    boxes = np.tile([[20.0, 20, 100, 100], [200, 20, 100, 100]], (count, 1))
    labels = {"boxes": boxes, "class_ids": np.tile([0, 1], count), "image_ids": np.arange(count).repeat(2)}
    found = labels | {
        "boxes": boxes + rng.normal(0, 2, boxes.shape),
        "scores": rng.uniform(0.7, 0.95, 2 * count),
    }
    return {name: each.copy() for name, each in labels.items()}, dv.Detections(**found, box_format="xywh")


def scored(labels, found, kept=slice(None)):
    rows = {name: each[kept] for name, each in labels.items()}
    truth = dv.GroundTruth(**rows, box_format="xywh", classes=["cat", "dog"], images=range(60))
    return dv.evaluate(truth, found, diagnose=False)


@pytest.mark.parametrize("scale", [1, 100])
def test_each_kind_of_wrong_label_is_listed_once_with_its_fix(scale):
    labels, found = scenes()
    found = found.replace_unchecked(scores=found.scores * scale)
    labels["class_ids"][2], labels["boxes"][4] = 1, [55, 30, 100, 100]
    kept = np.r_[1:120, 7]  # the first is left out, and the last is moved to where nothing is
    labels = {name: each[kept] for name, each in labels.items()}
    labels["boxes"][-1] = [200, 300, 100, 100]
    suspects = find_suspects([scored(labels, found)])
    assert {
        (
            each.image_id,
            each.kind,
            each.object_row,
            each.class_name,
            each.proposed_class_name,
            each.proposed_box,
        )
        for each in suspects
    } == {
        (0, "missing", None, "cat", "cat", tuple(found.boxes[0])),
        (1, "wrong_class", 1, "dog", "cat", (20, 20, 100, 100)),
        (2, "misplaced", 3, "cat", "cat", tuple(found.boxes[4])),
        (3, "spurious", 119, "dog", None, None),
    }
    assert [each.suspicion for each in suspects] == sorted(
        (each.suspicion for each in suspects), reverse=True
    )
    assert len(suspects) == 4


def test_a_class_that_the_model_often_invents_is_less_suspect():
    labels, found = scenes()
    invented = dv.Detections([[20, 300, 120, 400]] * 30, [0.9] * 30, 1, range(30, 60))
    found = dv.Detections.concatenate(
        [found[2:], invented, found[:2].replace_unchecked(scores=np.full(2, 0.9))]
    )
    suspects = find_suspects([scored(labels, found, slice(2, None))])
    assert (suspects[0].image_id, suspects[0].class_name) == (0, "cat")
    assert suspects[0].suspicion > 2 * suspects[1].suspicion
    listed = dv.analysis.missing_labels(scored(labels, found, slice(2, None)), limit=1)
    assert (listed.total, listed.suspects[0].box.name) == (32, "cat")


def test_a_label_that_two_models_doubt_ranks_above_one_that_only_one_does():
    labels, found = scenes()
    kept = np.r_[1, 3:120]  # the cats of the first two images lack their labels
    for blind, agreed in ((0, 1), (2, 0)):
        models = found, found[np.arange(120) != blind]
        suspects = find_suspects([scored(labels, each, kept) for each in models])
        assert [each.image_id for each in suspects] == [agreed, 1 - agreed]


def test_nothing_to_compare_gives_no_suspects():
    labels, found = scenes()
    assert find_suspects([]) == find_suspects([scored(labels, found[:0])]) == ()
    assert find_suspects([scored(labels, found[:0], slice(0))]) == ()
    assert find_leaks({"val": scored(labels, found).truth}) == ()


@pytest.mark.parametrize("model", ["yolox_nano", "yolov8n_int8"])
def test_spoiled_labels_are_ranked_better_than_by_the_simple_rule(data, model):
    dataset = json.loads((data / "coco2017-50/instances.json").read_bytes())
    for each in dataset["annotations"]:
        del each["segmentation"]
    found = dv.io.read_detections(
        data / f"coco2017-50/results/{model}.json", dv.io.read_ground_truth(dataset)
    )
    ours, rule = ranking_quality(dataset, [found], range(15))
    assert ours >= rule + 0.06


def test_distinct_real_photos_are_no_copies(data):
    truths = {
        name: dv.io.read_ground_truth(data / name)
        for name in ("yolo-128/data.yaml", "coco2017-50/instances.json")
    }
    shared = set.intersection(*(set(each.images.ids.tolist()) for each in truths.values()))
    assert [(each.image_id, each.other_image_id) for each in find_leaks(truths)] == [
        (each, each) for each in shared
    ]
