"""Object storage, on fsspec's memory file system. tests/services has a real server."""

import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from numpy.testing import assert_array_equal

import soilcube
from soilcube.provenance import file_digest
from soilcube.tiles import ranges
from soilcube.tiles.band_metadata import Overrides
from soilcube.tiles.grid import Window
from soilcube.tiles.paths import locate, refuse_secrets
from soilcube.tiles.remote import RemotePath, StorageError
from soilcube.tiles.sources import expand, open_cube
from tests.buckets import InterruptionError, before_tile, contents, interrupt, upload
from tests.flights import command, refusal
from tests.neon import write_neon
from tests.rasters import random_values, write_envi, write_geotiff

MEMORY = fsspec.filesystem("memory")
VALUES = random_values((12, 96, 80))
WAVELENGTHS = 400.0 + 10 * np.arange(12)
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}
WRITERS = {
    "bil": lambda folder: write_envi(folder / "a.img", VALUES.astype(">i2"), offset=3),
    "bip": lambda folder: write_envi(folder / "a.img", VALUES, interleave="bip"),
    "bsq": lambda folder: write_envi(folder / "a.img", VALUES, interleave="bsq"),
    "strips": lambda folder: write_geotiff(folder / "a.tif", VALUES),
    "tiles": lambda folder: write_geotiff(folder / "a.tif", VALUES, compress="lzw", **TILED),
    "chunks": lambda folder: write_neon(folder / "a.h5", VALUES, WAVELENGTHS, chunks=(16, 16, 4)),
    "plain": lambda folder: write_neon(folder / "a.h5", VALUES, WAVELENGTHS, chunks=None),
}


@pytest.fixture
def bucket():
    url = f"memory://{uuid.uuid4().hex}"
    yield url
    if MEMORY.exists(url):
        MEMORY.rm(url, recursive=True)


def remote_cube(kind, folder, bucket):
    path = WRITERS[kind](folder)
    return open_cube(locate(upload(bucket, path, *folder.iterdir())), Overrides())


def fail_reads(monkeypatch, when):
    read = MemoryFileSystem.cat_file

    def cat_file(files, path, start=None, end=None):
        if when(path, start):
            raise ConnectionResetError("a-secret")
        return read(files, path, start, end)

    monkeypatch.setattr(MemoryFileSystem, "cat_file", cat_file)


def ingest(flight, output, **options):
    return soilcube.ingest(flight.header, output, **{"tile": 16, "workers": 1} | options)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_window_costs_a_part_of_a_source(kind, tmp_path, bucket, monkeypatch):
    monkeypatch.setattr(ranges, "_GAP", 64)
    monkeypatch.setattr(ranges, "_READ_AHEAD", 512)
    cube, sizes, read = remote_cube(kind, tmp_path, bucket), [], RemotePath.read_range

    def counted(*arguments):
        sizes.append(len(data := read(*arguments)))
        return data

    monkeypatch.setattr(RemotePath, "read_range", counted)
    window, bands = Window(40, 30, 9, 11), np.array([1, 2, 10])
    assert_array_equal(cube.read(window, bands), VALUES[bands][:, *window.slices], strict=True)
    assert 0 < sum(sizes) < VALUES.nbytes / 4
    with ThreadPoolExecutor(4) as pool:
        windows = cube.grid.tiles(48, 40)
        found = pool.map(lambda window: cube.read(window, bands), windows)
    for window, values in zip(windows, found, strict=True):
        assert_array_equal(values, VALUES[bands][:, *window.slices])


@pytest.mark.parametrize("kind", ["bil", "strips", "tiles", "chunks"])
def test_a_failed_read_is_not_a_missing_or_short_source(kind, tmp_path, bucket, monkeypatch):
    cube = remote_cube(kind, tmp_path, bucket)
    corner, path = (Window(80, 0, 16, 80), np.arange(12)), str(cube.files[-1])
    with monkeypatch.context() as patch:
        fail_reads(patch, lambda _, start: start > 70_000)
        with pytest.raises(StorageError, match="ConnectionResetError") as caught:
            cube.read(*corner)
    assert "a-secret" not in str(caught.value)
    MEMORY.pipe_file(path, MEMORY.cat_file(path)[:70_000])
    with pytest.raises(soilcube.InputError, match=r"cut short|truncated"):
        cube.read(*corner)
    MEMORY.rm(path)
    with pytest.raises(soilcube.InputError, match=r"removed|No such file"):
        cube.read(*corner)


