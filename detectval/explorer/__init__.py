"""The page that `detectval explore` serves. It has no public names."""

__all__: list[str] = []
