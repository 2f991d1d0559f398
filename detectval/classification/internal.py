"""What `classification` offers the other packages of detectval. None of it is public."""

from detectval.classification._metrics import Curve

__all__ = ["Curve"]
