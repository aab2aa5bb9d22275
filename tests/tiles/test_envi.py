import math
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import spectral.io.envi
from numpy.testing import assert_array_equal
from pyproj import CRS

from soilcube.errors import InputError
from soilcube.tiles import envi, envi_binary
from soilcube.tiles.band_metadata import Overrides
from soilcube.tiles.grid import Window
from tests.rasters import (
    ENVI_TYPES,
    notes,
    random_values,
    read_all,
    write_envi,
    write_geotiff,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
    pytest.mark.filterwarnings("ignore:Parameters with non-lowercase names"),
]
VALUES = random_values()


def opened(path):
    return envi.open_envi(path, Overrides())


@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
@pytest.mark.parametrize("byte_order", "<>")
def test_every_layout_and_type_matches_gdal(tmp_path, interleave, byte_order):
    path = tmp_path / "x.img"
    for kind in ENVI_TYPES:
        values = VALUES.astype(byte_order + kind)
        cube = opened(write_envi(path, values, interleave=interleave, offset=13, map_info=None))
        stored = read_all(cube)
        with rasterio.open(path) as reference:
            assert_array_equal(stored, reference.read(), strict=True)
        assert_array_equal(stored, VALUES)
        assert stored.flags.c_contiguous
        assert (cube.encoding.dtype, cube.format) == (stored.dtype, f"ENVI {interleave.upper()}")


@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
@pytest.mark.parametrize("cached_bytes", [50, 1000])
def test_windows_of_descending_bands_in_any_blocks(tmp_path, monkeypatch, interleave, cached_bytes):
    monkeypatch.setattr(envi_binary, "_MOST_BYTES_MAPPED", 3000)
    monkeypatch.setattr(envi_binary, "_CACHED_BYTES", cached_bytes)
    values = random_values((6, 40, 37))
    header = write_envi(tmp_path / "x.img", values, range(900, 300, -100), interleave=interleave)
    cube = pickle.loads(pickle.dumps(opened(header)))
    bands = np.array([0, 2, 3])
    for window in (Window(11, 3, 29, 34), Window(39, 36, 1, 1), Window(5, 8, 20, 2)):
        assert_array_equal(cube.read(window, bands), values[::-1][bands, *window.slices])
    assert cube.read(cube.grid.whole, bands[:0]).shape == (0, 40, 37)


@pytest.mark.parametrize("interleave", ["bil", "bsq"])
def test_tiles_of_a_wide_file_share_a_mapping_until_it_changes(tmp_path, interleave):
    values, bands = random_values((3, 70, 1100)), np.array([0, 2])
    cube = opened(write_envi(tmp_path / "x.img", values, interleave=interleave))
    envi_binary._last_lines.cache_clear()
    for window in (Window(0, 0, 64, 64), Window(0, 1024, 64, 76), Window(64, 64, 6, 256)):
        assert_array_equal(cube.read(window, bands), values[bands, *window.slices])
    assert envi_binary._last_lines.cache_info().hits == 1
    (tmp_path / "x.img").unlink()
    write_envi(tmp_path / "x.img", values[::-1], interleave=interleave)
    assert_array_equal(cube.read(window, bands), values[::-1][bands, *window.slices])


def test_bip_pixels_of_a_power_of_two_bytes(tmp_path):
    values = random_values((256, 3, 4), ">i2")
    assert_array_equal(
        read_all(opened(write_envi(tmp_path / "x", values, interleave="bip"))), values
    )


def test_gains_that_differ_by_band_are_applied(tmp_path):
    fields = {"data_gain_values": [2, 0.5], "data_offset_values": [0, 1], "data_ignore_value": 9}
    values = np.array([[[1, 9]], [[9, 4]]], "int16")
    cube = opened(write_envi(tmp_path / "x.img", values, [500, 400], **fields))
    assert_array_equal(read_all(cube), np.float32([[[np.nan, 3]], [[2, np.nan]]]), strict=True)
    assert (cube.encoding.dtype, cube.encoding.scale, cube.encoding.nodata) == ("float32", 1, None)


