"""The `stations forecast` command, and its results as text."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import soilcube
from soilcube.cli.parameters import Seed, argument, given, option, output_option
from soilcube.cli.text import columns, number
from soilcube.errors import listing

if TYPE_CHECKING:
    import pandas as pd

    from soilcube.engine.stations.forecast_folder import Forecast

_MOST_ROWS = 12


def forecast(
    readings: Annotated[str, argument("A table of probe readings, long or wide.", "READINGS")],
    output: Annotated[str, output_option("The folder for the tables and the forecaster.")],
    target: Annotated[
        str | None,
        option("The moisture column; or, one for each station, as in SENS*.", metavar="COL"),
    ] = None,
    intervals: Annotated[
        str | None, option("Only the readings that `select` kept.", metavar="FILE")
    ] = None,
    locations: Annotated[
        str | None, option("Where the stations stand, for mapping.", metavar="POINTS")
    ] = None,
    horizons: Annotated[str | None, option("In steps. Default: 1,8,24.", metavar="LIST")] = None,
    models: Annotated[
        list[str] | None,
        option(
            "Of window-mean, linear, forest, sarimax, sarimax-forest, xgboost, lstm, transformer. "
            "Default: all.",
            metavar="LIST",
        ),
    ] = None,
    weather_forecast: Annotated[
        str | None,
        option("The weather to come. `observed` gives an upper bound.", metavar="FILE|observed"),
    ] = None,
    known: Annotated[
        list[str] | None,
        option("Which of it to use. Default: all the file's; if observed, rain.", metavar="LIST"),
    ] = None,
    per_station: Annotated[
        bool, option("Train and choose for each station apart.", "--per-station")
    ] = False,
    trials: Annotated[
        int | None, option("Designs to try for each network. Default: 4.", metavar="N")
    ] = None,
    budget: Annotated[
        float | None, option("The most time for each network. Default: 120.", metavar="SECONDS")
    ] = None,
    preset: Annotated[
        str | None, option("study: its networks' ranges, and its selection.", metavar="NAME")
    ] = None,
    ablation: Annotated[
        bool, option("Also score each stage and weight of selection.", "--ablation")
    ] = False,
    forecaster: Annotated[
        str | None, option("Run an earlier output's models, and train none.", metavar="DIR")
    ] = None,
    seed: Seed = None,
    **more: Any,
) -> None:
    """Forecast each station, with the model that best beats persistence at each horizon."""
    found = soilcube.stations.forecast(**given(locals()))
    print_forecast(found)
    print(*(Path(output, f"{name}.csv") for name in found.tables), sep="\n")


def print_forecast(found: Forecast) -> None:
    details = found.details
    if found.skill is not None:
        print(
            f"Test RMSE of {details['target']} ({details['unit']}), and its ratio to "
            f"persistence's. A step is {details['step']}."
        )
        if details["known"]:
            print(f"Forecast of {listing(details['known'])}: {details['weather_forecast']}.")
        print(_each_station(found.skill) if "station" in found.skill else _skill(found.skill))
    if found.ablation is not None:
        print("Trained on what each stage keeps, and tested on the full selection:")
        print(_by_horizon(found.ablation, ["stages", "model"], "selected_rmse", "selected_ratio"))
    rows = [("station", "time", "forecast", "90% interval")]
    for row in found.forecast.head(_MOST_ROWS).to_dict("records"):
        span = f"{row['lower']:.4g} to {row['upper']:.4g}"
        rows.append((row["station"], str(row["time"]), f"{row['prediction']:.4g}", span))
    rest = len(found.forecast) - _MOST_ROWS
    print(columns(rows) + f"\n  and {rest} more" * (rest > 0))


def _by_horizon(table: pd.DataFrame, keys: list[str], rmse: str, ratio: str) -> str:
    rows = [(*keys, *(f"horizon {horizon}" for horizon in table["horizon"].unique()))]
    for names, own in table.groupby(keys, sort=False):
        cells = (
            f"{number(row[rmse])} ({row[ratio]:.2f}){' *' * row.get('chosen', False)}"
            for row in own.to_dict("records")
        )
        rows.append((*map(str, names), *cells))
    return columns(rows)


def _skill(skill: pd.DataFrame) -> str:
    lines = [_by_horizon(skill, ["model"], "rmse", "ratio"), "* Chosen on validation data:"]
    for row in skill[skill["chosen"]].to_dict("records"):
        verdict = "no model beat persistence there, so persistence is chosen"
        if row["model"] != "persistence":
            verdict = (
                f"{row['model']}, on test data {abs(1 - row['ratio']):.0%} "
                f"{'better' if row['ratio'] < 1 else 'worse'} than persistence "
                f"(Diebold-Mariano p = {row['dm_p']:.2g})"
            )
        lines.append(
            f"  Horizon {row['horizon']}: {verdict}. The 90% interval covers "
            f"{row['coverage_90']:.0%}."
        )
    return "\n".join(lines)


def _each_station(skill: pd.DataFrame) -> str:
    chosen = skill[skill["chosen"]]
    rows = [("station", *(f"horizon {horizon}" for horizon in chosen["horizon"].unique()))]
    for station, own in chosen.groupby("station", sort=False):
        cells = (
            f"{r['model']} {number(r['rmse'])} ({r['ratio']:.2f})" for r in own.to_dict("records")
        )
        rows.append((str(station), *cells))
    return f"{columns(rows)}\nPersistence is chosen where no model beat it on validation data."
