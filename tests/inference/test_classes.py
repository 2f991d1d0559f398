import json

import pytest

from detectval import Classes, Detections, GroundTruth, InputError
from detectval.errors import suppress_warnings
from detectval.reading._model_classes import map_classes
from tests.support.networks import NAMES, raw_output, write_data_set, write_light_meter, write_network

PETS = Classes([30, 10, 20], names=["Guinea pig", "cat", "dog"])


def truth_of(classes):
    return GroundTruth([[0, 0, 1, 1]] * len(classes), classes.ids, 1, classes=classes)


def mapped(names, count, classes, found=None):
    """Each model class's id in the data set, or None, and the warnings' codes and decisions' answers."""
    with suppress_warnings() as log:
        mapping = map_classes(names, count, truth_of(classes))
    parts = [mapping.apply(Detections([0, 0, 1, 1], [1], number, 0)) for number in found or range(count)]
    ids = [part.class_ids.item() if len(part) else None for part in parts]
    return ids, [notice.code for notice in log.warnings] + [each.answer for each in log.reading]


@pytest.mark.parametrize(
    ("names", "ids", "codes"),
    [
        (["dog", "guinea_pig", "horse", "CAT"], [20, 30, None, 10], ["1"]),
        (["dog", "cat"], [20, 10], ["classes-not-in-model"]),
        (["cat", "dog", "cavy"], [10, 20, 30], ["position"]),
        (["dog", "cat", "cavy"], [20, 10, None], ["classes-not-in-model", "1"]),
        (["Katze", "Hund", "Meerschweinchen"], [10, 20, 30], ["position"]),
        (None, [10, 20, 30], []),
    ],
)
def test_by_name_else_by_position(names, ids, codes):
    assert mapped(names, len(ids), PETS) == (ids, codes)


def test_positions_mean_nothing_if_the_counts_differ():
    with pytest.raises(InputError, match=r"5 classes and the data set 3.*--model-names"):
        map_classes(None, 5, truth_of(PETS))
    with pytest.raises(InputError, match="found class 3"):
        mapped(None, None, PETS, found=[3])


def test_labels_without_a_class_list_keep_the_models_numbers():
    classes = GroundTruth([[0, 0, 1, 1]] * 2, [0, 3], 1).classes
    assert mapped(list("abcde"), 5, classes) == ([0, 1, 2, 3, 4], [])


def test_a_nameless_coco_model_on_some_of_cocos_classes():
    classes = Classes([1, 2], names=["toothbrush", "person"])
    assert mapped(None, 80, classes, found=[0, 1, 79]) == ([2, None, 1], ["coco", "78"])
    with_its_own = Classes([1, 2], names=["forklift", "person"])
    assert mapped(None, 80, with_its_own, found=[0, 1]) == ([2, None], ["classes-not-in-model", "coco", "79"])


def test_a_nameless_coco_model_on_coco_in_any_order(data):
    categories = json.loads((data / "coco2017-50" / "instances.json").read_text())["categories"]
    ids, names = [each["id"] for each in categories], [each["name"] for each in categories]
    assert mapped(None, 80, Classes(ids, names=names)) == (ids, [])
    alphabetical = sorted(names)
    assert mapped(None, 80, Classes(range(80), names=alphabetical))[0] == list(map(alphabetical.index, names))


def test_a_repeated_name_is_ambiguous_unless_the_lists_are_the_same():
    cranes = Classes([1, 2], names=["crane", "crane"])
    assert mapped(["crane", "crane"], 2, cranes) == ([1, 2], [])
    with pytest.raises(InputError, match="'crane'"):
        map_classes(["crane"], 1, truth_of(cranes))


@pytest.mark.parametrize("parent", ["pets", "dog"])
@pytest.mark.parametrize("metadata", [{}, {"names": NAMES}], ids=["nameless", "named"])
def test_a_roboflow_set_runs_in_spite_of_its_empty_parent_class(cli, tmp_path, parent, metadata):
    truth, images = write_data_set(tmp_path)
    content = json.loads(truth.read_text())
    content["categories"] = [{"id": 0, "name": parent, "supercategory": "none"}] + [
        {"id": number, "name": name, "supercategory": parent} for number, name in enumerate(NAMES, 1)
    ]
    content["annotations"] = [each | {"category_id": 2} for each in content["annotations"]]
    truth.write_text(json.dumps(content))
    model = write_light_meter(tmp_path / "model.onnx", **metadata)
    outcome = cli("run", model, truth, "--images", images, "--no-timing", "--no-resume", "--json")
    assert outcome.document["metrics"]["AP"] == pytest.approx(1)


def test_a_model_of_one_class_is_told_of_only_classes(cli, tmp_path):
    truth, images = write_data_set(tmp_path)
    model = write_network(tmp_path / "model.onnx", raw_output("yolov8", 1), names=["dog"])
    arguments = ["run", model, truth, "--images", images, "--no-timing", "--no-resume"]
    assert "--only-classes dog" in cli(*arguments).stderr
    assert "--only-classes" not in cli(*arguments, "--only-classes", "dog").stderr


def test_a_nameless_model_of_one_class_is_paired_by_only_classes(cli, tmp_path):
    truth, images = write_data_set(tmp_path)
    model = write_network(tmp_path / "model.onnx", raw_output("yolov8", 1))
    arguments = ["run", model, truth, "--images", images, "--no-timing", "--no-resume", "--json"]
    assert "--only-classes" in cli(*arguments).stderr
    assert cli(*arguments, "--only-classes", "dog").document["metrics"]["AP"] == pytest.approx(1)
