"""What the formats that fill in a Sheet have in common."""
