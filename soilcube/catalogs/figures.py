"""Figures, and PNG files that say what they were made from."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from soilcube.models.search.surfaces import Surface
from soilcube.provenance import Record, replacing

_RECORD_KEY = "soilcube"


def save_figure(figure: Figure, path: Path, record: Record) -> None:
    with replacing(path) as scratch:
        metadata = {_RECORD_KEY: json.dumps(record.to_json())}
        figure.savefig(scratch, format="png", dpi=120, metadata=metadata)


def figure_record(path: Path) -> Record | None:
    """None for any file but a figure that soilcube saved."""
    try:
        with Image.open(path) as image:
            return Record.from_json(json.loads(image.info[_RECORD_KEY]), path.name)
    except (OSError, KeyError):
        return None


def heatmap_figure(planes: Sequence[Surface], target: str, chance: float | None) -> Figure:
    """r over each plane of bands, with the winner ringed and the level of chance on the scale."""
    feature, best = planes[0].winner
    figure = Figure(figsize=(1.6 + 4.2 * len(planes), 4.9), layout="constrained")
    limit = max(abs(best), chance or 0)
    for number, (_, (down, across), wavelength, r) in enumerate(planes, 1):
        axes = figure.add_subplot(1, len(planes), number, aspect="equal", facecolor="0.8")
        edges, cells = _cells(wavelength)
        spread = np.full((len(edges) - 1,) * 2, np.nan)
        spread[np.ix_(cells, cells)] = r
        mesh = axes.pcolorfast(edges, edges, spread, cmap="RdBu_r", vmin=-limit, vmax=limit)
        place = feature.wavelengths[across], feature.wavelengths[down]
        axes.plot(
            *place,
            "o",
            markersize=11,
            markerfacecolor="none",
            markeredgecolor="black",
            clip_on=False,
        )
        axes.set(xlabel=f"{'ijk'[across]} (nm)", ylabel=f"{'ijk'[down]} (nm)")
        if len(planes) > 1:
            held = 3 - down - across
            axes.set_title(f"{'ijk'[held]} = {feature.wavelengths[held]:g} nm", fontsize="medium")
    scale = figure.colorbar(mesh, ax=figure.axes, shrink=0.8, label="r")
    title = f"{target}: r = {best:.3f} for {feature}"
    if chance is not None:
        scale.ax.hlines([-chance, chance], 0, 1, colors="black", linestyles="dashed")
        title += f"\nOne shuffled target in 20 reaches |r| = {chance:.3f} (dashed)"
    figure.suptitle(title, parse_math=False)
    return figure


def _cells(wavelength: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Edges of cells along an axis, and each band's cell. The cells between bands show gaps."""
    steps = np.diff(wavelength)
    reach = np.minimum(np.r_[steps[0], steps, steps[-1]] / 2, np.median(steps))
    edges = np.unique(np.r_[wavelength - reach[:-1], wavelength + reach[1:]].round(6))
    return edges, np.searchsorted(edges, wavelength) - 1


def throughput_figure(table: pd.DataFrame, machine: str) -> Figure:
    """A panel for each series of benchmark cases, and one of the other cases' ratios."""
    series = dict(list(table.dropna(subset="axis").groupby("axis", sort=False)))
    others = table[table["axis"].isna()]
    layout = [list(series)] * bool(series) + [["others"] * max(len(series), 1)] * bool(len(others))
    figure = Figure(figsize=(12, 3.8 * len(layout)), layout="constrained")
    panels = figure.subplot_mosaic(layout)  # type: ignore[arg-type]
    for axis, rows in series.items():
        axes, positions = panels[axis], rows["position"].astype(int)
        axes.loglog(positions, rows["rate"], "o-", label="soilcube")
        axes.loglog(
            positions,
            rows["peer_rate"],
            "s--",
            color="0.4",
            label=f"{rows['peer'].iloc[0]}, 1 thread",
        )
        axes.set_xticks(positions, map(str, positions))
        axes.set_xticks([], minor=True)
        axes.set(xlabel=axis, ylabel=rows["unit"].iloc[0])
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    if len(others):
        axes = panels["others"]
        labels = others["benchmark"] + ": " + others["case"]
        notes = [
            f" {ratio:.1f}x {peer}"
            for ratio, peer in zip(others["ratio"], others["peer"], strict=True)
        ]
        axes.bar_label(axes.barh(labels, others["ratio"]), notes, fontsize="small")
        axes.invert_yaxis()
        axes.set(xlabel="times the peer's throughput", xlim=(0, 1.35 * others["ratio"].max()))
    figure.suptitle(f"Throughput on {machine}")
    return figure
