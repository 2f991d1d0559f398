"""The keys of `flatten`, against the rules of MLflow, which W&B and TensorBoard accept too."""

import posixpath
import re

import pytest

import detectval as dv

NAMES = ["helmet (worn)", "helmet [worn]", "helmet_worn", "tv/monitor", "tv", "..", "🚗", "🚕", "a\nb"]
NAMES += ["x" * 300, "x" * 301, "traffic light", "猫", "t-shirt v1.2"]


@pytest.fixture(scope="module")
def flat():
    """Class k has k + 1 objects, of which one is found."""
    classes = [each for each in range(len(NAMES)) for _ in range(each + 1)]
    boxes = [[20 * place, 0, 20 * place + 9, 9] for place in range(len(classes))]
    firsts = [boxes[classes.index(each)] for each in range(len(NAMES))]
    found = dv.Detections(firsts, [0.9] * len(NAMES), range(len(NAMES)), 1)
    result = dv.evaluate(dv.GroundTruth(boxes, classes, 1, classes=NAMES), found, diagnose=False)
    return dv.detection.flatten(result, prefix="val/", per_class=True)


def test_every_class_has_a_key_of_its_own_that_mlflow_takes(flat):
    keys = [key for key in flat if key.startswith("val/class_AP/")]
    assert len(keys) == len(NAMES) and {key.count("/") for key in keys} == {2}
    for key in keys:
        assert re.fullmatch(r"[/\w.\- ]{1,250}", key) and posixpath.normpath(key) == key


def test_names_that_fit_keep_their_keys_and_values(flat):
    assert {f"val/class_AP/{name}" for name in NAMES[-3:]} <= set(flat)
    helmets = [flat[f"val/class_AP/helmet_worn{end}"] for end in ("_2", "_3", "")]
    assert helmets == pytest.approx([1, 51 / 101, 34 / 101])


def test_a_metrics_name_is_made_fit_too():
    result = dv.ranking.evaluate([[1, 0], [1, 0]], [[0.9, 0.5], [0.7, 0.2]], k=[1])
    assert dv.detection.flatten(result)["precision_1"] == 1
