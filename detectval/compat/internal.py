"""What `compat` offers the other packages of detectval. None of it is public."""

from detectval.compat._dataset import ResultsFile, TruthFile

__all__ = ["ResultsFile", "TruthFile"]
