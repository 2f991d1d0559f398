"""One scene gives TrackEval's figures in every format, or a message that names what is wrong."""

import numpy as np
import pytest

import detectval as dv
from tests.support.datasets import decided, write
from tests.support.tracks import FRAMES, HEIGHT, WIDTH, by_trackeval, scene, text, write_mot

TRUTH, TRACKS = scene(3, 5)
TRUTH = TRUTH[:, :6]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mot")
    write_mot(folder, {"clip": scene(3, 5)})
    return pytest.approx(by_trackeval(folder)["COMBINED_SEQ"], abs=1e-6)


def shifted(rows, frames):
    return rows + np.array([frames, 0, 0, 0, 0, 0])


def as_corners(rows):
    return np.hstack([rows[:, :4], rows[:, 2:4] + rows[:, 4:]])


def mot_truth(rows):
    about = f"[Sequence]\nseqLength={FRAMES}\nimWidth={WIDTH}\nimHeight={HEIGHT}"
    return "clip", {"clip/gt/gt.txt": text(rows, ",1,1,1"), "clip/seqinfo.ini": about}


def mot(rows, ending=",1,-1,-1,-1"):
    return "clip.txt", {"clip.txt": text(rows, ending)}


def cvat(rows):
    tracks = ""
    for id_ in np.unique(rows[:, 1]):
        own = {int(row[0]) - 1: row[2:] for row in as_corners(rows[rows[:, 1] == id_])}
        boxes = [
            '<box frame="{}" outside="{:d}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(
                frame, frame not in own, *own.get(frame, [0, 0, 1, 1])
            )
            for frame in range(FRAMES)
        ]
        tracks += f'<track id="{id_:g}" label="person">{"".join(boxes)}</track>'
    size = f"<original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size>"
    task = (
        f"<task><name>clip.mp4</name><start_frame>0</start_frame><stop_frame>{FRAMES - 1}</stop_frame></task>"
    )
    return "a.xml", {"a.xml": f"<annotations><meta>{task}{size}</meta>{tracks}</annotations>"}


def coco_records(rows):
    return [
        {"image_id": 100 - int(frame), "category_id": 1, "bbox": box, "track_id": int(id_), "score": 1}
        for frame, id_, *box in rows.tolist()
    ]


def coco(rows):
    images = [
        {"id": 100 - frame, "video_id": 4, "frame_id": frame - 1, "width": WIDTH, "height": HEIGHT}
        for frame in range(1, FRAMES + 1)
    ]
    records = [{**each, "id": id_} for id_, each in enumerate(coco_records(rows), 1)]
    for each in records:
        del each["score"]
    categories = [{"id": 1, "name": "person"}]
    return "t.json", {"t.json": {"images": images, "annotations": records, "categories": categories}}


def table(rows):
    return "t.csv", {"t.csv": "frame,track_id,x,y,w,h\n" + text(rows)}


def supervision(rows):
    lines = [
        f"{x1},{y1},{x2},{y2},0,0.8,{id_:g},person,{frame - 1:g}\n"
        for frame, id_, x1, y1, x2, y2 in as_corners(rows)
    ]
    header = "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,class_name,frame_index\n"
    return "s.csv", {"s.csv": header + "".join(lines)}


def supervision_json(rows):
    keys = ("frame_index", "tracker_id", "x_min", "y_min", "x_max", "y_max")
    records = [
        dict(zip(keys, [int(f) - 1, int(id_), *box], strict=True)) for f, id_, *box in as_corners(rows)
    ]
    return "s.json", {"s.json": [{**each, "class_id": 0, "confidence": 0.8} for each in records]}


