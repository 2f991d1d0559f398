"""Data sets as tools lay them out and as people move them, and the names by which their parts join."""

import json
import struct
import zlib

import pandas as pd
import pytest
from PIL import Image, ImageOps

import detectval as dv
from detectval.formats import _writing
from detectval.formats._images import read_size
from detectval.formats._jpeg import upright_jpeg_sizes
from detectval.io import convert, read_detections, read_ground_truth
from tests.support.datasets import class_names, coco, codes, decided, result, voc, write

ROW, BOX, CORNERS = "0 .5 .5 .5 .5\n", [50, 25, 100, 50], (50, 25, 150, 75)
VAL = {"valid/images/a.jpg": (200, 100), "valid/labels/a.txt": ROW}
TRAIN = {"train/images/b.jpg": (20, 10), "train/labels/b.txt": ROW}


def table(*rows, columns="file_name,class_name"):
    return f"{columns},xmin,ymin,xmax,ymax,score\n" + "".join(f"{row},50,25,150,75,0.5\n" for row in rows)


def joined(tmp_path, truth, name, content, **options):
    write(tmp_path, {"t.json": truth, name: content})
    truth = read_ground_truth(tmp_path / "t.json")
    return truth, read_detections(tmp_path / name.partition("/")[0], truth, **options)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pets/data.yaml", "val: pets/valid/images"),
        ("pets/data.yaml", "val: /content/drive/Pets-3/valid/images"),
        ("pets/data.yaml", "val: C:\\Users\\test\\pets\\valid\\images"),
        ("pets/data.yaml", "val: [valid/images/a.jpg]"),
        ("pets/data.yaml", "val: /old/list.txt"),
        ("pets/cfg/data.yaml", "path: /home/ann/pets\nval: valid/images"),
        ("pets.yaml", "path: /home/ann/pets\nval: valid/images"),
        ("project/cfg/pets.yaml", "path: pets\nval: valid/images"),
    ],
)
def test_a_data_yaml_from_elsewhere(tmp_path, monkeypatch, file, text):
    write(tmp_path / "pets", VAL | TRAIN | {"list.txt": "data/valid/images/a.jpg"})
    write(tmp_path, {file: text, "config/Ultralytics/settings.json": {"datasets_dir": str(tmp_path)}})
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path / "config"))
    assert read_ground_truth(tmp_path / file).boxes.tolist() == [BOX]


def test_a_missing_split_does_not_lead_to_other_images(tmp_path):
    write(tmp_path, {"images/a.jpg": (9, 9), "labels/a.txt": ROW, "data.yaml": "val: ../valid/images"})
    with pytest.raises(dv.InputError, match="does not exist"):
        read_ground_truth(tmp_path)


def test_cvats_subsets_of_yolo_labels(tmp_path):
    files = {"obj_Train_data/b.txt": ROW, "obj_Validation_data/a.txt": ROW, "obj.names": "cat"}
    pictures = write(tmp_path / "pictures", {"day/a.jpg": (200, 100)})
    truth = read_ground_truth(write(tmp_path / "set", files), images=pictures)
    assert (truth.boxes.tolist(), truth.classes.names, codes(truth)) == ([BOX], ("cat",), [])


@pytest.mark.parametrize(
    "pattern",
    ["{}/_annotations.coco.json", "annotations/instances_{}2017.json", "{}/_annotations.csv", "{}/x.xml"],
)
def test_a_split_of_any_format(tmp_path, pattern):
    for split in ("train", "valid"):
        content = {
            "json": coco({1: "x.jpg"}, {1: split}, [(1, 1, BOX)]),
            "csv": table(f"x.jpg,{split}"),
            "xml": voc("x.jpg", (split, CORNERS)),
        }
        write(
            tmp_path,
            {pattern.format(split): content[pattern.rpartition(".")[2]], "README.roboflow.txt": "Hi"},
        )
    assert read_ground_truth(tmp_path, split="train").classes.names == ("train",)
    assert read_ground_truth(tmp_path, split="val").classes.names == ("valid",)
    unchosen = read_ground_truth(tmp_path)
    ((split, by),) = decided(unchosen, "split")
    assert (unchosen.classes.names, split.removesuffix("2017"), by) == (("valid",), "valid", "default")
    with pytest.raises(dv.InputError, match="--split"):
        read_ground_truth(tmp_path, split="test")


