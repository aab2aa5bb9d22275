import json

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer
from scipy.ndimage import gaussian_filter
from scipy.stats import binom

import soilcube
from tests.flights import command, refusal
from tests.rasters import CRS, write_geotiff

GRID = Affine(10.0, 0, 400_000, 0, -10.0, 5_800_000)
FIXED = {"variogram": "exponential", "nugget": 0.1, "partial_sill": 1.0, "range": 200.0}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A field made of a rough covariate, a class and a smooth pattern, and 80 samples of it."""
    folder, generator = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    rough, smooth = (gaussian_filter(generator.normal(size=(40, 50)), s) for s in (1, 5))
    rough, smooth, classes = (
        rough / rough.std(),
        smooth / smooth.std(),
        7 + 5 * (np.arange(50) // 9 % 3),
    )
    truth = 10 + np.tanh(2 * rough) * 1.5 + 0.7 * smooth + (classes == 12)
    rough[:4, :4] = np.nan
    for name, layer in (("rough", rough), ("classes", classes + 0 * truth)):
        write_geotiff(folder / f"{name}.tif", layer[None].astype("f4"), (), transform=GRID)
    rows, columns = np.divmod(generator.choice(np.arange(200, 2000), 80, replace=False), 50)
    x, y = GRID @ (columns + 0.5, rows + 0.5)
    pd.DataFrame({"x": x, "y": y, "z": truth[rows, columns]}).to_csv(
        folder / "samples.csv", index=False
    )
    return folder, truth, (rows, columns)


def mapped(site, output=None, **options):
    rasters = {"covariates": site[0] / "rough.tif", "classes": site[0] / "classes.tif"}
    given = rasters | {"folds": 4, "workers": 1} | options
    return soilcube.interpolate(site[0] / "samples.csv", output, target="z", **given)


def rmse(error):
    return np.sqrt(np.nanmean(np.square(error)))


def test_auto_uses_covariates_that_help_and_says_so(site, tmp_path):
    folder, truth, at = site
    arguments = [
        "--covariates",
        folder / "rough.tif",
        "--classes",
        folder / "classes.tif",
        "--folds",
        4,
    ]
    arguments += ["--plot", tmp_path / "variogram.png", "-o", tmp_path / "z.tif"]
    out, _ = command("interpolate", folder / "samples.csv", "--target", "z", *arguments)
    assert all(
        name in out for name in ("kriging", "regression-kriging", "bme", "mean only", "used")
    )
    with rasterio.open(tmp_path / "z.tif") as file:
        assert (file.crs, file.transform) == (CRS, GRID)
        assert file.descriptions[:5] == ("prediction", "lower", "upper", "applicable", "variance")
        prediction, lower, upper = file.read()[:3]
    assert np.isnan(prediction[:4, :4]).all()
    assert_allclose(prediction[at], truth[at], rtol=1e-6)
    assert rmse(prediction - truth) < 0.7 * rmse(mapped(site, method="kriging").prediction - truth)
    assert 0.8 < np.mean((lower <= truth + 1e-5) & (truth - 1e-5 <= upper)) < 0.99
    assert (tmp_path / "variogram.png").stat().st_size
    assert soilcube.publish(
        tmp_path / "z.tif", tmp_path / "catalog", datetime="2024-05-01"
    ).exists()


def test_auto_stays_with_kriging_when_covariates_are_noise(site, tmp_path):
    noise = np.random.default_rng(1).normal(size=(2, 40, 50)).astype("f4")
    raster = write_geotiff(tmp_path / "noise.tif", noise, (), transform=GRID)
    assert (
        mapped(site, covariates=raster, classes=None).attrs["soilcube"]["details"]["method"]
        == "kriging"
    )


@pytest.mark.parametrize(
    "options",
    [{"method": "regression-kriging", "neighbours": 9}, {"method": "bme"}, {"preset": "study"}],
    ids=str,
)
def test_no_pixel_depends_on_the_tiles_or_differs_from_a_point(site, tmp_path, options):
    options |= {"cv": "none"}
    whole = mapped(site, **options).compute()
    store = mapped(site, tmp_path / "z.zarr", tile=13, workers=2, **options)
    xr.testing.assert_equal(xr.open_zarr(store, decode_coords="all").compute(), whole)
    x, y = GRID @ (np.arange(10, 40) + 0.5, np.arange(5, 35) + 0.5)
    table = mapped(site, at=pd.DataFrame({"x": x, "y": y}), **options)
    for name in whole:
        assert_array_equal(
            table[name].to_numpy("f4"), whole[name].values[range(5, 35), range(10, 40)]
        )


def test_a_study_area_limits_the_map_and_the_soft_points(site, caplog):
    caplog.set_level("INFO", "soilcube")
    part = mapped(site, preset="study", cv="none", bounds=[400_100, 5_799_700, 400_300, 5_799_900])
    assert part.prediction.shape == (20, 20)
    assert part.rio.transform() == GRID @ Affine.translation(10, 10)
    assert "400 soft points" in caplog.text


def test_degrees_are_projected_to_metres(site):
    table = pd.read_csv(site[0] / "samples.csv")
    longitude, latitude = Transformer.from_crs(CRS, 4326, always_xy=True).transform(
        table.x, table.y
    )
    degrees = pd.DataFrame({"longitude": longitude, "latitude": latitude, "z": table.z})
    options = {"target": "z", "resolution": 20, "cv": "none"} | FIXED
    found, wanted = (
        soilcube.interpolate(degrees, **options),
        soilcube.interpolate(table, crs=CRS, **options),
    )
    assert found.rio.crs == CRS
    assert_allclose(found.prediction, wanted.prediction, atol=1e-4)


def test_the_log_transform_gives_the_lognormal_mean(site):
    table = pd.read_csv(site[0] / "samples.csv")
    options = {"target": "z", "crs": CRS, "at": table.assign(x=table.x + 25), "cv": "none"} | FIXED
    plain = soilcube.interpolate(table, **options)
    found = soilcube.interpolate(table.assign(z=np.exp(table.z)), log_target=True, **options)
    assert_allclose(found.prediction, np.exp(plain.prediction + plain.variance / 2))
    assert_allclose(found[["lower", "upper"]], np.exp(plain[["lower", "upper"]]))


def test_repeats_are_averaged_and_dates_must_be_chosen(site, tmp_path, caplog):
    table = pd.read_csv(site[0] / "samples.csv")
    twice = pd.concat([table.assign(z=table.z - 1), table.assign(z=table.z + 1)])
    options = {"target": "z", "crs": CRS, "at": table, "cv": "none"} | FIXED
    assert_allclose(soilcube.interpolate(twice, **options).prediction, table.z)
    assert "160 rows of the samples table share 80 positions" in caplog.text
    dated = twice.assign(date=np.repeat(["2024-05-01", "2024-06-01"], 80))
    with pytest.raises(soilcube.InputError, match=r"on up to 2 dates.*--where 'date=2024-06-01'"):
        soilcube.interpolate(dated, **options)
    assert_allclose(
        soilcube.interpolate(dated, where="date=2024-06-01", **options).prediction, table.z + 1
    )


def test_histograms_in_a_table_give_the_published_case():
    hard, at = (
        pd.DataFrame({"x": [0], "y": [0], "z": [1.4]}),
        pd.DataFrame({"x": [0.5], "y": [0.5]}),
    )
    soft = pd.DataFrame({"x": [1, 0.1], "y": [0.9, 0.2]})
    soft["edges"], soft["probabilities"] = ["0.1 0.3 0.7 1.1", "0.1 0.3"], ["0.2 0.6 0.2", "1"]
    model = {"variogram": "exponential", "nugget": 0.05, "partial_sill": 1, "range": 3, "mean": 0}
    shifted = [table.assign(x=table.x + 400_000) for table in (hard, soft, at)]
    found = soilcube.interpolate(
        shifted[0], target="z", soft=shifted[1], at=shifted[2], crs=CRS, **model
    )
    assert_allclose(
        found[["prediction", "variance", "mode"]].iloc[0], [0.344133, 0.582862, 0.343876], atol=1e-5
    )


@pytest.mark.parametrize("form", ["intervals", "deviations"])
def test_soft_points_alone_are_enough(site, form):
    folder, truth, _ = site
    table = pd.read_csv(folder / "samples.csv")
    columns = (
        {"lower": table.z - 0.2, "upper": table.z + 0.2}
        if form == "intervals"
        else {"mean": table.z, "sd": 0.1}
    )
    found = soilcube.interpolate(
        None, target="z", soft=table.assign(**columns), like=folder / "rough.tif"
    )
    assert_allclose(found.prediction.values[site[2]], table.z, atol=0.2)
    assert rmse(found.prediction - truth) < truth.std()


def test_a_flights_map_fuses_with_samples_or_stands_alone(flight, model, cube, cog, layers):
    truth = pd.read_csv(flight.samples)
    alone = soilcube.interpolate(None, target="copper", soft=cog)
    inside = layers[3] == 1
    # The map's pixels are unrelated to their neighbours, so the prior adds nothing to them.
    assert_allclose(alone.prediction.values[inside], layers[0][inside], rtol=1e-4)
    fused = soilcube.interpolate(truth[::2], target="copper", soft=cog, test=truth[1::2], folds=3)
    details = fused.attrs["soilcube"]["details"]
    assert details["method"] == "bme"
    assert details["test"]["r2"] > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--resolution", 10], "Give --crs"),
        (["--crs", CRS], "give --like, --resolution, --at or --covariates"),
        (["--crs", CRS, "--resolution", 0.0001], "It is in metres"),
        (["--crs", CRS, "--resolution", 10, "--variogram", "linear"], "Choose from spherical"),
        (
            ["--crs", CRS, "--resolution", 10, "--method", "regression-kriging"],
            "needs --covariates",
        ),
        (["--crs", CRS, "--resolution", 10, "--preset", "study"], "Give --covariates"),
        (["--crs", CRS, "--resolution", 10, "--where", "day=3"], "day"),
        (["--crs", CRS, "--resolution", 10, "--anisotropy", "30,4"], "ratio from 0 to 1"),
    ],
)
def test_mistakes_name_their_remedy(site, tmp_path, arguments, message):
    start = ["interpolate", site[0] / "samples.csv", "--target", "z", "-o", tmp_path / "z.zarr"]
    assert message in refusal(*start, *arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("case", [1, 2, 3])
def test_kriging_matches_kt3d(real_data, case):
    folder = real_data / "points/kt3d_answers"
    samples = pd.DataFrame(np.loadtxt(folder / "test_data.txt"), columns=["x", "y", "z"])
    with rasterio.open(folder / f"test{case}_answer.asc", DATATYPE="Float64") as file:
        wanted = file.read(1)
    model = {"variogram": "exponential", "nugget": 0, "partial_sill": 500, "range": 3000}
    if case == 3:
        model |= {
            "variogram": "spherical",
            "method": "regression-kriging",
            "covariates": folder / "test3_dem.asc",
        }
    trend = "linear" if case == 2 else None
    like = folder / f"test{case}_answer.asc"
    found = soilcube.interpolate(samples, target="z", like=like, trend=trend, cv="none", **model)
    assert_allclose(found.prediction, wanted, atol=2e-5 if case == 1 else 0.01)


def test_bme_beats_kriging_on_meuse(real_data, tmp_path):
    folder = real_data / "points/meuse"
    table = pd.read_csv(folder / "meuse.csv")
    classes = [folder / "soil.tif", folder / "ffreq.tif"]
    logs = table[["x", "y"]].assign(copper=np.log(table.copper))
    soilcube.interpolate(
        logs,
        tmp_path / "at.csv",
        target="copper",
        covariates=folder / "dist.tif",
        classes=classes,
        at=logs,
    )
    methods = json.loads((tmp_path / "at.csv.json").read_text())["details"]["validation"]["methods"]
    assert methods["bme"]["rmse"] < 0.88 * methods["kriging"]["rmse"]
    low, high = binom.interval(0.95, len(table), 0.9)
    assert all(
        low <= methods[name]["coverage_90"] * len(table) <= high for name in ("kriging", "bme")
    )
