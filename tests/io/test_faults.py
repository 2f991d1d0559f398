"""Inputs that were once misread or wrongly refused, as found under stress."""

import gzip
import io
import json
import zipfile

import duckdb
import openpyxl
import pytest
from PIL import Image

import detectval as dv
from detectval._tabular import read_table
from detectval.formats._names import read_names


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.may_warn("image-sizes-unknown", "equal-scores")
@pytest.mark.parametrize("row", ["0 {box} {score}\n", "0 {score} {box}\n"])
def test_an_unclipped_detection_is_a_false_alarm_but_one_in_pixels_is_refused(tmp_path, row):
    hit = row.format(box=".5 .5 .2 .2", score=0.9)
    write(tmp_path, {f"labels/{k}.txt": "0 .5 .5 .2 .2" for k in range(30)})
    write(tmp_path, {f"found/{k}.txt": hit for k in range(30)})
    write(tmp_path, {"found/7.txt": hit + row.format(box=".9 1.1 2.7 2.2", score=0.001)})
    result = dv.evaluate(tmp_path / "labels", tmp_path / "found")
    assert (len(result.detections), result.metrics["AP"]) == (31, pytest.approx(1))

    write(tmp_path, {"found/7.txt": hit + row.format(box="90 110 27 22", score=0.001)})
    with pytest.raises(dv.InputError, match=r"7\.txt: line 2: .* pixels"):
        dv.evaluate(tmp_path / "labels", tmp_path / "found")


ROWS = "0 .2 .2 .1 .1{0}\n1 .5 .5 .1 .1{0}\n2 .8 .8 .1 .1{0}\n"


def three_classes(folder, found):
    """Write four images with a cat, a dog and a fox, which the detector calls by the numbers in `found`."""
    rows = "".join(
        f"{label}{row[1:]}\n" for label, row in zip(found, ROWS.format(" .9").splitlines(), strict=True)
    )
    write(
        folder,
        {f"set/labels/{k}.txt": ROWS.format("") for k in range(4)} | {"set/classes.txt": "cat\ndog\nfox"},
    )
    write(folder, {f"found/{k}.txt": rows for k in range(4)})
    return folder / "set", folder / "found"


@pytest.mark.parametrize(("found", "code"), [((0, 0, 0), "single-class"), ((0, 1, 16), "class-numbering")])
def test_classes_that_cannot_be_the_truths_stop(cli, tmp_path, found, code):
    outcome = cli("eval", *three_classes(tmp_path, found))
    assert (outcome.status, f"[{code}]" in outcome.stderr) == (2, True)


def test_a_model_of_one_class_that_finds_only_that_class_is_scored(cli, tmp_path):
    truth, found = three_classes(tmp_path, (0, 0, 0))
    write(found, {f"{k}.txt": "0 .2 .2 .1 .1 .9" for k in range(4)})
    assert cli("eval", truth, found, "--json").document["metrics"]["AP"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("n.csv", "name\ncat\ndog\n", [0, 1]),
        ("n.csv", "0\ncat\ndog\n", [0, 1]),
        ("n.csv", ",0\n0,cat\n1,dog\n", [0, 1]),
        ("n.csv", '\ufeff"ID";"Klasse"\r\n1;"cat"\r\n2;"dog"\r\n', [1, 2]),
        ("n.csv", ",colour,class_id,name\n0,red,3,cat\n1,blue,7,dog\n", [3, 7]),
        ("n.csv", "label,count\ncat,30\ndog,12\n", [0, 1]),
        ("n.csv", "sep=,\nOur classes,\n,\nid,name\n0,cat\n1,dog\n,\n", [0, 1]),
        ("n.csv", "cat,1\ndog,2\n", [1, 2]),
        ("n.txt", "class_name\ncat\ndog\n", [0, 1]),
        ("n.txt", "id name\n1 cat\n2 dog\n", [1, 2]),
        ("n.txt", "id\tname\n0\tcat\n1\tdog\n", [0, 1]),
    ],
)
def test_a_header_is_no_class(tmp_path, name, text, ids):
    write(tmp_path, {name: text})
    classes = read_names(tmp_path / name)
    assert (classes.names, classes.ids.tolist()) == (("cat", "dog"), ids)


def test_a_first_class_that_may_be_a_header_stops_only_if_the_last_is_unused(cli, tmp_path):
    truth, found = three_classes(tmp_path, (0, 1, 2))
    write(truth, {"classes.txt": "name\nphoto\nnumber"})
    assert cli("eval", truth, found).status == 0
    write(truth, {"classes.txt": "name\ncat\ndog\nfox"})
    assert "[names-header]" in cli("eval", truth, found).stderr


