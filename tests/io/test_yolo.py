import pytest
from numpy.testing import assert_allclose

import detectval as dv
from detectval.io import read_detections, read_ground_truth
from tests.support.datasets import class_names, codes, decided, result, write
from tests.support.diagnosis import answers

ROW = "0 .5 .5 .5 .5\n"


def labelled(tmp_path, text, size=(200, 80), **options):
    write(tmp_path, {"images/a.jpg": size, "labels/a.txt": text})
    return read_ground_truth(tmp_path, **options)


@pytest.mark.parametrize(
    "text",
    [
        "2 .5 .5 .5 .25",
        "2.0 .5 .5 .5 .25\n",
        "2e+00 5e-1 .5 .5 .25\n",
        "\ufeff2 .5 .5 .5 .25\r\n\r\n",
        "\n  2\t.5\t.5  .5 .25 \n \n",
        "\r2 .5 .5 .5 .25\r",
        "# exported\n2 .5 .5 .5 .25\n",
        "2,0.5,0.5,0.5,0.25\n",
        "2, 0.5, 0.5, 0.5, 0.25,\n",
        "2 0,5 0,5 0,5 0,25\n",
        "2;0,5;0,5;0,5;0,25\n",
        "2\u00a00.5 .5 .5 .25\n",
    ],
)
def test_a_row_as_people_save_it(tmp_path, text):
    truth = labelled(tmp_path, text)
    assert (truth.class_ids.tolist(), truth.boxes.tolist(), codes(truth)) == ([2], [[50, 30, 100, 20]], [])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2.5 .5 .5 .5 .5", "whole number"),
        ("-1 .5 .5 .5 .5", "whole number"),
        ("O .5 .5 .5 .5", "other rows have numbers"),
        ("0 .5 .5 .5", "4 values"),
        ("0 .5 .5 .5 .5 .9", "come second"),
        ("0 .1 .1 .5 .1 .5 .5 .9", "8 values"),
        ("0 .5 x .5 .5", "a class and four numbers"),
        ("0 .5 nan .5 .5", "finite"),
        ("0 .5 .5 -.2 .5", "negative"),
        ("0 50 50 20 20", "pixels"),
        (",", "a class and four numbers"),
        ("difficult", "a class and four numbers"),
    ],
)
@pytest.mark.may_warn("labels-outside-image")
def test_a_faulty_row_is_named_by_file_and_line(tmp_path, row, cause):
    write(tmp_path, {"images/0.jpg": (8, 8), "labels/0.txt": ROW})
    with pytest.raises(dv.InputError, match=rf"a\.txt: line 3: .*{cause}"):
        labelled(tmp_path, f"{ROW}\n{row}\n")


def test_polygons_among_boxes(tmp_path):
    truth = labelled(tmp_path, f"0 .1 .2 .6 .2 .3 .9\n{ROW}", size=(100, 100))
    assert_allclose(truth.boxes, [[10, 20, 50, 70], [25, 25, 50, 50]])


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    assert labelled(tmp_path, "0 .5 .5 .5 .5 .1 .1 2 .9 .9 1").boxes.tolist() == [[50, 20, 100, 40]]
    files = {
        "data.yaml": "val: images\nkpt_shape: [2, 2]",
        "labels/a.txt": "0 .5 .5 .5 .5 .1 .1 .9 .9",
        "found/a.txt": "0 .5 .5 .5 .5 .1 .1 .9 .9 .75",
    }
    truth = read_ground_truth(write(tmp_path, files))
    found = read_detections(tmp_path / "found", truth)
    assert truth.boxes.tolist() == found.boxes.tolist() == [[50, 20, 100, 40]]
    assert found.scores.tolist() == [0.75]


@pytest.mark.parametrize(("protocol", "expected"), [("coco", 51 / 101), ("ultralytics", 0.995)])
@pytest.mark.may_warn("repeated-objects")
def test_repeated_rows_are_left_to_the_protocol(tmp_path, protocol, expected):
    truth = labelled(tmp_path, ROW * 2)
    found = read_detections(write(tmp_path / "found", {"a.txt": "0 .5 .5 .5 .5 .9"}), truth)
    assert len(truth) == 2
    assert dv.evaluate(truth, found, protocol=protocol).metrics["AP"] == pytest.approx(expected)


def test_empty_and_absent_label_files_are_background(tmp_path):
    write(tmp_path, {"images/b.jpg": (9, 9), "images/c.jpg": (9, 9), "labels/b.txt": ""})
    truth = labelled(tmp_path, ROW + "\n")
    assert (truth.images.file_names, len(truth), codes(truth)) == (("a.jpg", "b.jpg", "c.jpg"), 1, [])


