"""Held-out RMSE of each way to interpolate: `python benchmarks/spatial_accuracy.py`.

Folds are ten and shuffled. Cook farm is the mean over the 1st and 15th of each month.
"""

import logging
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binom

import soilcube

DATA = Path(os.environ.get("SOILCUBE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
COLUMNS = ("mean only", "kriging", "regression-kriging", "bme", "study", "auto")


def meuse():
    folder = DATA / "points/meuse"
    table = pd.read_csv(folder / "meuse.csv")
    yield (
        table[["x", "y"]].assign(z=np.log(table.copper)),
        [folder / "dist.tif"],
        [folder / "soil.tif", folder / "ffreq.tif"],
    )


def cook_farm():
    folder = DATA / "points/cookfarm"
    table = pd.read_csv(folder / "readings.csv").merge(pd.read_csv(folder / "stations.csv"))
    table = table.rename(columns={"Port1VW": "z"}).dropna(subset="z")
    rasters = [
        folder / f"{name}.tif"
        for name in ("DEM", "TWI", "NDRE_M", "NDRE_Sd", "Cook_fall_ECa", "Cook_spr_ECa")
    ]
    for _, day in table[table.Date.str.endswith(("-01", "-15"))].groupby("Date"):
        if len(day) >= 30:
            yield day[["Easting", "Northing", "z"]], rasters, []


def ebergoetzen(count):
    folder = DATA / "points/ebergoetzen"
    table = pd.read_csv(folder / "points.csv").rename(columns={"SNDMHT_A": "z"}).dropna(subset="z")
    inside = table[table.X.between(3570000, 3580000) & table.Y.between(5708000, 5718000)][
        ["X", "Y", "z"]
    ]
    rasters = [folder / f"100m/{name}.tif" for name in ("DEMSRT6", "TWISRT6", "TIRAST6")]
    for seed in range(5 if count else 1):
        yield (
            inside.sample(count or len(inside), random_state=seed),
            rasters,
            [folder / "100m/PRMGEO6.tif"],
        )


def validate(table, covariates, classes):
    def scores(**options):
        found = soilcube.interpolate(
            table, target="z", covariates=covariates, classes=classes, **options
        )
        return found.attrs["soilcube"]["details"]["validation"]

    auto = scores()
    return auto["methods"] | {"study": scores(preset="study"), "auto": auto}


def main():
    logging.getLogger("soilcube").setLevel(logging.ERROR)
    sets = {
        "meuse, ln copper": meuse(),
        "Cook farm, moisture at 0.3 m": cook_farm(),
        "Ebergoetzen sand, 150 samples": ebergoetzen(150),
        "Ebergoetzen sand, all": ebergoetzen(None),
    }
    print("| Data | Tables |", " | ".join(COLUMNS), "| Coverage of auto | 95% band |")
    print("|---" * (len(COLUMNS) + 4) + "|")
    for name, tables in sets.items():
        found = [validate(*each) for each in tables]
        errors = [np.mean([each[column]["rmse"] for each in found]) for column in COLUMNS]
        count = round(np.mean([each["auto"]["n"] for each in found]))
        covered = np.mean([each["auto"]["coverage_90"] for each in found])
        low, high = np.array(binom.interval(0.95, count, 0.9)) / count
        cells = " | ".join(f"{error:.3g}" for error in errors)
        print(
            f"| {name} | {len(found)} | {cells} | {covered:.1%} | {low:.0%}-{high:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
