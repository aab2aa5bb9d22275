"""Landsat 8 and 9 scenes: their files, their metadata, and the layers that they give."""
