"""Options that several commands share. None leaves the default to the verb."""

import json
from typing import Annotated, Any

import typer

from soilcube.errors import InputError


def option(help: str, *names: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False
    )


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


def output_option(help: str) -> Any:
    return option(help, "--output", "-o", metavar="PATH")


_RUNNING, _SOURCE, _SPECTRA = "Running", "In place of the source's metadata", "Spectra"

Cubes = Annotated[
    list[str], argument("Zarr cubes, ENVI files or GeoTIFFs, on one grid.", "CUBE...")
]
Spectra = Annotated[str, argument("A table with band columns named by wavelength.", "SPECTRA")]

Overwrite = Annotated[
    bool,
    option(
        "Replace an output made from other inputs or parameters.", "--overwrite", panel=_RUNNING
    ),
]
Workers = Annotated[
    int | None, option("Cores in all. Default: every core.", metavar="N", panel=_RUNNING)
]
Scheduler = Annotated[
    str | None, option("Run on this Dask cluster.", metavar="ADDRESS", panel=_RUNNING)
]
Tile = Annotated[
    int | None, option("A tile's side. It changes no result.", metavar="PIXELS", panel=_RUNNING)
]
Seed = Annotated[
    int | None, option("Seed of every random choice. Default: 0.", metavar="N", panel=_RUNNING)
]

Wavelengths = Annotated[
    str | None,
    option("A text file with each band's wavelength in nm.", metavar="FILE", panel=_SOURCE),
]
Scale = Annotated[
    float | None, option("Multiplies stored values, as in 0.0001.", metavar="X", panel=_SOURCE)
]
Nodata = Annotated[
    float | None, option("The stored value that means no data.", metavar="X", panel=_SOURCE)
]
SourceCrs = Annotated[
    str | None, option("The cube's CRS, as in EPSG:32633.", metavar="CRS", panel=_SOURCE)
]
BadBands = Annotated[
    list[str] | None,
    option("Leave out these nm, as in 1340-1460,1790-1960.", metavar="RANGES", panel=_SOURCE),
]

Preprocess = Annotated[
    list[str] | None,
    option("Of raw, smooth, derivative, continuum.", metavar="LIST", panel=_SPECTRA),
]
Window = Annotated[
    int | None, option("Savitzky-Golay window. Default: 11.", metavar="BANDS", panel=_SPECTRA)
]
Order = Annotated[
    int | None, option("Savitzky-Golay order. Default: 2.", metavar="N", panel=_SPECTRA)
]
Index = Annotated[
    list[str] | None,
    option(
        "Of ndvi, dsi, rsi, savi, evi, nsi, sipi, tsi, abi1, abi2, abi3, abi4. Default: all.",
        metavar="LIST",
        panel=_SPECTRA,
    ),
]
Formula = Annotated[
    list[str] | None,
    option('Your own index, as in "(i-j)/(i+k)". May be repeated.', metavar="TEXT", panel=_SPECTRA),
]


def assignments(texts: list[str]) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is a number, a truth value or a list where JSON reads it as one."""
    parsed = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise InputError(f"--set is {text!r}. Give NAME=VALUE, as in max_depth=4.")
        try:
            parsed[name] = json.loads("0" + value if value.startswith(".") else value.lower())
        except ValueError:
            parsed[name] = value
    return parsed
