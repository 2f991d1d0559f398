import duckdb
import numpy as np
import pytest

from detectval import InputError
from detectval._tabular import read_table

CLEAN = "id,y_true,score\na,1,0.5\nb,0,0.25\nc,1,1e-3\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name)

    return read


def assert_is_clean(table):
    assert table.text(table.find(["id"])).tolist() == ["a", "b", "c"]
    assert table.labels(table.find(["y_true"])).tolist() == [1, 0, 1]
    assert table.numbers(table.find(["score"])).tolist() == [0.5, 0.25, 0.001]


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("0.25", '"0,25"'),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title": "Results, March\n\n" + CLEAN,
    "padded title": "Results,,\nExported,today,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\nb", '\n\n,,\n  \n"","",""\n""\nb') + ",,\n\n",
    "header spelling": CLEAN.replace("id,y_true,score", " ID , Y True,Score "),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace("a,1,0.5", 'a, "1", "0.5"'),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "title over decimal commas": "Results;;\n;;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "a line of one space": CLEAN.replace("\nb", "\n \nb"),
    "numpy.savetxt": "# " + CLEAN.replace(",1,", ",1.000e+00,").replace(",0,", ",0.000e+00,"),
    "whole floats": CLEAN.replace(",1,", ",1.0,"),
    "index column": ",id,y_true,score\n0,a,1,0.5\n1,b,0,0.25\n2,c,1,1e-3\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(read, content):
    assert_is_clean(read(content))


@pytest.mark.parametrize("delimiter", ";\t")
def test_commas_in_cells_are_not_the_delimiter(read, delimiter):
    table = read("a@b@c\n1,5@2,5@red, big, old\n3,5@4,5@x, y, z\n".replace("@", delimiter))
    assert (table.numbers("b").tolist(), table.text("c")[0]) == ([2.5, 4.5], "red, big, old")


def test_duckdb_can_fetch_nothing(read):
    names = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access")
    database = read(CLEAN)._source.database
    assert not any(database.execute(f"SELECT current_setting('{name}')").fetchone()[0] for name in names)


def test_json_lines(read):
    lines = '{"id":"a","y_true":1,"score":0.5}\n\n{"score":"0.25","id":"b","y_true":"0"}\r\n'
    assert_is_clean(read("\ufeff" + lines + '{"id":"c","y_true":1.0,"score":1e-3,"a/b":[1]}', "t.JSONL"))


def test_parquet_keeps_float32_exactly(tmp_path):
    rows = "SELECT 7 AS id, 0.1::FLOAT AS score, [1.5, 2] AS pair, true AS hit"
    duckdb.sql(rows).write_parquet(str(tmp_path / "t.parquet"))
    table = read_table(tmp_path / "t.parquet")
    assert table.numbers("score").tolist() == [float(np.float32(0.1))]
    assert table.vectors("pair").tolist() == [[1.5, 2]]
    assert (table.labels("id").tolist(), table.numbers("hit").tolist()) == ([7], [1])


@pytest.mark.parametrize("name", ["t*.csv", "t[1].csv", "it's ?.csv", "score=9/größe.csv"])
def test_a_file_name_is_only_a_name(read, name):
    read("other,columns\n1,2\n", "t1.csv")
    assert_is_clean(read(CLEAN, name))


def test_no_row_is_taken_for_a_comment_and_names_stay_as_written(read):
    table = read("name,code,area\n#1,007,NA\n'x',8,EU\n")
    assert table.text("name").tolist() == ["#1", "'x'"]
    assert table.labels("code").tolist() == ["007", "8"]
    assert table.labels("area").tolist() == ["NA", "EU"]


def test_numbers_as_spreadsheets_show_them(read):
    table = read("a;b;c\n1,200.5;1.200,5;\u22121\n3,000;3.000;2\n")
    assert table.numbers("a").tolist() == table.numbers("b").tolist() == [1200.5, 3000]
    assert table.numbers("c").tolist() == [-1, 2]


def test_spaces_between_thousands(read):
    assert read("a;b\n1\u00a0510,5;x\n2 000 000;y\n7;z\n").numbers("a").tolist() == [1510.5, 2e6, 7]
    with pytest.raises(InputError, match="'1 5', not a finite number"):
        read("a,b\n1 5,x\n").numbers("a")


