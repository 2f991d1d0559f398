"""A server for one user on this machine. Pages of other sites can neither read from it nor write to it."""

from __future__ import annotations

import mimetypes
import os
import socket
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from detectval._text import printable
from detectval.errors import InputError
from detectval.explorer._marks import MarkFile
from detectval.explorer._routes import Api
from detectval.explorer._study import Study

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # the next explorer on this port may show other files
}
# Browsers ask for it again at every change of the address, which slows each filter.
_ICON, _KEPT = "/icon.svg", {"Cache-Control": "max-age=86400"}


def application(study: Study, marks: MarkFile) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    page = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    return Starlette(
        routes=[*Api(study, marks).routes(), Mount("/", page)],
        middleware=[
            # Another name for this address is how a foreign page would get to read it.
            Middleware(TrustedHostMiddleware, allowed_hosts=[_LOOPBACK, "localhost"]),
            Middleware(_same_origin),
        ],
        exception_handlers={InputError: _refuse},
    )


def listen(port: int) -> tuple[socket.socket, str]:
    """The socket, on any free port for 0, and its URL. Requests wait there until `serve` takes them."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"port {port} cannot be used: {cause}; choose another with --port") from error
    # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener, f"http://{_LOOPBACK}:{listener.getsockname()[1]}/"


def serve(study: Study, marks: MarkFile, listener: socket.socket) -> None:
    """Until Ctrl-C, which is the usual way to end."""
    settings = uvicorn.Config(
        application(study, marks), log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=2
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(settings).run([listener])


def _same_origin(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | (_KEPT if scope["path"] == _ICON else {}))
            await send(message)

        headers = Headers(scope=scope)
        # Browsers name the page that a write comes from, and no page can change that.
        is_own = scope["method"] in ("GET", "HEAD") or headers.get("origin") == f"http://{headers['host']}"
        answer = app if is_own else PlainTextResponse("only the explorer's own page may write", 403)
        await answer(scope, receive, send_with_headers)

    return guarded


def _refuse(request: Request, error: Exception) -> Response:
    return PlainTextResponse(printable(error), 400)
