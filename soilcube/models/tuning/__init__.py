"""Ways to choose a trainer's parameters."""
