"""`json` as the oracle for the scanner."""

import io
import json

import numpy as np

from detectval.io._scanner import scan


def scan_bytes(content, **options):
    return scan(lambda: io.BytesIO(content), **options)


def assert_same_as_json(found, content):
    # Text that the scanner skips is never decoded.
    records = json.loads(content.decode("utf-8-sig", errors="replace"))
    assert len(found) == len(records)
    assert found.boxes.tolist() == [[float(side) for side in record["bbox"]] for record in records]
    assert found.scores.tolist() == [float(record["score"]) for record in records]
    for ids, key in ((found.image_ids, "image_id"), (found.class_ids, "category_id")):
        expected = [value if isinstance(value := record[key], str) else int(value) for record in records]
        assert ids.tolist() == np.array(expected, ids.dtype if ids.dtype.kind == "i" else str).tolist()


def check_any_bytes(content, **options):
    """Whatever the scanner accepts, `json` must accept with the same values. Returns whether it did."""
    found = scan_bytes(content, **options)
    if found is not None:
        assert_same_as_json(found, content)
    return found is not None


def mutated(content, random):
    pieces = b'{ } [ ] , : " \\ \\u00 e E - + . 0 9 1e9 null true NaN \x00 \xff }, {"'.split()
    content = bytearray(content)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(content) + 1)
        start = random.randrange(len(content) + 1)
        insert = random.choice(
            [b"", b" ", random.choice(pieces), content[start : start + random.randint(1, 70)]]
        )
        content[at : at + random.choice([0, 0, 1, 1, 5, len(content)])] = insert
    return bytes(content)


SEEDS = [
    b'[{"image_id": 1, "category_id": 2, "bbox": [1.5, 2, 3e2, -4.25E-1], "score": 0.123456789012345678},\n'
    b' {"image_id": 20, "category_id": 3.0, "bbox": [0, 0.0, 12345678901234567890123, 1], "score": 1}]',
    b'[{"a":{"b":[{"a":1},{"a":[]},{}],"c":"\\"}, {\\u00e9\\n"},"score":1e-5,"bbox":[1,2,3,4],'
    b'"category_id":"x",'
    b'"image_id":"b\\u00e9"},{"a":[true,false,null,-0.5e+3],"image_id":"b\\u00e9","category_id":"y","score":0,'
    b'"bbox":[4,3,2,1]}]',
]
