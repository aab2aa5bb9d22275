"""From a user's readings, weather and intervals to a `Network`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict, Unpack

import pandas as pd

from soilcube.engine.tables import Table, frame_digest, load_table
from soilcube.network import Intervals, Network

_NAMES = {
    "rain": "rain|prcp|precip",
    "temperature": "temperature|tavg|maxt",
    "humidity": "humidity|rhavg",
    "wind": "wind|wspd",
    "radiation": "radiation|srad",
}


class ReadingOptions(TypedDict, total=False):
    time: str
    station: str
    weather: Table | Sequence[Table]
    twin: str
    timezone: str
    unit: str


def load_network(
    readings: Table, *, target: str | None = None, **options: Unpack[ReadingOptions]
) -> Network:
    frame, name = load_table(readings)
    target = target or "moisture"
    time = options.get("time") or next(c for c in frame if c.lower().startswith(("date", "time")))
    table = frame.set_index(pd.to_datetime(frame[time]))
    if "weather" in options:
        weather = load_table(options["weather"])[0]
        table = table.join(weather.set_index(pd.to_datetime(weather.pop(weather.columns[0]))))
    found = {
        variable: columns[0]
        for variable, pattern in _NAMES.items()
        if len(columns := table.columns[table.columns.str.lower().str.match(pattern)])
    }
    step = table.index.unique().sort_values().diff().value_counts().index[0]
    by = options.get("station") or next((c for c in ("station", "SOURCEID") if c in frame), None)
    columns = {"moisture": target, **found}
    stations = {
        str(key): pd.DataFrame({k: rows[v] for k, v in columns.items()}, dtype=float).asfreq(step)
        for key, rows in (table.groupby(by) if by else [(name.rpartition(".")[0], table)])
    }
    unit = "fraction" if table[target].median() <= 1 else "percent"
    return Network(name, step, target, unit, None, stations, tuple(found), (), frame_digest(frame))


def load_intervals(table: Table, network: Network) -> Intervals:
    found: Intervals = {}
    for station, start, end in load_table(table)[0][["station", "start", "end"]].to_numpy():
        found.setdefault(str(station), []).append((pd.Timestamp(start), pd.Timestamp(end)))
    return found
