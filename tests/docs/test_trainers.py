"""The recipes of docs/training.md, each through one real epoch of a tiny model."""

from pathlib import Path

import numpy as np
import pytest

import detectval as dv
from tests.docs.examples import examples_of
from tests.support.hugging_face import tiny_detector
from tests.support.yolo import offline_ultralytics, write_yolo_set

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]
PAGE = Path(__file__).parents[2] / "docs" / "training.md"


def recipe(name):
    """Return the function or class of this name, as the page defines it."""
    (block,) = [text for _, _, text in examples_of(PAGE) if f" {name}(" in text]
    exec(block, variables := {"__name__": __name__})
    return variables[name]


def test_ultralytics(tmp_path, monkeypatch):
    model, logged = offline_ultralytics(tmp_path, monkeypatch).YOLO("yolov8n.yaml"), []
    model.add_callback("on_model_save", recipe("score_checkpoint"))
    model.add_callback("on_fit_epoch_end", lambda trainer: logged.append(dict(trainer.metrics)))
    small = {"epochs": 1, "imgsz": 64, "batch": 4, "workers": 0, "amp": False, "plots": False}
    model.train(data=write_yolo_set(tmp_path / "set", 4), project=tmp_path, device="cpu", **small)
    assert 0 <= logged[0]["detectval/AP"] <= 1 and "metrics/mAP50(B)" in logged[0]


def test_lightning(tmp_path):
    import lightning
    import torch

    class Module(recipe("ScoredModule")):
        """Learns one box, in a single step."""

        def __init__(self):
            super().__init__()
            self.box = torch.nn.Parameter(torch.tensor([0.0, 0, 1, 1]))

        def forward(self, images):
            return [{"boxes": self.box[None], "scores": [0.9], "labels": [0]} for _ in images]

        def training_step(self, batch, index):
            return (self.box - batch[1][0]["boxes"][0]).square().sum() / 2

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1)

    def batches(*bottoms):
        targets = [{"boxes": torch.tensor([[0.0, 0, 10, each]]), "labels": [0]} for each in bottoms]
        samples = [(torch.zeros(3, 8, 8), each | {"image_id": row}) for row, each in enumerate(targets)]
        return torch.utils.data.DataLoader(
            samples, 2, collate_fn=lambda batch: list(zip(*batch, strict=True))
        )

    best = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, monitor="val/AP", mode="max")
    trainer = lightning.Trainer(max_epochs=1, logger=False, callbacks=[best], accelerator="cpu")
    trainer.fit(Module(), batches(7.2), batches(10, 10, 10))
    assert best.best_model_score.item() == pytest.approx(0.5)  # an IoU of 0.72 passes five of ten thresholds


def test_transformers(tmp_path):
    import torch
    import transformers

    model, processor = tiny_detector("detr")
    images = np.random.default_rng(0).integers(0, 256, (3, 96, 128, 3), np.uint8)
    boxes = [[30, 22, 66, 50], [2, 2, 20, 20], [100, 60, 20, 30]]  # an untrained DETR finds the first

    def sample(number):
        objects = [
            {"bbox": box, "category_id": row, "area": box[2] * box[3]} for row in range(3) for box in boxes
        ]
        given = processor(images[number], {"image_id": number, "annotations": objects}, return_tensors="pt")
        return {"pixel_values": given["pixel_values"][0], "labels": given["labels"][0]}

    def collate(batch):
        pixels, labels = ([each[key] for each in batch] for key in ("pixel_values", "labels"))
        return {"pixel_values": torch.stack(pixels), "labels": labels}

    samples = list(map(sample, range(3)))
    each_epoch = {"eval_strategy": "epoch", "save_strategy": "epoch", "metric_for_best_model": "AP"}
    arguments = transformers.TrainingArguments(
        str(tmp_path),
        num_train_epochs=1,
        per_device_eval_batch_size=2,
        use_cpu=True,
        report_to=[],
        **each_epoch,
    )
    trainer = recipe("ScoredTrainer")(model, arguments, collate, samples, samples, processor)
    trainer.train()

    # The checkpoint, run as a folder on the truth as it was written, must score the same.
    detector = dv.inference.load_detector(trainer.state.best_model_checkpoint, purpose="validation")
    evaluator = dv.Evaluator(box_format="xywh")
    targets = [{"boxes": boxes * 3, "labels": np.repeat(range(3), 3), "image_id": each} for each in range(3)]
    evaluator.update(targets, detector.detect(images[..., ::-1]))
    assert 0 < trainer.state.best_metric == pytest.approx(evaluator.compute().metrics["AP"], abs=1e-6)
