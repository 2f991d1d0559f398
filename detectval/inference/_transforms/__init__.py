"""From images to a network's inputs. Every step comes with a `Letterbox`, which is its exact inverse."""

from detectval.inference._transforms.feeding import Feeder, ImageInput, TensorFeeder, find_image_input
from detectval.inference._transforms.placing import letterbox_convention, placed_pixels, shown_part
from detectval.inference._transforms.tiles import Window, merge_tiles, windows_of

__all__ = [
    "Feeder",
    "ImageInput",
    "TensorFeeder",
    "Window",
    "find_image_input",
    "letterbox_convention",
    "merge_tiles",
    "placed_pixels",
    "shown_part",
    "windows_of",
]
