import itertools
import json
import os
import random
import subprocess
import sys
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detectval.formats.coco.records import SCHEMA
from tests.conftest import ROOT
from tests.support.scanning import BOX_KEYS, SEEDS, assert_same_as_json, check_any_bytes, mutated, scan_bytes

BLOCK_SIZES = [20, 150, 1 << 20]
numbers = (
    st.floats(-1e12, 1e12).filter(lambda x: x == 0 or abs(x) > 1e-250)
    | st.integers(-(2**53), 2**53)
    | st.builds(round, st.floats(0, 2000), st.integers(0, 6))
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
labels = st.sampled_from(
    [st.integers(-(2**70), 2**70), st.text(), st.sampled_from(["a", "b", "ab", "a" * 8, "a" * 9, 7])]
)
counts = st.lists(st.integers(0, 10**6), min_size=1, max_size=6)
masks = st.lists(st.lists(numbers, min_size=1, max_size=8), max_size=3) | st.fixed_dictionaries(
    {"size": st.lists(st.integers(0, 999), min_size=2, max_size=2), "counts": counts | st.text("0\\O[o")},
    optional={"bbox": values},
)


@st.composite
def files(draw):
    required = {"image_id": draw(labels), "category_id": draw(labels)}
    optional = dict.fromkeys(["image_ids", "bbo", "scores", "size", "\u989c", ""], values) | {
        "bbox": st.lists(numbers, max_size=5),
        "score": numbers | st.none(),
        "iscrowd": st.booleans() | st.integers(0, 1),
        "keypoints": st.lists(numbers, max_size=9),
        "segmentation": masks,
        "attributes": st.fixed_dictionaries({}, optional={"rotation": numbers, "id": values}) | st.text(),
    }
    records = draw(st.lists(st.fixed_dictionaries(required, optional=optional), min_size=1, max_size=5))
    content = [dict(draw(st.permutations(list(record.items())))) for record in records]
    if draw(st.booleans()):
        content = dict(draw(st.permutations([("annotations", content), ("images", content), ("info", {})])))
    space = st.text(" \t\r\n", max_size=2)
    text = json.dumps(
        content,
        separators=(f"{draw(space)},{draw(space)}", f"{draw(space)}:{draw(space)}"),
        indent=draw(st.none() | space),
        ensure_ascii=draw(st.booleans()),
    )
    return f"{draw(space)}{text}{draw(space)}".encode()


@settings(max_examples=150)
@given(files(), st.sampled_from(BLOCK_SIZES), st.integers(1, 3))
def test_reads_what_json_reads(content, block_bytes, threads):
    assert_same_as_json(scan_bytes(content, block_bytes=block_bytes, threads=threads), content)
    assert check_any_bytes(content, BOX_KEYS, block_bytes=block_bytes, threads=threads)


def scores_of(literals):
    document = scan_bytes(holding(literals))
    return document and document.annotations.numbers("score").tolist()


def holding(literals):
    record = '{{"image_id":1,"category_id":1,"bbox":[0,0,0,0],"score":{}}}'
    return f"[{','.join(map(record.format, literals))}]".encode()


def test_floats_are_correctly_rounded():
    generator = np.random.default_rng(0)
    doubles = generator.random(20_000) * 10.0 ** generator.integers(-250, 14, 20_000)
    singles = (generator.random(20_000) * 640).astype(np.float32)
    literals = [
        *map(repr, doubles.tolist() + singles.tolist()),
        *(f"{-value:.18E}" for value in doubles * 1e250 + 1e30),
        *(f"{value:.30f}" for value in singles),
        "1.9999999999999999999",
        "0.000000000000000000000000000001",
        "0e999",
    ]
    assert scores_of(literals) == list(map(float, literals))


@given(st.floats(1e-200, 1e200), st.sampled_from([17, 19, 20, 25, 800]))
def test_near_ties_are_right_or_declined(value, digits):
    with localcontext() as context:
        context.prec = digits
        tie = Decimal(value).fma(Decimal("0.5"), Decimal(np.nextafter(value, np.inf) / 2))
    assert scores_of([tie]) in (None, [float(tie)])


@pytest.mark.parametrize(
    "literal", ["01", "1.", ".5", "-", "1e", "1e+", "+1", "0x1", "NaN", "1e999", '"1"', "1 2"]
)
def test_declines_what_is_no_finite_json_number(literal):
    assert scan_bytes(holding([literal])) is None


@pytest.mark.parametrize("content", SEEDS)
def test_declines_every_truncation(content):
    assert check_any_bytes(content)
    assert not any(check_any_bytes(content[:end], block_bytes=40) for end in range(len(content)))


def test_an_escaped_key_is_not_taken_for_an_unknown_one():
    assert scan_bytes(holding(['0.5,"sc\\u006fre":0.9'])) is None


@pytest.mark.parametrize("lead", ["", "1234", "12345.6"])
@pytest.mark.parametrize("key", ["keypoints", "skipped"])
def test_every_short_spelling_is_read_or_declined_as_json_does(lead, key):
    for symbols in itertools.product("01.-, e", repeat=4):
        content = f'[{{"id":1}},{{"{key}":[{lead}{"".join(symbols)}]}}]'.encode()
        if not check_any_bytes(content, ["keypoints"]):
            with pytest.raises(ValueError, match=r"Expecting|range"):
                json.loads(content, parse_float=in_range)


def in_range(literal):
    if not (float(literal.partition("e")[0]) == 0 or 1e-270 < abs(float(literal)) < 1e270):
        raise ValueError("out of range")


@pytest.mark.parametrize("member", ['"score":0.9', '"segmentation":{"size":[1,1],"size":[1,2],"counts":"1"}'])
def test_a_repeated_key_is_declined(member):
    assert scan_bytes(holding([f"0.5,{member}"])) is None


@pytest.mark.parametrize("block_bytes", BLOCK_SIZES)
@pytest.mark.parametrize("extra", [{"note": '}, {"id": 1}'}, {"parts": [{"id": 7}, {"id": 8}]}], ids=str)
def test_a_cut_inside_a_record_changes_nothing(block_bytes, extra):
    records = [{"id": number, "bbox": [number / 7, 2, 3.5, 4], **extra} for number in range(40)]
    content = json.dumps({"annotations": records, "images": [{"id": 1}, {"id": 2}]}).encode()
    assert check_any_bytes(content, block_bytes=block_bytes)


def test_another_list_of_that_name_is_not_taken_for_the_annotations():
    assert scan_bytes(b'{"info": {"annotations": [{"id": 1}]}, "annotations": [{"id": 2}]}') is None
    assert scan_bytes(b'{"annotations": [{"id": 1}], "annotations": [{"id": 2}]}') is None


def test_annotations_are_found_behind_a_long_header():
    content = {"images": [{"id": number} for number in range(30_000)], "annotations": [{"id": 1}]}
    assert check_any_bytes(json.dumps(content).encode())


@pytest.mark.parametrize("keys", [BOX_KEYS, tuple(SCHEMA)], ids=["boxes", "all"])
def test_mutations_never_misread(keys):
    chance = random.Random(0)
    contents = [mutated(chance.choice(SEEDS), chance) for _ in range(4000)]
    accepted = [
        check_any_bytes(each, keys, block_bytes=chance.choice([90, 999]), threads=1) for each in contents
    ]
    assert 100 < sum(accepted) < 3000


@pytest.mark.slow
def test_no_kernel_reads_out_of_bounds():
    tests = [
        f"{__file__}::{name}" for name in ("test_mutations_never_misread", "test_declines_every_truncation")
    ]
    tests += [f"{__file__}::test_reads_what_json_reads", "tests/detection/test_parity.py::test_options"]
    checked = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        cwd=ROOT,
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout
