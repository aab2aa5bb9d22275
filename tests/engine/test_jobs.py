"""Runs that are interrupted, and runs that meet."""

import shutil
from functools import partial

import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_array_equal

import soilcube
from soilcube.catalogs import cog
from tests import buckets
from tests.flights import command, refusal

pytestmark = pytest.mark.filterwarnings("ignore:Object at .* is not recognized")


class InterruptionError(Exception):
    pass


def interrupt():
    raise InterruptionError


@pytest.fixture
def before_tile(monkeypatch):
    return partial(buckets.before_tile, monkeypatch)


def test_an_interrupted_store_is_unusable_until_it_is_resumed(flight, model, tmp_path, before_tile):
    store, written = tmp_path / "a.zarr", before_tile(5, interrupt)
    with pytest.raises(InterruptionError):
        soilcube.ingest(flight.header, store, tile=16, workers=1)
    for verb in (("info", store), ("predict", model, store, "-o", tmp_path / "map.tif")):
        assert "unfinished" in refusal(*verb)
    assert "cube" not in xr.open_zarr(store, consolidated=False)
    with pytest.raises(soilcube.InputError, match=r"unfinished.*soilcube ingest"):
        soilcube.info(xr.open_zarr(store, consolidated=False))
    assert "--overwrite" in refusal("ingest", flight.header, "-o", store, "--scale", 2)

    assert "7 of 12 tiles are left" in command("ingest", flight.header, "-o", store, "--tile", 9)[1]
    assert sorted(written) == list(range(12))
    assert_array_equal(xr.open_zarr(store).cube, flight.physical)
    assert xr.open_zarr(store).attrs["soilcube"]["details"]["pixels"] == {"valid": 40 * 49}


def test_tiles_lost_with_the_interruption_are_written_again(flight, tmp_path, before_tile):
    store = tmp_path / "a.zarr"
    before_tile(5, interrupt)
    with pytest.raises(InterruptionError):
        soilcube.ingest(flight.header, store, tile=16, workers=1)
    (store / "cube/c/0/0/0").unlink()
    (store / "cube/c/0/0/1").write_bytes(b"")
    assert "9 of 12 tiles are left" in command("ingest", flight.header, "-o", store)[1]
    assert_array_equal(xr.open_zarr(store).cube, flight.physical)


def test_an_interrupted_cog_resumes(model, cube, layers, tmp_path, before_tile):
    path, written = tmp_path / "map.tif", before_tile(5, interrupt)
    with pytest.raises(InterruptionError):
        soilcube.predict(model, cube, path, workers=1)
    assert not path.exists()
    assert "--overwrite" in refusal("predict", model, cube, "-o", path, "--scale", 0.00011)
    soilcube.predict(model, cube, path, workers=1)
    assert sorted(written) == list(range(12))
    assert list(tmp_path.iterdir()) == [path]
    with rasterio.open(path) as file:
        assert_array_equal(file.read(), layers)


def test_an_interrupted_replacement_shows_no_old_array(flight, cube, tmp_path, monkeypatch):
    store = shutil.copytree(cube, tmp_path / "a.zarr")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_, **__: interrupt())
        with pytest.raises(InterruptionError):
            soilcube.ingest(flight.header, store, scale=2, overwrite=True)
    assert "unfinished" in refusal("info", store)
    assert "cube" not in xr.open_zarr(store, consolidated=False)


def test_equal_runs_cooperate(flight, tmp_path, before_tile):
    def run():
        return soilcube.ingest(flight.header, tmp_path / "a.zarr", tile=16, workers=1)

    written = before_tile(5, run)
    assert_array_equal(xr.open_zarr(run()).cube, flight.physical)
    assert sorted(written) == list(range(12))


def test_an_equal_run_that_ends_first_leaves_no_holes(model, cube, layers, tmp_path, monkeypatch):
    path, write = tmp_path / "map.tif", cog.write_cog

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        soilcube.predict(model, cube, path, workers=1)
        write(*arguments, **options)

    monkeypatch.setattr(cog, "write_cog", overtaken)
    with rasterio.open(soilcube.predict(model, cube, path, workers=1)) as file:
        assert_array_equal(file.read(), layers)


def test_a_run_whose_store_is_replaced_stops_writing(flight, tmp_path, before_tile):
    store = tmp_path / "a.zarr"
    before_tile(5, lambda: soilcube.ingest(flight.header, store, scale=2, overwrite=True))
    with pytest.raises(soilcube.InputError, match="was replaced"):
        soilcube.ingest(flight.header, store, tile=16, workers=1)
    assert_array_equal(xr.open_zarr(store).cube[:, :, 3:], 2 * flight.stored[:, :, 3:])


def test_a_lazy_result_does_not_read_a_removed_store_as_nodata(cube, tmp_path):
    lazy = soilcube.ingest(shutil.copytree(cube, tmp_path / "a.zarr"))
    shutil.rmtree(tmp_path / "a.zarr")
    with pytest.raises(soilcube.InputError, match="removed after it was opened"):
        lazy.compute()
