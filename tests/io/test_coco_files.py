"""COCO files as people really save them, and as they go wrong."""

import gzip
import json
import os
import tracemalloc

import pytest

import detectval as dv
from detectval._decisions import accepting
from detectval.formats import _scanner
from tests.conftest import ROOT

CASE = ROOT / "tests/cases/clean-control"
AP = json.loads((CASE / "expect.json").read_bytes())["stats"][0]


@pytest.fixture
def pair():
    return json.loads((CASE / "gt.json").read_bytes()), json.loads((CASE / "dt.json").read_bytes())


@pytest.fixture
def score(tmp_path):
    def run(truth, results, name="dt.json"):
        for path, content in ((tmp_path / "gt.json", truth), (tmp_path / name, results)):
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return dv.evaluate(tmp_path / "gt.json", tmp_path / name).metrics["AP"]

    return run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings(pair, score, encoding):
    assert (
        score(*(json.dumps(each, indent="\t").replace("\n", "\r\n").encode(encoding) for each in pair)) == AP
    )


def test_gzip_and_lines(pair, score):
    truth, results = pair
    lines = "\n".join(map(json.dumps, results)).encode() + b"\n\n"
    assert score(truth, lines, "dt.jsonl") == AP
    assert score(truth, gzip.compress(lines), "dt.jsonl.gz") == AP
    assert score(truth, gzip.compress(json.dumps(results).encode()), "dt.json.gz") == AP


@pytest.mark.parametrize("spell", [float, str])
def test_ids_and_numbers_spelt_otherwise(pair, score, spell):
    for record in [*pair[0]["annotations"], *pair[1]]:
        record.update(
            {key: spell(record[key]) for key in record.keys() & {"image_id", "category_id", "score", "area"}}
        )
    assert score(*pair) == AP


def test_nan_in_a_field_that_is_not_used(pair, score):
    pair[0]["annotations"][0]["angle"] = pair[1][0]["angle"] = float("nan")
    assert score(*pair) == AP


def test_repeated_annotation_ids_are_all_scored(pair, score):
    for annotation in pair[0]["annotations"]:
        annotation["id"] = 7
    with pytest.warns(dv.DetectvalWarning, match="repeated"):
        assert score(*pair) == AP


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bbox": [1, 2, 3]}, r"dt.json: record 3.*bbox.*length 4"),
        ({"bbox": [1, 2, 3, None]}, r"dt.json: record 3.*bbox"),
        ({"score": float("inf")}, r"dt.json: record 3: score must be finite"),
        ({"score": "high"}, r"dt.json: record 3.*score"),
        ({"category_id": 1.5}, r"dt.json: record 3: category_id.*1.5"),
        ({"image_id": 404}, r"dt.json: record 3.*404"),
    ],
)
def test_bad_records(pair, score, change, message):
    pair[1][3] |= change
    with pytest.raises(dv.InputError, match=message):
        score(*pair)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"{}", "list of records"),
        (b"[[1, 2, 3]]", "record 0"),
        (b'[{"image_id": 1}]', "record 0.*missing"),
        (b"[{'image_id': 1}]", "not valid JSON.*line 1"),
        (b"[" * 200_000, "nested too deeply"),
        (b"[" + b"1" * 10_000 + b"]", "digits"),
        (b'["\xe9"]', "UTF-8"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_bad_result_files(pair, score, content, cause):
    with pytest.raises(dv.InputError, match=f"dt.json.*{cause}"):
        score(pair[0], content)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda truth: truth.pop("images"), "images"),
        (lambda truth: truth["images"].append(truth["images"][0]), "image id 1 is repeated"),
        (lambda truth: truth["images"][2].pop("id"), r"images\[2\] has no id"),
        (lambda truth: truth["annotations"][2].pop("bbox"), r"annotations\[2\].*bbox"),
        (lambda truth: truth["annotations"][2].update(area=float("nan")), r"annotations\[2\].*NaN"),
        (lambda truth: truth["annotations"][2].update(image_id=404), "2 is on image 404"),
        (lambda truth: truth["categories"].append({"id": 1, "name": "other"}), "class id 1 is repeated"),
    ],
)
def test_bad_truth(pair, score, damage, cause):
    damage(pair[0])
    with pytest.raises(dv.InputError, match=f"gt.json.*{cause}"):
        score(*pair)


def test_swapped_files(pair, score):
    with pytest.raises(dv.InputError, match="ground truth comes first"):
        score(pair[1], pair[0])
    with pytest.raises(dv.InputError, match="looks like ground truth"):
        score(pair[0], pair[0])


def test_the_size_limit_holds_after_unpacking(pair, score, monkeypatch):
    monkeypatch.setattr("detectval._files.MAX_BYTES", 100_000)
    with pytest.raises(dv.InputError, match="limit"):
        score(pair[0], gzip.compress(b"[" + b" " * 200_000 + b"]"), "dt.json.gz")


def test_an_archive_past_the_limit_is_refused_before_it_is_held(pair, score, monkeypatch):
    score(*pair)  # so that what is loaded once is not counted
    monkeypatch.setattr("detectval._files.MAX_BYTES", 60 << 20)
    monkeypatch.setattr("detectval._files._HELD_UNMEASURED", 1 << 20)
    packed = gzip.compress(b"[") + gzip.compress(b" " * (1 << 20)) * 64
    tracemalloc.start()
    try:
        with pytest.raises(dv.InputError, match="limit"):
            score(pair[0], packed, "dt.json.gz")
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_a_large_archive_within_the_limit_is_read_whole(pair, score, monkeypatch):
    monkeypatch.setattr("detectval._files._HELD_UNMEASURED", 250)
    monkeypatch.setattr("detectval._files._GZIP_CHUNK", 100)
    assert score(pair[0], gzip.compress(json.dumps(pair[1]).encode()), "dt.json.gz") == AP


