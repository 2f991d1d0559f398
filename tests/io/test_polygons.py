"""Emptying polygons, against JSON's grammar of numbers as a regular expression."""

import itertools
import json
import re

import numpy as np
import pytest

from detectval.io._scanner.polygons import copy_without_polygons

DECIMAL = rb"[ \n]*-?(0|[1-9][0-9]*)(\.[0-9]+)?[ \n]*"
DECIMALS = re.compile(DECIMAL + rb"(," + DECIMAL + rb")*")


def emptied(text):
    copy = np.empty(len(text), np.uint8)
    return copy[: copy_without_polygons(np.frombuffer(text, np.uint8), copy)].tobytes()


@pytest.mark.parametrize("lead", [b"", b"12.5,", b"100.25,\n 7,-3.5,"])
def test_a_list_is_emptied_only_if_it_holds_valid_decimals(lead):
    for length in range(6):
        for symbols in itertools.product(b"01.-, e", repeat=length):
            inside = lead + bytes(symbols)
            text = b'{"s":[[%s]],"area":1}' % inside
            assert emptied(text) == (b'{"s":[[\n]],"area":1}' if DECIMALS.fullmatch(inside) else text)


@pytest.mark.parametrize("indent", [None, 2])
def test_boxes_stay(indent):
    record = {"segmentation": [[1.5, 2, 3, 4], [5, 6, 7, 8]], "bbox": [1.5, 2, 3, 4]}
    text = json.dumps(record, indent=indent, separators=(", ", " :\n ")).encode()
    assert json.loads(emptied(text)) == record | {"segmentation": [[], []]}


def test_text_that_ends_inside_a_polygon_is_kept():
    text = b'{"s":[[10.25,20.5,30.75,40,50,60'
    assert all(emptied(text[:end]) == text[:end] for end in range(len(text) + 1))
