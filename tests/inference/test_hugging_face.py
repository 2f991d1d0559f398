"""Models of transformers' by name or folder, and their exports beside their configs."""

import json
import shutil
import sys
from fnmatch import fnmatch
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from detectval import InputError
from detectval.inference import load_detector
from detectval.inference._runtimes import is_model, model_file, transformers
from tests.support.hugging_face import tiny_detector, write_export
from tests.support.networks import NAMES, QUICKLY, grey, write_data_set

PHOTO = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
LABELS = {"id2label": dict(enumerate(NAMES))}
SMALL = {"size": {"shortest_edge": 50, "longest_edge": 100}}


def write_configs(folder, model, processor):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model))
    if processor is not None:
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def export(folder, model_type="detr", processor=SMALL, within=".", **model):
    write_configs(folder, {"model_type": model_type, **LABELS, **model}, processor)
    (folder / within).mkdir(exist_ok=True)
    return write_export(folder / within / "model.onnx", has_no_object=model_type in ("detr", "yolos"))


def fed(detector, image):
    return detector.stages()["preprocess"]([image])[0].tensors["pixel_values"][0]


@pytest.mark.parametrize("within", [".", "onnx"])
@pytest.mark.parametrize("model_type", ["detr", "yolos", "conditional_detr", "rt_detr", "d_fine"])
def test_an_export_needs_no_flags(cli, tmp_path, model_type, within):
    truth, images = write_data_set(tmp_path)
    path = export(tmp_path / "模型", model_type, within=within)
    document = cli("run", path, truth, "--images", images, "--no-timing", "--no-resume", "--json").document
    assert document["metrics"]["AP"] == pytest.approx(1)
    assert document["settings"]["model"]["class_names"] == NAMES
    assert not document["settings"]["model"]["settled_by_labels"]


@pytest.mark.parametrize(
    ("model_type", "processor", "size", "mean", "std"),
    [
        ("detr", SMALL, (66, 50), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),  # 66.7 is rounded down
        ("detr", {"size": 90, "max_size": 81, "image_mean": 0.5, "image_std": 0.5}, (81, 61), 0.5, 0.5),
        ("detr", {"size": {"shortest_edge": 80, "longest_edge": 80}, "do_normalize": False}, (80, 60), 0, 1),
        ("yolos", {**SMALL, "do_normalize": False}, (64, 48), 0, 1),
        ("rt_detr", {"size": {"height": 40, "width": 300}, "image_mean": [9, 9, 9]}, (300, 40), 0, 1),
        ("rt_detr", {"size": {"height": 8, "width": 8}, "do_rescale": False}, (8, 8), 0, 1 / 255),
    ],
)
def test_an_export_is_fed_as_its_processor_says(tmp_path, model_type, processor, size, mean, std):
    resized = np.asarray(Image.fromarray(PHOTO[..., ::-1]).resize(size, Image.Resampling.BILINEAR))
    detector = load_detector(export(tmp_path, model_type, processor).parent)
    assert fed(detector, PHOTO).transpose(1, 2, 0) == pytest.approx((resized / 255 - mean) / std, abs=1e-4)


def test_the_labels_that_transformers_makes_up_are_no_names(tmp_path):
    detector = load_detector(export(tmp_path, id2label={each: f"LABEL_{each}" for each in range(3)}))
    assert (detector.spec.class_names, detector.class_count) == (None, 3)


def test_the_config_of_something_else_is_left_alone(tmp_path):
    assert load_detector(export(tmp_path, "bert"), preset="rt-detr").spec.class_names is None


@pytest.mark.parametrize(
    ("processor", "cause"),
    [
        ({"size": {"max_height": 64, "max_width": 64}}, "resizes to"),
        ({**SMALL, "pad_size": {"height": 100, "width": 100}}, "pads to"),
        ({**SMALL, "resample": 3}, "another filter"),
        ({"do_resize": False}, "does not resize"),
    ],
)
def test_an_export_whose_processor_cannot_be_repeated_is_refused(tmp_path, processor, cause):
    with pytest.raises(InputError, match=f"{cause}.*--resize"):
        load_detector(path := export(tmp_path, processor=processor))
    assert len(load_detector(path, resize="stretch")(PHOTO))


@pytest.mark.parametrize("content", ["{", "[]", '{"model_type": "detr", "id2label": ["cat"]}'])
def test_a_damaged_config_is_named(tmp_path, content):
    path = export(tmp_path)
    (tmp_path / "config.json").write_text(content)
    with pytest.raises(InputError, match="config"):
        load_detector(path)


def test_only_a_name_that_is_no_path_is_one_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert all(map(transformers.is_hub_name, ["facebook/detr-resnet-50", "some.one/detr_v1.5"]))
    assert not any(map(transformers.is_hub_name, ["runs/typo", "a/b.onnx", "a/b.json", "a/b/c", "../b", "b"]))
    assert is_model("facebook/detr-resnet-50")


