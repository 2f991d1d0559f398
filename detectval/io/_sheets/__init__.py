"""Most formats only fill in a sheet. Units, layouts and joins are then settled here, alike for all."""

from detectval._jit import collector_paused
from detectval.data import Detections, GroundTruth
from detectval.io._disk.source import Source
from detectval.io._format import Format, Request
from detectval.io._sheets.detections import to_detections
from detectval.io._sheets.sheet import LARGEST_FRACTION, Sheet
from detectval.io._sheets.truth import to_truth

__all__ = ["LARGEST_FRACTION", "Sheet", "SheetFormat"]


class SheetFormat(Format):
    def read(self, source: Source, request: Request) -> Sheet:
        """What the source says. It has scores if `source.scored`."""
        raise NotImplementedError

    @collector_paused()
    def read_truth(self, source: Source, request: Request) -> GroundTruth:
        return to_truth(self.read(source, request), request)

    @collector_paused()
    def read_detections(self, source: Source, request: Request, truth: GroundTruth) -> Detections:
        return to_detections(self.read(source, request), request, truth)
