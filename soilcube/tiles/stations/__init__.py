"""Probe records and weather, as loggers and people save them."""
