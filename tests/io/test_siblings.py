"""The siblings of real exports: each is read rightly, or refused with its cause."""

import pytest

import detectval as dv
from detectval.io import convert, read_detections, read_ground_truth
from tests.support.datasets import class_names, coco, codes, decided, voc, write
from tests.support.diagnosis import answers

ROW, BOX, CORNERS, SIZE = "0 .5 .5 .5 .5", [50, 25, 100, 50], (50, 25, 150, 75), (200, 100)
YOLO = {"images/val/a.jpg": SIZE, "labels/val/a.txt": ROW, "data.yaml": "val: images/val\nnames: [cat]"}
PETS = coco({1: "a.jpg", 2: "b.jpg"}, {1: "cat", 2: "dog"})
SIDES = "xmin,ymin,xmax,ymax"


def table(*rows, columns="file_name,class_name"):
    return f"{columns},{SIDES},score\n" + "".join(f"{row},50,25,150,75,0.5\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def truth(files, path=None, **options):
        return read_ground_truth(write(tmp_path, files) / (path or next(iter(files))), **options)

    return truth


@pytest.fixture
def join(tmp_path, read):
    def detections(name, content, truth=PETS, **options):
        truth = read({"t.csv" if isinstance(truth, str) else "t.json": truth})
        found = read_detections(write(tmp_path, {name: content}) / name, truth, **options)
        names = dict(zip(truth.images.ids.tolist(), truth.images.file_names, strict=True))
        return found, [names.get(id_) for id_ in found.image_ids.tolist()], class_names(found, truth)

    return detections


def test_labels_that_end_in_a_track_id(read):
    truth = read(YOLO | {"labels/val/a.txt": f"{ROW} 0\n{ROW}\n{ROW} 7"}, "data.yaml")
    assert (truth.boxes.tolist(), truth.fields["track_id"].tolist()) == ([BOX] * 3, [0, -1, 7])
    assert decided(truth, "last-column") == [("track_id", "evidence")]


@pytest.mark.parametrize("rows", ["0 1 .5 .5 .5 .5\n0 2 .5 .5 .5 .5", f"{ROW} 30\n{ROW} 1.5"])
def test_labels_with_an_id_or_an_angle_are_not_called_detections(read, rows):
    with pytest.raises(dv.InputError, match=r"line 1: .* has 6 values$"):
        read(YOLO | {"labels/val/a.txt": rows}, "data.yaml")


def test_a_detection_that_has_no_track_yet(join):
    assert join("a.txt", f"{ROW} .9 -1\n{ROW} .8 -1\n{ROW} .7 2")[0].scores.tolist() == [0.9, 0.8, 0.7]


def test_a_class_at_the_end_is_not_taken_for_the_score(join):
    with pytest.raises(dv.InputError, match="the class must come first"):
        join("a.txt", "50 25 150 75 0.9 0\n10 5 100 70 0.8 1", box_format="xywh")


@pytest.mark.parametrize("names", [["07", "1"], ["0.5", "2"], ["-1", "2"]])
def test_names_that_look_like_numbers(join, names):
    truth = coco({1: "a.jpg"}, dict(enumerate(names)))
    found, _, classes = join("f.csv", table(*(f"a.jpg,{name}" for name in names)), truth)
    assert (classes, codes(found)) == (names, [])


@pytest.mark.parametrize(
    ("known", "column", "written", "meant"),
    [
        (["0000.jpg", "0001.jpg"], "image_id", "0001", "0001.jpg"),
        (["https://example.com/my%20a.jpg?key=a/b"], "image", "my a.jpg", None),
        (["a.jpg", "a.png"], "image", "out/a.PNG", "a.png"),
    ],
)
def test_images_that_are_named_otherwise(join, known, column, written, meant):
    truth = coco(dict(enumerate(known, 1)), {1: "cat"})
    found, images, _ = join("f.csv", table(f"{written},cat", columns=f"{column},name"), truth)
    assert (images, codes(found)) == ([meant or known[0]], [])


def test_a_namesake_is_another_image(join):
    found, images, _ = join("f.csv", table("a.png,cat", "a.jpg,cat"), table("a.jpg,cat"))
    assert (images, answers(found)["unlisted-images"][0]) == ([None, "a.jpg"], "background")
    with pytest.raises(dv.InputError, match=r"'cam2/a\.jpg' is not in the ground truth"):
        join("f.csv", table("cam2/a.jpg,cat"), coco({1: "cam1/a.jpg", 2: "cam2/b.jpg"}, {1: "cat"}))


@pytest.mark.parametrize(
    "files",
    [
        {f"s/{name}.xml": voc(name, ("cat", CORNERS)) for name in ("a.jpg", "a.png")},
        {"s/a.jpg": SIZE, "s/a.png": SIZE, "s/a.jpg.txt": ROW, "s/a.png.txt": ROW},
    ],
)
def test_label_files_that_keep_their_images_extension(read, files):
    truth = read(files, "s")
    assert (truth.images.file_names, truth.boxes.tolist()) == (("a.jpg", "a.png"), [BOX] * 2)


CAT, LABELLED = voc("a.jpg", ("cat", CORNERS)), {"valid/images/a.jpg": SIZE, "valid/labels/a.txt": ROW}
CVAT_VOC = {
    "Annotations/a.xml": CAT,
    "Annotations/b.xml": CAT,
    "ImageSets/Main/Train.txt": "b",
    "ImageSets/Main/Validation.txt": "a",
}
SPLIT_TABLE = {"t.csv": table("b.jpg,cat,train", "a.jpg,cat,valid", columns="image,class,split")}


@pytest.mark.parametrize(
    ("files", "path", "split"),
    [
        (LABELLED | {"data.yaml": "Train: x\nValidation: valid/images\nnames: [cat]"}, ".", None),
        (LABELLED | {"data.yaml": "Train: valid/images\nnames: [cat]"}, ".", "train"),
        (LABELLED | {"data.yaml": "val: valid/images\nnames: [cat]"}, "valid/labels", None),
        (LABELLED | {"pets.yaml": "val: valid/images\nnames: [cat]"}, ".", None),
        ({"valid/labelTxt/a.txt": "50 25 150 25 150 75 50 75 cat 0", "data.yaml": "val: valid"}, ".", None),
        (
            {
                "annotations/instances_day.json": coco({1: "a.jpg"}, {1: "cat"}, [(1, 1, BOX)]),
                "annotations/instances_night.json": PETS,
            },
            ".",
            "day",
        ),
        (CVAT_VOC, ".", "val"),
        (SPLIT_TABLE, "t.csv", "val"),
    ],
)
def test_one_split_with_its_names(read, files, path, split):
    truth = read(files, path, split=split)
    assert (len(truth.images), truth.boxes.tolist(), class_names(truth, truth)) == (1, [BOX], ["cat"])
    assert not truth.warnings


@pytest.mark.parametrize(("files", "path"), [(CVAT_VOC, "."), (SPLIT_TABLE, "t.csv")])
def test_the_validation_set_is_read_unless_all_are_asked_for(read, files, path):
    default, whole = read(files, path), read(files, path, split="all")
    assert (default.images.file_names, [by for _, by in decided(default, "split")]) == (
        ("a.jpg",),
        ["default"],
    )
    assert (len(whole.images), decided(whole, "split")) == (2, [("all", "user")])


def test_splits_without_a_validation_set_need_a_choice(read):
    with pytest.raises(dv.InputError, match="train, test with --split, or pass --split all"):
        read({"t.csv": table("b.jpg,cat,train", "a.jpg,cat,test", columns="image,class,split")})


def test_detections_with_splits_are_cut_down_to_the_truths(read, tmp_path):
    for split, count in ((None, 1), ("train", 1), ("all", 2)):
        truth = read(SPLIT_TABLE, split=split)
        found = read_detections(tmp_path / "t.csv", truth)
        assert (len(found), set(found.image_ids)) == (count, set(truth.images.ids))
        assert bool(decided(found, "detections-split")) == (split != "all")


@pytest.mark.parametrize(
    ("files", "path"),
    [
        (CVAT_VOC, "."),
        ({"train/b.xml": CAT, "valid/a.xml": CAT}, "."),
        ({"train/_annotations.coco.json": PETS, "valid/_annotations.coco.json": coco({1: "a.jpg"}, {})}, "."),
        (
            YOLO | {"images/train/b.jpg": SIZE, "data.yaml": "train: images/train\nval: images/val"},
            "data.yaml",
        ),
    ],
)
@pytest.mark.may_warn("lost-in-conversion")
def test_convert_names_the_splits_that_it_leaves_out(tmp_path, files, path):
    written = convert(write(tmp_path / "set", files) / path, tmp_path / "out.json")
    assert (written.metrics["images"], codes(written)) == (1, ["lost-in-conversion"])
    assert "not train" in written.warnings[0].message.lower()
    assert "split" in [each["question"] for each in written.to_dict()["reading"]]


def test_convert_takes_a_format_and_goes_past_a_stop(tmp_path):
    source = write(tmp_path, {"t.dat": table("a,cat", "a,dog", "a,cat;dog")}) / "t.dat"
    with pytest.raises(dv.InputError, match="--accept several-labels"):
        convert(source, tmp_path / "out.json", format="table")
    with pytest.warns(dv.DetectvalWarning):
        written = convert(source, tmp_path / "out.json", format="table", accept="several-labels")
    assert (codes(written), written.metrics["classes"]) == (["several-labels", "images-not-found"], 3)
    assert decided(written, "truth-format") == [("table", "user")]


def test_convert_can_write_all_splits_as_one(tmp_path):
    written = convert(write(tmp_path / "set", CVAT_VOC), tmp_path / "out.json", split="all")
    assert (written.metrics["images"], codes(written)) == (2, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.csv", 'image,name,xyxy,conf\na.jpg,cat,"tensor([[ 50., 25., 150., 75.]])",tensor([0.5])'),
        ("f.csv", f"image,cls,{SIDES},conf\na.jpg,tensor(1.),\"tensor(50., device='cuda:0')\",25,150,75,.5"),
        ("f.csv", f"image,cls,{SIDES},conf\na.jpg,np.int64(1),np.float32(50.0),25,150,75,array(0.5)"),
        ("f.csv", "image,name,bbox,conf\na.jpg,cat,50 25 100 50,.5"),
        ("f.csv", 'image,name,bbox,conf\na.jpg,cat,"50,25,100,50",.5'),
        ("f.csv", table("a.jpg,1,", columns="source,class_id,class_name")),
        ("f.txt", table("a.jpg,cat").replace(",", "\t")),
        ("f.csv", table("1,cat,manual", columns="image_id,name,source")),
        (
            "f.json",
            [
                {
                    "image": "a.jpg",
                    "label": "cat",
                    "score": 0.5,
                    "box": {"x1": 50, "y1": 25, "x2": 150, "y2": 75},
                }
            ],
        ),
    ],
)
def test_tables_as_scripts_write_them(join, name, content):
    found, images, classes = join(name, content)
    assert (found.boxes.tolist(), found.scores.tolist()) == ([BOX], [0.5])
    assert (images, classes, codes(found)) == (["a.jpg"], ["cat"], [])


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("xtl,ytl,xtr,ytr,xbr,ybr,xbl,ybl", "100,25,150,50,100,75,50,50"),
        (f"{SIDES},x1,y1,x2,y2,x3,y3,x4,y4,x5,y5", "50,25,150,75" + ",60,60" * 5),
        ("cx,cy,w,h,r", "100,50,50,100,1.5707963267948966"),
    ],
)
def test_columns_of_corners_landmarks_and_angles(read, columns, cells):
    assert read({"t.csv": f"image,class,{columns}\na.jpg,cat,{cells}"}).boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    ("columns", "cells", "cause"),
    [
        ("x1,y1,x2,y2,x3,y3", "9,0,20,9,9,20", "no columns for the box"),
        ("boxes", '"[[5 5 9 9] [1 1 5 5]]"', "several boxes"),
        ("xywh", '"[100, 50, 100, 50]"', "box-format"),
        ("bbox", '"1,5 2,5 3,5 4,5"', "not a list"),
    ],
)
def test_columns_that_are_no_one_box(read, columns, cells, cause):
    with pytest.raises(dv.InputError, match=cause):
        read({"t.csv": f"image,class,{columns}\na.jpg,cat,{cells}"})


