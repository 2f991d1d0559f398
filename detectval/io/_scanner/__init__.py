"""Scans a JSON array of COCO result records straight into columns.

The scanner either gives exactly what `json` would, or declines. It declines invalid JSON, records
that lack a field, and a few legal oddities (escaped keys, subnormal numbers, exact rounding ties).
The general reader then takes over, and words any error.
"""

from detectval.io._scanner.blocks import scan

__all__ = ["scan"]
