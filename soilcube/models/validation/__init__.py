"""Held-out accuracy, intervals and the area of applicability."""
