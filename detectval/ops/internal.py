"""What `ops` offers the other packages of detectval. None of it is public."""

from detectval.ops._boxes import as_corner_pair, as_floats
from detectval.ops._checks import as_cap, as_count, as_fraction, as_positive, as_size
from detectval.ops._geometry import HALF, box_in_row, iou, larger, overlap, share, smaller
from detectval.ops._nms import as_class_indices
from detectval.ops._oriented import as_gaussians, paired_oriented_iou, paired_probiou, probiou
from detectval.ops._quadrilaterals import as_quadrilaterals, signed_areas
from detectval.ops._suppression import INDEX_BITS, decay, index_of, pack, score_of, suppress

__all__ = [
    "HALF",
    "INDEX_BITS",
    "as_cap",
    "as_class_indices",
    "as_corner_pair",
    "as_count",
    "as_floats",
    "as_fraction",
    "as_gaussians",
    "as_positive",
    "as_quadrilaterals",
    "as_size",
    "box_in_row",
    "decay",
    "index_of",
    "iou",
    "larger",
    "overlap",
    "pack",
    "paired_oriented_iou",
    "paired_probiou",
    "probiou",
    "score_of",
    "share",
    "signed_areas",
    "smaller",
    "suppress",
]
