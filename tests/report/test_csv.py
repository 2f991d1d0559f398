import csv

import pytest

import detectval as dv
from tests.support.reports import NAMES, known_result

pytestmark = pytest.mark.may_warn("undefined-metric")


def exported(result, folder):
    dv.report.save_csv(result, folder / "table.csv")
    assert (folder / "table.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open(folder / "table.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_class_has_a_row_of_unrounded_numbers(tmp_path):
    rows = exported(known_result(), tmp_path)
    assert [row["class"] for row in rows] == [*NAMES[:3], "'=SUM(A1)", NAMES[4]]
    assert [rows[0][key] for key in ("objects", "TP", "FP", "FN")] == ["3", "2", "1", "1"]
    assert float(rows[0]["AP"]) == pytest.approx((34 + 33 * 2 / 3) / 101, abs=1e-12)
    assert rows[2]["AP"] == ""


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("+A1", "'+A1"),
        ("-1+A1", "'-1+A1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        (" =A1", "' =A1"),
        ("\t=A1", "\\t=A1"),
        ('a,"b";c', 'a,"b";c'),
        ("-1", "-1"),
    ],
)
def test_names_stay_text(tmp_path, name, written):
    rows = exported(dv.classification.evaluate([name, "x", "y"], [name, "x", "x"]), tmp_path)
    assert {row["class"] for row in rows} == {written, "x", "y"}
