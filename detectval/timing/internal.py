"""What `timing` offers the other packages of detectval. None of it is public."""

from detectval.timing._hardware import meter_for
from detectval.timing._harness import measure_energy, measure_overlapped

__all__ = ["measure_energy", "measure_overlapped", "meter_for"]
