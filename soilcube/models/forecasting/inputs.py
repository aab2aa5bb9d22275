"""What the models are told about a window. Every array is (feature, origin)."""

import numpy as np
from numpy.typing import NDArray

from soilcube.models.forecasting.records import DAY, LOOKBACK, Windows

Values = NDArray[np.float64]

_LAGS = (1, 2, 3, 6, 12, 24, LOOKBACK)
_SPAN_OF_MEANS = 24


def mean_of_known(values: Values, axis: int | tuple[int, ...]) -> Values:
    """`nanmean`, without its warning where nothing is known."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis) / np.isfinite(values).sum(axis))


def standardising(values: Values, axis: int | tuple[int, ...]) -> tuple[Values, Values]:
    """A centre and a factor that give mean 0 and variance 1. A constant's factor is 0."""
    centre = np.nan_to_num(mean_of_known(values, axis))
    spread = np.sqrt(mean_of_known((values - np.expand_dims(centre, axis)) ** 2, axis))
    varies = spread > 1e-9 * np.abs(centre)
    return centre, np.divide(1, spread, out=np.zeros_like(spread), where=varies)


def clock(seconds: NDArray[np.int64], step: int) -> list[Values]:
    """The time of day, for readings that are frequent enough to have one."""
    angle = 2 * np.pi * (seconds % DAY) / DAY
    return [np.sin(angle), np.cos(angle)] if step < DAY else []


def _rain(amounts: Values, spans: tuple[int, ...]) -> list[Values]:
    """Totals over the last steps, and their roots: soil takes up ever less of a storm."""
    totals = [np.nansum(amounts[:, -span:], axis=1) for span in spans]
    return [*totals, *(np.sqrt(np.maximum(total, 0)) for total in totals)]


def past_features(windows: Windows) -> Values:
    moisture, level = windows.moisture, windows.level
    found = [level, level - moisture.min(axis=1), moisture.max(axis=1) - level]
    found += [level - moisture[:, -1 - lag] for lag in _LAGS]
    found += clock(windows.seconds, windows.layout.step)
    for name, values in zip(
        windows.layout.weather, windows.weather.transpose(2, 0, 1), strict=True
    ):
        if name == "rain":
            found += _rain(values, _LAGS)
        else:
            found += [values[:, -1], mean_of_known(values[:, -_SPAN_OF_MEANS:], 1)]
    return np.array(found)


def future_features(windows: Windows, horizon: int) -> Values:
    """The weather that is forecast up to the horizon."""
    found = []
    for name, values in zip(windows.layout.known, windows.ahead.transpose(2, 0, 1), strict=True):
        if name == "rain":
            # Rain that falls early has partly drained by the horizon.
            found += _rain(values[:, :horizon], (1, -(-horizon // 4), -(-horizon // 2), horizon))
        else:
            found += [values[:, horizon - 1], mean_of_known(values[:, :horizon], 1)]
    return np.array(found).reshape(len(found), len(windows))


def feature_tables(windows: Windows) -> list[NDArray[np.float32]]:
    """The features for each horizon."""
    past = past_features(windows)
    return [
        np.concatenate([past, future_features(windows, horizon)], dtype=np.float32)
        for horizon in windows.layout.horizons
    ]
