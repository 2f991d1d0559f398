import json
import pickle

import numpy as np
import pytest

import detectval as dv

BOX = [0, 0, 10, 10]
LONG = "y" * 2000


@pytest.mark.parametrize("column", ["boxes", "scores", "class_ids", "image_ids"])
def test_masked_entries_are_refused(column):
    columns = {"boxes": [BOX, BOX], "scores": [0.9, 0.8], "class_ids": [0, 0], "image_ids": [0, 0]}
    columns = {name: np.ma.masked_array(values) for name, values in columns.items()}
    assert len(dv.Detections(**columns)) == 2
    columns[column][0] = np.ma.masked
    with pytest.raises(dv.InputError, match=f"{column} has masked entries"):
        dv.Detections(**columns)


def test_a_list_of_masked_rows_is_refused():
    with pytest.raises(dv.InputError, match="masked entries"):
        dv.ops.box_area(list(np.ma.masked_equal([[1, 1, 2, 2], BOX], 0)))


def test_one_long_id_does_not_widen_the_others():
    ids = [LONG, *map("image{}".format, range(999))]
    whole = dv.Detections([BOX] * 1000, np.ones(1000), 0, ids)
    parts = [dv.Detections([BOX] * len(part), np.ones(len(part)), 0, part) for part in (ids[:1], ids[1:])]
    for found in (whole, dv.Detections.concatenate(parts)):
        assert found.image_ids.tolist() == ids
        assert found.image_ids.nbytes < 100 * len(ids)


def test_files_with_one_long_id_are_scored_and_their_faults_named(tmp_path):
    ids = [LONG, *"abcdefgh"]
    records = [
        {"id": n, "image_id": id_, "category_id": LONG if n else "c", "bbox": BOX}
        for n, id_ in enumerate(ids)
    ]
    categories = [{"id": id_, "name": id_} for id_ in ids]
    dataset = {"images": [{"id": id_} for id_ in ids], "annotations": records, "categories": categories}
    (tmp_path / "gt.json").write_text(json.dumps(dataset))
    (tmp_path / "dt.json").write_text(
        json.dumps([record | {"score": 1 / (2 + record["id"])} for record in records])
    )
    truth = dv.io.read_ground_truth(tmp_path / "gt.json")
    found = dv.io.read_detections(tmp_path / "dt.json", truth)
    assert json.loads(json.dumps(dv.evaluate(truth, found).to_dict()))["metrics"]["AP"] == pytest.approx(1)

    evaluator = dv.Evaluator()
    evaluator.update(truth, found)
    restored = pickle.loads(pickle.dumps(evaluator))
    assert restored.compute().metrics["AP"] == pytest.approx(1)
    with pytest.raises(dv.InputError, match="'z'"):
        dv.evaluate(truth, dv.Detections([BOX] * 10, np.ones(10), "c", [*ids, "z"]))
