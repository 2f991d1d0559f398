import pytest

from tests.support.datasets import coco, result, write


@pytest.fixture
def configured(cli, tmp_path, monkeypatch):
    truth = coco({8: "a.jpg", 10: "b.jpg"}, {1: "no"}, [(10, 1, [10, 20, 30, 40]), (8, 1, [1, 2, 3, 4])])
    monkeypatch.chdir(write(tmp_path, {"t.json": truth, "r.json": [result(10, 1)]}))

    def run(text):
        write(tmp_path, {"c.yaml": text})
        return cli("eval", "t.json", "r.json", "--json", "--config", "c.yaml")

    return run


def test_values_mean_what_they_would_as_flags(configured):
    outcome = configured("only_classes: [no]\nonly-images: [010]\nclass_agnostic: no\nsplit: null")
    assert outcome.document["metrics"]["AP"] == pytest.approx(1)  # 010 is not the octal for image 8


ALIASES = "only_images:\n- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("iou: 0.5\niou: 0.6", "line 2: 'iou' is given twice"),
        ("split: [a, b]", "split: must be a single value"),
        (ALIASES, "only_images: must be a value"),
    ],
)
def test_refusals(configured, text, message):
    outcome = configured(text)
    assert outcome.status == 2
    assert message in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "content"),
    [
        ("eval t.json r.json --config kept --csv kept", "iou: 0.5"),
        ("run m.onnx t.json --config kept --save kept", "nms_iou: 0.5"),
        ("run m.onnx t.json --names kept --save kept", "dog"),
        ("tune m.onnx t.json --model-names kept --save kept", "dog"),
        ("compare t.json m.onnx r.json --config-for A kept --html kept", "nms_iou: 0.5"),
    ],
)
def test_no_output_replaces_a_file_of_settings(cli, tmp_path, monkeypatch, arguments, content):
    monkeypatch.chdir(write(tmp_path, {"kept": content}))
    outcome = cli(*arguments.split())
    assert outcome.status == 2
    assert "would overwrite kept" in outcome.stderr
    assert (tmp_path / "kept").read_text() == content


def test_anchors_may_stand_in_rows(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"c.yaml": "anchors: [[10, 13], [30, -61]]", "m.onnx": ""}))
    assert "30.0, -61.0]" in cli("fps", "m.onnx", "--config", "c.yaml").stderr
