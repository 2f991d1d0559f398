"""What `yolo` offers the other packages of detectval. None of it is public."""

from detectval.yolo._opencv import import_opencv
from detectval.yolo._postprocess import Head

__all__ = ["Head", "import_opencv"]
