"""A column of cells, read as text, labels, numbers or lists of numbers."""
