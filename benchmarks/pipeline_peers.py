"""What a user would write by hand. pipeline.py runs each as `NAME SOURCE OUTPUT WORKERS`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from flights import SCALE, WAVELENGTHS

TILE, BANDS_IN_A_CHUNK = 256, 4
INDICES = {
    "ndvi": lambda i, j: (i - j) / (i + j),
    "dsi": lambda i, j: i - j,
    "rsi": lambda i, j: i / j,
    "nsi": lambda i, j, k: (k - j) / i,
}


def features(spectra, chosen):
    """(pixel, feature) for (band, pixel) reflectance."""
    from scipy.signal import savgol_filter

    slope = savgol_filter(spectra, 11, 2, deriv=1, delta=WAVELENGTHS[1] - WAVELENGTHS[0], axis=0)
    with np.errstate(all="ignore"):
        values = np.column_stack([INDICES[name](*slope[bands]) for name, bands in chosen])
    return np.where(np.isfinite(values), values, np.nan)


def by_hand(source, output, workers):
    """One shard to a task, in float32. It makes the prediction alone, with no interval."""
    import dask.array
    import scipy.signal  # noqa: F401 - loaded before the threads start
    import xgboost
    import zarr

    chosen = json.loads(source.with_name("features.json").read_text())
    booster = xgboost.Booster({"nthread": 1}, model_file=source.with_name("booster.json"))

    def predict(block):
        spectra = block.reshape(len(block), -1) * np.float32(SCALE)
        return booster.inplace_predict(features(spectra, chosen)).reshape(block.shape[1:])

    cube = zarr.open_array(source / "cube", mode="r")
    blocks = dask.array.from_zarr(cube, chunks=cube.shards)
    lazy = blocks.map_blocks(predict, drop_axis=0, meta=np.empty((0, 0), np.float32))
    out = zarr.create_array(
        output, shape=lazy.shape, chunks=lazy.chunksize, dtype=lazy.dtype, compressors=_codecs()[0]
    )
    lazy.store(out, lock=False, num_workers=workers)


def zarr_python(source, output, workers):
    import zarr

    header = dict(line.split(" = ") for line in _header_lines(source))
    shape = [int(header[key]) for key in ("lines", "bands", "samples")]
    cube = np.memmap(source, "<i2", "r", shape=tuple(shape)).transpose(1, 0, 2)
    out = zarr.create_array(output, shape=cube.shape, dtype=cube.dtype, **_layout())

    def copy(corner):
        shard = np.s_[:, corner[0] : corner[0] + TILE, corner[1] : corner[1] + TILE]
        out[shard] = cube[shard]

    rows, columns = (range(0, length, TILE) for length in cube.shape[1:])
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(copy, [(row, column) for row in rows for column in columns]))


def with_rioxarray(source, output, workers):
    import dask
    import rioxarray

    # GDAL reads whole lines of a BIL, so a task takes a whole row of shards.
    cube = rioxarray.open_rasterio(source, chunks={"band": -1, "y": TILE, "x": -1}, lock=False)
    with dask.config.set(num_workers=workers):
        cube.drop_attrs().to_dataset(name="cube").to_zarr(output, encoding={"cube": _layout()})


def _header_lines(binary):
    return binary.with_suffix(".hdr").read_text().splitlines()[1:]


def _codecs():
    from zarr.codecs import BloscCodec, Crc32cCodec

    return [BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle"), Crc32cCodec()]


def _layout():
    """soilcube's own chunks, shards and codecs."""
    depth = len(WAVELENGTHS) + -len(WAVELENGTHS) % BANDS_IN_A_CHUNK
    chunks, shards = (BANDS_IN_A_CHUNK, TILE, TILE), (depth, TILE, TILE)
    return {"chunks": chunks, "shards": shards, "compressors": _codecs()}


if __name__ == "__main__":
    name, source, output, workers = sys.argv[1:]
    peers = {peer.__name__: peer for peer in (by_hand, zarr_python, with_rioxarray)}
    peers[name](Path(source), Path(output), int(workers))
