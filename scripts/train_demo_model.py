"""Train the network that `detectval demo` runs, and export it to ONNX. Needs torch and onnx.

    python scripts/train_demo_model.py [--steps N] [--scenes N] [--output FILE]

It takes minutes on one core. The scenes come from another seed than the demo's.
"""

from __future__ import annotations

import argparse
import io
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from detectval._files import write_atomically
from detectval.demo._scenes import CLASSES, DEMO_SEED, HEIGHT, WIDTH, compose, paint

SHIPPED_MODEL = Path(__file__).resolve().parents[1] / "detectval" / "demo" / "shapes.onnx"
TRAINING_SEED = DEMO_SEED + 1_000_003
INPUT_SIZE = 320
SHRINK = WIDTH // INPUT_SIZE
TRAINING_HEIGHT = 256  # the shrunk scene and a little padding: more rows of grey would teach nothing
PADDING_GREY = 114
ROWS = 4 + len(CLASSES)
OPSET = 12  # old enough for every release of OpenCV that detectval supports

# The longer sides, in input pixels, of the objects that each stride answers for.
SIDES_BY_STRIDE = {8: (0, 30), 16: (24, 64), 32: (56, INPUT_SIZE)}
PRIOR_LOG_SIDE = 0.9  # boxes start at about two and a half cells a side
PRIOR_LOGIT = -4.6  # a score of 0.01, so that the background does not swamp the first steps
BATCH_SIZE = 8
LEARNING_RATE = 6e-3
WEIGHT_DECAY = 0.03
BOX_LOSS_WEIGHT = 2.5
# A focal loss leaves scores timid: thousands of empty cells would pass the usual threshold of 0.001.
# Scaling the logits spreads the scores and keeps their order.
SHARPENING = 1.75


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Network(nn.Module):
    """A plain backbone, a top-down pyramid, and an anchor-free head at each of three strides."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(convolution(3, 16, kernel=6, stride=4), convolution(16, 16))
        self.stages = nn.ModuleList(
            nn.Sequential(convolution(inputs, outputs, stride=2), convolution(outputs, outputs))
            for inputs, outputs in ((16, 32), (32, 48), (48, 32))
        )
        self.laterals = nn.ModuleList(convolution(inputs, 32, kernel=1) for inputs in (32, 48, 32))
        self.heads = nn.ModuleList(
            nn.Sequential(convolution(32, 32), convolution(32, 48, kernel=1)) for _ in SIDES_BY_STRIDE
        )
        self.outputs = nn.ModuleList(nn.Conv2d(48, ROWS, 1) for _ in SIDES_BY_STRIDE)
        for output in self.outputs:
            output.weight.data *= 0.1
            output.bias.data[2:4] = PRIOR_LOG_SIDE
            output.bias.data[4:] = PRIOR_LOGIT

    def forward(self, images: Tensor) -> list[Tensor]:
        """A map of raw outputs for each stride."""
        features, levels = self.stem(images), []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            features = stage(features)
            levels.append(lateral(features))
        for finer in (1, 0):
            levels[finer] = levels[finer] + functional.interpolate(levels[finer + 1], scale_factor=2.0)
        levels = [head(level) for head, level in zip(self.heads, levels, strict=True)]
        with torch.autocast("cpu", enabled=False):  # bfloat16 is too coarse for coordinates
            return [output(level.float()) for output, level in zip(self.outputs, levels, strict=True)]


class Grid:
    """The cells of all strides, in the order of the network's output."""

    def __init__(self, height: int, width: int) -> None:
        cells = torch.tensor(
            [
                (x + stride / 2, y + stride / 2, stride, *sides)
                for stride, sides in SIDES_BY_STRIDE.items()
                for y in range(0, height, stride)
                for x in range(0, width, stride)
            ]
        ).T[None]
        self.centres, self.strides, self.min_sides, self.max_sides = cells.split([2, 1, 1, 1], 1)
        self.counts = [(height // stride) * (width // stride) for stride in SIDES_BY_STRIDE]

    def join(self, maps: list[Tensor]) -> Tensor:
        """Raw outputs as (batch, 4 + classes, cells). Constant sizes keep the exported graph plain."""
        rows = [level.reshape(-1, ROWS, count) for level, count in zip(maps, self.counts, strict=True)]
        return torch.cat(rows, 2)

    def decode(self, raw: Tensor) -> Tensor:
        """Boxes as centre and size in input pixels, (batch, 4, cells)."""
        return torch.cat([raw[:, :2] + self.centres / self.strides, raw[:, 2:4].exp()], 1) * self.strides

    def assign(self, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Image, cell and object indices. An object takes the four cells around its centre."""
        distances = ((boxes[:, :, :2, None] - self.centres).abs() / self.strides).amax(2)
        sides = boxes[:, :, 2:].amax(2, keepdim=True)
        fits = (sides > self.min_sides) & (sides <= self.max_sides)
        distance, nearest = distances.where(fits, torch.inf).min(1)
        images, cells = (distance < 1).nonzero(as_tuple=True)
        return images, cells, nearest[images, cells]


class Exported(nn.Module):
    """The network with a `yolov8` output: decoded boxes above class scores."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.grid = network, Grid(INPUT_SIZE, INPUT_SIZE)

    def forward(self, images: Tensor) -> Tensor:
        raw = self.grid.join(self.network(images))
        return torch.cat([self.grid.decode(raw), (raw[:, 4:ROWS] * SHARPENING).sigmoid()], 1)


class Scenes:
    """Training scenes, drawn once and held at the network's scale."""

    def __init__(self, count: int) -> None:
        scenes = [compose(TRAINING_SEED, number) for number in range(count)]
        self.pixels = torch.from_numpy(
            np.stack([Image.open(io.BytesIO(paint(scene))).reduce(SHRINK) for scene in scenes])
        )
        # Rows that hold no object have size 0, which no cell answers for.
        self.boxes = torch.zeros(count, max(len(scene.objects) for scene in scenes), 4)
        self.classes = torch.zeros(self.boxes.shape[:2], dtype=torch.long)
        for number, scene in enumerate(scenes):
            for row, shape in enumerate(scene.objects):
                x, y, width, height = shape.box
                self.boxes[number, row] = (
                    torch.tensor([x + width / 2, y + height / 2, width, height]) / SHRINK
                )
                self.classes[number, row] = list(CLASSES).index(shape.name)

    def batch(self) -> tuple[Tensor, Tensor, Tensor]:
        """Images, boxes and classes: shifted down, mirrored and recoloured at random."""
        chosen = torch.randint(len(self.pixels), (BATCH_SIZE,))
        pixels, boxes = self.pixels[chosen], self.boxes[chosen]
        if torch.rand(()) < 0.5:
            pixels, boxes[..., 0] = pixels.flip(2), INPUT_SIZE - boxes[..., 0]
        top = int(torch.randint(TRAINING_HEIGHT - HEIGHT // SHRINK + 1, ()))
        boxes[..., 1] += top
        padded = torch.full((BATCH_SIZE, TRAINING_HEIGHT, INPUT_SIZE, 3), PADDING_GREY, dtype=torch.uint8)
        for channel, source in enumerate(torch.randperm(3)):
            padded[:, top : top + HEIGHT // SHRINK, :, channel] = pixels[..., source]
        return padded.permute(0, 3, 1, 2).float().div_(255), boxes, self.classes[chosen]


def overlaps(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU, row by row, of boxes given as centre and size."""
    pairs = torch.stack([boxes, others])
    starts, ends = pairs[..., :2] - pairs[..., 2:] / 2, pairs[..., :2] + pairs[..., 2:] / 2
    intersection = (ends.amin(0) - starts.amax(0)).clamp(min=0).prod(1)
    hull = (ends.amax(0) - starts.amin(0)).prod(1)
    union = pairs[..., 2:].prod(2).sum(0) - intersection
    return intersection / union, intersection / union - (hull - union) / hull


def loss_of(raw: Tensor, boxes: Tensor, classes: Tensor, grid: Grid) -> Tensor:
    """GIoU loss on the boxes, and a focal loss that draws each score towards the IoU of its box."""
    images, cells, objects = grid.assign(boxes)
    iou, generalised_iou = overlaps(grid.decode(raw)[images, :, cells], boxes[images, objects])
    logits = raw[:, 4:]
    targets = torch.zeros_like(logits)
    targets[images, classes[images, objects], cells] = iou.detach()
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    score_loss = (entropy * (logits.sigmoid() - targets).abs()).sum()
    return (score_loss + BOX_LOSS_WEIGHT * (1 - generalised_iou).sum()) / max(len(cells), 1)


def train(scenes: Scenes, steps: int) -> Network:
    network = Network().to(memory_format=torch.channels_last)
    grid = Grid(TRAINING_HEIGHT, INPUT_SIZE)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.1, anneal_strategy="linear"
    )
    for step in range(1, steps + 1):
        images, boxes, classes = scenes.batch()
        with torch.autocast("cpu", torch.bfloat16):
            raw = grid.join(network(images))
        loss = loss_of(raw, boxes, classes, grid)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.3f}", flush=True)
    return network


def export(network: Network) -> bytes:
    """Torch's tracing exporter, unlike its newer one, writes old operator sets directly."""
    exported, file = Exported(network).eval(), io.BytesIO()
    torch.onnx.export(
        exported,
        (torch.zeros(1, 3, INPUT_SIZE, INPUT_SIZE),),
        file,
        dynamo=False,
        opset_version=OPSET,
        input_names=["images"],
        output_names=["output0"],
        dynamic_axes={"images": {0: "batch"}, "output0": {0: "batch"}},
    )
    model = onnx.load_from_string(file.getvalue())
    _, rows, cells = model.graph.output[0].type.tensor_type.shape.dim  # the exporter leaves all three open
    rows.dim_value, cells.dim_value = ROWS, sum(exported.grid.counts)
    metadata = {
        "description": "Finds the shapes in the scenes of detectval demo",
        "license": "MIT",
        "task": "detect",
        "imgsz": [INPUT_SIZE, INPUT_SIZE],
        "stride": max(SIDES_BY_STRIDE),
        "names": dict(enumerate(CLASSES)),
        "end2end": False,
    }
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=6500)
    parser.add_argument("--scenes", type=int, default=2400)
    parser.add_argument("--output", type=Path, default=SHIPPED_MODEL)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = export(train(Scenes(options.scenes), options.steps))
    write_atomically(options.output, model)
    print(f"Wrote {options.output} ({len(model):,} bytes)")


if __name__ == "__main__":
    main()