def test_a_geotiffs_sidecar_is_read_or_the_failure_is_told(tmp_path, bucket, monkeypatch):
    sidecar, path = tmp_path / "a.tif.aux.xml", write_geotiff(tmp_path / "a.tif", VALUES)
    entry = '<MDI key="reflectance_scale_factor">100</MDI>'
    sidecar.write_text(f"<PAMDataset><Metadata>{entry}</Metadata></PAMDataset>")
    remote = locate(upload(bucket, path, sidecar))
    cube = open_cube(remote, Overrides())
    assert cube.encoding.scale == 0.01
    assert cube.identity() == open_cube(path, Overrides()).identity()
    fail_reads(monkeypatch, lambda path, _: path.endswith(".xml"))
    with pytest.raises(StorageError):
        open_cube(remote, Overrides())


def test_patterns_and_folders(bucket):
    for name in ("d1/a.hdr", "d1/a.bil", "d1/.b.hdr", "d2/b.hdr", "d2/c.h5", "d2/deep/d.hdr"):
        MEMORY.pipe_file(f"{bucket}/{name}", b"x")
    assert [path.name for path in expand(f"{bucket}/d?/*.hdr")] == ["a.hdr", "b.hdr"]
    assert [path.name for path in expand(f"{bucket}/d2/")] == ["b.hdr", "c.h5"]
    assert "does not exist" in refusal("info", f"{bucket}/d3/*.hdr")


def test_a_large_object_is_known_by_its_version(bucket, monkeypatch):
    monkeypatch.setattr("soilcube.provenance._LARGEST_HASHED_FILE", 1)
    path = locate(f"{bucket}/a.bil")
    path.write_bytes(b"old")
    first = file_digest(path)
    assert file_digest(path) == first
    path.write_bytes(b"new")
    assert file_digest(path) != first


def test_every_byte_equals_the_local_one(flight, cube, model, cog, bucket, tmp_path):
    source = upload(bucket, flight.header, flight.header.with_suffix(".bil"))
    store = soilcube.ingest(source, f"{bucket}/out/cube.zarr", tile=16, workers=1)
    assert contents(store) == contents(cube)
    url = f"{bucket}/maps/copper.tif"
    assert url in command("predict", model, store, "-o", url, "--workers", 1)[0]
    assert contents(f"{bucket}/maps") == {"/copper.tif": cog.read_bytes()}
    assert "up to date" in command("predict", model, store, "-o", url)[1]
    assert soilcube.info([url, store]) == soilcube.info([cog, cube])
    soilcube.publish(url, tmp_path, workers=1)
    assert [file.read_bytes() for file in tmp_path.rglob("*.tif")] == [cog.read_bytes()]
    (dated,) = soilcube.predict(model, source, f"{bucket}/cu.zarr", each=True, workers=1)
    assert str(dated) == f"{bucket}/cu-2024-05-14-flight.zarr"
    assert soilcube.info(dated)[0]["kind"] == "map"


def test_resuming_and_replacing(flight, cube, bucket, monkeypatch):
    store, written = f"{bucket}/a.zarr", before_tile(monkeypatch, 5, interrupt)
    with pytest.raises(InterruptionError):
        ingest(flight, store, scale=2)
    assert "unfinished" in refusal("info", store)
    MEMORY.pipe_file(f"{store}/cube/c/0/0/1", b"damaged")
    assert (
        "8 of 12 tiles are left" in command("ingest", flight.header, "-o", store, "--scale", 2)[1]
    )
    assert sorted(written) == sorted([1, *range(12)])
    assert contents(f"{store}/cube/c") == contents(cube / "cube/c")
    assert "--overwrite" in refusal("ingest", flight.header, "-o", store)
    MEMORY.pipe_file(f"{store}/notes.txt", b"mine")
    ingest(flight, store, overwrite=True)
    assert contents(store) == contents(cube) | {"/notes.txt": b"mine"}


@pytest.mark.parametrize("key", ["a.zarr/notes.txt", "a.zarr/zarr.json", "a.zarr", "a.tif"])
def test_nothing_foreign_is_replaced(cube, model, bucket, key):
    MEMORY.pipe_file(f"{bucket}/{key}", b"{}")
    output = f"{bucket}/{key.split('/')[0]}"
    assert "Choose another" in refusal("predict", model, cube, "-o", output, "--overwrite")
    assert contents(bucket) == {f"/{key}": b"{}"}