def one_box(name="cat", box=(5, 5, 20, 20), side=99):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": side, "height": side}],
        "categories": [{"id": 1, "name": name}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": box}],
    }


def test_each_side_has_its_own_encoding(cli, tmp_path, monkeypatch):
    text, table = (
        json.dumps(one_box("café"), ensure_ascii=False),
        "image,label,x1,y1,x2,y2,score\na,café,5,5,25,25,1",
    )
    files = {"t.json": text, "old.json": text.encode("cp1252"), "t.csv": table.encode("utf-8-sig")}
    write(tmp_path, files | {"excel.csv": table.encode("cp1252")})
    monkeypatch.chdir(tmp_path)
    excel = ["excel.csv", "--encoding", "cp1252", "--json"]
    for truth in (["t.json"], ["old.json"], ["t.csv", "--truth-encoding", "utf-8"]):
        assert cli("eval", *truth, *excel).document["metrics"]["AP"] == pytest.approx(1)
    assert (
        "t.csv: is not cp1252 text; name its encoding with --truth-enc" in cli("eval", "t.csv", *excel).stderr
    )
    assert (
        "excel.csv: is not UTF-8 text; name its encoding with --enc" in cli("eval", "t.csv", excel[0]).stderr
    )


def test_convert_refuses_a_folder_with_another_image_of_the_same_name(tmp_path):
    for side in (100, 400):
        write(tmp_path, {f"{side}/t.json": json.dumps(one_box(box=[side / 4] * 4, side=side))})
        Image.new("RGB", (side, side)).save(tmp_path / f"{side}/a.jpg")
    with pytest.warns(dv.DetectvalWarning, match="ids are replaced"):
        for _ in range(2):
            dv.io.convert(tmp_path / "100/t.json", tmp_path / "yolo")
    with pytest.raises(dv.InputError, match=r"other images already, such as a\.jpg"):
        dv.io.convert(tmp_path / "400/t.json", tmp_path / "yolo")
    assert dv.io.read_ground_truth(tmp_path / "yolo").images.sizes.tolist() == [[100, 100]]


def test_numbers_that_would_overflow_are_refused():
    found = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20], "score": 0.9}
    truth = one_box(box=[0, 0, 1e308, 1e308])
    truth["annotations"][0]["area"] = 400
    with pytest.raises(dv.InputError, match="annotation 0: one of the boxes is too large"):
        dv.evaluate(truth, [found])
    with pytest.raises(dv.InputError, match="record 1: one of the scores is too large"):
        dv.evaluate(one_box(), [found, found | {"score": -1e308}])
    with pytest.raises(dv.InputError, match=r"relevance\[0\] is too large"):
        dv.ranking.evaluate([1e308, 0], [1, 0.5])


def workbook(rows, **far_off):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in far_off.items():
        book.active[place] = value
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "numbers.parquet", "texts.parquet"])
def test_a_file_that_expands_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr("detectval._files._FREELY_EXPANDED", 1 << 20)
    if name == "t.csv.gz":
        write(tmp_path, {name: gzip.compress(b"a,b\n" + b"1,1\n" * (1 << 20))})
    elif name == "t.xlsx":
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as book:
            book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 30_000}</t></si></sst>")
            book.writestr("xl/worksheets/sheet1.xml", '<row><c t="s"><v>0</v></c></row>' * 100)
    else:
        rows = (
            "1 a FROM range(500000)" if name == "numbers.parquet" else "repeat('x', 2000) a FROM range(9000)"
        )
        duckdb.connect().execute(f"COPY (SELECT {rows}) TO '{tmp_path / name}' (COMPRESSION zstd)")
    with pytest.raises(dv.InputError, match="expands past the limit"):
        read_table(tmp_path / name)


def test_a_far_off_cell_takes_no_room_and_rows_keep_their_numbers(tmp_path):
    write(tmp_path, {"t.xlsx": workbook([("a", "b"), (1, 2), (), (3, 4)], XFD1048576=" ", A900=5, B900=6)})
    table = read_table(tmp_path / "t.xlsx")
    assert table.numbers("b").tolist() == [2, 4, 6]
    assert [table.place(row).rpartition(": ")[2] for row in range(3)] == ["row 2", "row 4", "row 900"]
