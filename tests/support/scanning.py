"""`json`, `str.split` and `float` as the oracles for the scanners."""

import io
import json
import math
from contextlib import suppress
from itertools import product

import numpy as np
from PIL import Image

from detectval._tabular import read_table
from detectval.errors import InputError, suppress_warnings
from detectval.formats._images import read_size
from detectval.formats._jpeg import upright_jpeg_sizes
from detectval.formats._scanner import Form
from detectval.formats._scanner.cells import scan_cells
from detectval.formats._scanner.rows import scan_text
from detectval.formats._scanner.tokens import PADDING
from detectval.formats.coco.records import SCHEMA
from detectval.formats.coco.scanning import scan_document
from detectval.formats.table.plain import read_plain_table

PIECES = (
    b'{ } [ ] , : " \\ \\\\ \\u00 e E - + . / 0 9 1e9 null true false NaN \x00 \xff }, {" [] {} [['.split()
)


def scan_bytes(content, keys=tuple(SCHEMA), **options):
    with suppress_warnings():
        return scan_document("file", io.BytesIO(content), lambda first: keys, **options)


def values_by_record(annotations, key):
    """What was read under a key, with None for a record that has nothing there."""
    found = [None] * annotations.count
    if key in annotations:
        values, lengths, rows = annotations.columns[key]
        rows = range(annotations.count) if rows is None else rows.tolist()
        is_masks = SCHEMA[key] is Form.RINGS
        flat = json.loads(json.dumps(list(values.public()))) if is_masks else values.tolist()
        lengths, start = [lengths] * len(rows) if isinstance(lengths, int) else lengths.tolist(), 0
        for row, length in zip(rows, lengths, strict=True):
            found[row] = flat[start : start + length] if SCHEMA[key] is Form.LIST else flat[start]
            start += length
        assert start == len(flat)
    return found


def _expected(record, key):
    outer, _, inner = key.partition(".")
    value = record.get(outer)
    if inner:
        value = value.get(inner) if isinstance(value, dict) else None
    if isinstance(value, dict):
        value = {
            name: value[name] for name in ("size", "counts") if value.get(name) not in (None, [])
        } or None
    return None if value == [] else value if SCHEMA[key] is Form.LABEL else _as_floats(value)


def _as_floats(value):
    if isinstance(value, list):
        return list(map(_as_floats, value))
    return float(value) if isinstance(value, int) else value


def _as_ids(labels):
    """One text, or one number beyond int64, makes all the ids text."""
    labels = [int(label) if isinstance(label, float) else label for label in labels]
    if all(label is None or (isinstance(label, int) and -(2**63) <= label < 2**63) for label in labels):
        return labels
    return [None if label is None else str(label).rstrip("\0") for label in labels]


def assert_same_as_json(document, content, keys=tuple(SCHEMA)):
    # Text that the scanner skips is never decoded.
    records = json.loads(content.decode("utf-8-sig", errors="replace"))
    if document.header is not None:
        header, records = records, records.pop("annotations")
        assert json.dumps(document.header) == json.dumps(header)
    for key in keys:
        expected, found = [_expected(record, key) for record in records], values_by_record(document[0], key)
        if SCHEMA[key] is Form.LABEL:
            expected, found = _as_ids(expected), _as_ids(found)
        assert found == expected, key


def check_any_bytes(content, keys=tuple(SCHEMA), **options):
    """Whatever the scanner accepts, `json` must accept with the same values. Returns whether it did."""
    document = scan_bytes(content, keys, **options)
    if document is not None:
        assert_same_as_json(document, content, keys)
    return document is not None


def scan_contents(contents, commas):
    text = np.frombuffer(b"\n".join([*contents, bytes(PADDING)]), np.uint8)
    return scan_text(text, np.cumsum([len(each) + 1 for each in contents], dtype=np.int64), commas=commas)


def check_any_rows(contents, commas):
    """Whatever files the scanner accepts, Python must read to the same bits. Returns whether it did."""
    if (rows := scan_contents(contents, commas=commas)) is None:
        return False
    numbers, lengths, lines, counts = [], [], [], []
    for content in contents:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
        own = {number: line.strip() for number, line in enumerate(text, 1) if line.strip()}
        for line in own.values():
            words = line.removesuffix(",").split(",") if commas and "," in line else line.split()
            numbers += [float(word).hex() for word in words]
            lengths.append(len(words))
        lines += own
        counts.append(len(own))
    assert [number.hex() for number in rows.numbers.tolist()] == numbers
    assert [column.tolist() for column in rows[1:]] == [lengths, lines, counts]
    return True


