"""From a scope and rules to the match table."""
