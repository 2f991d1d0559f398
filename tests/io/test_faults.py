"""Inputs that were once misread or wrongly refused, as found under stress."""

import pytest

import detectval as dv


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.may_warn("image-sizes-unknown", "equal-scores")
@pytest.mark.parametrize("row", ["0 {box} {score}\n", "0 {score} {box}\n"])
def test_an_unclipped_detection_is_a_false_alarm_but_one_in_pixels_is_refused(tmp_path, row):
    hit = row.format(box=".5 .5 .2 .2", score=0.9)
    write(tmp_path, {f"labels/{k}.txt": "0 .5 .5 .2 .2" for k in range(30)})
    write(tmp_path, {f"found/{k}.txt": hit for k in range(30)})
    write(tmp_path, {"found/7.txt": hit + row.format(box=".9 1.1 2.7 2.2", score=0.001)})
    result = dv.evaluate(tmp_path / "labels", tmp_path / "found")
    assert (len(result.detections), result.metrics["AP"]) == (31, pytest.approx(1))

    write(tmp_path, {"found/7.txt": hit + row.format(box="90 110 27 22", score=0.001)})
    with pytest.raises(dv.InputError, match=r"7\.txt: line 2: .* pixels"):
        dv.evaluate(tmp_path / "labels", tmp_path / "found")