def test_an_image_may_be_called_license(tmp_path):
    truth = read_ground_truth(
        write(tmp_path, {"license.jpg": (200, 100), "license.txt": ROW, "README.txt": b"\xe9"})
    )
    found = read_detections(write(tmp_path / "found", {"license.txt": "0 .5 .5 .5 .5 .9"}), truth)
    assert truth.boxes.tolist() == found.boxes.tolist() == [BOX]


def test_a_class_may_start_with_a_hash(tmp_path):
    truth = read_ground_truth(
        write(tmp_path, {"a.txt": "#1 5 5 9 9\ncat 5 5 9 9\n#cat 5 5 9 9\n#note"}), box_format="xyxy"
    )
    assert (truth.classes.names, decided(truth, "rows-left-out")) == (
        ("#1", "cat"),
        [("comments", "evidence")],
    )


@pytest.mark.parametrize("slip", ["cat.", "\uff43\uff41\uff54"])
def test_names_that_look_alike(tmp_path, slip):
    write(tmp_path, {"t.csv": table("a,cat", f"a,{slip}")})
    with pytest.raises(dv.Stop, match="class-names-alike"):
        read_ground_truth(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("known", "name", "row"),
    [
        (["a.jpg", "a.png"], "a.png", 1),
        (["b.jpg", "lane%20(1).jpg"], "lane (1).jpg", 1),
        (["a b.jpg", "a%20b.jpg"], "a%20b.jpg", 1),
        (["cam1/x.jpg", "cam2/x.jpg"], "cam2_x", 1),
        (["val/s1/img/0.jpg", "val/s2/img/0.jpg"], "s2_img_0", 1),
        (["s1/img/0.jpg", "s2/img/0.jpg"], "/data/s1/img/0.jpg", 0),
    ],
)
def test_names_of_images(tmp_path, known, name, row):
    _, found = joined(tmp_path, coco(dict(enumerate(known)), {1: "cat"}), "f.csv", table(f"{name},cat"))
    assert (found.image_ids.tolist(), codes(found)) == ([row], [])


@pytest.mark.parametrize("name", ["r.json", "r.csv"])
@pytest.mark.parametrize(("image", "ap", "warned"), [(1, 0, True), (2, 1, False), ("1.jpg", 1, False)])
@pytest.mark.may_warn("image-ids-or-stems")
def test_ids_that_fit_the_stems_of_other_images(tmp_path, name, image, ap, warned):
    truth = coco({0: "0.jpg", 1: "2.jpg", 2: "1.jpg"}, {1: "cat"}, [(2, 1, BOX)])
    found = {"r.json": [result(image, 1, bbox=BOX)], "r.csv": table(f"{image},cat", columns="image_id,name")}
    scored = dv.evaluate(*joined(tmp_path, truth, name, found[name]), accept="image-ids-or-stems")
    assert scored.metrics["AP"] == pytest.approx(ap)
    assert ("image-ids-or-stems" in codes(scored)) == warned


@pytest.mark.parametrize(
    ("columns", "cells", "name", "warned"),
    [
        ("class_name", "1", "1", []),
        ("class_id", "1", "2", []),
        ("class_id,class_name", "0,1", "1", []),
        ("class", "5", "5", []),
        ("class", "1", "2", []),
    ],
)
def test_classes_that_are_called_by_digits(tmp_path, columns, cells, name, warned):
    coins = coco({1: "a.jpg"}, {1: "2", 2: "1", 3: "5"})
    truth, found = joined(tmp_path, coins, "f.csv", table(f"a.jpg,{cells}", columns=f"image,{columns}"))
    assert (class_names(found, truth), codes(found)) == ([name], warned)