@pytest.mark.parametrize("name", ["a.jpg", "a.JPEG", "a.png", "a.webp"])
@pytest.mark.parametrize(("orientation", "size"), [(6, [60, 120]), (8, [60, 120]), (3, [120, 60])])
def test_sizes_follow_exif_rotation(tmp_path, name, orientation, size):
    truth = read_ground_truth(write(tmp_path, {name: (120, 60, orientation), "a.TXT": ROW}))
    assert truth.images.sizes.tolist() == [size]
    assert truth.boxes.tolist() == [[size[0] / 4, size[1] / 4, size[0] / 2, size[1] / 2]]


@pytest.mark.may_warn("image-sizes-unknown")
def test_an_unreadable_image_is_an_error_unless_skipped(tmp_path):
    write(tmp_path, {"images/b.jpg": b"not a picture", "labels/b.txt": ROW})
    with pytest.raises(dv.InputError, match=r"b\.jpg"):
        labelled(tmp_path, ROW)
    truth = read_ground_truth(tmp_path, skip_unreadable=True)
    found = read_detections(write(tmp_path, {"r.json": [result("a", 0)]}) / "r.json", truth)
    assert (len(truth), len(found), codes(truth)) == (2, 1, ["image-sizes-unknown"])


def test_other_files_among_the_labels(tmp_path):
    files = {
        "labels/classes.txt": "\ufeffgröße\r\ntraffic light\r\n\r\n",
        "labels/README.roboflow.txt": "Exported on 1 2 3 4",
        "labels/val.txt": "my images/a.jpg",
        "labels/._a.txt": b"\0\5\26\7",
        "labels/.ipynb_checkpoints/a.txt": ROW,
    }
    write(tmp_path, files)
    truth = labelled(tmp_path, ROW)
    assert (truth.classes.names, len(truth), codes(truth)) == (("größe", "traffic light"), 1, [])


def test_an_image_may_be_called_classes(tmp_path):
    truth = read_ground_truth(write(tmp_path, {"classes.jpg": (9, 9), "classes.txt": ROW}))
    assert (len(truth), truth.classes.named) == (1, False)


@pytest.mark.may_warn("images-without-labels", "labels-outside-image", "labels-without-images")
def test_warnings_about_pairing_and_range(tmp_path):
    write(tmp_path, {"labels/gone.txt": ROW, **{f"images/{n}.png": (4, 4) for n in range(11)}})
    truth = labelled(tmp_path, "0 1.2 .5 .5 .5")
    assert codes(truth) == ["labels-without-images", "images-without-labels", "labels-outside-image"]
    assert len(truth) == 1


def test_labels_that_fit_no_image_are_an_error(tmp_path):
    with pytest.raises(dv.InputError, match=r"no image has a label file.*b\.txt"):
        read_ground_truth(write(tmp_path, {"images/a.jpg": (9, 9), "labels/b.txt": ROW}))


def test_two_images_cannot_share_a_label_file(tmp_path):
    write(tmp_path, {"images/a.png": (9, 9)})
    with pytest.raises(dv.InputError, match="same name"):
        labelled(tmp_path, ROW)


@pytest.mark.may_warn("image-sizes-unknown")
def test_labels_alone_can_be_scored_against_rows_but_not_pixels(tmp_path):
    files = {"truth/a.txt": ROW, "found/a.txt": "0 .5 .5 .5 .31 .9", "found/b.txt": "0 .5 .5 .5 .5 .95"}
    write(tmp_path, {**files, "r.json": [result("a", 0)]})
    truth = read_ground_truth(tmp_path / "truth")
    found = read_detections(tmp_path / "found", truth)
    assert (codes(truth), answers(found)["unlisted-images"][0]) == (["image-sizes-unknown"], "background")
    # IoU 0.62 passes three thresholds, behind one false alarm.
    assert dv.evaluate(truth, found).metrics["AP"] == pytest.approx(0.3 * 0.5)
    with pytest.raises(dv.InputError, match="--images"):
        read_detections(tmp_path / "r.json", truth)


@pytest.fixture
def dataset(tmp_path):
    files = {"images/val/a.jpg": (200, 80), "labels/val/a.txt": "1 .5 .5 .5 .25"}
    files |= {
        "images/train/b.jpg": (10, 10),
        "labels/train/b.txt": ROW,
        "val.txt": "./images/val/a.jpg\r\n\r\n",
    }
    return write(tmp_path / "set", files)


@pytest.mark.parametrize(
    "text",
    [
        "val: images/val\nnames: [cat, no]",
        "\ufeffpath: .\r\nval: ./images/val/\r\ntest:\r\nnc: 2\r\nnames:\r\n  1: no\r\n  '0': cat",
        "path: ../set\nval: [images/val]\nnames: [cat, no]",
        "path: /moved/away\nval: images\\val\nnames: [cat, no]",
        "valid: ../images/val\nnames: [cat, no]",
        "val: Images/val\nnames: [cat, no]",
        "val: val.txt\nnames: [cat, no]",
        "val: {root}/images/val\nnames: [cat, no]",
    ],
)
def test_data_yaml(dataset, text):
    truth = read_ground_truth(write(dataset, {"my.YML": text.format(root=dataset)}) / "my.YML")
    assert (class_names(truth, truth), truth.boxes.tolist()) == (["no"], [[50, 30, 100, 20]])
    assert (truth.images.folder / truth.images.file_names[0]).samefile(dataset / "images/val/a.jpg")
    assert codes(truth) == []


