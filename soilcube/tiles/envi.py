"""ENVI cubes: a text header, and a binary in BIL, BIP or BSQ order."""

from __future__ import annotations

import math
import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.errors import InputError, listing
from soilcube.tiles.band_metadata import Overrides, read_acquired, read_bands
from soilcube.tiles.cube import Cube
from soilcube.tiles.envi_header import Header, quoted, read_header
from soilcube.tiles.envi_map_info import read_crs, read_transform
from soilcube.tiles.grid import Grid, Window
from soilcube.tiles.source_grid import check_size, choose_crs
from soilcube.tiles.source_values import BandGains, read_encoding

_DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_BINARY_SUFFIXES = {".img", ".bil", ".bip", ".bsq", ".raw", ".dat", ".bin", ".cue", ".envi"}
_INTERLEAVES = ("bil", "bip", "bsq")
_MOST_BYTES_MAPPED = 64 << 20
_CACHED_BYTES = 256 << 10
_CACHE_LINE = 64
_SPARSE_READ_PIXELS = 32 * 32


@dataclass(frozen=True)
class _Binary:
    """Where each value lies in the file. Shape and strides are by (band, row, column)."""

    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, int, int]
    interleave: str
    offset: int

    @property
    def strides(self) -> tuple[int, int, int]:
        (bands, lines, samples), size = self.shape, self.dtype.itemsize
        return {
            "bsq": (lines * samples * size, samples * size, size),
            "bil": (samples * size, bands * samples * size, size),
            "bip": (size, bands * samples * size, bands * size),
        }[self.interleave]

    def read(self, window: Window, positions: NDArray[np.intp]) -> NDArray[Any]:
        out = np.empty((len(positions), window.height, window.width), self.dtype.newbyteorder("="))
        # Mapped pages count as resident, so a wide file is mapped a few lines at a time.
        step = max(1, _MOST_BYTES_MAPPED // (self.shape[0] * self.shape[2] * self.dtype.itemsize))
        is_sparse = window.height * window.width < _SPARSE_READ_PIXELS
        for top in range(0, window.height if out.size else 0, step):
            part = out[:, top : top + step]
            strip = window._replace(row=window.row + top, height=part.shape[1])
            self._copy(self._mapped(strip, is_sparse), positions, part)
        return out

    def _mapped(self, window: Window, is_sparse: bool) -> NDArray[Any]:
        """A view of the window's bands. The mapping ends with the view."""
        shape, strides = (self.shape[0], window.height, window.width), self.strides
        first = self.offset + window.row * strides[1] + window.column * strides[2]
        last = first + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        start = first - first % mmap.ALLOCATIONGRANULARITY
        try:
            with self.path.open("rb") as file:
                length = last + self.dtype.itemsize - start
                pages = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start)
        except (FileNotFoundError, ValueError) as error:
            raise InputError(
                f"{self.path.name} was removed or cut short after it was opened. "
                "Restore it, and run the command again."
            ) from error
        # Around a sample point, reading ahead would fetch far more than was asked for.
        if is_sparse and hasattr(mmap, "MADV_RANDOM"):
            pages.madvise(mmap.MADV_RANDOM)
        return np.ndarray(shape, self.dtype, pages, first - start, strides)

    def _copy(self, source: NDArray[Any], positions: NDArray[np.intp], out: NDArray[Any]) -> None:
        if self.interleave != "bip":
            for band, position in zip(out, positions, strict=True):
                band[:] = source[position]
            return
        # Every band passes over the same pixels, so take no more of them than stay in the cache.
        count, height, width = out.shape
        # Pixels a large power of two apart evict each other, which halves the speed of many passes.
        is_aliased = self.strides[2] % (8 * _CACHE_LINE) == 0 and count > self.shape[0] // 8
        pixels = max(1, _CACHED_BYTES // self.strides[2])
        columns = math.ceil(width / math.ceil(width / pixels))
        rows = max(1, pixels // width)
        for row in range(0, height, rows):
            for column in range(0, width, columns):
                down, across = slice(row, row + rows), slice(column, column + columns)
                block = source[:, down, across]
                if is_aliased:
                    block = _respaced(block)
                out[:, down, across] = block[positions]


def _respaced(block: NDArray[Any]) -> NDArray[Any]:
    """A copy of BIP pixels with one cache line of padding after each."""
    bands, height, width = block.shape
    padded = np.empty((height, width, bands + _CACHE_LINE // block.itemsize), block.dtype)
    copy = padded.transpose(2, 0, 1)[:bands]
    copy[:] = block
    return copy


@dataclass(frozen=True, eq=False, kw_only=True)
class EnviCube(Cube):
    binary: _Binary
    order: NDArray[np.intp]
    """Each band's position in the file."""
    gains: BandGains | None

    def read(self, window: Window, bands: NDArray[np.intp]) -> NDArray[Any]:
        positions = self.order[bands]
        stored = self.binary.read(window, positions)
        return self.gains.apply(stored, positions) if self.gains else stored


def open_envi(path: Path, overrides: Overrides) -> Cube:
    """Open the cube whose header or binary is at `path`."""
    try:
        return _open(path, overrides)
    except OSError as error:
        raise InputError(
            f"{error.filename or path} cannot be read ({error.strerror}). "
            "Check the path and its permissions."
        ) from error


def _open(path: Path, overrides: Overrides) -> Cube:
    path.stat()
    path = path.absolute()  # Workers may have another working folder.
    assumed: list[str] = []
    header_path = path if path.suffix.lower() == ".hdr" else _header_of(path, assumed)
    header = read_header(header_path)
    _check_is_plain_cube(header)
    binary = _describe(header, _binary_of(path) if path == header_path else path, assumed)
    _check_length(binary, header.name, assumed)
    count, height, width = binary.shape
    bands, order = read_bands(header, count, overrides, assumed)
    encoding, gains = read_encoding(
        header, binary.dtype.newbyteorder("="), count, overrides, assumed
    )
    transform = read_transform(header, assumed)
    stated_crs = read_crs(header, assumed) if overrides.crs is None else None
    crs = choose_crs(header.name, transform, stated_crs, overrides.crs, assumed)
    acquired = read_acquired(header, assumed)
    return EnviCube(
        name=binary.path.name,
        format=f"ENVI {binary.interleave.upper()}",
        grid=Grid(height, width, transform, crs),
        bands=bands,
        encoding=encoding,
        files=(header_path, binary.path),
        assumed=tuple(assumed),
        acquired=acquired,
        binary=binary,
        order=order,
        gains=gains,
    )


def _beside(path: Path, stem: str, suffixes: set[str]) -> list[Path]:
    """The files in `path`'s folder that have this stem, and one of these suffixes in any case."""
    return sorted(
        other
        for other in path.parent.iterdir()
        if other.name.startswith(stem)
        and other.name[len(stem) :].lower() in suffixes
        and other.is_file()
    )


def _header_of(binary: Path, assumed: list[str]) -> Path:
    stems = dict.fromkeys([binary.name, binary.stem])
    headers = [header for stem in stems for header in _beside(binary, stem, {".hdr"})]
    if not headers:
        names = " or ".join(f"{stem}.hdr" for stem in stems)
        raise InputError(f"{binary.name} has no ENVI header. Put {names} in the same folder.")
    if len(headers) > 1:
        assumed.append(
            f"The header is taken to be {headers[0].name}, not {headers[1].name}; "
            "name the header to choose."
        )
    return headers[0]


def _binary_of(header: Path) -> Path:
    binaries = _beside(header, header.stem, {"", *_BINARY_SUFFIXES})
    if not binaries:
        raise InputError(
            f"{header.name} has no binary beside it: there is no {header.stem}, bare or ending in "
            f"{listing(sorted(_BINARY_SUFFIXES), 20)}. Put it in the same folder, or name the "
            "binary itself if it ends otherwise."
        )
    if len(binaries) > 1:
        raise InputError(
            f"{header.name} could describe any of {listing(path.name for path in binaries)}. "
            "Name the binary instead of the header."
        )
    return binaries[0]


def _check_is_plain_cube(header: Header) -> None:
    kind = header.text("file type")
    if "library" in kind.lower():
        raise InputError(
            f"{header.name} is an ENVI spectral library: a table of spectra, not a cube. Name an "
            "image, or export the library as a CSV with a column for each wavelength."
        )
    if any(word in kind.lower() for word in ("tiff", "hdf", "meta", "jpeg", "nitf")):
        raise InputError(
            f"{header.name} has the file type {quoted(kind)}, not a plain binary. Convert the "
            "raster to ENVI Standard, or name the GeoTIFF itself if it is one."
        )
    for key in ("file compression", "major frame offsets", "minor frame offsets"):
        if header.numbers(key).any():
            raise InputError(
                f"{header.name} has '{key}' = {quoted(header.text(key))}, and only plain binaries "
                "can be read. Save the cube again without it."
            )


def _describe(header: Header, path: Path, assumed: list[str]) -> _Binary:
    shape = header.count("bands"), header.count("lines"), header.count("samples")
    check_size(header.name, *shape)
    if (code := header.count("data type")) not in _DATA_TYPES:
        raise header.wrong("data type", f"a type of real numbers: {listing(_DATA_TYPES, 20)}")
    if (big_endian := header.count("byte order", 0)) > 1:
        raise header.wrong("byte order", "0 (little-endian) or 1 (big-endian)")
    dtype = np.dtype((">" if big_endian else "<") + _DATA_TYPES[code])
    if not header.text("byte order") and dtype.itemsize > 1:
        assumed.append(
            "No byte order is stated, so little-endian is taken; "
            "'byte order = 1' in the header overrides that."
        )
    interleave = header.text("interleave").lower()
    if not interleave and (interleave := path.suffix[1:].lower()) in _INTERLEAVES:
        assumed.append(
            f"No interleave is stated, so {interleave.upper()} is taken from the binary's name; "
            "'interleave' in the header overrides that."
        )
    if interleave not in _INTERLEAVES:
        raise header.wrong("interleave", "bil, bip or bsq")
    return _Binary(path, dtype, shape, interleave, header.count("header offset", 0))


def _check_length(binary: _Binary, header_name: str, assumed: list[str]) -> None:
    with binary.path.open("rb") as file:
        found = file.seek(0, 2)
    bands, lines, samples = binary.shape
    data = math.prod(binary.shape) * binary.dtype.itemsize
    spare = found - binary.offset - data
    comparison = (
        f"{binary.path.name} is {found:,} bytes long, but {header_name} describes "
        f"{binary.offset + data:,} ({lines} lines, {samples} samples and {bands} bands of "
        f"{binary.dtype.name}, after an offset of {binary.offset})."
    )
    if spare < 0:
        raise InputError(
            f"{comparison} It is probably truncated: copy it again, or correct the header."
        )
    # A wrong size or type leaves at least one whole line, column or band over.
    if spare >= data // max(binary.shape):
        raise InputError(
            f"{comparison} Correct 'lines', 'samples', 'bands', 'data type' or 'header offset'."
        )
    if spare:
        assumed.append(
            f"The binary's last {spare:,} bytes are taken as padding; if the spare bytes come "
            f"first, set 'header offset = {binary.offset + spare}' in the header."
        )
