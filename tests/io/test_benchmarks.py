"""The benchmarks' own files: their folders, their results, and the regions that they ignore."""

import pytest

import detectval as dv
from detectval.io import read_detections, read_ground_truth
from tests.io.samples import json_lines
from tests.support.datasets import class_names, coco, codes, write

KITTI = "{} 0.00 0 -1.57 {} 1.5 1.6 3.9 1.8 1.4 8.4 0.01{}\n"
SEQUENCE = "[Sequence]\nname=x\nimDir=img1\nseqLength=3\nimWidth=200\nimHeight=100\nimExt=.jpg\n"


def box2d(category, *corners, **more):
    return {"category": category, "box2d": dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True)), **more}


def visdrone(row):
    return {"t/a.txt": f"10,10,20,20,1,4,0,0,\n{row}\n"}, "a", "car"


def mot(row, name="x"):
    return {f"t/{name}/gt/gt.txt": f"1,1,10,10,20,20,1,1,1\n{row}\n"}, "000001", "pedestrian"


def crowdhuman(**second):
    boxes = [{"tag": "person", "fbox": [10, 10, 20, 20]}, {"fbox": [100, 0, 80, 80], **second}]
    return {"t/val.odgt": json_lines([{"ID": "a", "gtboxes": boxes}])}, "a", "person"


def bdd(category, **more):
    labels = [box2d("car", 10, 10, 30, 30), box2d(category, 100, 0, 180, 80, **more), {"category": "lane"}]
    return (
        {"t/det_val.json": [{"name": "a.jpg", "labels": labels}, {"name": "b.jpg", "labels": None}]},
        "a",
        "car",
    )


REGIONS = {
    "visdrone region": (visdrone("100,0,80,80,0,0,0,0"), True),
    "visdrone others": (visdrone("100,0,80,80,0,11,0,0"), True),
    "visdrone flag": (visdrone("100,0,80,80,0,4,0,0"), True),
    "visdrone flag of another class": (visdrone("100,0,80,80,0,5,0,0"), False),
    "kitti": (
        (
            {
                "t/a.txt": KITTI.format("Car", "10 10 30 30", "")
                + KITTI.format("DontCare", "100 0 180 80", "")
            },
            "a",
            "Car",
        ),
        True,
    ),
    "mot static person": (mot("1,2,100,0,80,80,0,7,1"), True),
    "mot car": (mot("1,2,100,0,80,80,0,3,1"), False),
    "mot17 pram": (mot("1,2,100,0,80,80,0,6,1", "MOT17-02"), False),
    "mot20 pram": (mot("1,2,100,0,80,80,0,6,1", "MOT20-02"), True),
    "wider face": (
        ({"t/gt.txt": "a.jpg\n2\n10 10 20 20 0 0 0 0 0 0\n100 0 80 80 2 0 0 1 0 0\n"}, "a", "face"),
        True,
    ),
    "crowdhuman mask": (crowdhuman(tag="mask"), True),
    "crowdhuman flag": (crowdhuman(tag="person", extra={"ignore": 1}), True),
    "bdd other vehicle": (bdd("other vehicle"), True),
    "bdd crowd": (bdd("car", attributes={"crowd": True}), True),
    "bdd other person": (bdd("other person"), False),
}


@pytest.mark.parametrize("case", REGIONS)
def test_ignored_regions_absorb_detections(tmp_path, case):
    """Two detections in the region outrank the one hit, which gives a precision of 1/3 if they count."""
    (files, image, name), absorbs = REGIONS[case]
    rows = ("0.9,110,10,130,30", "0.8,140,40,160,60", "0.7,10,10,30,30")
    found = "file_name,class_name,score,xmin,ymin,xmax,ymax\n" + "".join(
        f"{image},{name},{row}\n" for row in rows
    )
    write(tmp_path, files | {"found.csv": found})
    truth = read_ground_truth(tmp_path / "t")
    result = dv.evaluate(truth, read_detections(tmp_path / "found.csv", truth))
    assert result.metrics["AP"] == pytest.approx(1 if absorbs else 1 / 3)


