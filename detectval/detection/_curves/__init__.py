"""From the match table to PR curves, AP, recall and counts."""
