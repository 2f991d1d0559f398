"""The scenes and the tiny network behind `detectval demo`."""

from detectval.demo._folder import DemoFiles, write

__all__ = ["DemoFiles", "write"]
