"""The settings to deploy: score thresholds, suppression and the input size."""

from detectval._pickles import moved_from

__getattr__ = moved_from(__name__)
