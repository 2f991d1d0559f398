"""Scans a JSON array of objects straight into columns, with no Python object for any value.

The scanner either gives exactly what `json` would, or declines. It declines invalid JSON, a value of another
form than is wanted, a wanted key that is repeated, and a few legal oddities (escaped keys, subnormal numbers,
exact rounding ties). The general reader then takes over, and words any error.
"""

from detectval.formats._scanner.blocks import Field, Scanned, scan
from detectval.formats._scanner.cells import Column, Form

__all__ = ["Column", "Field", "Form", "Scanned", "scan"]
