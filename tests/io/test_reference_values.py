"""Each pairing of formats in the public data, against the value that other tools give."""

import pytest

YOLO, VOC, COCO = "yolo-128/", "voc-100/", "coco2017-50/"
VOC_ROWS = f"{VOC}detections_xyxy --box-format xyxy --names {VOC}voc.names"
SURVEY = "survey-7/groundtruths survey-7/detections --box-format xywh --iou 0.3"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            f"{COCO}instances.json {COCO}results/ultralytics_predictions.json --class-ids index+1",
            0.4479053,
        ),
        (f"{YOLO}data.yaml {YOLO}predictions/labels --protocol ultralytics", 0.4165748),
        (f"{YOLO}labels/val2017 {YOLO}predictions --protocol ultralytics-8.3", 0.4186439),
        (f"{YOLO}data.yaml {YOLO}predictions/predictions.json", 0.4197452),
        (f"{YOLO}data.yaml {YOLO}predictions/predictions.json --class-ids index+1", 0.4197452),
        (f"{VOC}Annotations {VOC_ROWS} --protocol voc07", 0.6075105),
        (f"{VOC}Annotations {VOC_ROWS} --protocol voc12", 0.6138748),
        (f"{VOC}cvat_export.json {VOC_ROWS}", 0.3469582),
        (f"{VOC}converted.json {VOC_ROWS}", 0.3469582),
        (f"{VOC}cvat_export.json {VOC}detections_as_dataset.json", 0.3469582),
        (f"{VOC}converted.json {VOC}detections_as_dataset.json", 0.3469582),
        (f"{SURVEY} --protocol voc07", 0.268398),
        (f"{SURVEY} --protocol voc12", 0.245687),
    ],
)
def test_reference_value(cli, data, monkeypatch, arguments, expected):
    monkeypatch.chdir(data)
    outcome = cli("eval", *arguments.split(), "--json")
    assert outcome.document["metrics"]["AP"] == pytest.approx(expected, abs=5e-7)


def test_ultralytics_results_need_no_flag_against_coco(cli, data):
    outcome = cli(
        "eval", data / COCO / "instances.json", data / COCO / "results/ultralytics_predictions.json", "--json"
    )
    assert outcome.document["metrics"]["AP"] == pytest.approx(0.4479052641)


def test_a_list_of_names_beside_the_detections_is_found(cli, data):
    outcome = cli("eval", data / VOC / "converted.json", data / VOC / "detections_xyxy", "--json")
    assert outcome.document["metrics"]["AP"] == pytest.approx(0.3469582, abs=5e-7)


def test_that_list_also_names_the_classes_for_voc_files(cli, data):
    outcome = cli(
        "eval", data / VOC / "Annotations", data / VOC / "detections_xyxy", "--protocol", "voc12", "--json"
    )
    assert outcome.document["metrics"]["AP"] == pytest.approx(0.6138748, abs=5e-7)
