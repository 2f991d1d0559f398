"""The local server and its routes. Only who has its token can read from it or write to it."""

from __future__ import annotations

import json
import mimetypes
import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from detectval._document import plain
from detectval._text import printable
from detectval.detection._evaluation import match_table
from detectval.errors import InputError
from detectval.explorer import _drawings, _selection
from detectval.explorer._photos import ServedPhotos
from detectval.explorer._review import COLUMNS, LISTS, Review
from detectval.explorer._session import Session, View, parse_query
from detectval.formats._marks import Coordinate, Mark
from detectval.report._renderers.spreadsheet import csv_bytes
from detectval.report._wording import ERROR_MEANINGS

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # the next explorer on this port may show other files
}
# Browsers ask for it again at every change of the address, which slows each filter.
_ICON, _KEPT = "icon.svg", {"Cache-Control": "max-age=86400"}

_OTHER_ADDRESS = "Open the whole address that `detectval explore` has printed. It is new at each start."
_CARDS_A_PAGE = 48
_ERROR_MEANINGS = ERROR_MEANINGS | {"missed": "an object that no detection of this score or more came near"}


class Listener(NamedTuple):
    """A socket, and the token that every request to it must hold."""

    socket: socket.socket
    token: str

    @property
    def url(self) -> str:
        # In the path and not in a cookie, which browsers would send to every other port of this host.
        return f"http://{_LOOPBACK}:{self.socket.getsockname()[1]}/{self.token}/"


def application(routes: list[Route], token: str) -> Starlette:
    """Return the application, which answers only below `/TOKEN/`."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    page = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    return Starlette(
        routes=[Mount(f"/{token}", routes=[*routes, Mount("/", page)])],
        middleware=[
            # Another name for this address is how a foreign page would get to read it.
            Middleware(TrustedHostMiddleware, allowed_hosts=[_LOOPBACK, "localhost"]),
            Middleware(_guard, token=token),
        ],
        exception_handlers={InputError: _refuse},
    )


def listen(port: int) -> Listener:
    """Open a socket, on any free port for 0. Requests wait there until `serve` takes them."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"port {port} cannot be used: {cause}; choose another with --port") from error
    # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return Listener(listener, secrets.token_hex(16))


