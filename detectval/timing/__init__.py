"""Times any callable: warmed up, synchronised, with every sample kept."""

from detectval.timing._harness import Job, measure, measure_interleaved
from detectval.timing._result import Schedule, Timing

__all__ = ["Job", "Schedule", "Timing", "measure", "measure_interleaved"]
