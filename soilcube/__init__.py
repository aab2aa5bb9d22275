"""Soil maps from hyperspectral cubes and field samples."""

__version__ = "0.1.0"
