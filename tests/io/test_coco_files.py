"""COCO files as people really save them, and as they go wrong."""

import gzip
import json

import pytest

import detectval as dv
from detectval.io import _coco_json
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
        ({"category_id": 1.5}, r"dt.json: category_id\[3\].*1.5"),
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
    monkeypatch.setattr(_coco_json, "MAX_BYTES", 100_000)
    with pytest.raises(dv.InputError, match="limit"):
        score(pair[0], gzip.compress(b"[" + b" " * 200_000 + b"]"), "dt.json.gz")