@pytest.mark.parametrize(
    "part", ["", "labels", "images", "labels/val", "images/val", "val.txt", "labels/val/a.txt"]
)
def test_any_part_of_a_data_set_leads_to_its_val_split(dataset, part):
    assert read_ground_truth(dataset / part).boxes.tolist() == [[50, 30, 100, 20]]


def test_splits(dataset):
    assert read_ground_truth(dataset, split="train").images.ids.tolist() == ["b"]
    write(dataset, {"data.yaml": "train: images/train\nboth: [images/train, images/val]"})
    assert read_ground_truth(dataset, split="both").images.file_names == ("train/b.jpg", "val/a.jpg")
    with pytest.raises(dv.InputError, match="train, both with --split"):
        read_ground_truth(dataset)


def test_images_kept_elsewhere(dataset, tmp_path):
    (dataset / "images").rename(tmp_path / "photos")
    write(dataset, {"my.yaml": "val: images/val"})
    for path, images in (("my.yaml", "photos/val"), ("labels/val", "photos")):
        assert read_ground_truth(dataset / path, images=tmp_path / images).images.sizes.tolist() == [
            [200, 80]
        ]


LAUGHS = "a0: &a0 {x: y}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1},' * 9}]}}\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("val: images/val\nnc: 3\nnames: [a, b]", "`nc` is 3"),
        ("val: images/val\nnc: 99999999999", "`nc`"),
        ("val: images/val\nnames: {cat: 0}", "class numbers"),
        ("val: images/gone", "does not exist"),
        ("val: [", "not valid YAML"),
        (LAUGHS + "val: images/val\nnames: [*a29]", "`names` must be"),
        (LAUGHS + "val: *a29", "`val` must be"),
        (f"val: images/val\nnames: [&a {'x' * 2000}, *a, *a]", "longer than"),
        ("val: images/val\nnames: !include /etc/hostname", "`names` must be"),
    ],
    ids=lambda text: text[-30:],
)
def test_faulty_data_yaml(dataset, text, cause):
    with pytest.raises(dv.InputError, match=cause):
        read_ground_truth(write(dataset, {"data.yaml": text}))


def test_the_score_is_last_unless_switched(tmp_path):
    truth = labelled(tmp_path, ROW, size=(100, 100))
    for row, column in (
        ("0 .5 .5 .2 .2 .9", None),
        ("0 .9 .5 .5 .2 .2", "second"),
        ("0 .4 .4 .6 .4 .6 .6 .9", None),
    ):
        found = read_detections(write(tmp_path / "found", {"a.txt": row}), truth, score_column=column)
        assert_allclose(found.boxes, [[40, 40, 20, 20]])
        assert found.scores.tolist() == [0.9]


@pytest.mark.parametrize(("row", "answer"), [("0 {score} {box}", "second"), ("0 {box} {score}", "last")])
def test_the_truth_settles_the_score_column_where_the_boxes_are_possible_both_ways(tmp_path, row, answer):
    boxes = [f"{0.3 + n / 30:.3f} .4 .1 .2" for n in range(12)]
    files = {f"set/{n}.txt": f"0 {box}" for n, box in enumerate(boxes)}
    files |= {f"set/{n}.png": (200, 100) for n in range(12)}
    files |= {f"found/{n}.txt": row.format(score=0.45 + n / 100, box=box) for n, box in enumerate(boxes)}
    truth = read_ground_truth(write(tmp_path, files) / "set")
    found = read_detections(tmp_path / "found", truth)
    assert [each for each, _ in decided(found, "score-column")] == [answer]
    assert dv.evaluate(truth, found).metrics["AP"] == pytest.approx(1)


def test_a_score_in_the_other_column_is_noticed(tmp_path):
    truth = labelled(tmp_path, ROW)
    found = read_detections(write(tmp_path / "found", {"a.txt": "0 .01 .5 .5 .2 .2\n" * 10}), truth)
    assert (found.scores.tolist(), decided(found, "score-column")) == ([0.01] * 10, [("second", "evidence")])
    with pytest.raises(dv.InputError, match="--score-column"):
        read_detections(write(tmp_path / "found", {"a.txt": "0 90 .5 .5 .2 .2"}), truth)


def test_predictions_without_scores(tmp_path):
    with pytest.raises(dv.InputError, match=r"line 1: .*save_conf"):
        read_detections(tmp_path / "labels", labelled(tmp_path, ROW))


@pytest.mark.may_warn("no-detections")
def test_an_empty_folder_is_no_detections(tmp_path):
    truth = labelled(tmp_path, ROW)
    (tmp_path / "found").mkdir()
    assert dv.evaluate(truth, read_detections(tmp_path / "found", truth)).metrics["AP"] == 0
