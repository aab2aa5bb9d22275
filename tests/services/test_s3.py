"""Sources, cubes and maps on a real S3 server."""

import logging
import pickle
import socket
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
import xarray as xr
from distributed import LocalCluster
from numpy.testing import assert_array_equal

import soilcube
from soilcube.engine.runner import Runner
from soilcube.tiles.remote import AccessError
from soilcube.tiles.store import Store
from tests.buckets import InterruptionError, before_tile, contents, interrupt, upload
from tests.flights import NODATA, QUICK_TRAINING, WAVELENGTHS, command, refusal, write_flight
from tests.neon import write_neon
from tests.rasters import write_geotiff
from tests.services import s3_server
from tests.services.s3_server import HOST, KEY, READER_KEY, READER_SECRET, SECRET, forget_clients

s3 = s3_server.s3
SECRETS = (KEY, SECRET, READER_KEY, READER_SECRET)
TILED = {"tile": 16, "workers": 2}

pytestmark = pytest.mark.filterwarnings("ignore:Object at .* is not recognized")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A flight, and what is made of it with no S3."""
    folder = tmp_path_factory.mktemp("local")
    flight = write_flight(folder)
    cube = soilcube.ingest(flight.header, folder / "cube.zarr", **TILED)
    spectra = soilcube.extract(cube, samples=flight.samples, workers=1)
    model = folder / "model"
    soilcube.train(spectra, model, target="copper", folds=2, workers=1, **QUICK_TRAINING)
    cog, store = (soilcube.predict(model, cube, folder / f"map.{end}") for end in ("tif", "zarr"))
    return SimpleNamespace(flight=flight, cube=cube, model=model, cog=cog, store=store)


@pytest.fixture(scope="module")
def source(s3, local):
    header = local.flight.header
    return upload(f"{s3.bucket}/flights", header, header.with_suffix(".bil"))


@pytest.fixture
def folder(s3):
    return f"{s3.bucket}/{uuid.uuid4().hex}"


@contextmanager
def environment(**changes):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in changes.items():
            patch.setenv(name, value)
        forget_clients()
        try:
            yield patch
        finally:
            forget_clients()


def secrets_in(*things):
    text = b"".join(each if isinstance(each, bytes) else str(each).encode() for each in things)
    return [secret for secret in SECRETS if secret.encode() in text]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_map_is_bit_identical(local, source, folder, on_cluster):
    def check(**running):
        cube = soilcube.ingest(source, f"{folder}/cube.zarr", tile=16, **running)
        assert contents(cube) == contents(local.cube)
        for expected in (local.store, local.cog):
            made = soilcube.predict(local.model, cube, f"{folder}/{expected.name}", **running)
            assert contents(made) == contents(expected)

    if on_cluster:
        loopback = {
            "host": HOST,
            "dashboard_address": None,
            "worker_dashboard_address": f"{HOST}:0",
        }
        loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": f"{HOST}:0"}
        with LocalCluster(n_workers=2, threads_per_worker=2, **loopback) as cluster:
            check(scheduler=cluster.scheduler_address)
    else:
        check(workers=4)
    assert {name.split("/")[1] for name in contents(folder)} == {"cube.zarr", "map.zarr", "map.tif"}


def test_geotiff_and_neon_sources(local, folder, tmp_path):
    stored, blocks = local.flight.stored, {"tiled": True, "blockxsize": 16, "blockysize": 16}
    files = [
        write_geotiff(tmp_path / "a b.tif", stored, scale=1e-4, nodata=NODATA, **blocks),
        write_neon(tmp_path / "a b.h5", stored, WAVELENGTHS),
    ]
    upload(folder, *files)
    for end in ("tif", "h5"):
        cube = soilcube.ingest(f"{folder}/*.{end}", f"{folder}/{end}.zarr", tile=16, workers=4)
        assert_array_equal(xr.open_zarr(str(cube)).cube, local.flight.physical)
    assert [each["format"] for each in soilcube.info(folder)] == ["NEON HDF5", "GeoTIFF"]


def test_an_interrupted_job_resumes(local, folder, tmp_path, monkeypatch):
    url, written = f"{folder}/map.tif", before_tile(monkeypatch, 5, interrupt)
    with pytest.raises(InterruptionError):
        soilcube.predict(local.model, local.cube, url, workers=1)
    assert "does not exist" in refusal("publish", url, "--to", tmp_path)
    assert "unfinished" in refusal("publish", f"{folder}/.map.tif.zarr", "--to", tmp_path)
    again = ("predict", local.model, local.cube, "-o", url)
    assert "--overwrite" in refusal(*again, "--scale", 0.00011)
    assert "7 of 12 tiles are left" in command(*again)[1]
    assert sorted(written) == list(range(12))
    assert contents(folder) == {"/map.tif": local.cog.read_bytes()}
    command(*again, "--scale", 0.00011, "--overwrite")
    assert contents(url) != contents(local.cog)
    assert list(contents(folder)) == ["/map.tif"]


@pytest.mark.parametrize("scales", [(None, None), (None, 2)])
def test_two_runs_claim_one_output_at_once(local, folder, tmp_path, monkeypatch, scales):
    url, together, claim = f"{folder}/cube.zarr", threading.Barrier(2, timeout=60), Store.claim

    def run(scale, output=url):
        try:
            return soilcube.ingest(local.flight.header, output, scale=scale, **TILED)
        except soilcube.InputError as error:
            return error

    expected = [contents(run(scale, tmp_path / f"{scale}.zarr")) for scale in scales]
    monkeypatch.setattr(Store, "claim", lambda store: (together.wait(), claim(store))[1])
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(run, scales))
    refused = np.array(["Another run is writing" in str(result) for result in results])
    assert refused.sum() == len(set(scales)) - 1
    assert {str(results[at]) for at in np.flatnonzero(~refused)} == {url}
    assert contents(url) == expected[refused.argmin()]


def test_a_run_whose_output_is_replaced_stops(local, folder, monkeypatch):
    url, header = f"{folder}/cube.zarr", local.flight.header
    before_tile(monkeypatch, 5, lambda: soilcube.ingest(header, url, overwrite=True, **TILED))
    with pytest.raises(soilcube.InputError, match="was replaced"):
        soilcube.ingest(header, url, scale=2, tile=9, workers=1)
    assert contents(url) == contents(local.cube)


def test_no_secret_is_in_a_task_an_output_or_a_log(local, source, folder, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    seen, run = [], Runner.__call__

    def recording(runner, function, items):
        seen.append(pickle.dumps(function))
        return run(runner, function, items)

    # Secrets from fsspec's configuration become attributes of its file system.
    with environment() as patch:
        patch.setitem(fsspec.config.conf, "s3", {"key": KEY, "secret": SECRET})
        patch.setattr(Runner, "__call__", recording)
        seen += command("ingest", source, "-o", f"{folder}/cube.zarr")
        for name in ("map.tif", "map.zarr"):
            seen += command("predict", local.model, f"{folder}/cube.zarr", "-o", f"{folder}/{name}")
            seen += command("info", f"{folder}/{name}", "--json")
            seen += command("publish", f"{folder}/{name}", "--to", tmp_path / name)
    assert sum(isinstance(each, bytes) for each in seen) >= 3
    assert len(list(tmp_path.rglob("catalog.json"))) == 2
    assert not secrets_in(*seen, caplog.text, contents(folder), contents(tmp_path))


def test_failures_are_told_apart_and_show_no_secret(s3, source, folder):
    assert "does not exist" in refusal("info", f"{folder}/absent.tif")
    assert "no bucket absent" in refusal("ingest", source, "-o", "s3://absent/cube.zarr")
    with environment(AWS_ACCESS_KEY_ID=READER_KEY, AWS_SECRET_ACCESS_KEY=READER_SECRET):
        told = [refusal("ingest", source, "-o", f"{folder}/cube.zarr")]
    assert "cannot be written: access was denied" in told[-1]
    with environment(AWS_SECRET_ACCESS_KEY=READER_SECRET), pytest.raises(AccessError) as caught:
        soilcube.info(source)
    assert caught.value.__context__ is None
    told += traceback.format_exception(caught.value)
    with environment(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY=""):
        assert "no usable credentials" in refusal("info", source)
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        with environment(AWS_ENDPOINT_URL=f"http://{HOST}:{deaf.getsockname()[1]}"):
            told.append(command("info", source, status=1)[1])
    assert "Check the network" in told[-1]
    assert not secrets_in(*told)
