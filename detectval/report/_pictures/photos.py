"""Finding and reading the photos that a page shows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from detectval.data.internal import Id, as_ids, positions
from detectval.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image as Pixels

    from detectval.analysis.internal import Image
    from detectval.data import Images


@dataclass(frozen=True)
class Photos:
    """Those `wanted` are at their `paths`, or else where a model run over the `catalogue` would look."""

    wanted: Sequence[Image]
    catalogue: Images | None = None
    paths: Mapping[Id, Path] | None = None

    def read(self, image: Image) -> Pixels | None:
        """Read a photo upright, as a model sees it. A missing or damaged photo costs only its own picture."""
        from PIL.Image import fromarray

        from detectval.inference.internal import read_image

        try:
            path = self._located.get(image.id)
            return fromarray(read_image(path)[..., ::-1]) if path else None
        except InputError:
            return None

    @cached_property
    def _located(self) -> Mapping[Id, Path | None]:
        from detectval.formats.internal import image_paths

        if self.paths is not None:
            return self.paths
        stated = {image.id: image.path for image in self.wanted}
        if self.catalogue is None or self.catalogue.folder is None:
            return stated
        rows = positions(as_ids(list(stated), "ids"), self.catalogue.ids)
        return dict(zip(stated, image_paths(self.catalogue.take(rows)), strict=True))
