"""Tables from workbooks, archives, JSON and data frames, and the rows and cells that real ones hold."""

import gzip
import json
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest

from detectval import InputError, classification, ranking, regression
from detectval._tabular import read_table
from detectval.errors import Stop, collecting

ROWS = [["id", "y_true", "y_pred"], ["a", 10, 11.5], ["b", 20, 19], ["c", 30, 1.234]]
CSV = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(*sheets):
        book = openpyxl.Workbook()
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


def assert_has_the_rows(table):
    assert table.text("id").tolist() == ["a", "b", "c"]
    assert table.labels("y_true").tolist() == [10, 20, 30]
    assert table.matrix(["y_true", "y_pred"]).tolist() == [row[1:] for row in ROWS[1:]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv.gz", gzip.compress(CSV.replace("\n", "\r\n").encode("utf-8-sig"))),
        ("t.json", json.dumps(RECORDS, indent=2)),
        ("t.JSON.GZ", gzip.compress(json.dumps(RECORDS).encode())),
        ("t.jsonl.gz", gzip.compress("\n".join(map(json.dumps, RECORDS)).encode())),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_archives_and_json(saved, name, content):
    assert_has_the_rows(read_table(saved(content, name)))


def test_an_archive_that_expands_too_far_is_refused(saved, monkeypatch):
    monkeypatch.setattr("detectval._files.MAX_BYTES", len(CSV) - 1)
    with pytest.raises(InputError, match="more than the limit"):
        read_table(saved(gzip.compress(CSV.encode()), "t.csv.gz"))


def test_a_workbook_with_a_title_a_margin_and_a_note(workbook):
    rows = [[None, *row] for row in [["Results"], [], *ROWS]]
    rows[-1] += [None, 'check "this", please\nsoon']
    assert_has_the_rows(read_table(workbook(rows)))


def test_a_workbooks_errors_name_its_rows_and_other_sheets_are_mentioned(workbook):
    with collecting() as log:
        table = read_table(workbook([["Results"], [], *ROWS, ["d", 40, "#DIV/0!"]], ROWS))
    assert [(each.question, each.answer) for each in log.reading] == [("sheet", "Sheet1")]
    with pytest.raises(InputError, match="row 7: 'y_pred' has no value"):
        table.numbers("y_pred")


def test_data_frames():
    frame = pd.DataFrame(RECORDS)
    for variant in (frame, frame.set_index("id"), frame.convert_dtypes(), frame.astype({"id": "category"})):
        assert_has_the_rows(read_table(variant))


def test_a_data_frames_gaps_lists_and_maps():
    frame = pd.DataFrame(
        {
            "name": ["a", None, np.nan],
            "count": pd.array([1, None, 2], "Int64"),
            "score": np.array([0.1, np.nan, 1], np.float32),
            "box": [np.array([1, 2.5]), None, (np.float32(3), 4)],
            "map": [{"x": np.float64(1)}, {}, {}],
        }
    )
    table = read_table(frame)
    assert table.text("name", missing="?").tolist() == ["a", "?", "?"]
    assert table.numbers("count", missing=-1).tolist() == [1, -1, 2]
    assert table.numbers("score", missing=-1).tolist() == [float(np.float32(0.1)), -1, 1]
    assert table.vectors("box", missing=-1).tolist() == [[1, 2.5], [-1, -1], [3, 4]]
    assert json.loads(table.text("map")[0]) == {"x": 1}
    assert len(read_table(frame[:0]).text("name")) == 0


@pytest.mark.parametrize(
    "cell",
    [
        "[1, -2.5, 30, 4]",
        "(1, -2.5, 30, 4)",
        "[ 1.  -2.5 30.   4. ]",
        "[1.e+00 -2.5e+00\n 3.e+01 4.e+00]",
        "[[1, -2.5], [30, 4]]",
        "[[ 1.  -2.5]\n [30.   4. ]]",
        "array([ 1. , -2.5, 30. ,  4. ], dtype=float32)",
        "tensor([[1.0000, -2.5000, 30.0000, 4.0000]], device='cuda:0', grad_fn=<CatBackward0>)",
        "[np.float32(1.0), np.float32(-2.5), np.int64(30), tensor(4., device='cuda:0')]",
    ],
)
def test_lists_as_libraries_print_them(saved, cell):
    table = read_table(saved(f'id,box\na,"{cell}"\nb,"[5,6,7,8]"\n'))
    assert table.holds_lists("box")
    assert table.vectors("box").tolist() == [[1, -2.5, 30, 4], [5, 6, 7, 8]]


@pytest.mark.parametrize("cell", ["[1 2 ... 4]", "[1,,3,4]", "[1 nan 3 4]", "[1 2 3]", "", "[]", "x"])
def test_broken_lists_are_refused(saved, cell):
    with pytest.raises(InputError, match="line 3: 'box'"):
        read_table(saved(f'id,box\na,[5 6 7 8]\nb,"{cell}"\n')).vectors("box")


def test_the_rest_of_a_table_settles_thousands(saved):
    table = read_table(saved('a,b,c\n"1,020",720,0.5\n325.25,"1,000",0.25\n'))
    assert (table.numbers("a").tolist(), table.numbers("b").tolist()) == ([1020, 325.25], [720, 1000])
    assert read_table(saved("a;b\n1.020;1.200,5\n7;3\n")).numbers("a").tolist() == [1020, 7]


def test_an_error_among_many_columns_names_its_own(saved):
    with pytest.raises(InputError, match="line 3: 'b' is 'x'"):
        read_table(saved("a,b,c\n1,2,3\n4,x,6\n")).matrix(["a", "b", "c"])


@pytest.mark.parametrize(
    ("table", "line"),
    [
        ("{}Sum,60,31.734", 5),
        ("{}Total,60,31.7\nAverage,20,10.58", 5),
        ("{}\nMean:,20.0,10.6", 6),
        ("{}合计,60,31.734", 5),
        ("{}Max,30,19", 5),
        ("n,id,y_true\n1,a,10\n2,b,20\n,Total,30", 4),
        ("y_true,y_pred,id\n1,2,a\n3,5,b\n4,7,TOTAL", 4),
        ("id,y_true\nAll,30\na,10\nb,20", 2),
    ],
)
def test_rows_of_summaries_are_refused(saved, table, line):
    with pytest.raises(InputError, match=f"line {line} is a row of totals"):
        read_table(saved(table.format(CSV)))


@pytest.mark.parametrize(
    "table",
    [
        CSV + "Max,25,24",
        "y_true,y_pred\n0,0\n1,1\n1,1\n2,2",
        "y_true,y_pred\ngood,good\npoor,good\naverage,poor",
        "id,y_true,y_pred\nann,0,1\nbob,1,0\nmax,1,1",
        "image,class,x,y\n1,date,5,9\n1,shop,7,3\n1,total,40,80",
    ],
)
def test_samples_that_are_named_like_summaries_are_kept(saved, table):
    assert len(read_table(saved(table))) == table.count("\n")


def test_rows_between_stray_quotes_stop(saved):
    with pytest.raises(Stop, match=r"line 2 spans several lines.*\[rows-inside-a-cell\]"):
        read_table(saved('id,y,note\n1,a,"great\n2,b,ok\n3,a,size 5"\n4,b,ok\n'))
    assert len(read_table(saved('id,y,note\n1,a,"great, but\nlate"\n'))) == 1


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(cli, saved, encoding):
    path = saved("y_true,y_pred\nsüd,süd\nnord,nord\n".encode(encoding))
    refused = cli("classify", path)
    assert refused.status == 2 and "--encoding" in refused.stderr
    assert cli("classify", path, "--encoding", encoding, "--json").document["classes"] == ["nord", "süd"]


def test_a_full_temporary_folder_is_named(saved, monkeypatch, tmp_path):
    def fail(path, content):
        raise OSError(28, "No space left on device")

    path = saved(CSV)
    monkeypatch.setattr("pathlib.Path.write_bytes", fail)
    with pytest.raises(InputError, match=r"temporary folder .*No space left"):
        read_table(path)


@pytest.mark.may_warn(
    "baseline-not-beaten",
    "class-imbalance",
    "failing-class",
    "hard-labels-as-scores",
    "heavy-tailed-errors",
    "queries-without-relevant",
    "targets-near-zero",
    "undefined-metric",
)
def test_one_long_id_does_not_multiply_memory(saved):
    ids = ["x" * 20_000, *(f"i{row}" for row in range(1999))]  # padded, they would take 160 MB
    table = read_table(saved("id,y\n" + "".join(f"{name},1\n" for name in ids)))
    first = np.arange(2000) == 0
    tracemalloc.start()
    try:
        for names in (ids, table.labels("id")):
            assert regression.evaluate(first, first * 2.0, ids=names).worst[0]["id"] == ids[0]
            assert classification.evaluate(first, first * 0, ids=names).worst[0]["id"] == ids[0]
            assert ranking.evaluate(first, first, names, groups=names).queries[-1] == ids[0]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("evaluate", [classification.evaluate, ranking.evaluate, regression.evaluate])
def test_masked_entries_are_refused(evaluate):
    masked = np.ma.masked_array([1, 0, 1], [False, True, False])
    for arguments, options in [
        ((masked, [1, 0, 1]), {}),
        (([1, 0, 1], masked), {}),
        (([1, 0, 1],) * 2, {"ids": masked}),
    ]:
        with pytest.raises(InputError, match=r"\[1\] is m"):
            evaluate(*arguments, **options)


@pytest.mark.parametrize(
    ("labels", "are_sets"),
    [
        (["cat", "dog", "cat;dog"], True),
        (["cat", "dog", "cat dog"], True),
        (["cat|dog", "dog|cat"], True),
        (["['cat']", "['cat', 'dog']"], True),
        (["tench, Tinca tinca", "goldfish, Carassius auratus"], False),
        (["dog", "hot dog", "tv/monitor"], False),
        (["orange", "juice", "orange juice", *"abcdefghi"], False),
        (["(0, 10]", "(10, 20]"], False),
    ],
)
@pytest.mark.may_warn("several-labels")
def test_several_labels_in_a_cell(labels, are_sets):
    result = classification.evaluate(labels, labels, accept="several-labels")
    assert [notice.code for notice in result.warnings] == ["several-labels"] * are_sets
