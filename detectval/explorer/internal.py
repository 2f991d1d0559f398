"""What `explorer` offers the command line."""

from detectval.explorer._marks import MarkFile
from detectval.explorer._server import listen, serve
from detectval.explorer._study import Study

__all__ = ["MarkFile", "Study", "listen", "serve"]
