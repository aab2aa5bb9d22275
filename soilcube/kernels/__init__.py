"""Compiled loops. Arrays in, arrays out; serial, and free of the GIL."""
