"""A plain CSV file is scanned to what the general reader of tables gives, with the same errors."""

import random

import pytest

from detectval._tabular import read_table
from detectval.formats.table.plain import read_plain_table
from tests.support.scanning import CELL_PIECES, CELL_SEEDS, check_any_cells, check_any_table, mutated

HEADER = "file_name,label,xmin,score\n"
ROWS = "".join(f"{number:06}.jpg,cat,{number % 7}.25,0.{number}\n" for number in range(1, 30))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS,
        "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n").rstrip(),
        HEADER + ROWS + "猫.jpg, Gro\u0308ße ,1e-3,0.30000001192092896\n",
        HEADER + ROWS + "b.jpg,,,0.5\n",
        HEADER + ROWS + "b.jpg,null,+.5,0.5\n",
        HEADER + ROWS + "b.jpg,cat,nan,0.5\n",
        HEADER + ROWS.replace("cat", "tensor(3)"),
        HEADER + ROWS.replace("cat", "3").replace(".jpg", ""),
        HEADER + ROWS.replace("cat", "3.0"),
    ],
)
def test_a_plain_table_is_scanned(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert check_any_table(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "text",
    [
        HEADER,
        "A title\n" + HEADER + ROWS,
        HEADER + "\n" + ROWS,
        HEADER + ROWS + HEADER + ROWS,
        HEADER + ROWS + ",,,\n",
        HEADER + ROWS + "a.jpg,cat,1\n",
        HEADER + ROWS + '"a.jpg",cat,1,0.5\n',
        HEADER + ROWS + "Total,,1,0.5\n",
        "a,b\n10,1\n20,2\n30,4\n60,7\n",
        "a,b\n1.234,1.234.567\n5.678,2\n",
        (HEADER + ROWS).replace(",", ";"),
    ],
)
def test_any_other_is_left_to_the_general_reader(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_plain_table(tmp_path / "a.csv") is None


def test_renaming_keeps_the_cells(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + ROWS.replace("cat", "3.0"))
    plain, general = (read(tmp_path / "a.csv").renamed("abcd") for read in (read_plain_table, read_table))
    assert plain.records(2) == general.records(2)
    assert plain.labels("b").tolist() == general.labels("b").tolist() == [3] * 29


def test_mutated_text_is_split_as_python_splits_it_or_declined():
    chance = random.Random(0)
    contents = [mutated(chance.choice(CELL_SEEDS), chance, CELL_PIECES) for _ in range(2000)]
    assert 100 < sum(check_any_cells(content, block_bytes=1 << 10) for content in contents) < 1900
