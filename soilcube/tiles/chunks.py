"""The bytes of one tile in a Zarr v3 store.

zarr-python writes the metadata, but tiles are packed and unpacked here, in the task's own thread.
Its event loop would serialise every worker thread's chunks, and copy each of them several times.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from soilcube.tiles.grid import Window
from soilcube.tiles.layout import BANDS_IN_A_CHUNK, Layout
from soilcube.tiles.paths import Location
from soilcube.tiles.ranges import RemoteFile

COMPRESSION: dict[str, Any] = {"cname": "lz4", "clevel": 5}
_BLOSC = Blosc(**COMPRESSION, shuffle=Blosc.BITSHUFFLE)
_BLOSC_HEADER = 16
_CHECKSUM_BYTES = 4
_ALL_FILL = [2**64 - 1] * 2  # Zarr's entry in the index for a chunk that it left out.


def chunk_key(layout: Layout, layer: str, window: Window) -> str:
    """The path, inside the store, of the tile that `window` starts in."""
    place = f"{window.row // layout.tile}/{window.column // layout.tile}"
    return f"{layer}/c/0/{place}" if layout.of(layer).bands else f"{layer}/c/{place}"


def pack(layout: Layout, values: NDArray[Any]) -> Iterator[bytes]:
    """One layer of a tile: a chunk for a map, or for a cube a shard of chunks and their index."""
    if not layout.bands:
        yield _compress(values, layout.tile_shape, layout.fill)
        return
    sizes = []
    for first in range(0, len(values), BANDS_IN_A_CHUNK):
        shape = (BANDS_IN_A_CHUNK, *layout.tile_shape)
        chunk = _compress(values[first : first + BANDS_IN_A_CHUNK], shape, layout.fill)
        sizes.append(len(chunk) + _CHECKSUM_BYTES)
        yield from (chunk, _checksum(chunk))
    index = np.column_stack([np.cumsum(sizes) - sizes, sizes]).astype("<u8").tobytes()
    yield from (index, _checksum(index))


def unpack_layer(layout: Layout, path: Location) -> NDArray[Any]:
    """A whole tile of a map's layer."""
    out = np.empty(layout.tile_shape, layout.encoding.dtype)
    _decompress(path.read_bytes(), out)
    return out


def unpack_bands(
    layout: Layout, path: Location, part: Window, bands: NDArray[np.intp], out: NDArray[Any]
) -> None:
    """Read `bands` of a part of one tile into `out`. Chunks that hold none of them are not read."""
    chunk = np.empty((BANDS_IN_A_CHUNK, *layout.tile_shape), layout.encoding.dtype)
    count = -(-layout.shape()[0] // BANDS_IN_A_CHUNK)
    numbers, starts = np.unique(bands // BANDS_IN_A_CHUNK, return_index=True)
    with path.open("rb", buffering=0) as file:
        size = 16 * count + _CHECKSUM_BYTES
        file.seek(-size, 2)
        index = np.frombuffer(_read_checked(file, size), "<u8").reshape(count, 2).tolist()
        if isinstance(file, RemoteFile):
            file.prefetch(tuple(index[number]) for number in numbers if index[number] != _ALL_FILL)
        for number, start, stop in zip(numbers, starts, [*starts[1:], len(bands)], strict=True):
            offset, size = index[number]
            target = out[start:stop]
            if index[number] == _ALL_FILL:
                target.fill(layout.fill)
                continue
            file.seek(offset)
            if target.shape == chunk.shape and target.flags.c_contiguous:
                _decompress(_read_checked(file, size), target)
                continue
            _decompress(_read_checked(file, size), chunk)
            for row, band in zip(target, bands[start:stop], strict=True):
                row[:] = chunk[band % BANDS_IN_A_CHUNK][part.slices]


def _compress(values: NDArray[Any], shape: tuple[int, ...], fill: float) -> bytes:
    if values.shape != shape:
        whole = np.full(shape, fill, values.dtype)
        whole[tuple(map(slice, values.shape))] = values
        values = whole
    return bytes(_BLOSC.encode(np.ascontiguousarray(values)))


def _decompress(data: bytes, out: NDArray[Any]) -> None:
    # Blosc trusts the sizes in its header.
    expected = np.array([out.nbytes, len(data)], "<u4").tobytes()
    if data[4:8] + data[12:_BLOSC_HEADER] != expected:
        raise ValueError("a chunk is cut short or damaged")
    _BLOSC.decode(data, out=out)


def _read_checked(file: BinaryIO | RemoteFile, size: int) -> bytes:
    """LZ4 decodes most damage to wrong values without a word, so a checksum follows the bytes."""
    data = file.read(size - _CHECKSUM_BYTES)
    if file.read(_CHECKSUM_BYTES) != _checksum(data):
        raise ValueError("it is cut short or damaged")
    return data


def _checksum(data: bytes) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(_CHECKSUM_BYTES, "little")
