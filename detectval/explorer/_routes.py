"""What the page can ask for."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from detectval._document import plain
from detectval._text import printable
from detectval.data.internal import ABSENT, as_ids, positions
from detectval.detection.internal import match_table
from detectval.errors import InputError
from detectval.explorer import _drawings, _selection, _summary
from detectval.explorer._marks import Mark, MarkFile
from detectval.explorer._photos import ServedPhotos
from detectval.explorer._study import Study
from detectval.explorer._view import View, parsed
from detectval.report.internal import ERROR_MEANINGS, csv_bytes

Coordinate = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]

_CARDS_A_PAGE = 48
_MARK_COLUMNS = ("mark", "image_id", "file_name", "class_name", "x", "y", "width", "height")


class _Crop(msgspec.Struct):
    x: Coordinate
    y: Coordinate
    side: Annotated[float, msgspec.Meta(ge=1, le=1e12)]


class _Marking(msgspec.Struct):
    kind: Literal["wrong", "missing"]
    image: int
    name: str
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate]
    present: bool


class Api:
    """Starlette runs the plain methods on threads, so a slow photo holds up no filter."""

    def __init__(self, study: Study, marks: MarkFile) -> None:
        self._study, self._marks, self._photos = study, marks, ServedPhotos(study.images)

    def routes(self) -> list[Route]:
        return [
            Route("/api/overview", self.overview),
            Route("/api/summary", self.summary),
            Route("/api/threshold", self.threshold),
            Route("/api/cards", self.cards),
            Route("/api/image/{row:int}", self.image),
            Route("/api/marks", self.marks),
            Route("/api/marks", self.set_mark, methods=["POST"]),
            Route("/photo/{row:int}", self.photo),
            Route("/crop/{row:int}", self.crop),
            Route("/selection.csv", self.selection_csv),
            Route("/marks.csv", self.marks_csv),
        ]

    def overview(self, request: Request) -> Response:
        study, table = self._study, match_table(self._study.results[0])
        rules = table.rules
        scores = [result.detections.scores for result in study.results]
        models = [
            {
                "name": name,
                "ap": result.metrics["AP"],
                "class_aps": {k: v.ap for k, v in result.per_class.items()},
            }
            for name, result in zip(study.names, study.results, strict=True)
        ]
        return _json(
            truth=study.truth_name,
            models=models,
            images=len(study.images),
            objects=table.object_counts[:, 0].sum(),
            protocol=rules.protocol,
            similarity=rules.similarity_name,
            iou=study.default_iou,
            ious=rules.iou_thresholds,
            score=study.default_score,
            score_range=[
                min(each.min(initial=0) for each in scores),
                max(each.max(initial=1) for each in scores),
            ],
            classes=study.class_names,
            sizes=list(study.sizes),
            slices=list(study.slices),
            errors=ERROR_MEANINGS,
            marks_file=self._marks.path,
            warnings=list(
                dict.fromkeys(each.message for result in study.results for each in result.warnings)
            ),
        )

    def summary(self, request: Request) -> Response:
        return _json(**_summary.summary(self._study, _view(request)))

    def threshold(self, request: Request) -> Response:
        return _json(**_summary.threshold(self._study, _view(request)))

    def cards(self, request: Request) -> Response:
        study, view = self._study, _view(request)
        page = slice(view.offset, view.offset + _CARDS_A_PAGE)
        if view.show == "marked":
            chosen = study.chosen_images(view)
            marks = [(row, mark) for row, mark in self._placed_marks() if chosen[row]]
            marks = [(row, mark) for row, mark in marks if view.class_name in (None, mark.class_name)]
            return _json(total=len(marks), cards=[_drawings.mark_card(study, *each) for each in marks[page]])
        items = _selection.select(study, view)
        return _json(total=len(items.objects), cards=_drawings.cards(study, view, items.take(page)))

    def image(self, request: Request) -> Response:
        row = self._row(request)
        marks = [mark for image, mark in self._placed_marks() if image == row]
        return _json(
            image=row,
            file=self._study.file_names[row],
            frame=self._photos.frame(row),
            problem=self._photos.problem(row),
            panes=_drawings.on_photo(self._study, _view(request), row, marks),
        )

    def photo(self, request: Request) -> Response:
        return Response(self._photos.whole(self._row(request)), media_type="image/jpeg")

    def crop(self, request: Request) -> Response:
        crop = parsed(request.query_params, _Crop)
        return Response(
            self._photos.crop(self._row(request), crop.x, crop.y, crop.side), media_type="image/jpeg"
        )

    def marks(self, request: Request) -> Response:
        return _json(
            marks=[
                {"kind": mark.kind, "image": row, "name": mark.class_name, "box": mark.box}
                for row, mark in self._placed_marks()
            ]
        )

    async def set_mark(self, request: Request) -> Response:
        try:
            marking = msgspec.json.decode(await request.body(), type=_Marking)
        except msgspec.DecodeError as error:
            raise InputError(f"this is not a mark: {error}") from error
        study, row = self._study, self._study.image_row(marking.image)
        image_id, file_name = study.images.ids.item(row), printable(study.file_names[row])
        self._marks.set(
            Mark(marking.kind, image_id, file_name, marking.name, marking.box), present=marking.present
        )
        return self.marks(request)

    def selection_csv(self, request: Request) -> Response:
        table = _selection.table(self._study, _view(request))
        return _csv(
            "selection", csv_bytes(list(table), zip(*map(np.ndarray.tolist, table.values()), strict=True))
        )

    def marks_csv(self, request: Request) -> Response:
        rows = [
            (each.kind, each.image_id, each.file_name, each.class_name, *each.box)
            for each in self._marks.read()
        ]
        return _csv("marks", csv_bytes(_MARK_COLUMNS, rows))

    def _row(self, request: Request) -> int:
        return self._study.image_row(request.path_params["row"])

    def _placed_marks(self) -> list[tuple[int, Mark]]:
        """With their images' rows. Marks on other images stay in the file."""
        marks = self._marks.read()
        rows = positions(as_ids([mark.image_id for mark in marks], "marks"), self._study.images.ids).tolist()
        return [(row, mark) for row, mark in zip(rows, marks, strict=True) if row != ABSENT]


def _view(request: Request) -> View:
    return parsed(request.query_params, View)


def _json(**content: Any) -> Response:
    return Response(json.dumps(plain(content)), media_type="application/json")


def _csv(name: str, content: bytes) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(content, media_type="text/csv", headers=disposition)
