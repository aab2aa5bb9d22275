"""EnMAP over Potsdam, from its tiles to a catalog."""

import json

import pandas as pd
import rasterio
from numpy.testing import assert_array_equal

import soilcube
from tests.flights import command
from tests.stac import validate_catalog

TARGET, INDICES = "vegetation_fraction", "ndvi,rsi,tsi"


def test_the_command_line_and_python_make_one_good_map(
    real_data, stac_schemas, tmp_path, monkeypatch
):
    folder = real_data / "cubes" / "enmap_potsdam"
    tiles, samples = folder / "tiles", folder / "veg-cover-fraction_potsdam_point.gpkg"
    training = ("--target", TARGET, "--method", "xgboost", "--index", INDICES)
    monkeypatch.chdir(tmp_path)
    for step in (
        ("ingest", tiles, "-o", "cube.zarr"),
        ("extract", "cube.zarr", "--samples", samples, "--radius", 0, "-o", "spectra.csv"),
        ("train", "spectra.csv", *training, "-o", "model"),
        ("predict", "model", "cube.zarr", "-o", "map.tif"),
        ("predict", "model", "spectra.csv", "-o", "table.csv"),
        ("publish", "map.tif", "--to", "catalog"),
    ):
        command(*step, "--workers", 1)
    validation = json.loads((tmp_path / "model/validation.json").read_text())
    assert validation["n"] == 200
    assert validation["r2"] >= 0.5

    cube = soilcube.ingest(tiles).compute()
    spectra = soilcube.extract(cube, samples=samples, workers=1)
    model = soilcube.train(
        spectra, target=TARGET, method="xgboost", index=INDICES, cv="none", workers=1
    )
    soilcube.publish(soilcube.predict(model, cube), "python", workers=1)

    table, maps = pd.read_csv("table.csv"), []
    for name in ("catalog", "python"):
        moved = (tmp_path / name).rename(tmp_path / f"moved-{name}")
        (item,) = validate_catalog(moved / "catalog.json", stac_schemas)
        with rasterio.open(item.assets["map"].get_absolute_href()) as file:
            maps.append(file.read(1))
            at_samples = maps[-1][rasterio.transform.rowcol(file.transform, table.x, table.y)]
        assert_array_equal(at_samples, table["prediction"])
    assert_array_equal(*maps)