def test_several_labels_for_one_box(read):
    with pytest.raises(dv.InputError, match="--accept several-labels"):
        read({"t.csv": table("a,cat", "a,dog", "a,cat;dog")})
    assert not codes(read({"t.csv": table("a,hot", "a,dog", "a,hot dog")}))


def test_polygons_and_rotation_in_voc(read):
    polygon = "<polygon><x1>50</x1><y1>25</y1><x2>150</x2><y2>25</y2><x3>150</x3><y3>75</y3></polygon>"
    truth = read({"a.xml": voc("a.jpg", ("cat", CORNERS, polygon))}, iou_type="segm")
    assert truth.areas.tolist() == pytest.approx([2500], rel=0.02)
    rotation = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    assert read({"a.xml": voc("a.jpg", ("cat", (75, 0, 125, 100), rotation))}).boxes.tolist() == [BOX]


def test_xml_that_is_not_in_the_encoding_that_it_declares(read):
    text = '<?xml version="1.0" encoding="gb2312"?>' + voc("a.jpg", ("貓", CORNERS))
    with pytest.raises(dv.InputError, match="not in the encoding gb2312"):
        read({"a.xml": text.encode("gbk")})


@pytest.mark.parametrize(
    "files",
    [
        {"x.txt": "hello world"},
        {"x.txt": "377,117,463,117,465,130,378,130"},
        {"x.txt": "# photos/a.jpg\n449 330 122 149 488.9 373.6 0.0 0.82 7"},
        {"x.csv": "a,b\n1,2"},
        {"x.xml": "<a/>"},
        {"x.yaml": "a: 1"},
        {"x/_annotations.txt": "a.jpg 50,25,150,75,0 5,5,9,9,1", "x/a.jpg": SIZE},
    ],
)
def test_unknown_content_is_refused_with_what_is_read(read, files):
    with pytest.raises(dv.InputError, match="Ground truth is read from: COCO JSON") as refusal:
        read(files, next(iter(files)).partition("/")[0])
    assert "comes first" not in str(refusal.value)


