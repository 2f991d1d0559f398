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

from tests.conftest import ROOT
from tests.support.scanning import SEEDS, assert_same_as_json, check_any_bytes, mutated, scan_bytes

numbers = st.floats(-1e12, 1e12).filter(lambda x: x == 0 or abs(x) > 1e-250) | st.integers(-(2**53), 2**53)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
integer_ids, text_ids = st.integers(-(10**18) + 1, 10**18 - 1), st.text()


@st.composite
def result_files(draw):
    required = {
        "image_id": draw(st.sampled_from([integer_ids, text_ids, st.sampled_from(["a", "b", "ab"])])),
        "category_id": draw(st.sampled_from([integer_ids, text_ids])),
        "bbox": st.lists(numbers, min_size=4, max_size=4),
        "score": numbers,
    }
    optional = dict.fromkeys(["image_ids", "bbo", "scores", "segmentation", ""], values)
    records = draw(st.lists(st.fixed_dictionaries(required, optional=optional), min_size=1, max_size=5))
    space = st.text(" \t\r\n", max_size=2)
    text = json.dumps(
        [dict(draw(st.permutations(list(record.items())))) for record in records],
        separators=(f"{draw(space)},{draw(space)}", f"{draw(space)}:{draw(space)}"),
        indent=draw(st.none() | space),
        ensure_ascii=draw(st.booleans()),
    )
    return f"{draw(space)}{text}{draw(space)}".encode()


@settings(max_examples=200)
@given(result_files(), st.sampled_from([20, 150, 1 << 20]), st.integers(1, 3))
def test_reads_what_json_reads(content, block_bytes, threads):
    assert_same_as_json(scan_bytes(content, block_bytes=block_bytes, threads=threads), content)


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
    assert scan_bytes(holding(literals)).scores.tolist() == list(map(float, literals))


@given(st.floats(1e-200, 1e200), st.sampled_from([17, 19, 20, 25, 800]))
def test_near_ties_are_right_or_declined(value, digits):
    with localcontext() as context:
        context.prec = digits
        tie = Decimal(value).fma(Decimal("0.5"), Decimal(np.nextafter(value, np.inf) / 2))
    found = scan_bytes(holding([tie]))
    assert found is None or found.scores[0] == float(tie)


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


def test_mutations_never_misread():
    generator = random.Random(0)
    accepted = [check_any_bytes(mutated(generator.choice(SEEDS), generator)) for _ in range(5000)]
    assert 100 < sum(accepted) < 4000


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