def ultralytics(rows, score=()):
    files = {
        "track/labels/clip_2.txt": text([[26, 0.9, 0.9, 0.1, 0.1, *score, 999]], separator=" ")
    }  # a handbag
    for frame, id_, x, y, w, h in rows:
        row = [0, (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT, *score, id_]
        name = f"track/labels/clip_{frame:g}.txt"
        files[name] = files.get(name, "") + text([row], separator=" ")
    return "track", files


def evaluate(folder, truth, tracks, **options):
    paths = [write(folder / side, files) / name for side, (name, files) in (("a", truth), ("b", tracks))]
    return dv.tracking.evaluate(*paths, **options)


@pytest.mark.parametrize("truth", [mot_truth, cvat, coco])
@pytest.mark.parametrize(
    "tracks",
    [
        mot(TRACKS),
        mot(TRACKS, ""),
        mot(TRACKS, ",0.9,0,7"),
        mot(shifted(TRACKS, -1)),
        cvat(TRACKS),
        supervision(TRACKS),
        supervision_json(TRACKS),
        ultralytics(TRACKS),
        ultralytics(TRACKS, [0.8]),
    ],
    ids="mot bare boxmot from-0 cvat csv-sink json-sink ultralytics save_conf".split(),  # noqa: SIM905
)
def test_every_pair_of_formats(tmp_path, expected, truth, tracks):
    assert evaluate(tmp_path, truth(TRUTH), tracks).metrics == expected


def test_coco_results_and_plain_tables(tmp_path, expected):
    assert evaluate(tmp_path, coco(TRUTH), ("r.json", {"r.json": coco_records(TRACKS)})).metrics == expected
    assert evaluate(tmp_path, table(TRUTH), table(TRACKS)).metrics == expected


@pytest.mark.parametrize(
    "files",
    [
        {"s.csv": text(TRACKS)},
        {"s.txt": text(TRACKS, " 0.9", " ")},
        {"s.txt": "frame,id,x,y,w,h\n" + text(TRACKS)},
    ],
)
def test_other_spellings_of_mots_rows(tmp_path, expected, files):
    assert evaluate(tmp_path, mot_truth(TRUTH), (*files, files)).metrics == expected


def test_a_count_from_0_that_only_the_boxes_show_is_a_stop(tmp_path):
    late = TRACKS[TRACKS[:, 0] > 3]
    right = evaluate(tmp_path, mot_truth(TRUTH), mot(late)).metrics
    with pytest.raises(dv.Stop, match=r"one frame later better.*--frame-offset 1.*frame-numbering"):
        evaluate(tmp_path, mot_truth(TRUTH), mot(shifted(late, -1)))
    result = evaluate(tmp_path, mot_truth(TRUTH), mot(shifted(late, -1)), frame_offset=1)
    assert (result.metrics, decided(result, "frame-offset")) == (right, [("1", "user")])


def test_a_table_that_counts_from_1_against_a_truth_from_0(tmp_path, expected):
    result = evaluate(tmp_path, cvat(TRUTH), table(TRACKS))
    assert (result.metrics, decided(result, "frame-offset")) == (expected, [("-1", "evidence")])
    with pytest.raises(dv.Stop, match="--frame-offset -1"):  # its last frame does not give it away
        evaluate(tmp_path, cvat(TRUTH), table(TRUTH[TRUTH[:, 0] < FRAMES]))


def test_a_tracker_that_lags_is_not_stopped(tmp_path):
    lagging = shifted(TRUTH[TRUTH[:, 0] < FRAMES], 1)
    assert evaluate(tmp_path, mot_truth(TRUTH), mot(lagging)).metrics["MOTP"] < 0.95


@pytest.mark.parametrize(
    ("tracks", "message"),
    [
        (mot(np.vstack([TRACKS, TRACKS[:1]])), rf"the tracker has the id {TRACKS[0, 1]:g} twice in frame"),
        (mot(TRACKS * [1, 0, 1, 1, 1, 1] - [0, 1, 0, 0, 0, 0]), "no track ids, so they are a detector's"),
        (mot(np.vstack([TRACKS, [50, 1, 5, 5, 9, 9]])), "is on frame 50 of 'clip', but .* frames 1 to 30"),
        (mot(np.vstack([[1, 1, np.nan, 5, 9, 9], TRACKS])), "line 1: a row must be a frame, a track"),
        (mot(as_corners(TRACKS)), r"look like corners \(xyxy\); they fit with --box-format xyxy"),
    ],
)
def test_faults(tmp_path, tracks, message):
    with pytest.raises(dv.InputError, match=message):
        evaluate(tmp_path, mot_truth(TRUTH), tracks)


@pytest.mark.may_warn("unlabelled-frames")
def test_a_truth_on_every_third_frame(tmp_path):
    truth, tracks = table(TRUTH[TRUTH[:, 0] % 3 == 1]), table(TRACKS)
    with pytest.raises(dv.Stop, match="objects only every 3 frames"):
        evaluate(tmp_path, truth, tracks)
    result = evaluate(tmp_path, truth, tracks, accept="unlabelled-frames")
    assert result.metrics["Dets"] == (TRACKS[:, 0] % 3 == 1).sum()


@pytest.mark.may_warn("partial-results")
def test_a_missing_sequence(tmp_path):
    truth, tracker = write_mot(tmp_path, {"day": scene(1), "night": (scene(2)[0], [])})
    expected = by_trackeval(tmp_path)
    (tracker / "night.txt").rename(tracker / "dusk.txt")
    with pytest.raises(dv.Stop, match="nothing for 1 of the 2 sequences: 'night'"):
        dv.tracking.evaluate(truth, tracker)
    for options, part in (({"accept": "partial-results"}, "COMBINED_SEQ"), ({"sequences": "day"}, "day")):
        assert dv.tracking.evaluate(truth, tracker, **options).metrics == pytest.approx(expected[part])
    assert dv.tracking.evaluate(truth / "day", tracker).metrics == pytest.approx(expected["day"])
    (tracker / "day.txt").unlink()
    with pytest.raises(dv.InputError, match=r"its sequences \('dusk'\) are not the ground truth's"):
        dv.tracking.evaluate(truth / "day", tracker)


def test_tracks_without_a_class_against_several_classes(tmp_path):
    truth, tracks = scene(5, 6, (1, 3, 7))
    truth[:, 6] = 1
    paths = write_mot(tmp_path, {"s": (truth, tracks)})
    with pytest.raises(dv.Stop, match=r"have no class.*--class-agnostic"):
        dv.tracking.evaluate(*paths)
    for options, benchmark in (({"class_agnostic": True}, "MOT15"), ({"protocol": "mot17"}, "MOT17")):
        expected = by_trackeval(tmp_path, benchmark)["COMBINED_SEQ"]
        assert dv.tracking.evaluate(*paths, **options).metrics == pytest.approx(expected)


def test_mot_truth_that_was_read_for_a_detector_is_refused(tmp_path):
    truth, tracker = write_mot(tmp_path, {"s": scene(0)})
    with pytest.raises(dv.InputError, match="read it with tracks=True"):
        dv.tracking.evaluate(dv.io.read_ground_truth(truth), tracker)


def test_classes_that_are_mapped_to_one_all_count(tmp_path):
    truth, tracks = scene(5, 6, (1, 2, 3))
    truth[:, 6] = 1
    labels, tracker = write_mot(tmp_path, {"s": (truth, tracks)})
    expected = by_trackeval(tmp_path, "MOT15")["COMBINED_SEQ"]
    merged = dv.io.read_ground_truth(labels, tracks=True, map="1,2,3=thing")
    assert dv.tracking.evaluate(merged, tracker).metrics == pytest.approx(expected)
    write(
        tracker, {"s.txt": text(np.column_stack([tracks, np.ones(len(tracks)), 1 + tracks[:, 0] % 3]), ",1")}
    )
    assert dv.tracking.evaluate(merged, tracker).metrics == pytest.approx(expected)
