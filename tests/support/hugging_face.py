"""Detectors of transformers' with a few random weights, and an export that only looks like one."""

import numpy as np
import onnx

from tests.support.networks import NAMES, write_network


def write_export(path, *, has_no_object):
    """An ONNX file with transformers' names, whose first query finds a dog at the place of `BOX`."""
    logits = np.full((5, len(NAMES) + has_no_object), -9, np.float32)
    logits[0, 1] = 9
    if has_no_object:
        logits[1:, -1] = 9
    boxes = np.tile(np.float32([0.5, 0.5, 0.5, 0.25]), (5, 1))
    model = onnx.load(write_network(path, logits, beside=boxes, shape=(1, 3, "height", "width")))
    model.graph.input[0].name = model.graph.node[0].input[0] = "pixel_values"
    onnx.save(model, path)
    return path


def tiny_detector(model_type, **processing):
    """Return a model and its image processor."""
    import torch
    import transformers as library

    torch.manual_seed(0)
    stages = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "embedding_size": 8, "out_indices": [2, 3, 4]}
    layers = {"d_model": 32, "num_queries": 10, "encoder_layers": 1, "decoder_layers": 1}
    layers |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    size = {"shortest_edge": 64, "longest_edge": 96}
    if model_type == "yolos":
        settings = {
            "hidden_size": 24,
            "num_hidden_layers": 1,
            "intermediate_size": 16,
            "image_size": [64, 96],
        }
    elif model_type == "rt_detr":
        settings = {"backbone_config": library.RTDetrResNetConfig(**stages), **layers}
        settings |= {
            "encoder_in_channels": [8] * 3,
            "encoder_hidden_dim": 32,
            "decoder_in_channels": [32] * 3,
        }
        size = {"height": 64, "width": 96}
    else:
        settings = {"backbone_config": library.ResNetConfig(**stages), **layers}
    config = library.AutoConfig.for_model(model_type, id2label=dict(enumerate(NAMES)), **settings)
    model = library.AutoModelForObjectDetection.from_config(config).eval()
    processor = getattr(library, type(config).__name__.replace("Config", "ImageProcessor"))
    return model, processor(**{"size": size, **processing})
