"""`stations`: the commands for probe networks."""

from typing import Annotated

import typer

from soilcube.cli.parameters import Options, option

app = typer.Typer(no_args_is_help=True, help="Select and forecast the records of soil probes.")

_READING = "Reading"


def _text(help: str, metavar: str) -> object:
    return Annotated[str | None, option(help, metavar=metavar, panel=_READING)]


READING: Options = {
    "time": _text("The column of times.", "COL"),
    "station": _text("The column that names each row's device.", "COL"),
    "weather": _text("Weather, if it is not among the readings.", "FILE"),
}
