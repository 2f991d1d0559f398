"""What each member of the table of families must do. Every sample encodes BOX, with SCORE, for class 1."""

from typing import NamedTuple

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from detectval import InputError
from detectval.errors import suppress_warnings
from detectval.inference import load_detector
from detectval.inference._families import FAMILIES
from detectval.inference._presets import FOLDER, read_preset
from detectval.inference._runtimes import RUNTIMES
from detectval.inference._spec import OPTIONS, PRESETS
from detectval.yolo import NMS_METHODS
from tests.support.networks import BOX, CELLS, NAMES, SCORE, SIZE, grey, raw_output

CENTRED = np.array([32, 32, 32, 16])
ANCHORS = [4, 4, 32, 16, 6, 6] + [8] * 12
NEVER = -20.0  # as a logit
CELL = 3 * 8 + 4  # row 3 and column 4, at stride 8


def logit(probability):
    return np.log(probability / (1 - probability))


def queries(width, at_box, fill=0.0):
    table = np.full((10, width), fill)
    table[4] = at_box
    return table


def query_boxes():
    return queries(4, CENTRED / SIZE, 0.5)


def side_logits(point, bins):
    """Each distance is shared between the two bins round it."""
    distances = np.abs(np.subtract(BOX, [*point, *point])) / 8
    return np.log(np.maximum(1 - np.abs(distances[:, None] - np.arange(bins)), 1e-12)).ravel()