@pytest.mark.parametrize(
    ("side", "key", "earlier"),
    [
        (0, "annotations", "[]"),
        (0, "images", "[]"),
        (0, "width", "1"),
        (0, "bbox", "[0,0,1,1]"),
        (1, "score", "7"),
    ],
)
@pytest.mark.parametrize("padding", [0, 1 << 18], ids=["small", "large enough for msgspec"])
def test_a_repeated_key_is_named(pair, score, side, key, earlier, padding):
    texts = [json.dumps(each) + " " * padding for each in pair]
    texts[side] = texts[side].replace(f'"{key}":', f'"{key}": {earlier}, "{key}":', 1)
    with pytest.raises(dv.InputError, match=f"the key '{key}' is repeated.*--accept repeated-json-keys"):
        score(*map(str.encode, texts))
    with accepting("repeated-json-keys"), pytest.warns(dv.DetectvalWarning, match="is repeated"):
        assert score(*map(str.encode, texts)) == AP


def _read_while(change, folder, monkeypatch):
    """The scores read from a file of many blocks, with `change` made to it after the first."""
    path, truth = folder / "dt.json", dv.GroundTruth([[0, 0, 10, 10]], [1], [1])
    record = '{"image_id":1,"category_id":1,"bbox":[0,0,10,10],"score":0.25}'
    path.write_text(text := f"[{','.join([record] * 40_000)}]")
    os.utime(path, (0, 0))
    pending, scan_records = [text.replace("0.25", "0.75")], _scanner.scan_records

    def scan_then_change(*arguments):
        if pending:
            change(path, pending.pop())
        return scan_records(*arguments)

    monkeypatch.setenv("DETECTVAL_THREADS", "1")
    monkeypatch.setattr(_scanner, "scan_records", scan_then_change)
    return set(dv.io.read_detections(path, truth).scores.tolist())


if os.name != "nt":  # Windows does not let an open file be replaced

    def test_a_file_that_is_replaced_while_it_is_read_gives_one_version(tmp_path, monkeypatch):
        def replace(path, text):
            (tmp_path / "new").write_text(text)
            os.replace(tmp_path / "new", path)

        assert _read_while(replace, tmp_path, monkeypatch) == {0.25}


def test_a_file_that_is_rewritten_while_it_is_read_is_refused(tmp_path, monkeypatch):
    with pytest.raises(dv.InputError, match="changed while it was being read"):
        _read_while(lambda path, text: path.write_text(text), tmp_path, monkeypatch)


def test_a_named_encoding(pair, tmp_path):
    pair[0]["categories"][0]["name"] = "größe"
    (tmp_path / "gt.json").write_text(json.dumps(pair[0], ensure_ascii=False), "cp1252")
    with pytest.raises(dv.InputError, match="--encoding"):
        dv.io.read_ground_truth(tmp_path / "gt.json")
    assert dv.io.read_ground_truth(tmp_path / "gt.json", encoding="cp1252").classes.names[0] == "größe"


@pytest.mark.parametrize("key", ["weather", "supercategory"])
def test_a_field_that_is_nested_too_deeply_to_write_is_an_error(pair, tmp_path, key):
    nested = []
    for _ in range(200_000):
        nested = [nested]
    pair[0]["images" if key == "weather" else "categories"][0][key] = nested
    with pytest.raises(dv.InputError, match="nested too deeply"):
        dv.io.convert(dv.io.read_ground_truth(pair[0]), tmp_path / "out.json")
    assert not (tmp_path / "out.json").exists()


def _name_the_classes(truth, results, spell):
    """As SAHI does: the numbers are the model's own, here in the opposite order."""
    names = {each["id"]: each["name"] for each in truth["categories"]}
    for each in results:
        each.update(
            category_id=max(names) - each["category_id"], category_name=spell(names[each["category_id"]])
        )


@pytest.mark.parametrize("spell", [str, str.upper])
def test_category_name_joins_by_name(pair, score, spell):
    _name_the_classes(*pair, spell)
    assert score(*pair) == AP


@pytest.mark.parametrize("spell", [str, "Klasse {}".format])
def test_a_category_name_that_the_truth_does_not_know_leaves_the_ids(pair, score, spell):
    for each in pair[1]:
        each["category_name"] = spell(each["category_id"])
    assert score(*pair) == AP


def test_one_class_with_two_names_is_refused(pair, score):
    _name_the_classes(*pair, str)
    pair[1].append(pair[1][0] | {"category_name": "other"})
    with pytest.raises(dv.InputError, match=r"is called 'other' here, but .* in record 0"):
        score(*pair)


def test_one_long_id_does_not_pad_the_others(tmp_path):
    names = ["y" * 2000, "a"]
    dataset = {"images": [{"id": name} for name in names], "annotations": [], "categories": [{"id": 1}]}
    record = {"category_id": 1, "bbox": [0, 0, 9, 9], "score": 1}
    (tmp_path / "dt.json").write_text(
        json.dumps([record | {"image_id": name} for name in names + ["a"] * 998])
    )
    found = dv.io.read_detections(tmp_path / "dt.json", dv.io.read_ground_truth(dataset))
    assert found.image_ids.tolist() == names + ["a"] * 998
    assert found.image_ids.nbytes < 100_000


@pytest.mark.parametrize(("name", "pack"), [("gt.json", gzip.compress), ("gt.json.gz", bytes)])
def test_gzip_is_known_by_its_content(pair, tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(json.dumps(pair[0]).encode()))
    boxes = dv.io.read_ground_truth(tmp_path / name).boxes
    assert boxes.tolist() == [each["bbox"] for each in pair[0]["annotations"]]
