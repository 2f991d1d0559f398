"""Photos with shapes on them."""
