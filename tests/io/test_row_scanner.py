"""The scanner of text rows gives what `str.split` and `float` give, or declines."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectval._files import decoding_as
from detectval.formats._scanner.rows import scan_files
from tests.support.scanning import ROW_PIECES, ROW_SEEDS, check_any_rows, mutated, scan_contents

NUMBERS = st.builds(
    str.format,
    st.sampled_from(["{}", "{:g}", "{:.6f}", "{:.0f}", "{:.18e}"]),
    st.floats(-1e6, 1e6).map(lambda number: round(number, 30)),
)
FILES = st.lists(st.lists(st.lists(NUMBERS, max_size=6), max_size=4), max_size=3)


@given(FILES, st.sampled_from([" ", "\t", "  ", ",", ", "]), st.sampled_from(["\n", "\r\n", "\r", " \n"]))
def test_usual_files_are_read_to_the_same_bits(files, separator, ending):
    contents = [ending.join(map(separator.join, rows)).encode() for rows in files]
    assert check_any_rows(contents, commas="," in separator)


def test_mutated_files_are_read_to_the_same_bits_or_declined():
    chance = random.Random(0)
    contents = [mutated(chance.choice(ROW_SEEDS), chance, ROW_PIECES) for _ in range(2000)]
    accepted = sum(check_any_rows([content], commas=b"," in content) for content in contents)
    assert 200 < accepted < 1800


@pytest.mark.parametrize(
    "row", ["cat 1 2", "# 1", "1-2", "1_0", "1,5 2,5", "1,,2", ",1", "1;2", "nan", "1e999", "1\0", "1\xa02"]
)
@pytest.mark.parametrize("commas", [False, True])
def test_anything_else_is_declined(row, commas):
    assert scan_contents([b"", row.encode()], commas=commas) is None


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{number}.txt" for number in range(40)]
    for number, path in enumerate(paths):
        path.write_text(f"{number} 0.5\n" * (number * 400))
    return paths


def test_many_files_keep_their_order(files, monkeypatch):
    monkeypatch.setattr("detectval.formats._scanner.rows._ROOM", 100)  # so that the buffer must grow
    rows = scan_files([None, *files])
    assert rows.counts.tolist() == [0, *range(0, 16_000, 400)]
    assert rows.numbers[::2].tolist() == [number for number in range(40) for _ in range(number * 400)]


def test_one_unusual_or_missing_file_declines_them_all(files):
    files[20].write_text("cat 0.5")
    assert scan_files(files) is None
    files[20].unlink()
    assert scan_files(files) is None


def test_another_encoding_is_declined(files):
    with decoding_as("utf-16"):
        assert scan_files(files) is None
