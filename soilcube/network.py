"""A network of soil moisture probes, as selection and forecasting both take it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import pandas as pd

Unit: TypeAlias = Literal["fraction", "percent", "counts"]
Intervals: TypeAlias = dict[str, list[tuple[pd.Timestamp, pd.Timestamp]]]
"""For each station, the first and last time of each interval. Both belong to it."""

WEATHER = ("rain", "temperature", "humidity", "wind", "radiation")


@dataclass(frozen=True)
class Network:
    """Every station's readings on one regular clock.

    A station's frame has a DatetimeIndex at `step`, from its first reading to its last. Its float
    columns are `moisture`, `twin` if it has a second probe at the same depth, and each name in
    `weather`. NaN is no reading: nothing is filled. Rain is the total over a step.

    `timezone` is that of the index, or None for times as they were written. `assumed` holds
    sentences for the user about what the reader inferred or left out.
    """

    name: str
    step: pd.Timedelta
    target: str
    unit: Unit
    timezone: str | None
    stations: dict[str, pd.DataFrame]
    weather: tuple[str, ...]
    assumed: tuple[str, ...]
    digest: str