def test_visdrone_is_found_in_its_set_and_takes_yolos_classes(tmp_path):
    files = {"set/annotations/a.txt": "50,25,100,50,1,4,0,1\n", "set/images/a.jpg": (200, 100)}
    write(tmp_path, files | {"rows/a.txt": "3 .5 .5 .5 .5 .9\n"})
    truth = read_ground_truth(tmp_path / "set")
    found = read_detections(tmp_path / "rows", truth)
    assert (class_names(found, truth), found.boxes.tolist()) == (["car"], truth.boxes.tolist())


def test_kitti_is_found_beside_its_calibration_and_split_by_its_lists(tmp_path):
    files = {
        f"training/label_2/00000{n}.txt": KITTI.format("traffic light", f"{n} 2 30 40", "") for n in (1, 2)
    }
    write(tmp_path, files | {"training/calib/000001.txt": "P0: 7.2 0 6.0", "ImageSets/val.txt": "000002\n"})
    assert len(read_ground_truth(tmp_path, split="all")) == 2
    truth = read_ground_truth(tmp_path)
    assert (truth.boxes.tolist(), truth.classes.names) == ([[2, 2, 28, 38]], ("traffic light",))
    with pytest.raises(dv.InputError, match="line 1: has no score"):
        read_detections(tmp_path / "training", truth)


def test_sequences_keep_their_frames_apart(tmp_path):
    for name, left in (("one", 10), ("two", 50)):
        files = {f"{name}/gt/gt.txt": f"2,1,{left},10,20,20,1,1,1\n", f"{name}/seqinfo.ini": SEQUENCE}
        write(tmp_path / "train", files | {f"{name}/det/det.txt": f"2,-1,{left},10,20,20,0.9\n"})
        write(tmp_path, {f"tracker/data/{name}.txt": f"2,7,{left},10,20,20,0.9,-1,-1,-1\n"})
    truth = read_ground_truth(tmp_path / "train")
    assert (len(truth.images), truth.images.sizes[0].tolist()) == (6, [200, 100])
    for results in ("train", "tracker"):
        assert dv.evaluate(truth, read_detections(tmp_path / results, truth)).metrics["AP"] == pytest.approx(
            1
        )


def test_mot15_has_places_in_the_world_for_classes(tmp_path):
    truth = read_ground_truth(write(tmp_path, {"gt.txt": "1,1,88,99,61,218,1,4.48,5.5,0\n"}) / "gt.txt")
    assert (class_names(truth, truth), truth.boxes.tolist()) == (["pedestrian"], [[88, 99, 61, 218]])


def test_mot_without_a_list_of_names_keeps_its_classes(tmp_path):
    file = write(tmp_path, {"gt.txt": "1,1,8,9,6,7,1,1,1\n1,2,8,9,6,7,1,2,1\n"}) / "gt.txt"
    truth = read_ground_truth(file)
    write(tmp_path, {"found.txt": "1,5,8,9,6,7,0.5,2,-1,-1\n"})
    assert (truth.class_ids.tolist(), read_detections(tmp_path / "found.txt", truth).class_ids.tolist()) == (
        [1, 2],
        [2],
    )
    assert class_names(truth := read_ground_truth(file, names=["ball", "player"]), truth) == [
        "ball",
        "player",
    ]


def test_rows_without_a_class_take_the_only_one(tmp_path):
    files = {"t.json": coco({9: "000001.jpg"}, {4: "person"}), "det.txt": "1,-1,8,9,6,7,31.5,-1,-1,-1\n"}
    truth = read_ground_truth(write(tmp_path, files) / "t.json")
    found = read_detections(tmp_path / "det.txt", truth)
    assert (found.image_ids.tolist(), found.class_ids.tolist(), found.scores.tolist()) == ([9], [4], [31.5])


