"""Seeded scenes of tracks, their files in several formats, and TrackEval's verdict on them."""

import contextlib
import io
import warnings

import numpy as np

from tests.support.datasets import write

WIDTH, HEIGHT, FRAMES = 400, 300, 30


def scene(seed, objects=8, labels=(1,)):
    """Return the truth's rows (frame, id, x, y, w, h, flag, class), and a poor tracker's, up to h.

    Objects crowd together, leave and return. The tracker misses, renames, doubles, and skips whole frames.
    """
    rng, truth, tracks = np.random.default_rng(seed), [], []
    for id_ in range(1, objects + 1):
        label, frames = rng.choice(labels), np.arange(1, FRAMES + 1)
        start, pace, size = rng.uniform(90, 150, 2), rng.normal(0, 1.5, 2), rng.uniform(30, 60, 2)
        boxes = np.hstack([start + pace * frames[:, None], np.tile(size, (FRAMES, 1))]).round(2)
        rows = np.column_stack([frames, [id_] * FRAMES, boxes, [[label == 1, label]] * FRAMES])
        truth.append(rows[rng.random(FRAMES) < 0.9])
        for copy, share in ((0, 0.8), (500, 0.15)):
            ids = copy + 40 * id_ + (rng.random(FRAMES) < 0.1).cumsum() % 3
            noisy = (boxes + rng.normal(0, rng.uniform(0.3, 4), boxes.shape)).round(2)
            tracks.append(np.column_stack([frames, ids, noisy])[rng.random(FRAMES) < share])
    truth, tracks = np.vstack(truth), np.vstack(tracks)
    return truth, rng.permutation(tracks[tracks[:, 0] != rng.integers(5, FRAMES - 5)])


def text(rows, ending="", separator=","):
    return "".join(separator.join(f"{each:.10g}" for each in row) + ending + "\n" for row in rows)


def write_mot(folder, scenes):
    """Write scenes by name in MOTChallenge's layout, and return the folders of the truth and the tracker."""
    files = {"seqmap.txt": "\n".join(["name", *scenes])}
    for name, (truth, tracks) in scenes.items():
        files[f"gt/{name}/gt/gt.txt"] = text(truth, ",1")
        files[f"gt/{name}/seqinfo.ini"] = (
            f"[Sequence]\nseqLength={FRAMES}\nimWidth={WIDTH}\nimHeight={HEIGHT}\nframeRate=10\n"
        )
        files[f"tracker/{name}.txt"] = text(tracks, ",0.9,-1,-1,-1")
    write(folder, files)
    return folder / "gt", folder / "tracker"


def by_trackeval(folder, benchmark="MOT17"):
    """Return TrackEval's fields for each sequence of `write_mot`, and for COMBINED_SEQ."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import trackeval

        data = trackeval.datasets.MotChallenge2DBox(
            {"GT_FOLDER": f"{folder}/gt", "TRACKERS_FOLDER": str(folder), "TRACKERS_TO_EVAL": ["tracker"]}
            | {"TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True, "SEQMAP_FILE": f"{folder}/seqmap.txt"}
            | {"BENCHMARK": benchmark}
        )
        quiet = dict.fromkeys(["OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"], False)
        metrics = trackeval.metrics
        families = [metrics.HOTA(), metrics.CLEAR(), metrics.Identity()]
        results, _ = trackeval.Evaluator(quiet | {"LOG_ON_ERROR": None}).evaluate([data], families)
    return {name: flat(each["pedestrian"]) for name, each in results["MotChallenge2DBox"]["tracker"].items()}


def flat(families):
    """Return TrackEval's fields as it prints them, with the mean over HOTA's thresholds."""
    fields = {key: np.mean(value) for each in families.values() for key, value in each.items()}
    return {
        key: value for key, value in fields.items() if key not in ("HOTA_TP", "HOTA_FN", "HOTA_FP", "Frames")
    }
