"""What `regression` offers the other packages of detectval. None of it is public."""

from detectval.regression._evaluate import as_times

__all__ = ["as_times"]
