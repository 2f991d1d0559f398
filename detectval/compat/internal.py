"""What `compat` offers the other packages of detectval. None of it is public."""

from detectval.compat._sources import ResultsFile, TruthFile

__all__ = ["ResultsFile", "TruthFile"]
