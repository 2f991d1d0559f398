"""Which detector is better, whether that is chance, and why they differ."""
