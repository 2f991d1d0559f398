"""The published values of other tools, from the command line, and each rule on a small example."""

import pytest

import detectval as dv
from detectval.detection import compare_protocols

COCO17 = "coco2017-50/instances.json coco2017-50/results"
YOLO = "yolo-128/data.yaml yolo-128/predictions"
VOC_ROWS = "voc-100/detections_xyxy --box-format xyxy --names voc-100/voc.names"
SURVEY = "survey-7/groundtruths survey-7/detections --box-format xywh --iou 0.3"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        # pycocotools' own last digits vary with NumPy's release.
        (f"{COCO17}/yolox_nano.json", {"AP": "0.32362827496916"}),
        (f"{COCO17}/yolov8n_int8.json", {"AP": "0.44790460173626"}),
        (f"{COCO17}/ultralytics_predictions.json", {"AP": "0.4479052641"}),
        (f"{COCO17}/ultralytics_predictions.json --class-ids id", {"AP": "0.103"}),
        (f"{COCO17}/ultralytics_predictions.json --class-ids index+1", {"AP": "0.4479052641"}),
        (
            f"{YOLO}/labels --protocol ultralytics",
            {"AP": "0.4165748", "AP50": "0.5748009", "precision": "0.55204", "recall": "0.55203"},
        ),
        (f"{YOLO}/labels --protocol ultralytics-8.3", {"AP": "0.4186439", "AP50": "0.5761334"}),
        (f"{YOLO}/predictions.json", {"AP": "0.4197452", "AP50": "0.5781259"}),
        (f"voc-100/Annotations {VOC_ROWS} --protocol voc07", {"AP": "0.6075105"}),
        (f"voc-100/Annotations {VOC_ROWS} --protocol voc12", {"AP": "0.6138748"}),
        (f"voc-100/cvat_export.json {VOC_ROWS}", {"AP": "0.3469582"}),
        (f"voc-100/converted.json {VOC_ROWS}", {"AP": "0.3469582"}),
        ("voc-100/cvat_export.json voc-100/detections_as_dataset.json", {"AP": "0.3469582"}),
        ("voc-100/converted.json voc-100/detections_as_dataset.json", {"AP": "0.3469582"}),
        (f"{SURVEY} --protocol voc07", {"AP": "0.268398"}),
        (f"{SURVEY} --protocol voc12", {"AP": "0.245687"}),
    ],
)
def test_published_values(cli, data, monkeypatch, arguments, expected):
    monkeypatch.chdir(data)
    metrics = cli("eval", *arguments.split(), "--json").document["metrics"]
    assert {name: f"{metrics[name]:.{len(value) - 2}f}" for name, value in expected.items()} == expected


@pytest.mark.may_warn("scores-cut")
def test_the_older_ultralytics_rule_inflates_cut_results(data):
    truth = dv.io.read_ground_truth(data / "yolo-128/data.yaml")
    found = dv.io.read_detections(data / "yolo-128/predictions/labels", truth)
    comparison = compare_protocols(truth, found[found.scores >= 0.25])
    # From the matching and AP functions of Ultralytics 8.4, on the same rows.
    assert comparison.metrics["AP_ultralytics"] == pytest.approx(0.3484679500524695, abs=1e-9)
    assert round(comparison.metrics["AP_ultralytics-8.3"], 3) == 0.453
    assert comparison.gaps["ultralytics-8.3"]["interpolation"] > 0.1


def test_the_causes_add_up_to_the_gap(cli, data):
    folder = data / "coco2017-50"
    arguments = ("eval", folder / "instances.json", folder / "results/yolov8n_int8.json", "--protocol", "all")
    document = cli(*arguments, "--json").document
    for name, causes in document["gaps"].items():
        gap = document["protocols"][name]["metrics"]["AP"] - 0.44790460173625996
        assert sum(causes.values()) == pytest.approx(gap, abs=1e-12)
        assert causes["crowds"] < 0
    assert all(
        word in cli(*arguments).stdout for word in ("voc07", "crowds", "detection cap", "interpolation")
    )


BOX, NEIGHBOUR, FAR = [0, 0, 100, 100], [10, 0, 110, 100], [300, 300, 400, 400]


def counts(protocol, truth, boxes):
    found = dv.Detections(boxes, [0.9 - row / 1000 for row in range(len(boxes))], 0, 1)
    point = dv.evaluate(truth, found, protocol=protocol).operating_point(0)
    return point.tp, point.fp, point.fn


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [("coco", (2, 0, 0)), ("ultralytics", (2, 0, 0)), ("ultralytics-8.3", (1, 1, 1)), ("voc12", (1, 1, 1))],
)
def test_whether_the_second_best_object_will_do(protocol, expected):
    assert counts(protocol, dv.GroundTruth([BOX, NEIGHBOUR], 0, 1), [BOX, BOX]) == expected


@pytest.mark.parametrize(("protocol", "expected"), [("voc07", (0, 0, 1)), ("coco", (1, 1, 1))])
def test_difficult_objects(protocol, expected):
    assert counts(protocol, dv.GroundTruth([BOX, FAR], 0, 1, difficult=[1, 0]), [BOX, BOX]) == expected


@pytest.mark.parametrize(("protocol", "expected"), [("coco", (0, 0, 1)), ("ultralytics", (0, 1, 1))])
def test_crowds(protocol, expected):
    assert counts(protocol, dv.GroundTruth([BOX, FAR], 0, 1, crowd=[1, 0]), [[5, 5, 20, 20]]) == expected


@pytest.mark.parametrize(("protocol", "expected"), [("voc12", (1, 0, 0)), ("coco", (0, 1, 1))])
def test_inclusive_pixels(protocol, expected):
    assert counts(protocol, dv.GroundTruth([[0, 0, 9, 9]], 0, 1), [[0, 0, 9, 4]]) == expected


@pytest.mark.parametrize(("protocol", "expected"), [("coco", 51 / 101), ("ultralytics", 0.995)])
@pytest.mark.may_warn("repeated-objects")
def test_repeated_labels(protocol, expected):
    result = dv.evaluate(
        dv.GroundTruth([BOX, BOX], 0, 1), dv.Detections([BOX], [0.9], 0, 1), protocol=protocol
    )
    assert result.metrics["AP"] == pytest.approx(expected)
    assert [notice.code for notice in result.warnings] == ["repeated-objects"]


@pytest.mark.may_warn("repeated-detections")
def test_ultralytics_caps_the_image_and_coco_the_class():
    truth = dv.GroundTruth([BOX], 0, 1)
    found = dv.Detections([FAR] * 300 + [BOX], [0.9] * 300 + [0.1], [1] * 300 + [0], 1)
    assert dv.evaluate(truth, found, protocol="ultralytics").metrics["AP"] == 0
    assert dv.evaluate(truth, found).metrics["AP"] == pytest.approx(1)


def test_voc_ties_keep_the_order_of_the_rows():
    truth, found = dv.GroundTruth([BOX], 0, 2), dv.Detections([BOX, BOX], [0.5, 0.5], 0, [2, 1])
    assert dv.evaluate(truth, found, protocol="voc12").metrics["AP"] == 1
    assert dv.evaluate(truth, found).metrics["AP"] == 0.5
