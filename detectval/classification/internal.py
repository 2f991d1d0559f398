"""What `classification` offers the other packages of detectval. None of it is public."""

from detectval.classification._curves import Curve

__all__ = ["Curve"]
