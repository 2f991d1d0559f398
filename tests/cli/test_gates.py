"""Gates on every class and on counts."""

import pytest

from tests.support.datasets import write

# On 10 images: cat is always found, dog on 5, owl is on one image only, and fox is nowhere.
CLASSES = {"cat": range(10), "dog": range(10), "owl": range(1), "fox": range(0)}


def records(images_by_class):
    return [
        {"image_id": image, "category_id": at, "bbox": [30 * at, 0, 20, 20], "score": 0.9 - image / 100}
        for at, images in enumerate(images_by_class.values(), 1)
        for image in images
    ]


@pytest.fixture
def gate(cli, tmp_path, monkeypatch):
    truth = {
        "images": [{"id": each, "width": 200, "height": 200} for each in range(10)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(CLASSES, 1)],
        "annotations": [each | {"id": at, "area": 400} for at, each in enumerate(records(CLASSES), 1)],
    }
    new = CLASSES | {"dog": range(5), "owl": [], "fox": range(3)}
    write(tmp_path, {"truth.json": truth, "old.json": records(CLASSES), "new.json": records(new)})
    monkeypatch.chdir(tmp_path)

    def check(condition, *files):
        command = ["compare", "--group-by=none"] if len(files) > 1 else ["eval"]
        outcome = cli(*command, "truth.json", *files, "--require", condition, "--json")
        [verdict] = outcome.document["gates"]
        assert outcome.status == (not verdict["passed"])
        return verdict | {"said": outcome.stderr.splitlines()[-1]}

    return check


@pytest.mark.parametrize(
    ("condition", "failed", "classes"),
    [
        ("*.AP>=0.6", {"owl": 0, "dog": 51 / 101}, 3),
        ("*.ap>=0", {}, 3),
        ("*.precision>=0.5", {"owl": None}, 3),
        ("*.FP<=2", {"fox": 3}, 4),
        ("*.FN==0", {"dog": 5, "owl": 1}, 3),
    ],
)
def test_a_star_stands_for_every_class(gate, condition, failed, classes):
    verdict = gate(condition, "new.json")
    assert (verdict["passed"], verdict["classes"]) == (not failed, classes)
    assert verdict["failed"] == pytest.approx(failed)
    assert all(name in verdict["said"] for name in failed) and "cat" not in verdict["said"]


@pytest.mark.parametrize(
    ("condition", "failed"),
    [
        ("*.AP.high>=0", ["dog"]),
        ("B.*.AP.low>=-1", ["owl"]),
        ("*.AP.difference>=0", ["owl", "dog"]),
        ("A.*.recall==1", []),
    ],
)
def test_a_rare_class_is_shown_neither_to_be_worse_nor_to_be_as_good(gate, condition, failed):
    verdict = gate(condition, "old.json", "new.json")
    assert (list(verdict["failed"]), verdict["passed"]) == (failed, not failed)


def test_a_star_with_no_class_to_judge_fails(gate):
    assert not gate("*.AP.high>=0", "old.json", "old.json", "--only-classes=owl")["passed"]


def test_counts(gate):
    assert [gate(f"{name}>=0", "new.json")["value"] for name in ("TP", "FP", "FN", "dog.FN")] == [15, 3, 6, 5]
    assert [gate(f"{name}>=0", "old.json", "new.json")["value"] for name in ("FP.difference", "A.TP")] == [
        3,
        21,
    ]
