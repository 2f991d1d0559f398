"""Scores on parts and resamples of the images, and how far a detection's own score can be trusted."""
