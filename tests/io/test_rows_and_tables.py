import pytest
from numpy.testing import assert_allclose

import detectval as dv
from detectval.io import read_detections, read_ground_truth
from tests.support.datasets import class_names, coco, codes, write
from tests.support.diagnosis import answers


@pytest.fixture
def truth(tmp_path):
    content = coco({1: "a.jpg", 2: "b.jpg"}, {1: "traffic light", 5: "dog"})
    return read_ground_truth(write(tmp_path, {"truth.json": content}) / "truth.json")


@pytest.mark.parametrize(
    ("row", "box_format"),
    [
        ("traffic light .9 10 20 30 40", "xywh"),
        ("Traffic_Light 10 20 40 60 .9", "xyxy"),
        ("traffic light,.9,25,40,30,40", "cxcywh"),
        ("1 .9 10 20 30 40", "xywh"),
    ],
)
def test_rows_of_pixels(tmp_path, truth, row, box_format):
    found = read_detections(write(tmp_path / "found", {"b.txt": row}), truth, box_format=box_format)
    assert (found.boxes.tolist(), found.scores.tolist()) == ([[10, 20, 30, 40]], [0.9])
    assert (found.image_ids.tolist(), found.class_ids.tolist(), codes(found)) == ([2], [1], [])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "\ndog .9 10 20 30 40"}, r"a\.txt: line 2: .*--box-format"),
        ({"a.txt": "dog 90 10 20 30 40"}, r"a\.txt: line 1: .*--score-column"),
        ({"a.txt": "dog .9 1,234 20 30 40"}, r"a\.txt: line 1: .*thousands"),
        (
            {"a.txt": "dog .9 10 20 30 40\n" * 2, "b.txt": "dog .5 .5 .2 .2 .9"},
            r"b\.txt: line 1: .*fractions",
        ),
        ({"a.txt": "dog .9 10 20 30 40".encode("utf-16")}, r"a\.txt: is not UTF-8"),
    ],
)
def test_rows_that_could_mean_two_things(tmp_path, truth, files, message):
    with pytest.raises(dv.InputError, match=message):
        read_detections(write(tmp_path / "found", files), truth)


def test_rows_that_only_fit_as_corners(tmp_path, truth):
    rows = "dog .9 150 60 190 95\n" * 10 + "dog .9 0 0 50 50\n" * 10
    found = read_detections(write(tmp_path / "found", {"a.txt": rows}), truth)
    assert (found.boxes[0].tolist(), answers(found)["box-format"]) == (
        [150, 60, 40, 35],
        ("xyxy", "evidence"),
    )


def test_truth_in_rows_of_pixels(tmp_path):
    write(tmp_path, {"a.txt": "dog 10 20 40 60\ncat 1 2 3 4 difficult\n"})
    truth = read_ground_truth(tmp_path, box_format="xyxy")
    assert truth.boxes.tolist() == [[10, 20, 30, 40], [1, 2, 2, 2]]
    assert (class_names(truth, truth), truth.difficult.tolist()) == (["dog", "cat"], [False, True])


@pytest.mark.parametrize(
    "text",
    [
        "image_id,category_id,x,y,w,h,score\n2,5,10,20,30,40,0.9\n",
        "\ufeffFile Name;Label;XMin;YMin;XMax;YMax;Confidence\r\nb.jpg;dog;10;20;40;60;0,9\r\n",
        "image,class,name,cx,cy,width,height,conf\nphotos/b.png,0,dog,25,40,30,40,0.9\n",
        "image_id,class,left,top,width,height,score\nb.jpg,5.0,10,20,30,40,0.9\n",
        'image_id,category_id,bbox,score\n2,5,"[10, 20, 30, 40]",0.9\n',
        "filename,class,x_center,y_center,w,h,score\nb,dog,0.125,0.4,0.15,0.4,0.9\n",
        "filename,width,height,class,x0,y0,x1,y1,score\na.jpg,200,100,,,,,,\nb.jpg,200,100,dog,10,20,40,60,0.9\n",
    ],
)
def test_tables_of_detections(tmp_path, truth, text):
    found = read_detections(write(tmp_path, {"found.CSV": text}) / "found.CSV", truth)
    assert_allclose(found.boxes, [[10, 20, 30, 40]])
    assert (found.image_ids.tolist(), found.class_ids.tolist(), found.scores.tolist()) == ([2], [5], [0.9])
    assert codes(found) == []


def test_parquet(tmp_path, truth):
    import duckdb

    row = "SELECT 2 AS image_id, 'dog' AS label, [10.0, 20, 40, 60]::DOUBLE[] AS bbox, 0.5::FLOAT AS score"
    with duckdb.connect() as database:
        database.sql(row).write_parquet(str(tmp_path / "found.parquet"))
    found = read_detections(tmp_path / "found.parquet", truth, box_format="xyxy")
    assert (found.boxes.tolist(), found.class_ids.tolist()) == ([[10, 20, 30, 40]], [5])


def test_a_table_with_no_rows(tmp_path, truth):
    write(tmp_path, {"found.csv": "image_id,class,x,y,w,h,score\n"})
    assert len(read_detections(tmp_path / "found.csv", truth)) == 0


def test_a_table_as_truth(tmp_path):
    text = "filename,width,height,class,xmin,ymin,xmax,ymax,difficult\n"
    text += "a.jpg,200,100,dog,10,20,40,60,1\nb.jpg,50,60,,,,,,\n"
    truth = read_ground_truth(write(tmp_path, {"truth.csv": text}) / "truth.csv")
    assert (truth.boxes.tolist(), truth.difficult.tolist()) == ([[10, 20, 30, 40]], [True])
    assert (truth.images.file_names, truth.images.sizes.tolist()) == (
        ("a.jpg", "b.jpg"),
        [[200, 100], [50, 60]],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image_id,class,x,y,w,h,score\n1,5,1,2,3,4,.5\n1,5,1,,3,4,.5\n", "line 3: 'y' has no value"),
        ("image_id,class,x,y,w,h,score\n1,,1,2,3,4,.5\n", "line 2: 'class' has no value"),
        ("image_id,class,x,y,w,h,score\n1,5,1,2,3,4,.5\n1,NaN,1,2,3,4,.5\n", "line 3: 'class' has no value"),
        ("image_id,class,x,y,w,h,score\n1,5,1,2,3,4,.5\n1,5.5,1,2,3,4,.5\n", "line 3: .*whole number"),
        ("image_id,class,x,y,w,h,score\n1,5,1,2,3,4,\n", "line 2: 'score' has no value"),
        ("image_id,class,x,y,w,h,score\n1,5,,,,,.5\n", "line 2: 'x' has no value"),
        ("image_id,class,x,y,w,h,score\n1,5,.5,.5,.2,.2,.5\n", "line 2: .*--box-format"),
        ("image_id,class,x,y,w,h,score\n1,5,1,2,3,4,.5\n7,5,1,2,3,4,.5\n", "line 3: the image 7"),
        ("image_id,class,x,y,w,h\n1,5,1,2,3,4\n", "no column 'score'"),
        ("image_id,class,a,b,score\n1,5,1,2,.5\n", "no columns for the box"),
        ("image_id,class,label,x,y,w,h,score\n1,5,1,1,2,3,4,.5\n", "could be the class"),
    ],
)
def test_faulty_tables(tmp_path, truth, text, message):
    with pytest.raises(dv.InputError, match=message):
        read_detections(write(tmp_path, {"found.csv": text}) / "found.csv", truth)