def check_any_cells(content, **options):
    """Whatever the scanner of cells accepts, Python must split alike. Returns whether it did."""
    header, *lines = content.decode(errors="replace").split("\n")
    if (cells := scan_cells("\n".join([header, *lines]).encode(), header.count(",") + 1, **options)) is None:
        return False
    for column, expected in enumerate(zip(*(line.split(",") for line in lines[:-1]), strict=True)):
        texts, codes = cells.spellings(column)
        assert tuple(texts[code] for code in codes) == expected
        for number, text in zip(cells.numbers[column].tolist(), expected, strict=True):
            assert math.isnan(number) or number.hex() == float(text).hex()
    return True


def check_any_table(path):
    """Whatever is taken for a plain table, the general reader must read alike. Returns whether it was."""
    if (plain := read_plain_table(path)) is None:
        return False
    general = read_table(path)
    assert (plain.columns, plain.place(len(plain) - 1)) == (general.columns, general.place(len(general) - 1))
    readings = [
        ("text", {}),
        ("text", {"missing": ""}),
        ("labels", {}),
        ("numbers", {}),
        ("numbers", {"missing": 7}),
    ]
    for column, (method, options) in product(plain.columns, readings):
        assert _outcome(plain, method, column, options) == _outcome(general, method, column, options)
    return True


def _outcome(table, method, column, options):
    try:
        return repr(getattr(table, method)(column, **options).tolist())
    except InputError as error:
        return str(error)


def check_any_jpeg(path):
    """A size that is read without Pillow must be Pillow's, if that has one. Returns whether it was read."""
    (size,) = upright_jpeg_sizes([str(path)]).tolist()
    with suppress(InputError):
        assert size in ([0, 0], list(read_size(path)))
    return size != [0, 0]


def jpeg_seeds():
    for byte_order, orientation in product("<>", (1, 6)):
        exif, content = Image.Exif(), io.BytesIO()
        exif.endian, exif[0x0112] = byte_order, orientation
        Image.new("L", (24, 8)).save(content, "JPEG", exif=exif, optimize=True)
        yield content.getvalue()


def mutated(content, random, pieces=PIECES):
    content = bytearray(content)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(content) + 1)
        start = random.randrange(len(content) + 1)
        insert = random.choice(
            [b"", b" ", random.choice(pieces), content[start : start + random.randint(1, 70)]]
        )
        content[at : at + random.choice([0, 0, 1, 1, 5, len(content)])] = insert
    return bytes(content)


BOX_KEYS = ("image_id", "category_id", "bbox", "score")
SEEDS = [
    b'[{"image_id": 1, "category_id": 2, "bbox": [1.5, 2, 3e2, -4.25E-1], "score": 0.123456789012345678},\n'
    b' {"image_id": 20, "category_id": 3.0, "bbox": [0, 0.0, 12345678901234567890123, 1234.567], '
    b'"score": 1}]',
    b'[{"a":{"b":[{"a":1},{"a":[]},{}],"c":"\\"}, {\\u00e9\\n"},"score":1e-5,"bbox":[1,2,3,4],'
    b'"category_id":"x",'
    b'"image_id":"b\\u00e9"},{"a":[true,false,null,-0.5e+3],"image_id":"b\\u00e9","category_id":"y","score":0,'
    b'"bbox":[4,3,2,1]}]',
    b'{"images":[{"id":1}],"annotations":[{"id":90071992547409931,"iscrowd":false,'
    b'"segmentation":[[1,2.5,30,40.25,-5,6],[7,8]],"attributes":{"x":[1],"rotation":45.0}},'
    b'{"id":2,"segmentation":{"counts":[1,2,3],"size":[2,3]},"keypoints":[1,2,0],"area":null},'
    b'{"id":3,"segmentation":{"size":[4,5],"counts":"01\\\\\\\\O10000000a\\\\"},"attributes":{}},'
    b'{"id":4,"segmentation":[]}],"categories":[{"id":1}]}',
]


ROW_PIECES = [
    *b", ,, ; # e E - + . / _ 0 9 1e9 1e999 nan \x00 \xff \xef\xbb\xbf".split(),
    b"\t",
    b"\r",
    b"\n",
    b"\f",
]
ROW_SEEDS = [
    b"0 0.5 0.25 0.123456 0.0123456\n\n 79\t1e-05  -0 1.000000000000000021e-02 0.30000001192092896 \n",
    b"\xef\xbb\xbf1,2,912.5,484,97,109,0,7,1\r\n2, -1, 1338.1, 418 ,167,379,2.3092,-1,-1,-1,\r\n\r3,1",
]


CELL_PIECES = [*ROW_PIECES, *b"\" ' | true NA sum tensor(1) .000 .0 \xc2\xa0 o\xcc\x88".split()]
CELL_SEEDS = [
    b"image_id,file_name,label,x,score\n"
    + b"".join(b"%d,img_%d.jpg,c%d,%d.125,0.%d\n" % (n, n, n % 3, 90 - 7 * n, 9 - n) for n in range(1, 7))
    + b"70,000007,,1e2,0.30000001192092896\n",
]