def serve(routes: list[Route], listener: Listener) -> None:
    """Answer requests until Ctrl-C."""
    settings = uvicorn.Config(
        application(routes, listener.token),
        log_level="error",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(settings).run([listener.socket])


@contextmanager
def opened_in_browser(url: str) -> Iterator[None]:
    """Open `url` through a private file that redirects to it, since all users can see a command line."""
    with tempfile.TemporaryDirectory(prefix="detectval-") as folder:
        page = Path(folder, "explorer.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={url}">', "utf-8")
        # A browser in the terminal would block until it is closed.
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield


def _guard(app: ASGIApp, token: str) -> ASGIApp:
    """Wrap `app` so that it refuses requests without the token, and writes from other sites."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given, _, path = scope["path"].removeprefix("/").partition("/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | (_KEPT if path == _ICON else {}))
            await send(message)

        headers, answer = Headers(scope=scope), app
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            answer = PlainTextResponse(_OTHER_ADDRESS, 403)
        # Browsers name the page that a write comes from, and no page can change that.
        elif scope["method"] not in ("GET", "HEAD") and headers.get("origin") != f"http://{headers['host']}":
            answer = PlainTextResponse("only the explorer's own page may write", 403)
        await answer(scope, receive, send_with_headers)

    return guarded


def _refuse(request: Request, error: Exception) -> Response:
    return PlainTextResponse(printable(error), 400)


class _Crop(msgspec.Struct):
    x: Coordinate
    y: Coordinate
    side: Annotated[float, msgspec.Meta(ge=1, le=1e12)]


class _Marking(msgspec.Struct):
    image: int
    mark: Mark
    present: bool


class Api:
    """The routes that the page calls.

    Starlette runs the plain methods on threads, so a slow photo holds up no filter.
    """

    def __init__(self, session: Session, review: Review) -> None:
        self._session, self._review, self._photos = session, review, ServedPhotos(session.images)

    def routes(self) -> list[Route]:
        return [
            Route("/api/overview", self.overview),
            Route("/api/summary", self.summary),
            Route("/api/threshold", self.threshold),
            Route("/api/cards", self.cards),
            Route("/api/image/{row:int}", self.image),
            Route("/api/marks", self.marks),
            Route("/api/marks", self.set_mark, methods=["POST"]),
            Route("/api/corrected", self.corrected),
            Route("/photo/{row:int}", self.photo),
            Route("/copy/l{place:int}", self.copy),
            Route("/crop/{row:int}", self.crop),
            Route("/selection.csv", self.selection_csv),
        ]

    def overview(self, request: Request) -> Response:
        session, table = self._session, match_table(self._session.results[0])
        rules = table.rules
        scores = [result.detections.scores for result in session.results]
        models = [
            {
                "name": name,
                "ap": result.metrics["AP"],
                "class_aps": {k: v.ap for k, v in result.per_class.items()},
            }
            for name, result in zip(session.names, session.results, strict=True)
        ]
        return _json(
            truth=session.truth_name,
            models=models,
            images=len(session.images),
            objects=table.object_counts[:, 0].sum(),
            protocol=rules.protocol,
            similarity=rules.similarity_name,
            iou=session.default_iou,
            ious=rules.iou_thresholds,
            score=session.default_score,
            score_range=[
                min(each.min(initial=0) for each in scores),
                max(each.max(initial=1) for each in scores),
            ],
            classes=session.class_names,
            label_names=list(session.names_by_id.values()),
            sizes=list(session.sizes),
            slices=list(session.slices),
            errors=_ERROR_MEANINGS,
            reading=session.reading,
            marks_file=self._review.marks.path,
            warnings=list(
                dict.fromkeys(each.message for result in session.results for each in result.warnings)
            ),
        )

    def summary(self, request: Request) -> Response:
        return _json(**_selection.summary(self._session, _view(request)))

    def threshold(self, request: Request) -> Response:
        return _json(**_selection.threshold(self._session, _view(request)))

    def cards(self, request: Request) -> Response:
        session, view = self._session, _view(request)
        page = slice(view.offset, view.offset + _CARDS_A_PAGE)
        if view.show in LISTS:
            entries = self._review.select(view)
            return _json(
                total=len(entries), cards=[_drawings.entry_card(session, each) for each in entries[page]]
            )
        items = _selection.select(session, view)
        return _json(total=len(items.objects), cards=_drawings.cards(session, view, items.take(page)))

    def image(self, request: Request) -> Response:
        row, view = self._row(request), _view(request)
        proposed = self._review.entries(view.show) if view.show in ("suspect", "leak") else []
        entries = [*self._review.entries("marked"), *(each for each in proposed if each.key == view.shape)]
        return _json(
            image=row,
            file=self._session.file_names[row],
            frame=self._photos.frame(row),
            problem=self._photos.problem(row),
            panes=_drawings.on_photo(
                self._session, view, row, [each for each in entries if each.image == row]
            ),
        )

    def photo(self, request: Request) -> Response:
        return Response(self._photos.whole(self._row(request)), media_type="image/jpeg")

    def copy(self, request: Request) -> Response:
        """Send the other photo of a leaked pair."""
        leaks, place = self._review.entries("leak"), request.path_params["place"]
        if place >= len(leaks) or (copy := leaks[place].copy) is None:
            raise InputError(f"there is no leak {place} in these files")
        return Response(ServedPhotos(copy[0]).whole(copy[1]), media_type="image/jpeg")

    def crop(self, request: Request) -> Response:
        crop = parse_query(request.query_params, _Crop)
        return Response(
            self._photos.crop(self._row(request), crop.x, crop.y, crop.side), media_type="image/jpeg"
        )

    def marks(self, request: Request) -> Response:
        entries = self._review.entries("marked")
        return _json(marks=[{"image": each.image, **msgspec.structs.asdict(each.mark)} for each in entries])

    def corrected(self, request: Request) -> Response:
        return _json(**self._review.outcome())

    async def set_mark(self, request: Request) -> Response:
        try:
            marking = msgspec.json.decode(await request.body(), type=_Marking)
        except msgspec.DecodeError as error:
            raise InputError(f"this is not a mark: {error}") from error
        images, row = self._session.images, self._session.image_row(marking.image)
        self._review.marks.set(marking.mark.on(images, row), images, present=marking.present)
        return self.marks(request)

    def selection_csv(self, request: Request) -> Response:
        view = _view(request)
        if view.show in LISTS:
            return _csv(view.show, csv_bytes(COLUMNS, [each.row() for each in self._review.select(view)]))
        table = _selection.table(self._session, view)
        return _csv(
            "selection", csv_bytes(list(table), zip(*map(np.ndarray.tolist, table.values()), strict=True))
        )

    def _row(self, request: Request) -> int:
        return self._session.image_row(request.path_params["row"])


def _view(request: Request) -> View:
    return parse_query(request.query_params, View)


def _json(**content: Any) -> Response:
    return Response(json.dumps(plain(content)), media_type="application/json")


def _csv(name: str, content: bytes) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(content, media_type="text/csv", headers=disposition)