def test_wider_face_has_splits_and_images_without_faces(tmp_path):
    text = "e/a.jpg\n0\n0 0 0 0 0 0 0 0 0 0 \ne/b.jpg\n0\n"
    text += "e/c d.jpg\n2\n1 2 3 4 0 0 0 0 0 0\n5 5 0 9 0 0 0 0 0 0\n"
    files = {"wider_face_val_bbx_gt.txt": text, "wider_face_train_bbx_gt.txt": "e/z.jpg\n0\n"}
    write(tmp_path, {f"wider_face_split/{name}": each for name, each in files.items()})
    truth = read_ground_truth(write(tmp_path, {"WIDER_val/images/e/a.jpg": (8, 8)}))
    assert (truth.images.file_names, truth.crowd.tolist()) == (
        ("e/a.jpg", "e/b.jpg", "e/c d.jpg"),
        [False, True],
    )
    assert truth.images.folder == tmp_path / "WIDER_val" / "images"
    assert read_ground_truth(tmp_path, split="train").images.file_names == ("e/z.jpg",)


def test_bdds_first_release_has_a_file_an_image_and_flat_results(tmp_path):
    labels = [box2d("person", 1, 2, 4, 8), box2d("other person", 9, 9, 20, 20)]
    result = {"name": "a.jpg", "timestamp": 1000, "category": "person", "bbox": [1, 2, 4, 8], "score": 0.5}
    write(
        tmp_path,
        {"t/a.json": {"name": "a", "frames": [{"timestamp": 1, "objects": labels}]}, "f.json": [result]},
    )
    truth = read_ground_truth(tmp_path / "t")
    assert (truth.classes.names, truth.crowd.tolist()) == (("person",), [False, True])
    assert read_detections(tmp_path / "f.json", truth).boxes.tolist() == [[1, 2, 3, 6]]


def test_a_trailer_is_a_class_in_other_scalabel_sets(tmp_path):
    frames = [{"name": "a.jpg", "labels": [box2d("trailer", 1, 2, 4, 8), box2d("tractor", 1, 2, 4, 8)]}]
    truth = read_ground_truth(write(tmp_path, {"t.json": {"frames": frames, "config": {}}}) / "t.json")
    assert (class_names(truth, truth), truth.crowd.any(), codes(truth)) == (["trailer", "tractor"], False, [])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t/a.txt": "10,10,20,20,1,4,0,0\n10,,20,20,1,4,0,0,1\n"}, "line 2: a row must be left, top"),
        ({"t/a.txt": "10,10,20,20,1,4,0,0\n10,10,20,20,1,12,0,0\n"}, "line 2: the class must be .* 0 to 11"),
        ({"t/a.txt": "10,10,20,20,0.5,4,-1,-1\n"}, "says whether it counts"),
        ({"t/gt/gt.txt": "4,1,8,9,6,7,1,1,1\n", "t/seqinfo.ini": SEQUENCE}, "the frames are 1 to 3"),
        ({"t/gt/gt.txt": "1,1,8,9,6,7,1,3,1\n", "t/gt/labels.txt": "a\nb"}, "the class must be .* 1 to 2"),
        ({"t/gt/gt.txt": "1,1,8,9,6,7,1,1,1\n1,1,8,9,6,7,1\n"}, "line 2: has 7 numbers"),
        ({"t/uav1.txt": "1,0,8,9,6,7,1,4,0,1\n"}, "VisDrone's labels for video.*read from: COCO"),
        ({"t/gt.txt": "a.jpg\n1\n1 2 3 4\n1 2 3 4\nb.jpg\n0\n"}, "line 4: an image's name must stand here"),
        ({"t/gt.txt": "a.jpg\n2\n1 2 3 4\n"}, "ends before"),
        ({"t/a.txt": "0 10 20 30 20 30 1 10 1\n"}, "a row must be a class"),
        ({"t/a.txt": "10,10,20,20,1,4,0,0\n,,,\n#DIV/0!,10,20,20,1,4,0,0\n"}, "line 3: a row must be left"),
        ({"t/a.json": {"what": 1}, "t/b.json": {"what": 2}}, "no known kind of folder.*read from: COCO"),
        ({"t/a.odgt": json_lines([{"ID": "a", "dtboxes": []}])}, "has no `gtboxes`"),
    ],
)
def test_faulty_labels(tmp_path, files, message):
    with pytest.raises(dv.InputError, match=message):
        read_ground_truth(write(tmp_path, files) / "t")