@pytest.mark.may_warn("lost-in-conversion")
def test_convert_says_why_shapes_are_left_out(tmp_path):
    write(tmp_path, YOLO | {"labels/val/a.txt": "0 .1 .1 .9 .8 .9 .1 .1 .9"})
    (notice,) = convert(tmp_path / "data.yaml", tmp_path / "out.json").warnings
    assert notice.code == "lost-in-conversion" and "a.txt: line 1" in notice.message


@pytest.mark.may_warn("changed-in-conversion")
def test_convert_finds_images_whose_names_differ_on_disk(tmp_path):
    truth = coco({1: "my%20a.jpg", 2: "b"}, {1: "cat"}, [(1, 1, BOX), (2, 1, BOX)])
    write(tmp_path, {"t.json": truth, "photos/day/my a.jpg": SIZE, "photos/day/b.png": SIZE})
    written = convert(tmp_path / "t.json", tmp_path / "set", images=tmp_path / "photos")
    assert "images-not-found" not in codes(written)
    assert read_ground_truth(written.target).boxes.tolist() == [BOX] * 2


@pytest.mark.parametrize(
    ("column", "box", "unit"),
    [
        ("Angle (deg)", [75, 0, 50, 100], [("degrees", "file")]),
        ("bbox_rotation", [75, 0, 50, 100], [("degrees", "evidence")]),
        ("yaw", BOX, [("unused", "default")]),
        ("rectangle", BOX, []),
    ],
)
def test_an_angle_is_used_or_remarked_on_whatever_its_column_is_called(join, column, box, unit):
    found, _, _ = join("f.csv", f"image,label,score,cx,cy,w,h,{column}\na.jpg,cat,.9,100,50,100,50,90")
    assert found.boxes[0] == pytest.approx(box)
    assert decided(found, "angle-unit") == unit


