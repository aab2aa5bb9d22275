"""`stations`: the commands for probe networks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import soilcube
from soilcube.cli.forecast import forecast
from soilcube.cli.parameters import (
    RUNNING,
    Options,
    Overwrite,
    argument,
    given,
    option,
    output_option,
    taking,
)
from soilcube.cli.text import columns
from soilcube.errors import listing

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(no_args_is_help=True, help="Select and forecast the records of soil probes.")

_READING, _RULES = "Reading", "Rules"


def _valued(kind: Any, help: str, metavar: str, panel: str = _READING) -> Any:
    return Annotated[kind | None, option(help, metavar=metavar, panel=panel)]


def _flag(help: str, name: str) -> Any:
    return Annotated[bool, option(help, name, panel=_RULES)]


READING: Options = {
    "time": _valued(str, "The column of times, or several, as in day,hour.", "COL"),
    "station": _valued(str, "The column that names each row's device, or none.", "COL"),
    "twin": _valued(str, "A second probe at the same depth, or none.", "COL"),
    "where": _valued(list[str], "Read only these rows. May be repeated.", "COL=VALUE"),
    "weather": _valued(list[str], "Weather in a file of its own. May be repeated.", "FILE"),
    "weather_station": _valued(str, "Which of the weather file's stations to use.", "ID"),
    "column": _valued(
        list[str],
        "Where rain, temperature, humidity, wind, radiation or battery is. May be repeated.",
        "NAME=COL",
    ),
    "timezone": _valued(str, "Of the times as written, as in Europe/Madrid.", "ZONE"),
    "date_order": _valued(str, "dmy, mdy or ymd, where the dates do not show it.", "ORDER"),
    "step": _valued(str, "Average to this longer step, as in 1h.", "SPAN"),
    "missing": _valued(str, "Numbers that mean no reading, beside -99 and the like.", "LIST"),
    "unit": _valued(str, "fraction, percent or counts. Default: by the values.", "NAME"),
    "calibration": _valued(
        str, "From counts to moisture: a line, or oven-dried samples.", "SLOPE,OFFSET|FILE"
    ),
    "merge": _valued(str, "Each renamed identifier, and its station.", "FILE"),
}
_SELECTING: Options = {
    "preset": _valued(str, "study: the published thresholds.", "NAME", _RULES),
    "jump": _valued(float, "The most change in 2 h, as a fraction. Default: 0.1.", "X", _RULES),
    "gap": _valued(str, "A longer silence ends an interval. Default: 2d.", "SPAN", _RULES),
    "min_count": _valued(int, "The fewest readings. Default: 200; daily, 60.", "N", _RULES),
    "agreement": _valued(float, "The least r between twin probes. Default: 0.7.", "X", _RULES),
    "min_battery": _valued(float, "The least voltage. Default: 90% of its median.", "X", _RULES),
    "irrigated": _flag("Take a rise without rain for watering.", "--irrigated"),
    "weights": _valued(str, "Of the score. Default: 1,1,2,1,5.", "LIST", _RULES),
    "all_intervals": _flag("Keep every sound interval, not only the best.", "--all-intervals"),
    "top": _valued(int, "Keep only this many intervals in all.", "N", _RULES),
}


@app.command()
@taking(READING, _SELECTING)
def select(
    readings: Annotated[str, argument("A table of probe readings, long or wide.", "READINGS")],
    output: Annotated[str, output_option("INTERVALS.csv")],
    target: Annotated[
        str | None,
        option("The moisture column; or, one for each station, as in SENS*.", metavar="COL"),
    ] = None,
    ablation: Annotated[
        bool, option("Also tabulate what each stage and weight changes.", "--ablation")
    ] = False,
    overwrite: Overwrite = False,
    **more: Any,
) -> None:
    """Find each device's best stretch of sound readings, and say why the rest is dropped."""
    print_selection(soilcube.stations.select(**given(locals())))
    path, names = Path(output), ["dropped", *["ablation", "sensitivity"] * ablation]
    tables = (path.with_name(f"{path.stem}-{name}.csv") for name in names)
    print(path, *tables, path.with_suffix(".png"), sep="\n")


app.command()(taking(READING, RUNNING)(forecast))


def print_selection(kept: "pd.DataFrame") -> None:
    summary = kept.attrs["soilcube"]
    rows = [("station", "kept", "of", "best interval", "dropped")]
    best = kept.drop_duplicates("station").set_index("station")
    for name, own in summary["stations"].items():
        ends = best.loc[name, ["start", "end"]] if name in best.index else []
        span = " to ".join(f"{end:%Y-%m-%d}" for end in ends) or "none"
        lost = listing(f"{rule} {count:,}" for rule, count in own["dropped"].items())
        rows.append((name, f"{own['kept']:,}", f"{own['readings']:,}", span, lost))
    print(
        f"Kept {len(best)} of {len(rows) - 1} stations. Readings of {summary['target']} "
        f"({summary['unit']}), every {summary['step']}:"
    )
    print(columns(rows))
    if losses := summary["dropped"].items():
        print("Dropped:")
        print(columns((rule, f"{lost['readings']:,}", lost["meaning"]) for rule, lost in losses))
    if stages := summary.get("ablation"):
        counts = ("stations", "intervals", "readings")
        lines = [(row["stages"], *(f"{row[count]:,}" for count in counts)) for row in stages]
        print(columns([("stages", *counts), *lines]))
        most = max(summary["sensitivity"], key=lambda row: row["changed"])
        print(f"The most intervals replaced by changing a weight by half: {most['changed']}")
