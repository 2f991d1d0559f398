"""What `explorer` offers the command line."""

from detectval.explorer._marks import MarkFile
from detectval.explorer._server import listen, opened_in_browser, serve
from detectval.explorer._session import Session

__all__ = ["MarkFile", "Session", "listen", "opened_in_browser", "serve"]
