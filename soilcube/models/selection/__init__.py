"""Ways to choose bands and features."""
