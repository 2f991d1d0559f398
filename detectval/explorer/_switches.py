"""The explorer's page for trackers: every identity switch, on the frames before and after it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from detectval._arrays import Array
from detectval._text import printable
from detectval.data._ids import Id, as_ids, positions
from detectval.data._rows import outline_of
from detectval.errors import InputError
from detectval.explorer._photos import ServedPhotos
from detectval.explorer._session import parse_query
from detectval.tracking import Switch, TrackingResult

_LISTED = 200  # switches on one page
_CONTEXT = 3.5  # the side of a picture, in longer sides of the object


class _Choice(msgspec.Struct):
    tracker: Annotated[int, msgspec.Meta(ge=0)] = 0
    switch: Annotated[int, msgspec.Meta(ge=0)] = 0


class SwitchPage:
    """The routes of that page. The server makes all of it, so it needs no script."""

    def __init__(self, truth_name: str, results: Mapping[str, TrackingResult]) -> None:
        self._truth_name, self._names, self._results = truth_name, list(results), list(results.values())
        self._photos = [ServedPhotos(each.truth.images) for each in self._results]
        environment = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        )
        self._template = environment.get_template("switches.html.jinja")

    def routes(self) -> list[Route]:
        return [Route("/", self.page), Route("/photo/{row:int}", self.photo)]

    def page(self, request: Request) -> Response:
        tracker, at = self._chosen(request)
        result, first = self._results[tracker], at - at % _LISTED
        if at >= max(len(result.switches), 1):
            raise InputError(f"there is no switch {at} in these files")
        panes = []
        for switch in result.switches[at : at + 1]:
            moments = (switch.last_frame, switch.last_image_id), (switch.frame, switch.image_id)
            panes = [self._pane(tracker, switch, *each) for each in moments]
        content = self._template.render(
            truth=self._truth_name,
            trackers=list(zip(self._names, self._results, strict=True)),
            tracker=tracker,
            result=result,
            at=at,
            listed=list(enumerate(result.switches[first : first + _LISTED], first)),
            panes=panes,
        )
        return HTMLResponse(content)

    def photo(self, request: Request) -> Response:
        tracker, row = self._chosen(request)[0], request.path_params["row"]
        if row >= len(self._results[tracker].truth.images):
            raise InputError(f"there is no image {row} in these files")
        return Response(self._photos[tracker].whole(row), media_type="image/jpeg")

    def _chosen(self, request: Request) -> tuple[int, int]:
        choice = parse_query(request.query_params, _Choice)
        if choice.tracker >= len(self._results):
            raise InputError(f"there is no tracker {choice.tracker} in these files")
        return choice.tracker, choice.switch

    def _pane(self, tracker: int, switch: Switch, frame: int, image_id: Id) -> dict[str, Any]:
        """Return what one picture shows: a square round the object, and the tracks of that frame."""
        truth, tracks, photos = (
            self._results[tracker].truth,
            self._results[tracker].tracks,
            self._photos[tracker],
        )
        wanted = as_ids([image_id], "image_id")
        image = int(positions(wanted, truth.images.ids)[0])
        objects, tracked = (
            np.flatnonzero(positions(each.image_ids, wanted) == 0) for each in (truth, tracks)
        )
        own = objects[truth.fields["track_id"][objects] == switch.object_id]
        names = dict(zip(truth.classes.ids.tolist(), truth.classes.names, strict=True))
        row = next(
            (each for each in own if names.get(truth.class_ids.item(each)) == switch.class_name), own[0]
        )
        x, y, width, height = truth.boxes[row].tolist()
        side, roles = _CONTEXT * max(width, height, 1), {switch.old_id: "old", switch.new_id: "new"}
        shapes = [
            {
                "id": id_,
                "role": roles.get(id_, "other"),
                "box": tracks.boxes[each],
                "path": _path(outline_of(tracks, each)),
            }
            for each, id_ in zip(tracked.tolist(), tracks.fields["track_id"][tracked].tolist(), strict=True)
            if id_ >= 0
        ]
        return {
            "frame": frame,
            "image": image,
            "size": photos.frame(image),
            "problem": photos.problem(image),
            "view": (x + (width - side) / 2, y + (height - side) / 2, side, side),
            "object": _path(outline_of(truth, row)),
            "tracks": sorted(shapes, key=lambda each: each["role"] != "other"),
        }


def _path(lines: list[Array]) -> str:
    return " ".join("M" + " ".join(f"{value:.1f}" for value in line.ravel()) for line in lines)
