"""Forecasts of a probe's readings, and the evidence that they beat persistence."""