@pytest.mark.parametrize("weights", [["model.safetensors", "pytorch_model.bin"], ["pytorch_model.bin"]])
def test_only_the_configs_and_one_set_of_weights_are_downloaded(tmp_path, monkeypatch, weights):
    hub, cache = write_configs(tmp_path / "hub", {"model_type": "detr"}, SMALL), tmp_path / "cache"
    cache.mkdir()
    for name in (*weights, "modeling_own.py", "training_args.bin"):
        (hub / name).touch()

    def snapshot_download(name, allow_patterns):
        for file in hub.iterdir():
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, cache)
        return cache

    monkeypatch.setattr(
        transformers, "_library", lambda _: SimpleNamespace(snapshot_download=snapshot_download)
    )
    transformers.download("owner/name")
    assert {each.name for each in cache.iterdir()} == {"config.json", "preprocessor_config.json", weights[0]}
    assert {model_file(cache), model_file(cache / weights[0])} == {cache / "config.json"}


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"owner/name: is no file here.*extra `transformers`"):
        load_detector("owner/name")


@pytest.mark.parametrize(
    ("model", "processor", "cause"),
    [
        ({"model_type": "bert"}, SMALL, "not one of transformers' object detectors"),
        ({"model_type": "detr"}, None, "has no preprocessor_config.json"),
        ({"model_type": "detr", "backbone_config": {"_attn_implementation": "a/b"}}, SMALL, "remote code"),
    ],
)
def test_a_folder_that_cannot_run_says_why(tmp_path, model, processor, cause):
    with pytest.raises(InputError, match=cause):
        transformers.RUNTIME.read_header(write_configs(tmp_path, model, processor) / "config.json")


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore")
class TestWithTransformers:
    @staticmethod
    def saved(folder, model_type="detr", **settings):
        parts = tiny_detector(model_type, **settings)
        for part in parts:
            part.save_pretrained(folder)
        return parts

    @staticmethod
    def reference(model, processor, size):
        outputs = model(**processor(images=Image.fromarray(PHOTO[..., ::-1]), return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, threshold=0.001, target_sizes=[size])
        order = found["scores"].argsort(descending=True, stable=True)
        return [found[key][order].detach().numpy() for key in ("boxes", "scores", "labels")]

    @pytest.mark.parametrize("model_type", ["detr", "yolos", "conditional_detr", "rt_detr"])
    def test_a_folder_finds_what_transformers_finds(self, tmp_path, model_type):
        boxes, scores, labels = self.reference(*self.saved(tmp_path, model_type), PHOTO.shape[:2])
        detector = load_detector(tmp_path, purpose="validation")
        found = detector(PHOTO)
        assert len(found) and found.scores == pytest.approx(scores, abs=1e-6)
        assert found.xyxy == pytest.approx(boxes, abs=1e-3) and found.class_ids.tolist() == labels.tolist()
        assert detector.spec.class_names == tuple(NAMES)
        assert load_detector(detector.spec)(PHOTO).scores.tolist() == found.scores.tolist()  # as Ray loads it

    @pytest.mark.parametrize("model_type", ["detr", "yolos", "conditional_detr", "rt_detr"])
    def test_an_export_gets_the_pixels_of_the_processor(self, tmp_path, model_type):
        _, processor = self.saved(tmp_path, model_type)
        path = write_export(tmp_path / "model.onnx", has_no_object=model_type in ("detr", "yolos"))
        detector = load_detector(path)
        for image in (PHOTO, PHOTO[:37, :151], PHOTO[:, :77], PHOTO[:21, :23]):
            expected = processor(images=Image.fromarray(image[..., ::-1]), return_tensors="np")
            assert fed(detector, image) == pytest.approx(expected["pixel_values"][0], abs=0.04)  # two levels

    def test_padding_is_undone(self, tmp_path):
        padded = {"size": {"max_height": 64, "max_width": 64}, "pad_size": {"height": 64, "width": 64}}
        boxes, *_ = self.reference(*self.saved(tmp_path, **padded), (200, 200))
        detector = load_detector(tmp_path, purpose="validation", batch_size=2)
        assert detector.detect([PHOTO, grey(9)])[0].xyxy == pytest.approx(boxes, abs=1e-2)
        assert "box-frame" in [each.question for each in detector.reading]

    def test_it_is_scored_and_timed_from_the_command_line(self, cli, tmp_path):
        self.saved(tmp_path / "mine")
        truth, images = write_data_set(tmp_path)
        outcome = cli("run", tmp_path / "mine", truth, "--images", images, "--no-resume", "--json", *QUICKLY)
        assert (
            outcome.document["metrics"]["fps"] > 0 and outcome.document["settings"]["model"]["name"] == "mine"
        )

    def test_flags_that_the_processor_would_ignore_are_refused(self, tmp_path):
        self.saved(tmp_path)
        for option, flag in (({"input_size": 96}, "--input-size"), ({"batch_size": 2}, "--batch")):
            with pytest.raises(InputError, match=flag):
                load_detector(tmp_path, **option)

    def test_missing_weights_are_not_made_up(self, tmp_path):
        model, _ = self.saved(tmp_path)
        kept = {name: each for name, each in model.state_dict().items() if "class_labels" not in name}
        model.save_pretrained(tmp_path, state_dict=kept)
        with pytest.raises(InputError, match="lacks 2 of its weights"):
            load_detector(tmp_path)

    def test_code_in_the_folder_does_not_run(self, tmp_path):
        self.saved(tmp_path)
        (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
        config = json.loads((tmp_path / "config.json").read_text())
        write_configs(
            tmp_path, config | {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, None
        )
        with pytest.raises(InputError, match="custom code"):
            load_detector(tmp_path, trust=True)
        assert not (tmp_path / "ran").exists()