def distributions(strides, offset):
    tables = [np.zeros((max(SIZE // stride, 1) ** 2, 3 + 32)) for stride in strides]
    tables[0][CELL] = [0, SCORE, 0, *side_logits(((4 + offset) * 8, (3 + offset) * 8), 8)]
    return tables


def apart(tables):
    return [table[:, :3] for table in tables] + [table[:, 3:] for table in tables]


def anchor_grids(box_logits, row=3):
    grids = [np.full((3, 8, SIZE // stride, SIZE // stride), NEVER) for stride in (8, 16, 32)]
    grids[0][1, :, row, 4] = [*box_logits, logit(SCORE), NEVER, -NEVER, NEVER]
    return grids


def yolov5_grids():
    return anchor_grids([logit(0.25), logit(0.75), 0, 0])  # the centre is cell + 2 * sigmoid - 0.5


def flat(grids):
    return [grid.reshape(-1, *grid.shape[-2:]) for grid in grids]


def yolov8_grids():
    grids = [np.full((64 + 3, SIZE // stride, SIZE // stride), NEVER) for stride in (8, 16, 32)]
    grids[0][:, 3, 4] = [*side_logits((36, 28), 16), NEVER, logit(SCORE), NEVER]
    return grids


def normalised(rows):
    return np.hstack([rows[:, :4] / SIZE, rows[:, 4:]])


def spread(table):
    """With a small box far from the corner in the last cell."""
    table[:4, -1] = 60, 60, 4, 4
    return table


class Sample(NamedTuple):
    head: str
    outputs: list  # for one image; the batch axis is added, unless they are a function of the batch's size
    options: dict = {}  # noqa: RUF012
    is_guess: bool = False  # of how its images are prepared


ONLY = np.eye(10)[0]
GUESS = True
FED = {"resize": "stretch", "channel_order": "rgb", "divisor": 255}
SAMPLES = {
    **{name: Sample(name, [raw_output(name)]) for name in ("yolov5", "yolov8", "yolox")},
    "end2end": Sample("end2end", [raw_output("end2end")], {}, GUESS),
    "yolov5 by its preset": Sample("yolov5", [raw_output("yolov5")], {"preset": "yolov5"}),
    "yolov5 in 0..1": Sample("yolov5", [normalised(raw_output("yolov5"))]),
    "yolov5 transposed": Sample("yolov5", [raw_output("yolov5").T]),
    "yolov5 beside its grids": Sample("yolov5", [raw_output("yolov5"), *yolov5_grids()]),
    "yolov8 in 0..1": Sample("yolov8", [normalised(raw_output("yolov8").T).T]),
    "yolov8 transposed": Sample("yolov8", [raw_output("yolov8").T], {"class_names": NAMES}),
    "yolov8 transposed, of 80 classes": Sample("yolov8", [raw_output("yolov8", 80).T]),
    "yolov8 apart": Sample("yolov8-apart", np.split(spread(raw_output("yolov8")), [4])),
    "yolov8 apart, of 4 classes in 0..1": Sample(
        "yolov8-apart", np.split(normalised(spread(raw_output("yolov8", 4)).T).T, [4])[::-1]
    ),
    "yolov8 apart, with corners": Sample(
        "yolov8-apart", [np.tile(BOX, (CELLS, 1)).T, raw_output("yolov8")[4:]]
    ),
    "end2end in lists": Sample(
        "end2end-lists", [np.ones(1), np.outer(ONLY, BOX), ONLY * SCORE, ONLY], {}, GUESS
    ),
    "end2end in 0..1": Sample("end2end", [normalised(raw_output("end2end"))], {}, GUESS),
    "a row of a box, a score and a label apart": Sample(
        "detections", [np.outer(ONLY, [*BOX, SCORE]), ONLY], FED
    ),
    "DetectionOutput, with leftovers after its end": Sample(
        "detections",
        lambda count: [
            np.array(
                [
                    [
                        [
                            *([n, 2, SCORE, *np.divide(BOX, SIZE)] for n in range(count)),
                            [-1] * 7,
                            [0, 9, 1, 0, 0, 1, 1],
                        ]
                    ]
                ]
            )
        ],
        FED | {"first_class": 1},
    ),
    "rows with y before x": Sample(
        "detections",
        [np.outer(ONLY, [*np.take(BOX, [1, 0, 3, 2]), SCORE, 1])],
        FED | {"layout": "yxyx,score,class"},
    ),
    "boxes and scores": Sample("boxes-scores", [queries(4, BOX), queries(3, [0, SCORE, 0])], FED),
    "boxes and scores of YOLOv4": Sample(
        "boxes-scores", [queries(4, np.divide(BOX, SIZE))[:, None], queries(3, [0, SCORE, 0])], FED
    ),
    "boxes and a softmax with a background": Sample(
        "boxes-scores", [queries(4, BOX), queries(3, [0.25, 0, SCORE], np.eye(3)[0])], FED
    ),
    "yolov7": Sample(
        "yolov7-end2end", lambda count: [np.array([[n, *BOX, 1, SCORE] for n in range(count)])], {}, GUESS
    ),
    "yolov5 grids": Sample("yolov5-grids", flat(yolov5_grids()), {"anchors": ANCHORS}),
    "yolov5 grids, coarsest first": Sample("yolov5-grids", flat(yolov5_grids())[::-1], {"anchors": ANCHORS}),
    "yolov5 grids, channels last": Sample(
        "yolov5-grids", [grid.transpose(1, 2, 0) for grid in flat(yolov5_grids())], {"anchors": ANCHORS}
    ),
    "yolov5 grids, an axis of anchors": Sample(
        "yolov5-grids", [grid.transpose(0, 2, 3, 1) for grid in yolov5_grids()], {"anchors": ANCHORS}
    ),
    "yolov5 grids, past the sigmoid": Sample(
        "yolov5-grids", [1 / (1 + np.exp(-grid)) for grid in flat(yolov5_grids())], {"anchors": ANCHORS}
    ),
    "yolov3 grids": Sample(
        "yolov3-grids",
        flat(anchor_grids([NEVER, -NEVER, 0, 0])),
        {"head": "yolov3-grids", "anchors": ANCHORS},
    ),
    "yolov8 grids": Sample("yolov8-grids", yolov8_grids()),
    "yolov8 grids, with channels that three anchors could share": Sample(
        "yolov8-grids", [np.vstack([grid[:64] + 30, grid[64:66]]) for grid in yolov8_grids()]
    ),
    "yolov8 grids, in two": Sample(
        "yolov8-grids", [part for grid in yolov8_grids() for part in np.split(grid, [64])]
    ),
    "detr": Sample(
        "detr",
        [np.log(queries(4, [0.05, SCORE, 0.05, 0.15], np.array([1e-4, 1e-4, 1e-4, 1]))), query_boxes()],
        {"preset": "detr", "resize": "stretch"},
    ),
    **{
        preset: Sample(
            "rt-detr",
            [query_boxes(), queries(3, [NEVER, logit(SCORE), NEVER], NEVER)],
            {"preset": preset, "resize": "stretch"},
        )
        for preset in ("rt-detr", "rf-detr", "deformable-detr")
    },
    "rf-detr with an idle box outside": Sample(
        "rt-detr",
        [
            query_boxes() + np.outer(ONLY, [0, -0.7, 2, 0]),
            queries(4, [NEVER, logit(SCORE), NEVER, NEVER], NEVER),
        ],
        {"preset": "rf-detr"},
    ),
    "rt-detr in one table": Sample(
        "rt-detr", [np.hstack([query_boxes(), queries(3, [0, SCORE, 0])])], {}, GUESS
    ),
    "rt-detr in six columns": Sample(
        "rt-detr", [np.hstack([query_boxes(), queries(2, [SCORE, 1])])], {}, GUESS
    ),
    "ssd": Sample(
        "ssd",
        [np.outer(ONLY, np.array(BOX)[[1, 0, 3, 2]] / SIZE), ONLY, ONLY * SCORE, np.float64(1)],
        {"preset": "ssd"},
    ),
    "ssd of TensorFlow 2": Sample(
        "ssd",
        [ONLY * SCORE, np.outer(ONLY, np.array(BOX)[[1, 0, 3, 2]] / SIZE), np.float64(1), ONLY],
        {"preset": "ssd"},
    ),
    "nanodet": Sample("nanodet", apart(distributions((8, 16, 32), 0.5)), {"preset": "nanodet"}),
    "nanodet-plus": Sample(
        "nanodet-plus", [np.vstack(distributions((8, 16, 32, 64), 0))], {"preset": "nanodet-plus"}
    ),
    "picodet": Sample("picodet", apart(distributions((8, 16, 32, 64), 0.5)), {"preset": "picodet"}),
    "paddle": Sample("paddle", [queries(4, BOX), queries(3, [0, SCORE, 0]).T], {"preset": "picodet"}),
    "paddle with NMS": Sample(
        "paddle", lambda count: [np.tile([1, SCORE, *BOX], (count, 1)), np.ones(count)], {"preset": "picodet"}
    ),
    "classifier": Sample(
        "classifier", [np.array([0.125, SCORE, 0.125])], {"preset": "yolo-cls", "score_threshold": 0.25}
    ),
}


def network_of(sample):
    def network(images):
        if callable(sample.outputs):
            return [part.astype(np.float32) for part in sample.outputs(len(images))]
        return [np.stack([part] * len(images)).astype(np.float32) for part in sample.outputs]

    return network


def load(sample, **options):
    with suppress_warnings():
        return load_detector(network_of(sample), input_size=SIZE, **sample.options | options)


@pytest.fixture(params=SAMPLES)
def sample(request):
    return SAMPLES[request.param]


def test_every_family_has_a_sample_and_the_flags_list_the_tables():
    assert {sample.head for sample in SAMPLES.values()} == set(FAMILIES) == set(OPTIONS["head"].choices)
    assert set(OPTIONS["backend"].choices) == set(RUNTIMES) and OPTIONS["nms"].choices == NMS_METHODS


@pytest.mark.parametrize("batch_size", [1, 3])
def test_it_finds_what_its_output_encodes(sample, batch_size):
    detector = load(sample, batch_size=batch_size)
    assert detector.spec.head == sample.head
    assert not detector.warnings and any(each.note for each in detector.reading) == sample.is_guess
    box = [0, 0, SIZE, SIZE] if sample.head == "classifier" else BOX
    for found, scale in zip(detector.detect([grey(0), grey(0, 128, 128)]), (1, 2), strict=True):
        assert found.xyxy == pytest.approx(np.array([box]) * scale, abs=1e-3)
        assert (found.scores, found.class_ids.tolist()) == (pytest.approx([SCORE]), [1])


def test_nothing_passes_a_higher_threshold(sample):
    assert len(load(sample).adjusted(score_threshold=0.8)(grey(0))) == 0


def test_its_settled_spec_loads_the_same_detector(sample):
    detector = load(sample)
    twin = load_detector(detector.spec.changed(preset=None))
    assert twin.record() | {"sources": None} == detector.record() | {"sources": None, "preset": None}


@pytest.mark.parametrize("name", FAMILIES)
def test_an_output_of_another_kind_is_refused(name):
    with pytest.raises(InputError, match=r"\(1, 2, 3, 5, 7, 2\)"):
        load_detector(lambda _: np.ones((1, 2, 3, 5, 7, 2)), input_size=SIZE, head=name)


@pytest.mark.parametrize("name", ["rf-detr", "ssd", "nanodet", "nanodet-plus", "picodet", "paddle"])
def test_without_labels_what_the_file_leaves_open_is_asked_for(name):
    detector = load(SAMPLES[name]._replace(options={}))
    assert detector.spec.head == SAMPLES[name].head
    with pytest.raises(InputError, match=r"`detectval run` on a few labelled images.*--preset"):
        detector(grey(0))


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_the_count_is_not_taken_for_a_list_when_there_are_few_rows(rows):
    """YOLOv6 with --end2end --ort gives its kept boxes and one row of padding."""

    def network(images):
        kept = 1 if images.std() < 0.01 else rows  # the synthetic image is not grey
        boxes, scores = np.float32([[BOX] * kept + [[0] * 4]]), np.float32([[SCORE] * kept + [0]])
        labels = np.int32([[1] * kept + [-1]])
        return {"num_dets": np.int32([[kept]]), "boxes": boxes, "scores": scores, "labels": labels}

    found = load_detector(network, input_size=SIZE)(grey(0))
    assert (found.xyxy.tolist(), found.class_ids.tolist()) == ([BOX], [1])


@pytest.mark.parametrize(("class_score", "expected"), [(0.5, SCORE), (0.9, 0.9 * SCORE)])
def test_the_untrained_score_of_yolov7s_one_class_is_left_out(class_score, expected):
    table = raw_output("yolov5", 1)
    table[:, 5] = class_score
    assert load(Sample("yolov5", [table]))(grey(0)).scores == pytest.approx([expected])
    grids = [grid[:, :6].copy() for grid in yolov5_grids()]
    for grid in grids:
        grid[:, 5] = logit(class_score)
    found = load(Sample("yolov5-grids", flat(grids), {"anchors": ANCHORS}))(grey(0))
    assert found.scores == pytest.approx([expected], abs=1e-5)


def test_a_neutral_mean_and_std_do_not_keep_the_divisor_of_a_presets_own():
    spec = load(SAMPLES["paddle"], mean=0, std=1).spec
    assert (spec.divisor, spec.mean, spec.std) == (255, (0, 0, 0), (1, 1, 1))


def test_a_layout_that_the_outputs_cannot_have_is_refused():
    with pytest.raises(InputError, match=r"fits the layout xyxy,score,class.*not xyxy,score$"):
        load(SAMPLES["end2end"], layout="xyxy,score")
    with pytest.raises(InputError, match="--first-class does not apply"):
        load(SAMPLES["yolov8"], first_class=1)


def test_a_transposed_head_of_one_class_has_no_room_for_an_objectness():
    table = raw_output("yolov8")[[0, 1, 2, 3, 5]].T
    assert load(Sample("yolov8", [table]))(grey(0)).xyxy.tolist() == [BOX]


def test_the_scores_of_a_nanodet_are_not_taken_for_boxes():
    random = np.random.default_rng(0)
    table = np.hstack([random.uniform(0, 0.05, (CELLS, 80)), random.normal(size=(CELLS, 32))])
    assert load(Sample("nanodet", [table])).spec.head == "nanodet"


def test_default_anchors_are_called_a_guess():
    detector = load(SAMPLES["yolov5 grids"]._replace(options={}))
    assert [(each.question, each.by) for each in detector.reading if each.note] == [("anchors", "default")]
    assert detector(grey(0)).boxes[0, 2:] == pytest.approx([16, 30])  # YOLOv5's second


def test_an_output_with_no_batch_axis():
    detector = load_detector(lambda _: raw_output("yolov8"), input_size=SIZE)
    assert detector(grey(0)).xyxy.tolist() == [BOX]
    with pytest.raises(InputError, match="no axis for its batch of 2"):
        load_detector(lambda _: raw_output("yolov8"), input_size=SIZE, batch_size=2)


def test_an_unknown_head_points_to_a_decoder():
    with pytest.raises(InputError, match=r"\(1, 8, 4, 4\).*--decoder FILE.py:FUNCTION"):
        load_detector(lambda _: np.ones((1, 8, 4, 4)), input_size=SIZE)


def test_boxes_and_scores_that_share_one_step_are_blamed():
    output = np.zeros((1, 7, CELLS), np.float32)
    output[0, :4] = np.random.default_rng(0).integers(0, 24, (4, CELLS)) * 2.71
    with pytest.raises(InputError, match=r"one step of 2\.71.*nodes_to_exclude"):
        load_detector(lambda _: output, input_size=SIZE)


def test_a_shared_step_that_only_loses_low_scores_warns():
    output = np.zeros((1, 7, CELLS), np.float32)
    output[0, :4] = np.random.default_rng(0).integers(1, 200, (4, CELLS)) * 0.25
    with suppress_warnings():
        detector = load_detector(lambda _: output, input_size=SIZE)
    assert [notice.code for notice in detector.warnings] == ["coarse-scores"]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_copy_of_a_preset_reads_the_same(tmp_path, preset):
    (tmp_path / "mine.yaml").write_bytes((FOLDER / f"{preset}.yaml").read_bytes())
    settings = read_preset(str(tmp_path / "mine.yaml"))
    assert settings == read_preset(preset) and settings["head"] in FAMILIES


def test_an_rt_detr_that_is_told_the_size_of_its_image(tmp_path):
    """As its own repository and D-FINE's export it: it multiplies its boxes by a second input."""
    constants = {"labels": np.int64([ONLY]), "scores": np.float32([ONLY * SCORE]), "twice": np.int64([1, 2])}
    constants["fractions"] = np.float32([np.outer(ONLY, np.divide(BOX, [96, 64] * 2))])
    nodes = [
        helper.make_node("Cast", ["orig_target_sizes"], ["size"], to=TensorProto.FLOAT),
        helper.make_node("Tile", ["size", "twice"], ["sides"]),
        helper.make_node("Mul", ["fractions", "sides"], ["boxes"]),
    ]
    port = helper.make_tensor_value_info
    inputs = [
        port("images", TensorProto.FLOAT, [1, 3, 64, 96]),
        port("orig_target_sizes", TensorProto.INT64, [1, 2]),
    ]
    outputs = [port("labels", TensorProto.INT64, [1, 10]), port("boxes", TensorProto.FLOAT, [1, 10, 4])]
    outputs.append(port("scores", TensorProto.FLOAT, [1, 10]))
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "rt-detr", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    found = load_detector(tmp_path / "model.onnx")(grey(0, 96, 128))
    assert (found.xyxy, found.class_ids.tolist()) == (pytest.approx(np.array([[16, 48, 48, 80]])), [1])
