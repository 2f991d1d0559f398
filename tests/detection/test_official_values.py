"""What the official tools give on the reference data, for the shapes and benchmarks beyond COCO's boxes."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import detectval as dv
from detectval._shapes import masks
from detectval.detection._evaluation import match_table, score

OFFICIAL, FLOAT32 = 1e-6, 1e-4
LVIS_KEYS = "AP AP50 AP75 APs APm APl APr APc APf AR ARs ARm ARl"
COCO_KEYS = "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl"
FIXED_KEYS, PEAK_KEYS = "AP APr APc APf", "AP AP50 precision recall"

OF_READING = ("class-ids-inferred", "images-without-labels")  # which are true of these sets
LVIS_BOXES = "lvis-100/instances.json lvis-100/bbox_results.json"
LVIS_MASKS = "lvis-100/instances.json lvis-100/segm_results.json --iou-type segm"
DOTA = "rotated-40/labelTxt rotated-40/task1"
OBB = "rotated-40/data.yaml rotated-40/predictions/labels --iou-type obb"
SEG = "yolo-seg-100/data.yaml yolo-seg-100/predictions"
POSE = "yolo-pose-50/data.yaml yolo-pose-50/predictions/labels"
EVEN_SIGMAS = ",".join([str(1 / 17)] * 17)
PEOPLE = "coco2017-50/person_keypoints.json yolo-pose-50/predictions"
OPEN_IMAGES = "openimages-150/boxes.csv openimages-150/predictions.csv --protocol openimages"
LABELS, HIERARCHY = (
    "--image-labels openimages-150/image_labels.csv",
    "--hierarchy openimages-150/hierarchy.json",
)
BOUNDARY = "coco2014-100/instances.json coco2014-100/segm_results.json --iou-type boundary"

# The arguments of `eval`, the metrics, their values, and the warnings that are due.
ROWS = [
    (
        f"{LVIS_BOXES} --protocol lvis",
        LVIS_KEYS,
        ".4614973 .6390881 .5301969 .5121023 .4677719 .5454316 .7 .4855029 .4554679 .5580174 .5858309 "
        ".5358101 .5701116",
        "",
    ),
    (f"{LVIS_BOXES} --protocol lvis-fixed", FIXED_KEYS, ".4681835 .7 .4855029 .4634577", ""),
    (f"{LVIS_BOXES} --protocol lvis-fixed --max-dets 20", "AP", ".4593785", ""),
    (
        f"{LVIS_MASKS} --protocol lvis",
        LVIS_KEYS,
        ".3487811 .5682720 .3516279 .3604034 .3689009 .4344968 .7 .4060237 .3357716 .4362438 .4429896 "
        ".4308111 .4558604",
        "",
    ),
    (f"{LVIS_MASKS} --protocol lvis-fixed", FIXED_KEYS, ".3549351 .7 .4060237 .3431256", ""),
    (f"{LVIS_MASKS} --protocol lvis-fixed --max-dets 20", "AP", ".3476346", ""),
    (LVIS_BOXES, "AP", ".4614973", ""),
    (f"{LVIS_BOXES} --protocol coco", "AP", ".3958011", ""),
    ("lvis-100/instances.json lvis-100/segm_results.json", "AP", ".3487811", ""),
    ("rotated-40/data.yaml rotated-40/predictions/labels --protocol ultralytics", "AP", ".5358335", ""),
    (f"{SEG}/labels", "AP", ".3946466", ""),
    (f"{SEG}/predictions.json", "AP_segm", ".3732864", ""),
    (f"{DOTA} --protocol dota", "AP", ".7217191", ""),
    (f"{DOTA} --protocol voc12 --iou-type obb", "AP", ".7223547", ""),
    (f"{DOTA} --protocol dota --iou 0.75", "AP", ".3094899", ""),
    (f"{OBB} --protocol ultralytics", PEAK_KEYS, ".5358335 .7803038 .6177204 .8559026", ""),
    (
        f"{SEG}/labels --iou-type segm --protocol ultralytics",
        PEAK_KEYS,
        ".3923968 .587026 .5518231 .6982279",
        "",
    ),
    (f"{SEG}/labels --iou-type bbox --protocol ultralytics", "AP AP50", ".4789028 .6112492", ""),
    (f"{SEG}/labels --iou-type segm", "AP AP50 AP75", ".3946466 .5893731 .4380786", ""),
    (f"{SEG}/predictions.json --iou-type segm", "AP AP50 AP75", ".3732864 .5699323 .3970993", ""),
    (
        f"{POSE} --iou-type keypoints --protocol ultralytics",
        PEAK_KEYS,
        ".5523126 .8568951 .7841187 .8913043",
        "",
    ),
    (f"{POSE} --protocol ultralytics", "AP AP50 AP_keypoints", ".6661709 .8568951 .5523126", ""),
    (
        f"{POSE} --iou-type keypoints --protocol ultralytics --keypoint-sigmas {EVEN_SIGMAS}",
        "AP",
        ".4600629",
        "",
    ),
    (f"{POSE} --iou-type keypoints", "AP AP50 AP75", ".5520556 .8533615 .6189108", ""),
    (f"{PEOPLE}/labels --iou-type keypoints", "AP AP50 AP75", ".5954767 .8944389 .6269489", ""),
    (f"{PEOPLE}/predictions.json --iou-type keypoints", "AP AP50 AP75", ".5954767 .8944389 .6269489", ""),
    (f"{OPEN_IMAGES} {LABELS} {HIERARCHY}", "AP", ".5490748", ""),
    (f"{OPEN_IMAGES} {LABELS} --accept no-hierarchy", "AP", ".5776725", "no-hierarchy"),
    (
        BOUNDARY,
        COCO_KEYS,
        ".2263940 .3775011 .2255798 .3873740 .2723674 .0755438 .1872255 .3126523 .3140431 .4694499 .3405435 "
        ".1038704",
        "",
    ),
]


@pytest.fixture
def evaluated(cli, data, monkeypatch):
    monkeypatch.chdir(data)
    return lambda arguments: cli("eval", *arguments.split(), "--json")


@pytest.mark.parametrize(("arguments", "keys", "values", "codes"), ROWS, ids=[row[0][:120] for row in ROWS])
def test_from_the_command_line(evaluated, arguments, keys, values, codes):
    outcome = evaluated(arguments)
    assert outcome.status == 0, outcome.stderr
    metrics = [outcome.document["metrics"][key] for key in keys.split()]
    tolerance = FLOAT32 if "ultralytics" in arguments else OFFICIAL
    assert metrics == pytest.approx(list(map(float, values.split())), abs=tolerance)
    assert [code for code in outcome.warning_codes if code not in OF_READING] == codes.split()


def test_lvis_lists_its_metrics_in_its_own_order(evaluated):
    assert list(evaluated(f"{LVIS_BOXES} --protocol lvis").document["metrics"]) == LVIS_KEYS.split()


def test_probiou_against_true_iou(evaluated, cli, tmp_path):
    document = evaluated(f"{OBB} --protocol all").document
    true_iou = document["protocols"]["ultralytics-true-iou"]["metrics"]
    assert [true_iou["AP"], true_iou["AP50"]] == pytest.approx([0.3528087, 0.7262133], abs=FLOAT32)
    assert document["gaps"]["ultralytics"]["similarity"] == pytest.approx(0.5358335 - 0.3528087, abs=FLOAT32)

    shown = cli("eval", *OBB.split(), "--protocol", "all", "--html", tmp_path / "obb.html")
    for text in (shown.stdout, (tmp_path / "obb.html").read_text("utf-8")):
        assert all(word in text for word in ("ProbIoU", "0.536", "0.353"))


def test_boundaries_as_thin_as_cityscapes_has_them(evaluated, monkeypatch):
    monkeypatch.setattr(masks, "_BOUNDARY_SHARE", 0.005)
    metrics = evaluated(BOUNDARY).document["metrics"]
    assert [metrics["AP"], metrics["AP50"]] == pytest.approx([0.1229330, 0.2426654], abs=OFFICIAL)


@pytest.fixture(scope="module")
def folder(data):
    return data / "openimages-150"


@pytest.fixture(scope="module")
def challenge(folder):
    files = {"hierarchy": folder / "hierarchy.json", "image_labels": folder / "image_labels.csv"}
    return dv.evaluate(folder / "boxes.csv", folder / "predictions.csv", protocol="openimages", **files)


def with_weightless_groups(result):
    table = match_table(result)
    return score(table.scope, replace(table.rules, crowds="region")).metrics["AP"]


def test_open_images_classes(challenge):
    person, car, animal = (challenge.per_class[id_].ap for id_ in ("/m/01g317", "/m/0k4j", "/m/0jbk"))
    assert [person, car, animal] == pytest.approx([0.5409705, 0.7557745, 0.4281245], abs=OFFICIAL)
    assert sum(each.objects > 0 for each in challenge.per_class.values()) == 251


def test_open_images_predictions_that_name_the_parents_too(challenge, folder):
    ancestors = {}

    def visit(node, above):
        ancestors.setdefault(node["LabelName"], set()).update(above)
        for child in node.get("Subcategory", ()):
            visit(child, [*above, node["LabelName"]])

    for top in json.loads((folder / "hierarchy.json").read_bytes())["Subcategory"]:
        visit(top, [])
    found = challenge.detections
    pairs = [
        (row, name) for row, own in enumerate(found.class_ids.tolist()) for name in {own, *ancestors[own]}
    ]
    rows, names = map(np.array, zip(*pairs, strict=True))
    expanded = dv.Detections(found.xyxy[rows], found.scores[rows], names, found.image_ids[rows])
    result = dv.evaluate(challenge.truth, expanded, protocol="openimages", diagnose=False)
    assert result.metrics["AP"] == pytest.approx(0.5548763, abs=OFFICIAL)


def test_open_images_groups_of_no_weight(challenge):
    assert with_weightless_groups(challenge) == pytest.approx(0.5097776, abs=OFFICIAL)


def test_open_images_older_metric_without_image_labels(challenge):
    table = match_table(challenge)
    rules = replace(table.rules, protocol="voc12", crowds="region")  # which drops no detection
    assert score(table.scope, rules).metrics["AP"] == pytest.approx(0.4327713, abs=OFFICIAL)


def test_open_images_batch_by_batch(challenge, folder):
    files = {"hierarchy": folder / "hierarchy.json", "image_labels": folder / "image_labels.csv"}
    evaluator, found = (
        dv.Evaluator(folder / "boxes.csv", protocol="openimages", **files),
        challenge.detections,
    )
    for some in np.array_split(np.unique(found.image_ids), 4):
        evaluator.add(found[np.isin(found.image_ids, some)])
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    assert (result.metrics["AP"], result.warnings) == (pytest.approx(0.5490748, abs=OFFICIAL), ())
