import numpy as np
import pytest
import rasterio

import soilcube
from tests.flights import command, refusal, stamps
from tests.stac import validate_catalog


def test_a_flight_is_mapped_close_to_its_truth(tmp_path, stac_schemas):
    done = soilcube.demo(tmp_path, workers=1)
    found = done.against_truth
    assert done.run.model.validation["r2"] > 0.5
    assert found["r2"] > 0.5
    assert found["coverage_90"] > 0.85
    assert found["plants_applicable"] < 0.05
    assert found["soil_applicable"] > 0.7
    assert len(validate_catalog(done.run.outputs["catalog"], stac_schemas)) == 1


def test_a_watershed_goes_from_scene_to_catalog(tmp_path, stac_schemas):
    printed, notices = command("demo", tmp_path, "--case", "watershed", "--workers", 1)
    assert "simulated" in printed
    assert "Left out" not in notices
    output = tmp_path / "output"
    with (
        rasterio.open(output / "simulated-moisture.tif") as made,
        rasterio.open(tmp_path / "true_map.tif") as true,
    ):
        prediction, truth = made.read(1), true.read(1)
    assert np.isnan(prediction[np.isnan(truth)]).all()
    assert np.nanmean((prediction - truth) ** 2) < 0.3 * np.nanvar(truth)
    (item,) = validate_catalog(output / "catalog" / "catalog.json", stac_schemas)
    assert item.datetime.date().isoformat() == "2024-10-17"

    before = stamps(output)
    assert "already holds" in refusal("demo", tmp_path, "--case", "watershed", "--seed", 1)
    assert stamps(output) == before


def test_stations_go_from_readings_to_a_published_forecast(tmp_path, stac_schemas):
    done = soilcube.demo(tmp_path, case="stations", workers=1)
    found = done.against_truth
    assert found["faults_rejected"] == found["faults"] > 10
    assert found["sound_readings_kept"] == found["sound_readings"]
    forecasts = done.run.forecast.forecast
    latest = forecasts[forecasts["time"] == forecasts["time"].max()]
    with rasterio.open(done.run.outputs["map"]) as made:
        assert made.read(1).mean() == pytest.approx(latest["prediction"].mean(), abs=0.01)
    (item,) = validate_catalog(done.run.outputs["catalog"], stac_schemas)
    assert item.datetime.isoformat() == "2024-06-29T23:00:00+00:00"


def test_an_unknown_case_is_refused(tmp_path):
    assert "watershed" in refusal("demo", tmp_path / "new", "--case", "river")
    assert not (tmp_path / "new").exists()
