"""What labelling tools leave open: the order of named keypoints, and images that nobody has labelled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from detectval.data.internal import normalise_name
from detectval.errors import InputError

_VISIBLE = 2.0
_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_COCO_POINTS = ["nose", *(side + part for part in _PARTS for side in ("left", "right"))]


@dataclass
class NamedPoints:
    """Keypoints that are drawn one by one. Their order is known only once all objects have been seen."""

    wanted: bool  # whether keypoints are to be scored, so that an open order is an error
    _objects: list[tuple[str, list[str], Sequence[Sequence[float]], list[list[float]]]] = field(
        default_factory=list
    )

    def of_object(self, place: str, points: Sequence[tuple[str, float, float]]) -> list[list[float]]:
        """The object's `keypoints` for a SheetBuilder. `put_in_order` fills them in."""
        keypoints: list[list[float]] = []
        if points:
            names = [normalise_name(name) for name, _, _ in points]
            self._objects.append((place, names, [point[1:] for point in points], keypoints))
        return keypoints

    def put_in_order(self, unread: set[str]) -> None:
        order = self._order()
        places, is_drawn_order = {name: row for row, name in enumerate(order)}, order is self._fullest
        for place, names, _, _ in self._objects:
            rows = [places.get(name, -1) for name in names]
            if len(set(rows)) < len(rows) or -1 in rows or (is_drawn_order and rows != sorted(rows)):
                if self.wanted:
                    raise InputError(
                        f"{place}: its keypoints repeat a name, or are not in the order of the others; call "
                        "them by their numbers, or as COCO does"
                    )
                return unread.add("keypoints")
        for _, names, points, keypoints in self._objects:
            known = dict(zip(names, points, strict=True))
            keypoints += [[*known[name], _VISIBLE] if name in known else [0, 0, 0] for name in order]
        return None

    @property
    def _fullest(self) -> list[str]:
        return max((names for _, names, _, _ in self._objects), key=len, default=[])

    def _order(self) -> list[str]:
        """By their numbers, as COCO has them, or else as they were drawn."""
        names = {name for _, names, _, _ in self._objects for name in names}
        if all(name.isdecimal() for name in names):
            return sorted(names, key=lambda name: name.zfill(20))
        # A face's five landmarks have COCO's names too, but a person has limbs.
        is_person = names <= set(_COCO_POINTS) and not names <= set(_COCO_POINTS[:5])
        return _COCO_POINTS if is_person else self._fullest
