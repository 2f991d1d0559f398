"""A PyTorch file runs no code of its own unless it is trusted."""

import os
import sys
import warnings

import pytest

from detectval import InputError
from detectval.inference import load_detector
from tests.support.networks import grey, write_light_meter


class Call:
    """Pickles as a call of `function`."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.fixture
def save(tmp_path):
    import torch

    def save(content, **options):
        torch.save(content, path := tmp_path / "best.pt", **options)
        return path

    return save


@pytest.mark.frameworks
@pytest.mark.parametrize("is_zip", [True, False])
def test_a_function_in_a_checkpoint_is_called_only_with_trust(cli, save, tmp_path, is_zip):
    made = tmp_path / "made"
    path = save({"model": Call(os.mkdir, str(made))}, _use_new_zipfile_serialization=is_zip)
    refused = cli("fps", path)
    assert (refused.status, "--trust" in refused.stderr, made.exists()) == (2, True, False)
    assert "without their network" in cli("fps", path, "--trust").stderr and made.exists()


@pytest.mark.frameworks
def test_torchs_own_functions_and_constructors_are_not_called(save, tmp_path):
    import torch

    made = tmp_path / "made"
    for call in (Call(torch.save, 1, str(made)), Call(getattr, torch.nn.Identity(), "__class__")):
        with pytest.raises(InputError, match="--trust"):
            load_detector(save({"model": call}))
    with pytest.raises(InputError, match="cannot load it"):
        load_detector(save({"model": Call(torch.nn.Conv2d, 3, 3, 1)}))
    assert not made.exists()


@pytest.mark.frameworks
def test_torchs_layers_need_no_trust(save):
    import torch

    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 4))
    found = load_detector(save({"model": network}), preset="yolo-cls")(grey(255))
    expected = network(torch.ones(1, 3, 8, 8)).softmax(1)[0].sort(descending=True).values
    assert found.scores == pytest.approx(expected.tolist(), abs=1e-6)


@pytest.mark.frameworks
def test_torchscript_that_writes_a_file_needs_trust(tmp_path, monkeypatch):
    import torch

    class Network(torch.nn.Module):
        def forward(self, images):
            torch.save(images, "made")
            return images.mean((2, 3))

    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that TorchScript is deprecated
        torch.jit.script(Network()).save("best.pt")
    with pytest.raises(InputError, match=r"uses 'save'.*--trust"):
        load_detector("best.pt", preset="yolo-cls")
    assert not os.path.exists("made")
    load_detector("best.pt", preset="yolo-cls", trust=True)
    assert os.path.exists("made")


@pytest.mark.parametrize("flag", ["--config", "--preset"])
def test_no_file_of_settings_gives_trust(cli, tmp_path, flag):
    (tmp_path / "settings.yaml").write_text("trust: true\n")
    outcome = cli("fps", write_light_meter(tmp_path / "model.onnx"), flag, tmp_path / "settings.yaml")
    assert (outcome.status, "trust" in outcome.stderr) == (2, True)


@pytest.mark.frameworks
def test_a_checkpoint_without_ultralytics_says_what_it_needs(save, monkeypatch):
    layer = type("DetectionModel", (), {"__module__": "ultralytics.nn.tasks"})
    for name in ("ultralytics", "ultralytics.nn", "ultralytics.nn.tasks"):
        monkeypatch.setitem(sys.modules, name, type(sys)(name))
    sys.modules["ultralytics.nn.tasks"].DetectionModel = layer
    path = save({"model": layer()})
    monkeypatch.setitem(sys.modules, "ultralytics.nn.tasks", None)
    with pytest.raises(InputError, match="needs the code that trained it"):
        load_detector(path)


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore:::ultralytics")
@pytest.mark.parametrize("is_fused", [False, True])
def test_ultralytics_checkpoints_need_no_trust(save, tmp_path, monkeypatch, is_fused):
    for name, value in {"OFFLINE": "true", "AUTOINSTALL": "false", "CONFIG_DIR": str(tmp_path)}.items():
        monkeypatch.setenv(f"YOLO_{name}", value)
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import SegmentationModel

    network = SegmentationModel("yolo11n-seg.yaml", verbose=False)
    network.args = get_cfg()
    network.criterion = network.init_criterion()
    path = save({"model": network.fuse(verbose=False) if is_fused else network, "train_args": {"imgsz": 64}})
    checked, trusted = (
        load_detector(path, trust=each, score_threshold=0)(grey(99)) for each in (False, True)
    )
    assert len(checked) and checked.boxes.tolist() == trusted.boxes.tolist()
