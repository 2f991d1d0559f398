"""From the match table to PR curves, AP, recall and counts."""

from detectval._pickles import moved_from

__getattr__ = moved_from(__name__)