def test_roboflows_parent_class_is_not_counted_unless_the_numbers_need_it(tmp_path):
    content = coco({1: "a.jpg"}, {0: "pets", 1: "cat", 2: "dog"}, [(1, 1, BOX)])
    for category in content["categories"]:
        category["supercategory"] = "pets" if category["id"] else "none"
    for numbers in ((0, 1), (1, 2)):
        rows = "".join(f"{number} .5 .5 .5 .5 .9\n" for number in numbers)
        assert class_names(*joined(tmp_path, content, "found/a.txt", rows)[::-1]) == ["cat", "dog"]


def test_padding_rows_are_left_out(tmp_path):
    rows = table("a.jpg,1", columns="image,class") + "a.jpg,-1,0,0,0,0,-1\n"
    _, found = joined(tmp_path, coco({1: "a.jpg"}, {1: "cat"}), "f.csv", rows)
    assert (found.class_ids.tolist(), decided(found, "rows-left-out")) == ([1], [("padding", "evidence")])


def test_a_stated_size_that_the_file_does_not_have(tmp_path):
    write(tmp_path, {"a.jpg": (200, 100, 6)})
    with pytest.raises(dv.Stop, match=r"swapped.*image-sizes-differ"):
        joined(tmp_path, coco({1: "a.jpg"}, {1: "cat"}), "found/a.txt", "0 .5 .5 .5 .5 .9")


def test_a_table_of_ids_finds_its_images(tmp_path):
    write(tmp_path, {"t.csv": "image_id,class,cx,cy,w,h\n7,cat,.5,.5,.5,.5", "pictures/0007.png": (200, 100)})
    truth = read_ground_truth(tmp_path / "t.csv", images=tmp_path / "pictures")
    assert (truth.boxes.tolist(), truth.images.file_names) == ([BOX], ("0007.png",))


def test_data_frames_and_json_records(tmp_path):
    records = [{"file_name": "a.jpg", "label": "cat", "x1": 50, "y1": 25, "x2": 150, "y2": 75, "score": 0.5}]
    truth = read_ground_truth(pd.DataFrame(records))
    for given in (pd.DataFrame(records), write(tmp_path, {"f.json": records}) / "f.json"):
        assert read_detections(given, truth).boxes.tolist() == truth.boxes.tolist() == [BOX]


@pytest.mark.parametrize("content", [{"frames": 3}, [{"what": "else"}], "not a format"])
def test_anything_else_is_refused_with_what_is_read(tmp_path, content):
    name = "a.bin" if isinstance(content, str) else "a.json"
    with pytest.raises(dv.InputError, match=r"read from: COCO JSON; YOLO") as refusal:
        read_ground_truth(write(tmp_path, {name: content}) / name)
    assert "comes first" not in str(refusal.value)


def test_xml_is_in_the_encoding_that_it_declares(tmp_path):
    text = voc("a.jpg", ("安全帽", CORNERS))
    write(
        tmp_path,
        {"a.xml": f'<?xml version="1.0" encoding="GBK"?>{text}'.encode("gbk"), "b.xml": text.encode("gbk")},
    )
    assert read_ground_truth(tmp_path / "a.xml").classes.names == ("安全帽",)
    with pytest.raises(dv.InputError, match="--encoding"):
        read_ground_truth(tmp_path / "b.xml")


def test_open_images_files(tmp_path):
    node = {"LabelName": "/cat", "Part": [{"LabelName": "/paw"}]}
    groups = [{"LabelName": name, "Subcategory": [node]} for name in ("/pet", "/hunter")]
    files = {
        "boxes.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/cat,.1,.5,.2,.6,1",
        "labels.csv": "ImageID,LabelName,Confidence\na,/cat,1\nb,/pet,0",
        "tree.json": {"LabelName": "/root", "Subcategory": groups},
        "found.csv": "ImageId,PredictionString\na,/cat 0.5 .1 .2 .5 .6\nb,",
    }
    write(tmp_path, files)
    truth = read_ground_truth(
        tmp_path / "boxes.csv", hierarchy=tmp_path / "tree.json", image_labels=tmp_path / "labels.csv"
    )
    parents = dict(zip(truth.classes.names, map(set, truth.classes.fields["ancestors"]), strict=True))
    assert parents == {"/cat": {"/pet", "/hunter"}, "/pet": set(), "/hunter": set()}
    assert truth.images.fields == {"pos_category_ids": (("/cat",), ()), "neg_category_ids": ((), ("/pet",))}
    assert (truth.crowd.tolist(), codes(truth)) == ([True], [])
    assert read_detections(tmp_path / "found.csv", truth).boxes.tolist() == truth.boxes.tolist()