@pytest.mark.parametrize(
    ("binary", "header"),
    [
        ("x.cue", "x.hdr"),
        ("x", "x.hdr"),
        ("x.bil", "x.bil.hdr"),
        ("X.IMG", "X.HDR"),
        ("a [1].v2.raw", "a [1].v2.hdr"),
    ],
)
def test_either_file_may_be_named(tmp_path, monkeypatch, binary, header):
    write_envi(tmp_path / binary, VALUES).rename(tmp_path / header)
    (tmp_path / header).with_suffix(".png").touch()
    monkeypatch.chdir(tmp_path)
    for name in (binary, header):
        assert opened(Path(name)).files == (tmp_path / header, tmp_path / binary)


def test_ambiguous_pairs_are_reported(tmp_path):
    write_envi(tmp_path / "x.img", VALUES)
    header = write_envi(tmp_path / "x.bil", VALUES)
    with pytest.raises(InputError, match=r"any of x\.bil, x\.img\. Name the binary"):
        opened(header)
    shutil.copy(header, tmp_path / "x.bil.hdr")
    assert "x.bil.hdr, not x.hdr" in notes(opened(tmp_path / "x.bil"))


@pytest.mark.parametrize(
    ("removed", "named", "message"),
    [
        ("x.img", "x.hdr", "x.hdr has no binary"),
        ("x.hdr", "x.img", "Put x.img.hdr or x.hdr"),
        ("x.img", "x.img", "x.img cannot be read"),
    ],
)
def test_a_missing_file_is_named(tmp_path, removed, named, message):
    write_envi(tmp_path / "x.img", VALUES)
    (tmp_path / removed).unlink()
    with pytest.raises(InputError, match=message):
        opened(tmp_path / named)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"lines": 6}, "420 bytes long, but x.hdr describes 504 .* truncated"),
        ({"samples": 6}, "420 bytes long, but x.hdr describes 360 .* Correct"),
        ({"data_type": 1}, "describes 210 .*'data type'"),
        ({"lines": 10**12}, "1,000,000,000,000 lines.* 1 to 1,000,000 lines"),
        ({"bands": 0}, "0 bands"),
        ({"data_type": 6}, "is '6'.*real numbers"),
        ({"byte_order": 2}, "'byte order'"),
        ({"file_type": "ENVI Spectral Library"}, "spectral library"),
        ({"file_type": "TIFF"}, "not a plain binary"),
        ({"file_compression": 1}, "'file compression'"),
    ],
)
def test_a_header_that_does_not_describe_the_binary_is_refused(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        opened(write_envi(tmp_path / "x.img", VALUES, **fields))


def test_guesses_about_the_layout_are_reported(tmp_path):
    header = write_envi(tmp_path / "x.bil", VALUES, byte_order=None, offset=8, header_offset=None)
    header.write_text(header.read_text().replace("interleave = bil", ""))
    assumed = notes(opened(header))
    assert "little-endian is taken" in assumed
    assert "BIL is taken" in assumed
    assert "'header offset = 8'" in assumed


def test_an_interleave_that_nothing_tells_is_refused(tmp_path):
    header = write_envi(tmp_path / "x.img", VALUES)
    header.write_text(header.read_text().replace("interleave = bil", ""))
    with pytest.raises(InputError, match=r"no 'interleave'.*bil, bip or bsq"):
        opened(header)


def test_a_binary_cut_after_opening_is_refused(tmp_path):
    cube = opened(write_envi(tmp_path / "x.img", VALUES))
    (tmp_path / "x.img").write_bytes(b"12")
    with pytest.raises(InputError, match="cut short"):
        read_all(cube)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig"])
def test_headers_saved_on_windows(tmp_path, encoding):
    fields = {"wavelength_units": "\N{MICRO SIGN}m", "description": "{Gelände, 5°}"}
    header = write_envi(tmp_path / "x.img", VALUES[:2], [0.454, 0.458], **fields)
    header.write_text(header.read_text("utf-8"), encoding, newline="\r\n")
    cube = opened(header)
    assert (cube.bands.wavelength.tolist(), cube.assumed) == ([454, 458], ())


def test_a_cube_that_gdal_wrote(tmp_path):
    names = [f"band {band} ({band + 400}.5 Nanometers)" for band in range(6)]
    source = write_geotiff(tmp_path / "a.tif", VALUES, (), descriptions=names, nodata=7, scale=0.5)
    rasterio.shutil.copy(source, tmp_path / "x.img", driver="ENVI")
    cube = opened(tmp_path / "x.img")
    assert_array_equal(read_all(cube), VALUES)
    assert_array_equal(cube.bands.wavelength, np.arange(6) + 400.5)
    assert (cube.encoding.scale, cube.encoding.nodata, cube.assumed) == (0.5, 7, ())


@pytest.mark.parametrize(
    ("pattern", "good", "code"),
    [
        ("aviris_classic_pycoal/*.hdr", 220, 32617),
        ("avirisng_pycoal/ang2014*.hdr", 373, 32613),
        ("avirisng_pycoal/ang2015*.hdr", 373, 32612),
        ("cubert_uhd285/*.hdr", 138, None),
        ("emit/*.hdr", 244, None),
        ("plantcv/dark*.hdr", 978, None),
        ("plantcv/corn*.hdr", 580, None),
        ("resonon_pika/*.bip.hdr", 240, 32615),
        ("resonon_pika/*.spec.hdr", 240, None),
    ],
)
def test_real_cubes_match_gdal_and_spectral_python(real_data, pattern, good, code):
    headers = list((real_data / "cubes").glob(pattern))
    assert headers
    for header in headers:
        cube = opened(header)
        centres = np.array(spectral.io.envi.read_envi_header(header)["wavelength"], float)
        nanometres = np.sort(centres) * (1000 if centres.max() < 3 else 1)
        assert cube.bands.wavelength == pytest.approx(nanometres, abs=1e-8)
        assert cube.bands.good.sum() == good
        assert (cube.grid.crs and CRS(cube.grid.crs).to_epsg()) == code
        with rasterio.open(cube.files[1]) as reference:
            assert_array_equal(read_all(cube), reference.read()[np.argsort(centres)], strict=True)
            assert cube.grid.transform.almost_equals(reference.transform, 1e-8)


@pytest.mark.parametrize(
    ("name", "span", "scale", "nodata"),
    [
        ("ang20160928t135411_rfl_v1nx_nonortho", "425 bands, 376.44-2500.12 nm", 1, None),
        ("cubert_Auto017_highres", "139 bands, 0-998 nm", 1, None),
        ("cup95_eff_fixed", "50 bands, 1990.8-2479 nm", 0.001, None),
        ("cup95_eff_fixed_offset_1k", "50 bands, 1990.8-2479 nm", 1, 709),
        ("cup95_rotated_sample_header_2", "50 bands, 1990.8-2479 nm", 1, -9999),
        ("enmap_berlin", "177 bands, 460-2409 nm", 0.0001, -99),
        ("hylite_image", "450 bands, 378.19-2503.73 nm", 1, None),
        ("resonon_gain.spec", "2048 bands, 339.708-1024.49 nm", 1, None),
    ],
)
def test_real_headers_with_sparse_binaries(real_data, tmp_path, name, span, scale, nodata):
    header = tmp_path / f"{name}.hdr"
    header.symlink_to(real_data / "cubes" / "headers" / header.name)
    layout = spectral.io.envi.gen_params(
        {"byte order": 0} | spectral.io.envi.read_envi_header(header)
    )
    last = np.array(77, layout.dtype)
    with (tmp_path / name).open("wb") as file:
        count = math.prod([layout.nbands, layout.nrows, layout.ncols])
        file.seek(layout.offset + (count - 1) * last.itemsize)
        file.write(last.tobytes())
    cube = opened(header)
    assert (cube.bands.span(), cube.encoding.scale, cube.encoding.nodata) == (span, scale, nodata)
    corner = cube.read(Window(layout.nrows - 1, layout.ncols - 1, 1, 1), np.arange(layout.nbands))
    assert corner[-2:].ravel().tolist() == [0, 77]
    with rasterio.open(tmp_path / name) as reference:
        assert cube.grid.transform.almost_equals(reference.transform, 1e-8)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("envi_speclib_berlin/library_berlin.hdr", "spectral library"),
        ("envi_speclib_berlin/library_berlin.sli", "spectral library"),
        ("headers/esri_style_arcgis.hdr", "ESRI header"),
    ],
)
def test_real_files_that_are_not_envi_cubes(real_data, name, message):
    with pytest.raises(InputError, match=message):
        opened(real_data / "cubes" / name)
