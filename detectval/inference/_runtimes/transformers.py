"""Run any object detector of Hugging Face's transformers, with its own pre- and postprocessing."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval._files import PathLike
from detectval.errors import InputError
from detectval.inference._runtimes._function import RESULTS
from detectval.inference._runtimes._hub_configs import CONFIG, HubConfigs, read_configs
from detectval.inference._runtimes._runtime import (
    ANY_IMAGES,
    Header,
    Network,
    Runtime,
    RuntimeConfig,
    Tensors,
    failures_named,
    import_library,
)
from detectval.inference._runtimes._torch_module import torch_device, wrap_module

# In order of preference. The second is a pickle, from which transformers loads only tensors.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_HUB_NAME = re.compile(r"(?P<owner>\w[\w.-]*)/[\w-]+(\.\d[\w-]*)*", re.ASCII)  # it has no file's suffix
_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "USE_HUB_KERNELS": "NO"}  # kernels are remote code
_SIZES = "image_sizes"


def _library(module: str = "transformers") -> Any:
    """Import a Hugging Face library with its telemetry and its remote kernels off."""
    os.environ.update(_ENVIRONMENT)
    import_library("torch", "transformers", "`transformers`")
    return import_library(module, "transformers", "`transformers`")


def is_hub_name(model: PathLike) -> bool:
    """Return whether this is OWNER/NAME. A mistyped path in a folder that exists is not sent to the hub."""
    match = _HUB_NAME.fullmatch(Path(model).as_posix())
    return match is not None and not os.path.lexists(match["owner"])


def download(name: str) -> Path:
    """Return the folder in the hub's cache that holds a model's configs and weights, and none of its code."""
    try:
        hub = _library("huggingface_hub")
    except InputError as error:
        raise InputError(
            f"{name}: is no file here. If it is a model on Hugging Face's hub, {error}"
        ) from error
    with failures_named(f"{name}: is no file here, and Hugging Face's hub does not give it"):
        folder = Path(hub.snapshot_download(name, allow_patterns=["config.json", "*processor_config.json"]))
        _require_configs(folder, name)
        for weights in _WEIGHTS:
            hub.snapshot_download(name, allow_patterns=[weights, f"{weights}.index.json"])
            if weights_in(folder):
                return folder
    raise InputError(f"{name}: has no weights for transformers; download its export, and name that file")


def weights_in(folder: Path) -> list[Path]:
    """Return the weights of a model that transformers saved in this folder, or none."""
    found = (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)
    return next(filter(None, found), []) if (folder / CONFIG).is_file() else []


def _require_configs(folder: Path, name: PathLike) -> HubConfigs:
    if (configs := read_configs(folder)) is None:
        raise InputError(f"{name}: is not one of transformers' object detectors, by its {CONFIG}")
    if not configs.processor:
        raise InputError(
            f"{name}: has no preprocessor_config.json; write it there with the processor's save_pretrained"
        )
    return configs


def _asks_for_hub_kernels(config: object) -> bool:
    """Return whether a config takes its attention from a repository, whose code transformers would run."""
    entries = config.items() if isinstance(config, dict) else ()
    return any(
        ("_implementation" in key and "/" in str(value)) or _asks_for_hub_kernels(value)
        for key, value in entries
    )


def _read_header(path: Path) -> Header:
    folder = path.parent
    configs = _require_configs(folder, folder)
    if _asks_for_hub_kernels(configs.model):
        raise InputError(f"{path}: asks for kernels from the hub, which are remote code; remove that entry")
    return Header(
        [ANY_IMAGES],
        hints=configs.hints(),
        files=[path, *weights_in(folder), *configs.files[1:]],
        sidecars=sorted(folder.glob("*.index.json")),
    )


def _open(path: Path, header: Header, config: RuntimeConfig) -> Network:
    library, torch = _library(), sys.modules["torch"]
    config.require_options_among("transformers", ())
    device, local = torch_device(config), {"trust_remote_code": False, "local_files_only": True}
    dtype = torch.float16 if config.precision == "fp16" else torch.float32
    model, report = library.AutoModelForObjectDetection.from_pretrained(
        path.parent, dtype=dtype, output_loading_info=True, **local
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{path.parent}: lacks {len(missing):,} of its weights, such as {missing[0]}")
    network = wrap_module(model.to(device).eval(), config, {})
    processor = library.AutoImageProcessor.from_pretrained(path.parent, **local)
    pipeline = _Pipeline(processor, network.module_runner)
    pipeline.check(batch_size=config.shape[1] or 1)
    return replace(
        network,
        run=pipeline.run,
        prepare=pipeline.prepare,
        backend="transformers",
        version=library.__version__,
        details={**network.details, "processor": type(processor).__name__, "torch": torch.__version__},
        module_runner=None,
    )


class _Pipeline:
    """Runs a model with its processor, which prepares the images and decodes the outputs."""

    def __init__(self, processor: Any, runner: Any) -> None:
        self._processor, self._runner = processor, runner

    def check(self, batch_size: int) -> None:
        """Fail if a batch would be padded to its largest image, which changes what is found on the others."""
        wide, tall = (self.prepare([np.zeros((*sides, 3), np.uint8)]) for sides in ((48, 64), (64, 48)))
        if batch_size > 1 and wide["pixel_values"].shape != tall["pixel_values"].shape:
            raise InputError(
                "this model's processor gives each image a size of its own, so --batch must be 1"
            )
        if "pixel_mask" in wide and not wide["pixel_mask"].all():
            note = "the processor pads, so boxes are read as fractions of the padded image, as in training"
            decide("box-frame", "padded", "file", note)

    def prepare(self, images: Sequence[Array]) -> Tensors:
        """Return the model's inputs, and the height and width of each image with its padding."""
        rgb = [np.ascontiguousarray(image[..., ::-1]) for image in images]
        inputs = self._processor(images=rgb, return_tensors="pt", input_data_format="channels_last")
        sizes = np.array([image.shape[:2] for image in images], np.float64)
        if (mask := inputs.get("pixel_mask")) is not None:
            filled = np.stack([mask[:, :, 0].sum(1).numpy(), mask[:, 0].sum(1).numpy()], axis=1)
            sizes *= np.array(mask.shape[1:]) / filled
        return {**inputs, _SIZES: sizes}

    def run(self, inputs: Any) -> Any:
        """Return each image's boxes in its own pixels, with their scores and labels."""
        runner = self._runner
        with runner.working():
            sent = {
                name: each.to(runner.device, runner.dtype if each.is_floating_point() else None)
                for name, each in inputs.items()
                if name != _SIZES
            }
            outputs = runner.timed_call(**sent)
            for name in ("logits", "pred_boxes"):  # half precision is too coarse for pixels and ranks
                outputs[name] = outputs[name].float()
            found = self._processor.post_process_object_detection(
                outputs, threshold=0.0, target_sizes=inputs[_SIZES].tolist()
            )
        return {RESULTS: [{key: each[key].cpu() for key in ("boxes", "scores", "labels")} for each in found]}


RUNTIME = Runtime(
    name="transformers",
    module="transformers",
    suffixes=(),  # a model is a folder, and its config.json serves as the model's file
    read_header=_read_header,
    open=_open,
    load_library=_library,
)
