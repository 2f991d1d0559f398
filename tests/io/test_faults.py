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


ROWS = "0 .2 .2 .1 .1{0}\n1 .5 .5 .1 .1{0}\n2 .8 .8 .1 .1{0}\n"


def three_classes(folder, found):
    """Write four images with a cat, a dog and a fox, which the detector calls by the numbers in `found`."""
    rows = "".join(
        f"{label}{row[1:]}\n" for label, row in zip(found, ROWS.format(" .9").splitlines(), strict=True)
    )
    write(
        folder,
        {f"set/labels/{k}.txt": ROWS.format("") for k in range(4)} | {"set/classes.txt": "cat\ndog\nfox"},
    )
    write(folder, {f"found/{k}.txt": rows for k in range(4)})
    return folder / "set", folder / "found"


@pytest.mark.parametrize(("found", "code"), [((0, 0, 0), "single-class"), ((0, 1, 16), "class-numbering")])
def test_classes_that_cannot_be_the_truths_stop(cli, tmp_path, found, code):
    outcome = cli("eval", *three_classes(tmp_path, found))
    assert (outcome.status, f"[{code}]" in outcome.stderr) == (2, True)


def test_a_model_of_one_class_that_finds_only_that_class_is_scored(cli, tmp_path):
    truth, found = three_classes(tmp_path, (0, 0, 0))
    write(found, {f"{k}.txt": "0 .2 .2 .1 .1 .9" for k in range(4)})
    assert cli("eval", truth, found, "--json").document["metrics"]["AP"] == pytest.approx(1 / 3)
