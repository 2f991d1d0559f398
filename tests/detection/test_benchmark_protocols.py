"""KITTI, VisDrone and CrowdHuman: against their tools' values, and against their rules as plain loops."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image

import detectval as dv
from detectval.analysis._reweighting import reweighter_of
from detectval.detection._evaluation import match_table

pytestmark = pytest.mark.may_warn(
    "few-objects", "few-images", "rare-classes", "precision-undefined", "objects-over-cap"
)

OFFICIAL = 1e-9
LEVELS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
KITTI_CLASSES = {"Car": (0.7, "Van"), "Pedestrian": (0.5, "Person_sitting"), "Cyclist": (0.5, None)}
WIDTH, HEIGHT = 200, 120


def overlap(found, labelled, of_own_area=False, padding=0):
    across = min(found[2], labelled[2]) - max(found[0], labelled[0])
    down = min(found[3], labelled[3]) - max(found[1], labelled[1])
    if across <= 0 or down <= 0:
        return 0
    own, other = ((box[2] - box[0]) * (box[3] - box[1]) for box in (found, labelled))
    return across * down / ((own if of_own_area else own + other - across * down) + padding)


def crowded_boxes(random, count):
    """Return xyxy boxes on a coarse grid round three spots, so that they compete and tie."""
    spots = np.array([[-10, 10], [70, 40], [165, 85]])[random.integers(3, size=count)]
    corners = spots + 5 * random.integers(2, size=(count, 2))
    sizes = np.column_stack([random.choice([40, 45], count), random.choice([20, 25, 30, 40, 45, 50], count)])
    return np.hstack([corners, corners + sizes]).tolist()


def some_score(random):
    return int(random.integers(1, 60)) / 60


def write_rows(folder, images):
    folder.mkdir()
    for number, rows in enumerate(images):
        (folder / f"{number:06}.txt").write_text("".join(f"{row}\n" for row in rows))
    return folder


def kitti_scene(seed, count=30):
    random = np.random.default_rng(seed)
    types = ["Car"] * 4 + ["Pedestrian"] * 2 + ["Cyclist", "Van", "Person_sitting", "Truck", "DontCare"]
    return [
        (
            [
                (
                    random.choice(types),
                    random.choice([0, 0, 0.15, 0.3, 0.6]),
                    random.choice([0, 0, 1, 2]),
                    box,
                )
                for box in crowded_boxes(random, 9)
            ],
            [(random.choice(types[:8]), box, some_score(random)) for box in crowded_boxes(random, 14)],
        )
        for _ in range(count)
    ]


def write_kitti(folder, scene):
    def row(name, truncation, occlusion, box, *score):
        return " ".join(map(str, [name, truncation, occlusion, 0, *box, *[1] * 7, *score]))

    labels = [[row(*each) for each in objects] for objects, _ in scene]
    results = [[row(name, -1, -1, box, score) for name, box, score in found] for _, found in scene]
    return write_rows(folder / "label_2", labels), write_rows(folder / "results", results)


def kitti_image(objects, found, name, level, cut):
    """Return the scores of the hits, the false alarms and the objects. The first pass has no `cut`."""
    (limit, neighbour), (height, most_occluded, most_truncated) = KITTI_CLASSES[name], LEVELS[level]
    free = [
        (box, score, box[3] - box[1] < height)
        for kind, box, score in found
        if kind == name or box[3] - box[1] < height
    ]
    free, hits, counted = [each for each in free if each[1] >= (cut or 0)], [], 0
    for kind, truncation, occlusion, box in objects:
        counts = (
            kind == name
            and box[3] - box[1] > height
            and occlusion <= most_occluded
            and truncation <= most_truncated
        )
        counted += counts
        candidates = [each for each in free if kind in (name, neighbour) and overlap(each[0], box) > limit]
        if candidates:
            merits = [
                score if cut is None else (not short) * overlap(own, box) for own, score, short in candidates
            ]
            free.remove(taken := candidates[merits.index(max(merits))])
            hits += [taken[1]] * bool(counts and not taken[2])
    regions = [box for kind, _, _, box in objects if kind == "DontCare"]
    alarms = sum(
        not short and all(overlap(box, region, True) <= limit for region in regions) for box, _, short in free
    )
    return hits, alarms, counted


def kitti_curve(scene, name, level):
    first = [kitti_image(*image, name, level, None) for image in scene]
    scores, objects = (
        sorted((score for hits, _, _ in first for score in hits), reverse=True),
        sum(each[2] for each in first),
    )
    precisions, target = [], 0
    for rank, score in enumerate(scores, 1):
        if rank == len(scores) or not (rank + 1) / objects - target < target - rank / objects:
            again = [kitti_image(*image, name, level, score) for image in scene]
            hits = sum(len(each[0]) for each in again)
            precisions.append(hits / (hits + sum(each[1] for each in again)))
            target += 1 / 40
    return [max(precisions[place:], default=0) for place in range(41)]


def crowdhuman_scene(seed, count=20):
    random = np.random.default_rng(seed)
    return [
        (
            [(box, random.random() < 0.15) for box in crowded_boxes(random, 6)],
            [(box, some_score(random)) for box in crowded_boxes(random, random.integers(1, 9))],
        )
        for _ in range(count)
    ]


def write_crowdhuman(folder, scene, size=(("width", WIDTH), ("height", HEIGHT)), step=1):
    def xywh(box):
        return [*box[:2], box[2] - box[0], box[3] - box[1]]

    labels, results = [], []
    for number, (objects, found) in enumerate(scene):
        name = {"ID": f"{500 + step * number},a"}
        people = [{"tag": "mask" if ignored else "person", "fbox": xywh(box)} for box, ignored in objects]
        labels.append(name | {"gtboxes": people})
        results.append(
            name | dict(size) | {"dtboxes": [{"box": xywh(box), "score": score} for box, score in found]}
        )
    for file, lines in (("labels.odgt", labels), ("results.odgt", results)):
        (folder / file).write_text("\n".join(map(json.dumps, lines)))
    return folder / "labels.odgt", folder / "results.odgt"


def crowdhuman_figures(scene):
    def clipped(box):
        return np.clip(box, 0, [WIDTH - 1, HEIGHT - 1, WIDTH, HEIGHT])

    outcomes = []
    for objects, found in scene:
        free, regions = (
            [clipped(box) for box, ignored in objects if ignored == kind] for kind in (False, True)
        )
        for box, score in sorted(found, key=lambda each: -each[1]):
            ious = [overlap(clipped(box), person, padding=1e-6) for person in free]
            if max(ious, default=0) > 0.5:
                del free[ious.index(max(ious))]
                outcomes.append((score, True))
            elif all(overlap(clipped(box), region, True, 1e-6) <= 0.5 for region in regions):
                outcomes.append((score, False))
    hits = np.cumsum([is_hit for _, is_hit in sorted(outcomes, key=lambda each: -each[0])])
    seen, people = (
        np.arange(1, len(hits) + 1),
        sum(not ignored for objects, _ in scene for _, ignored in objects),
    )
    precision, recall, fppi = hits / seen, hits / people, (seen - hits) / len(scene)
    points = [0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1]
    miss_rates = [1 - recall[[*np.flatnonzero(fppi >= point), -1][0]] for point in points]
    return {
        "AP": np.diff(recall) @ (precision[1:] + precision[:-1]) / 2,
        "MR": np.exp(np.log(miss_rates).mean()),
    }


def write_visdrone(folder, labels, results):
    (folder / "images").mkdir()
    for number in range(len(labels)):
        Image.new("RGB", (WIDTH, HEIGHT)).save(folder / "images" / f"{number:06}.jpg")
    return write_rows(folder / "annotations", labels), write_rows(folder / "results", results)


def visdrone_scene(seed, count=12):
    random = np.random.default_rng(seed)

    def row(box, score, label):
        return f"{box[0] + 11},{box[1]},{box[2] - box[0]},{box[3] - box[1]},{score},{label},0,0"

    labels = [
        [
            row(box, int(0 < label < 11), label)
            for box, label in zip(
                crowded_boxes(random, 6), random.choice([0, 1, 1, 1, 4, 4, 4, 11], 6), strict=True
            )
        ]
        for _ in range(count)
    ]
    return labels, [
        [row(box, random.random(), random.choice([1, 4])) for box in crowded_boxes(random, 12)]
        for _ in labels
    ]


WRITERS = {
    "kitti": lambda folder, images: write_kitti(folder, [kitti_scene(0, 12)[each] for each in images]),
    "crowdhuman": lambda folder, images: write_crowdhuman(
        folder, [crowdhuman_scene(0)[each] for each in images]
    ),
    "visdrone": lambda folder, images: write_visdrone(
        folder, *([side[each] for each in images] for side in visdrone_scene(0))
    ),
}


class TestOfficialValues:
    def test_kitti(self, cli, data):
        folder = data / "benchmarks" / "kitti"
        expected = json.loads((folder / "expected.json").read_text())["metrics"]
        document = cli(
            "eval", folder / "label_2", folder / "results", "--protocol", "kitti", "--json"
        ).document
        for level in LEVELS:
            for ours, theirs in ((f"AP_{level}", "AP_R40"), (f"AP11_{level}", "AP_R11")):
                values = {name: expected[name.lower()][level][theirs] for name in KITTI_CLASSES}
                by_class = {name: each[ours] for name, each in document["per_class"].items()}
                assert by_class == pytest.approx(values, abs=OFFICIAL)
                assert document["metrics"][ours] == pytest.approx(np.mean([*values.values()]), abs=OFFICIAL)
        assert document["metrics"]["AP"] == document["metrics"]["AP_moderate"]

    def test_visdrone(self, data):
        folder = data / "benchmarks" / "visdrone"
        result = dv.evaluate(folder / "annotations", folder / "results", protocol="visdrone")
        expected = json.loads((folder / "expected.json").read_text())["metrics"]
        assert result.metrics == pytest.approx(expected, abs=OFFICIAL)

    @pytest.mark.parametrize(("model", "expected"), [("yolov8n_int8", 0.5580221), ("yolox_nano", 0.6822231)])
    def test_crowdhuman(self, data, model, expected):
        truth = dv.io.read_ground_truth(data / "coco2017-50" / "instances.json")
        found = data / "coco2017-50" / "results" / f"{model}.json"
        with_people = np.unique(truth.image_ids[truth.class_ids == 1])
        result = dv.evaluate(truth, found, protocol="crowdhuman", images=with_people, classes=["person"])
        assert result.metrics["MR"] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("seed", range(2))
def test_kitti_equals_its_rules_as_loops(tmp_path, seed):
    scene = kitti_scene(seed)
    result = dv.evaluate(*write_kitti(tmp_path, scene), protocol="kitti", diagnose=False)
    assert set(result.per_class) == set(KITTI_CLASSES)
    for name, each in result.per_class.items():
        for level in LEVELS:
            curve = kitti_curve(scene, name, level)
            assert each.figures[f"AP_{level}"] == pytest.approx(np.mean(curve[1:]), abs=OFFICIAL)
            assert each.figures[f"AP11_{level}"] == pytest.approx(np.mean(curve[::4]), abs=OFFICIAL)


def test_kitti_holds_cars_to_a_higher_iou_unless_one_is_given(tmp_path):
    scene = [
        ([(name, 0, 0, [0, 0, 100, 50])], [(name, [0, 0, 60, 50], 0.9)]) for name in ("Car", "Cyclist")
    ] * 5
    files = write_kitti(tmp_path, scene)
    result = dv.evaluate(*files, protocol="kitti", diagnose=False)
    assert (result.per_class["Car"].ap, result.per_class["Cyclist"].ap) == (0, 4 / 40)
    assert (result.operating_point().tp, result.operating_point().fp) == (5, 5)
    assert dv.analysis.error_breakdown(result).counts["localisation"] == 5
    assert dv.evaluate(*files, protocol="kitti", iou_thresholds=0.5, diagnose=False).metrics["AP"] == 4 / 40


def test_kitti_has_no_ap_where_the_devkit_divides_by_zero(tmp_path):
    # The Van takes the short detection by score, and then the Car's by overlap.
    objects = [("Van", 0, 0, [0, 0, 100, 26]), ("Car", 0, 0, [0, 0, 100, 27])]
    found = [("Car", [0, 0, 100, 24], 0.9), ("Car", [0, 0, 100, 27], 0.8)]
    result = dv.evaluate(*write_kitti(tmp_path, [(objects, found)] * 2), protocol="kitti")
    assert np.isnan(result.metrics["AP"])
    warnings = dict(result.warnings)
    assert "Car at moderate has no AP" in warnings["precision-undefined"]
    assert "Car at moderate has 2" in warnings["few-objects"]


@pytest.mark.parametrize("seed", range(4))
def test_crowdhuman_equals_its_rules_as_loops(tmp_path, seed):
    scene = crowdhuman_scene(seed)
    files = write_crowdhuman(tmp_path, scene, step=-1)  # ties go by the file's order, not by the names'
    result = dv.evaluate(*files, protocol="crowdhuman", diagnose=False)
    assert result.metrics == pytest.approx(crowdhuman_figures(scene), abs=OFFICIAL)


def test_the_miss_rate_curve_and_its_plot(tmp_path):
    near, far = [10, 10, 50, 50], [100, 10, 140, 50]
    scene = [([(near, False)], [(near, 0.9), (far, 0.8)]), ([(near, False)], [(near, 0.7)])]
    result = dv.evaluate(*write_crowdhuman(tmp_path, scene), protocol="crowdhuman")
    curve = result.miss_rate_curve("person")
    assert (curve.fppi.tolist(), curve.miss_rate.tolist()) == ([0, 0.5, 0.5], [0.5, 0.5, 0])
    fppi, miss_rate = dv.report.plot_miss_rate(result).lines[0].get_data()
    assert miss_rate.tolist() == np.where(fppi < 0.5, 0.5, 0).tolist()


def test_crowdhuman_needs_the_sizes_of_images(tmp_path):
    with pytest.raises(dv.InputError, match=r"clip boxes.*--images"):
        dv.evaluate(*write_crowdhuman(tmp_path, crowdhuman_scene(0), size=()), protocol="crowdhuman")


def test_visdrone_deletes_what_lies_half_in_the_painted_regions(tmp_path):
    random = np.random.default_rng(0)
    regions, boxes = (
        random.integers(0, 70, (6, 4)) * [3, 2, 1, 1],
        random.uniform(-5, 30, (400, 4)) * [7, 4, 1, 1],
    )
    painted, kept = np.zeros((400, 400), bool), []
    for x, y, width, height in np.maximum(regions, 1):
        painted[x : min(x + width, WIDTH) + 1, y : min(y + height, HEIGHT) + 1] = True
    for x, y, width, height in np.maximum(np.rint(boxes), 1).astype(int):
        x, y = min(x, WIDTH), min(y, HEIGHT)
        kept.append(painted[x + 1 : x + width + 1, y + 1 : y + height + 1].sum() < width * height / 2)
    labels = [f"{x},{y},{width},{height},0,0,0,0" for x, y, width, height in regions]
    results = [f"{x},{y},{width},{height},0.5,1,-1,-1" for x, y, width, height in boxes]
    result = dv.evaluate(*write_visdrone(tmp_path, [labels], [results]), protocol="visdrone", diagnose=False)
    assert 20 < kept.count(False) < 380
    assert sorted(match_table(result).rows) == np.flatnonzero(kept).tolist()


def test_the_quirks_of_visdrone(tmp_path):
    labels = [
        ["10,10,20,20,1,1,0,0", "50,10,20,20,0,1,0,0", "90,10,20,20,0,11,0,0"],
        ["10,10,20,20,1,1,0,0", "50,50,20,20,1,4,0,0"],
    ]
    results = [
        ["90,10,20,20,0.9,1,-1,-1", "50,10,20,20,0.8,1,-1,-1", "10,10,20,20,0.7,1,-1,-1"],
        ["10,10,20,20,0.5,1,-1,-1", "10,10,20,20,0.6,1,-1,-1", "50,50,20,20,0.4,4,-1,-1"],
    ]
    metrics = dv.evaluate(*write_visdrone(tmp_path, labels, results), protocol="visdrone").metrics
    # Pedestrians: an alarm on "others", then two hits of three objects. They weigh twice as much as cars.
    assert metrics["AP"] == pytest.approx((2 * (2 / 3 * 2 / 3) + 1) / 3)
    assert metrics["AR1"] == pytest.approx(2 * (1 / 3) / 3)  # an image's first row, though not its best


@pytest.mark.parametrize("protocol", WRITERS)
class TestEachBenchmark:
    @pytest.fixture
    def files(self, tmp_path, protocol):
        return WRITERS[protocol](tmp_path, range(12))

    @pytest.fixture
    def result(self, files, protocol):
        return dv.evaluate(*files, protocol=protocol, diagnose=False)

    def test_cocos_rules_stay_the_default_and_the_reading_names_the_protocol(self, files, protocol, result):
        reading = {each.question: each for each in dv.evaluate(*files, diagnose=False).reading}
        assert (reading["protocol"].answer, reading["official-protocol"].answer) == ("coco", protocol)
        assert f"--protocol {protocol}" in reading["official-protocol"].note
        assert "official-protocol" not in [each.question for each in result.reading]

    def test_all_protocols_include_only_the_one_that_fits(self, files, protocol, result):
        results = dv.detection.compare_protocols(*files, diagnose=False).results
        assert results.keys() & WRITERS == {protocol}
        assert results[protocol].metrics == result.metrics

    def test_weights_equal_copies_of_images(self, tmp_path_factory, protocol, result):
        copies = np.array([2, 0, 1, 1, 3, 0, 1, 0, 2, 1, 0, 1])
        files = WRITERS[protocol](tmp_path_factory.mktemp("copies"), np.repeat(range(12), copies))
        weighted = reweighter_of(match_table(result))(np.column_stack([np.ones(12), copies])).metrics
        expected = dv.evaluate(*files, protocol=protocol, diagnose=False).metrics
        assert {name: values[1] for name, values in weighted.items()} == pytest.approx(expected)

    def test_a_pickle_and_an_evaluator_keep_what_the_rules_read(self, protocol, result):
        evaluator = dv.Evaluator(result.truth, protocol=protocol, diagnose=False)
        evaluator.add(result.detections)
        assert pickle.loads(pickle.dumps(result)).metrics == result.metrics
        assert pickle.loads(pickle.dumps(evaluator)).compute().metrics == result.metrics

    def test_a_comparison_has_the_official_figures(self, protocol, result):
        worse = dv.evaluate(result.truth, result.detections[::2], protocol=protocol, diagnose=False)
        comparison = dv.analysis.compare(result, worse, resamples=20)
        differences = {name: each.difference for name, each in comparison.metrics.items()}
        assert differences == {name: worse.metrics[name] - value for name, value in result.metrics.items()}

    def test_size_ranges_are_refused(self, files, protocol):
        with pytest.raises(dv.InputError, match="does not take the option area_ranges"):
            dv.evaluate(*files, protocol=protocol, area_ranges={"tiny": (0, 9)})
        with pytest.warns(dv.DetectvalWarning) as caught:
            every = dv.detection.compare_protocols(*files, area_ranges={"tiny": (0, 9)}, diagnose=False)
        assert protocol not in every.results
        assert "protocol-left-out" in [each.message.code for each in caught]


@pytest.mark.parametrize("protocol", ["kitti", "visdrone"])
def test_converted_labels_stop(protocol):
    truth = dv.GroundTruth([[0, 0, 50, 50]], 0, 0, classes=["Car"])
    with pytest.raises(dv.Stop, match="converted-labels"):
        dv.evaluate(truth, dv.Detections([[0, 0, 50, 50]], [0.9], 0, 0), protocol=protocol)


def test_gates_take_a_classs_figures(cli, tmp_path):
    scene = kitti_scene(0, 12)
    ap = np.mean(kitti_curve(scene, "Car", "hard")[1:])
    arguments = "eval", *write_kitti(tmp_path, scene), "--protocol", "kitti", "--require"
    assert [cli(*arguments, f"Car.AP_hard>{ap + step}").status for step in (-1e-6, 1e-6)] == [0, 1]


def test_wider_face_has_no_official_protocol(tmp_path):
    (tmp_path / "labels.txt").write_text("a.jpg\n1\n10 10 20 20 0 0 0 0 0 0\n")
    truth = dv.io.read_ground_truth(tmp_path / "labels.txt")
    result = dv.evaluate(truth, dv.Detections([[10, 10, 30, 30]], [0.9], truth.class_ids, truth.image_ids))
    assert ("official-protocol", "none") in [each[:2] for each in result.reading]


@pytest.mark.may_warn("image-sizes-unknown")
def test_open_images_boxes_alone_name_their_protocol(data):
    folder = data / "openimages-150"
    reading = dv.evaluate(folder / "boxes.csv", folder / "predictions.csv", diagnose=False).reading
    assert {("protocol", "coco"), ("official-protocol", "openimages")} <= {each[:2] for each in reading}