@pytest.mark.parametrize("to", ["voc", "yolo"])
def test_an_interrupted_conversion_is_no_data_set_until_it_is_run_again(tmp_path, monkeypatch, to):
    write(tmp_path / "in", {"t.json": coco({1: "a.jpg", 2: "b.jpg"}, {0: "cat"}, [(1, 0, BOX)])})
    write(tmp_path / "in", dict.fromkeys(("a.jpg", "b.jpg"), (200, 100)))
    real = _writing.write_atomically

    def interrupted(path, *content, **options):
        if path.stem == "b":
            raise KeyboardInterrupt
        real(path, *content, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_writing, "write_atomically", interrupted)
        convert(tmp_path / "in/t.json", tmp_path / "out", to=to)
    with pytest.raises(dv.InputError, match="did not finish"):
        read_ground_truth(tmp_path / "out")
    convert(tmp_path / "in/t.json", tmp_path / "out", to=to)
    assert len(read_ground_truth(tmp_path / "out").images) == 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 6, 8])
def test_a_size_is_that_of_the_turned_pixels(tmp_path, suffix, orientation):
    path = write(tmp_path, {f"a.{suffix}": (48, 16, orientation)}) / f"a.{suffix}"
    with Image.open(path) as image:
        assert (
            read_size(path)
            == ImageOps.exif_transpose(image).size
            == ((16, 48) if orientation > 4 else (48, 16))
        )


def png(width, height, *chunks):
    header = (b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    parts = [header, (b"IDAT", zlib.compress(b"\0")), *chunks, (b"IEND", b"")]
    framed = (
        struct.pack(">I", len(data)) + tag + data + struct.pack(">I", zlib.crc32(tag + data))
        for tag, data in parts
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_sizes_of_huge_images_and_of_one_whose_exif_comes_last(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write(tmp_path, {"huge.png": png(60_000, 50_000), "late.png": png(48, 16, (b"eXIf", exif.tobytes()[6:]))})
    assert (read_size(tmp_path / "huge.png"), read_size(tmp_path / "late.png")) == (
        (60_000, 50_000),
        (16, 48),
    )


def test_names_from_a_transformers_config(tmp_path):
    config = (
        write(tmp_path, {"config.json": json.dumps({"num_queries": 9, "id2label": {"0": "dog"}})})
        / "config.json"
    )
    truth, found = joined(
        tmp_path, coco({1: "a.jpg"}, {0: "cat", 1: "dog"}), "r.json", [result(1, 0)], names=config
    )
    assert class_names(found, truth) == ["dog"]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("orientation", [None, 1, 3, 6, 8])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"icc_profile": bytes(70_000)}])
def test_a_jpeg_is_measured_without_pillow_unless_it_may_be_turned(
    tmp_path, byte_order, orientation, options
):
    exif, path = Image.Exif(), tmp_path / "a.jpg"
    exif.endian = byte_order
    exif.update({0x010F: "a camera"} | ({0x0112: orientation} if orientation else {}))
    Image.new("RGB", (300, 16)).save(path, exif=exif, **options)
    assert upright_jpeg_sizes([str(path)]).tolist() == [[300, 16] if orientation in (None, 1) else [0, 0]]
    path.write_bytes(path.read_bytes()[:200])
    assert not upright_jpeg_sizes([str(path), str(tmp_path), "absent.jpg", "a\0b", "\ud800"]).any()
