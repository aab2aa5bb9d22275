"""A small soil that rain wets and that dries steadily, as `Records`."""

import numpy as np

from soilcube.models.forecasting.records import Layout, Records


def soil(steps=600, seed=0):
    """Rain shows in the reading after it. Returns (moisture, rain)."""
    rng = np.random.default_rng(seed)
    rain = rng.exponential(2, steps) * (rng.random(steps) < 0.2)
    moisture = np.full(steps, 0.25)
    for now in range(1, steps):
        moisture[now] = 0.2 + 0.9 * (moisture[now - 1] - 0.2) + 0.01 * rain[now - 1]
    return moisture + rng.normal(0, 0.0005, steps), rain


def records_of(moisture, rain=None, horizons=(1, 4), known=(), step=3600, stations=1):
    steps = len(moisture) // stations
    weather = np.empty((len(moisture), 0)) if rain is None else rain[:, None]
    return Records(
        Layout(step, horizons, ("rain",) * weather.shape[1], known),
        np.repeat(np.arange(stations), steps),
        np.zeros(len(moisture), np.intp),
        np.tile(np.arange(steps) * step, stations),
        moisture,
        weather,
    ).split()
