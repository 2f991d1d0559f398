"""However the annotations are cut into batches, they read as `json` reads them, or are declined."""

import json
import random

import pytest

import detectval as dv
from detectval.io._coco_batches import read_in_batches
from tests.support.scanning import mutated

BATCH_SIZES = [1, 50, 200, 10**6]


def annotation(number, **changes):
    box = [number / 7, 2, 3.5, 1e-3 * number]
    fields = {"id": number, "image_id": number % 3, "category_id": 2, "bbox": box, "area": number / 3}
    return fields | {"iscrowd": number % 2, "segmentation": [box, [0, -1.5]]} | changes


def dataset(annotations, **first):
    images = [{"id": number} for number in range(3)]
    return {**first, "annotations": annotations, "images": images, "categories": [{"id": 2}, {"id": 3}]}


def is_read(content, batch_bytes):
    if (decoded := read_in_batches(content, batch_bytes)) is None:
        return False
    numbers, rest = decoded
    expected = json.loads(content.decode(errors="replace"), parse_int=float)
    keys = "bbox", "area", "image_id", "category_id"
    assert [column.tolist() for column in numbers[:4]] == [
        [each[key] for each in expected["annotations"]] for key in keys
    ]
    assert numbers.crowd.tolist() == [each.get("iscrowd", 0) for each in expected["annotations"]]
    assert rest.images == json.loads(content.decode(errors="replace"))["images"]
    return True


@pytest.mark.parametrize("batch_bytes", BATCH_SIZES)
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "extra", [{}, {"note": '}, {"id": 1}'}, {"parts": [annotation(7), annotation(8)]}], ids=str
)
def test_cuts_change_nothing(batch_bytes, indent, extra):
    content = json.dumps(dataset([annotation(number, **extra) for number in range(40)]), indent=indent)
    assert is_read(content.encode(), batch_bytes)


@pytest.mark.parametrize("batch_bytes", BATCH_SIZES)
def test_another_list_of_that_name_is_not_taken_for_the_annotations(batch_bytes):
    real, other = [annotation(1)], [annotation(number) for number in range(10, 30)]
    nested = json.dumps(dataset(real, info={"annotations": other}))
    repeated = json.dumps(dataset(real, earlier=other)).replace("earlier", "annotations")
    assert not is_read(nested.encode(), batch_bytes)
    assert not is_read(repeated.encode(), batch_bytes)


@pytest.mark.parametrize("batch_bytes", BATCH_SIZES)
def test_a_list_inside_a_string_is_not_a_polygon(batch_bytes):
    annotations = [annotation(0, note="at [1, 2]"), *map(annotation, range(1, 9))]
    content = json.dumps(dataset(annotations)).encode()
    assert is_read(content, batch_bytes)
    assert not is_read(content.replace(b"at [1, 2]", b"at [1,\n2]"), batch_bytes)


def test_mutated_files():
    chance = random.Random(0)
    content = json.dumps(dataset([annotation(number) for number in range(6)])).encode()
    accepted = sum(is_read(mutated(content, chance), chance.choice(BATCH_SIZES)) for _ in range(20_000))
    assert accepted > 500


def test_ids_too_large_for_a_float_keep_their_value(tmp_path):
    ids = [2**53, 2**53 + 1]
    content = dataset([annotation(number, image_id=id_) for number, id_ in enumerate(ids)])
    (tmp_path / "truth.json").write_text(json.dumps(content | {"images": [{"id": id_} for id_ in ids]}))
    assert dv.io.read_ground_truth(tmp_path / "truth.json").image_ids.tolist() == ids
