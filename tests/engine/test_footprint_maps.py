"""A map's pixels must be like the spectra that its model learned from."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import soilcube
from tests.cubes import block_means
from tests.flights import QUICK_TRAINING, SCALE, WAVELENGTHS, write_like_flight
from tests.rasters import TRANSFORM


def test_averaging_to_the_footprint_restores_the_coverage_of_intervals(tmp_path):
    generator = np.random.default_rng(0)
    plots = generator.uniform(0, 1, (20, 20))
    copper = np.kron(plots, np.ones((5, 5)))
    dip = 0.1 * copper * np.exp(-(((WAVELENGTHS[:, None, None] - 470) / 30) ** 2))
    stored = np.round(generator.normal(0.3 - dip, 0.01) / SCALE).astype("int16")
    header = write_like_flight(tmp_path / "noisy.bil", stored)
    rows, columns = np.indices((10, 20)).reshape(2, -1)
    x, y = TRANSFORM @ (5 * columns + 2.5, 5 * rows + 2.5)
    samples = pd.DataFrame({"x": x, "y": y, "copper": plots[rows, columns]})
    table = soilcube.extract(header, samples=samples, radius=5.7, workers=1)
    model = soilcube.train(table, target="copper", folds=3, workers=1, **QUICK_TRAINING)

    def coverage(truth, **options):
        """In the half of the flight that has no samples."""
        found = soilcube.predict(model, header, **options).compute(scheduler="synchronous")
        assert found.attrs["soilcube"]["details"]["resolution"] == 200 / len(truth)
        return ((found.lower <= truth) & (truth <= found.upper))[len(truth) // 2 :].mean()

    assert 0.83 < coverage(plots) < 0.97
    assert coverage(copper, resolution=2) < 0.6


def test_resolution_gives_block_means(flight):
    cube = soilcube.ingest(flight.header, resolution=6).cube.compute(scheduler="synchronous")
    assert_allclose(cube, block_means(flight.physical, 3), rtol=1e-6)


@pytest.mark.parametrize("resolution", [2, 4])
def test_a_model_of_one_band_predicts_nothing_from_undeclared_fill(
    flight, spectra, tmp_path, resolution
):
    model = soilcube.train(
        spectra, target="copper", method="single-band", preprocess="raw", cv="none", workers=1
    )
    assert len(model.inputs) == 1
    zeros = write_like_flight(tmp_path / "zeros.bil", np.maximum(flight.stored, 0))
    declared, undeclared = (
        soilcube.predict(model, each, resolution=resolution).compute(scheduler="synchronous")
        for each in (flight.header, zeros)
    )
    assert np.isnan(undeclared.prediction[:, 0]).all()
    assert_array_equal(undeclared.prediction, declared.prediction)


def test_a_model_of_resampled_spectra_has_the_cube_resampled_alike(flight, spectra):
    options = {"method": "xgboost", "index": "ndvi,dsi", "preprocess": "raw", "cv": "none"}
    model = soilcube.train(spectra, target="copper", resample=20, workers=1, **options)
    table = soilcube.predict(model, spectra, resample=20)
    found = soilcube.predict(model, flight.header).prediction.compute(scheduler="synchronous")
    at_samples = found.sel(x=table.x.astype(float).to_xarray(), y=table.y.astype(float).to_xarray())
    assert_array_equal(at_samples, table.prediction)