@pytest.mark.parametrize("rival", [{}, {"scale": 2, "tile": 20, "overwrite": True}])
def test_a_write_that_another_run_overtakes_does_no_harm(
    flight, bucket, tmp_path, monkeypatch, rival
):
    store, create = f"{bucket}/a.zarr", RemotePath.create

    def overtaken(path, data):
        if str(path).endswith("cube/c/0/0/1"):
            monkeypatch.undo()
            ingest(flight, store, **rival)
        return create(path, data)

    monkeypatch.setattr(RemotePath, "create", overtaken)
    if rival:
        with pytest.raises(soilcube.InputError, match="was replaced"):
            ingest(flight, store)
    else:
        ingest(flight, store)
    assert contents(store) == contents(ingest(flight, tmp_path / "a.zarr", **rival))


def test_a_stray_tile_is_never_data(flight, cube, bucket, monkeypatch):
    store = f"{bucket}/a.zarr"

    def stray():
        MEMORY.pipe_file(f"{store}/cube/c/0/9/9", b"late")

    before_tile(monkeypatch, 5, stray)
    assert contents(ingest(flight, store)) == contents(cube)
    stray()
    assert "13 of its 12" in refusal("info", store)


def test_a_lost_or_unread_part_of_a_store_is_never_nodata(flight, bucket, monkeypatch):
    store = ingest(flight, f"{bucket}/a.zarr")
    lazy, before = soilcube.ingest(store), contents(store)
    with monkeypatch.context() as patch:
        fail_reads(patch, lambda path, _: path.endswith("zarr.json"))
        assert (
            "network" in command("ingest", flight.header, "-o", store, "--overwrite", status=1)[1]
        )
        fail_reads(patch, lambda path, _: "cube/c" in path)
        with pytest.raises(StorageError):
            lazy.compute()
    assert contents(store) == before
    MEMORY.rm(f"{store}/cube/c/0/0/1")
    with pytest.raises(soilcube.InputError, match="cube/c/0/0/1 cannot be read"):
        lazy.compute()


def test_a_server_that_ignores_conditional_writes_is_refused(flight, bucket, monkeypatch):
    pipe = MemoryFileSystem.pipe_file
    monkeypatch.setattr(MemoryFileSystem, "pipe_file", lambda *arguments, **_: pipe(*arguments))
    assert "conditional writes" in refusal("ingest", flight.header, "-o", f"{bucket}/a.zarr")
    assert not contents(bucket)


@pytest.fixture
def without_s3fs(monkeypatch):
    """No client can be made, so no request can leave."""

    def absent(protocol):
        raise ImportError(protocol)

    monkeypatch.setattr(fsspec, "get_filesystem_class", absent)


@pytest.mark.usefixtures("without_s3fs")
@pytest.mark.parametrize(
    "url",
    [
        "s3://KEY:hush@soil/a.zarr",
        "s3://KEY:12/hush@soil/a.zarr",
        "s3:/KEY:hush@soil/a.zarr",
        "s3://soil/a.zarr?X-Amz-Signature=hush",
        "https://hush@127.0.0.1/a.zarr",
        "https://127.0.0.1/a.zarr?sv=1&sig=hush",
    ],
)
def test_a_url_with_a_secret_is_refused_unshown(flight, url):
    messages = [refusal("info", url), refusal("predict", url, "a.zarr", f"--output={url}")]
    for call in (lambda: soilcube.info(url), lambda: ingest(flight, url)):
        with pytest.raises(soilcube.InputError) as caught:
            call()
        messages.append(str(caught.value))
    assert all("credentials" in message and "hush" not in message for message in messages)


@pytest.mark.usefixtures("without_s3fs")
def test_other_urls(flight):
    for harmless in ("s3://soil/a@2/line?.hdr", "tcp://127.0.0.1:8786", "http://[::1]:80/a?b=c"):
        refuse_secrets(harmless)
    assert "soilcube[cluster]" in refusal("info", "s3://soil/a.zarr")
    assert "s3://BUCKET/KEY" in refusal("info", "ftp://127.0.0.1/a.tif")
    extracting = ("extract", flight.header, "--samples", flight.samples)
    assert "on this machine" in refusal(*extracting, "-o", "s3://soil/a.csv")


def test_local_work_does_not_import_s3fs(cog, cube):
    check = "import sys, soilcube; soilcube.info(sys.argv[1:]); sys.exit('s3fs' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check, cog, cube]).returncode == 0