def test_a_label_is_one_however_its_accents_are_stored(read):
    assert read("a,b\ncaf\u00e9,1\ncafe\u0301,2\n").labels("a").tolist() == ["caf\u00e9"] * 2


def test_whole_floats_among_text_labels(read):
    assert read("a,b\n2.0,1\nother,2\n2.5,3\n").labels("a").tolist() == ["2", "other", "2.5"]


def test_empty_cells_can_be_allowed(read):
    table = read("a,b,c\n1,,\n2,x,3\n")
    assert table.text("b", missing="none").tolist() == ["none", "x"]
    np.testing.assert_array_equal(table.numbers("c", missing=np.nan), [np.nan, 3])


def test_a_header_alone_is_no_rows(read):
    table = read("a,b\n")
    assert len(table) == len(table.numbers("a")) == len(table.labels("a")) == len(table.text("b")) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\na,b\n1,2\n\n3,\n", "line 5: 'b' has no value"),
        ('a,b\n"x\ny",2\n3,NaN\n', "line 4: 'b' is 'NaN', not a finite"),
        ("a,b\n1,1_0\n", "line 2: 'b' is '1_0'"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1 cell"),
        ("a,b\n1,2\n3,4,5\n4,5\n", "line 3 has 3 cell"),
        ("a,b\n1,2,5\n3,4,5\n", "line 2 has 3 cell"),
        ('a,b\n1,2\n"3,4\n5,6\n', "quote"),
        pytest.param("a,b\n" + "1,2\n" * 5000 + '"3,4\n5,6\n', "line 5002 .* quote", id="late open quote"),
        pytest.param("a,b\n" + "1,2\n" * 5000 + "3,4,5\n", "[Ll]ine:? 5002", id="late long row"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cell"),
        ("a,b,c\nx,1,\ny,2\n", "line 3 has 2 cell"),
        ('a,b\n"x\n\ny",2\n\n3,z\n', "line 6: 'b' is 'z'"),
        ('a,b\n1,  "2"\n', "line 2 has spaces before a quoted cell"),
        ("Results\na;b\n1,5;2,5\n3,5;4,5\n", "remove any title"),
        ("Results, March\na,b\n1,2\n", "remove any title"),
        ("a;b\n1;1.234\n2;987\n", "thousands or decimals"),
        ('a,b\n1,"1,234"\n', "thousands or decimals"),
        ("a;b\n0,5;1.234\n", "thousands or decimals"),
        ("a;b\n1;1.5\n1;2,5\n", "line 3: .*one decimal mark"),
        ("a,b\n1,2\na,b\n", "line 3 repeats the header"),
        ("a,b\nx,2\nTotal,2\n", "line 3 is a row of totals"),
        ("b,b\n1,2\n", "both fit"),
        ("a,c\n1,2\n", "no column 'b'.*'a', 'c'"),
        (" \n", "is empty"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        table = read(content)
        table.numbers(table.find(["b"]))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('{"b":1}\n\n{"b":\n', "t.jsonl", "line 3 is not a JSON object"),
        ('{"b":1}\n{"a":1}\n', "t.jsonl", "line 2: 'b' has no value"),
        ('{"b":1}\n{"b":NaN}\n', "t.jsonl", "line 2: .*missing value"),
        ("a,b\n1,2\n1,NA\n", "t.csv", "line 3: .*missing value"),
        ("a,b\n1,TRUE\n1,NA\n", "t.csv", "line 3: .*missing value"),
        ("a,b\n", "t.parquet", "cannot be read as a table"),
        ("PK", "t.xlsx", "cannot be read as a workbook"),
        ("PK", "t.zip", "save it as CSV"),
        ("a,b\n", "t.csv.gz", "[Nn]ot a gzipped file"),
        ('[{"b":1}, 2]', "t.json", "record 2 is not a JSON object"),
        ('[{"b":1}, {"b":', "t.json", "cannot be read as a table"),
        ('{"a":{"0":1},"b":{"0":2}}', "t.json", "orient='records'"),
    ],
)
def test_errors_in_labels_and_other_formats(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name).labels("b")