def test_poses_of_two_points_are_not_taken_for_oriented_boxes(read):
    truth = read(YOLO | {"labels/val/a.txt": "0 .5 .5 .3 .3 .6 .5 .55 .6\n" * 5}, "data.yaml")
    assert truth.boxes[0] == pytest.approx([70, 35, 60, 30])
    assert decided(truth, "row-layout") == [("keypoints", "evidence")]


def test_the_confidence_of_a_lone_keypoint_is_not_taken_for_the_score(read, tmp_path):
    truth = read(YOLO | {"labels/val/a.txt": f"{ROW} .5 .5 2"}, "data.yaml")
    found = write(tmp_path, {"found/a.txt": f"{ROW} .5 .5 .9"}) / "found"
    with pytest.raises(dv.InputError, match=r"no score.*--score-column last"):
        read_detections(found, truth)
    assert read_detections(found, truth, score_column="last").scores.tolist() == [0.9]


@pytest.mark.may_warn("image-sizes-unknown")
def test_the_codes_of_open_images_take_their_descriptions(read, tmp_path):
    boxes = "ImageID,LabelName,XMin,XMax,YMin,YMax,Score\na,/m/01,0,.5,0,.5,1\na,/m/02,.5,1,.5,1,.5"
    names = 'LabelName,DisplayName\n/m/01,Mouse\n/m/02,Mouse\n/m/03,"Salt, coarse"'
    write(tmp_path, {"names.csv": names, "found.csv": boxes})
    truth = read({"boxes.csv": boxes.replace("Score", "Confidence")}, names=tmp_path / "names.csv")
    found = read_detections(tmp_path / "found.csv", truth, names=tmp_path / "names.csv")
    assert truth.classes.names == ("Mouse", "Mouse", "Salt, coarse")
    assert found.class_ids.tolist() == ["/m/01", "/m/02"]


def test_a_table_in_utf16_beside_json_in_utf8(tmp_path):
    write(tmp_path, {"t.json": coco({1: "a.jpg"}, {1: "cat"}, [(1, 1, BOX)])})
    (tmp_path / "f.csv").write_text(table("a.jpg,cat"), encoding="utf-16")
    result = dv.evaluate(tmp_path / "t.json", tmp_path / "f.csv", encoding="utf-16")
    assert result.metrics["AP"] == pytest.approx(1)


def test_a_line_of_several_boxes_is_not_a_long_class_name(read):
    with pytest.raises(dv.InputError, match="Ground truth is read from"):
        read({"boxes.txt": "a.jpg 10,20,110,120,1 5,6,70,80,2"}, box_format="xywh")
