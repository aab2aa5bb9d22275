import numpy as np
import pytest

from soilcube.errors import InputError
from soilcube.tiles.band_metadata import Overrides, read_acquired, read_bands
from soilcube.tiles.envi_header import Header

NANOMETRES = {"wavelength": "454, 458, 462", "wavelength_units": "nm"}


def bands_of(fields, count=3, **overrides):
    assumed = []
    bands, _ = read_bands(Header("x.hdr", fields.items()), count, Overrides(**overrides), assumed)
    return bands, " ".join(assumed)


@pytest.mark.parametrize(
    ("values", "unit", "note"),
    [
        ("454, 458, 462", "Nanometer", ""),
        ("0.454, 0.458, 0.462", "MICROMETRES", ""),
        ("0.454, 0.458, 0.462", "\N{MICRO SIGN}m", ""),
        ("0.454, 0.458, 0.462", "\N{GREEK SMALL LETTER MU}m", ""),
        ("4540, 4580, 4620", "Angstroms", ""),
        ("4.54e-7, 4.58e-7, 4.62e-7", "Meters", ""),
        ("454, 458, 462", "", "as nanometres, since no unit"),
        ("0.454, 0.458, 0.462", "Unknown", "as micrometres"),
        ("454, 458, 462", "um", "as nanometres, since the stated unit 'um'"),
        ("0.454, 0.458, 0.462", "nm", "as micrometres, since the stated unit 'nm'"),
    ],
)
def test_wavelengths_come_out_in_clean_nanometres(values, unit, note):
    bands, assumed = bands_of({"wavelength": values, "wavelength_units": unit})
    assert bands.wavelength.tolist() == [454, 458, 462]
    assert note in assumed if note else not assumed


def test_wavenumbers_and_their_widths_are_converted():
    bands, _ = bands_of(
        {"wavelength": "4000, 5000, 8000", "fwhm": "8, 10, 16", "wavelength_unit": "Wavenumber"}
    )
    assert bands.wavelength.tolist() == [1250, 2000, 2500]
    assert bands.fwhm.tolist() == [2.5, 4, 5]


@pytest.mark.parametrize(
    "names",
    ["0.454 Micrometers, 0.458 Micrometers, 0.462 Micrometers", "b1 (454nm), b2 458 nm, 462.0 NM"],
)
def test_band_names_give_wavelengths(names):
    assert bands_of({"band_names": names})[0].wavelength.tolist() == [454, 458, 462]


def test_given_wavelengths_replace_the_source_and_keep_its_widths():
    fields = {"wavelength": ".4, .5, .6", "fwhm": ".005, .006, .007"}
    bands, assumed = bands_of(fields, wavelengths=(700, 600, 500))
    assert (bands.wavelength.tolist(), bands.fwhm.tolist()) == ([500, 600, 700], [7, 6, 5])
    assert not assumed
    assert len(bands_of({"wavelength": "n/a"}, wavelengths=(700, 600, 500))[0]) == 3


def test_bad_bands_come_from_the_source_and_the_user():
    bands, _ = bands_of(NANOMETRES | {"bbl": "0.0, 1.0, 1.0"}, bad_bands=((462, 900),))
    assert bands.good.tolist() == [False, True, False]


def test_a_band_at_zero_is_bad():
    bands, assumed = bands_of(NANOMETRES | {"wavelength": "0, 454, 458"})
    assert bands.good.tolist() == [False, True, True]
    assert "no positive wavelength" in assumed


def test_too_few_widths_are_ignored():
    bands, assumed = bands_of(NANOMETRES | {"fwhm": "5, 5"})
    assert np.isnan(bands.fwhm).all()
    assert "'fwhm'" in assumed


def test_a_detector_overlap_is_reported():
    _, assumed = bands_of(NANOMETRES | {"wavelength": "900,910,920,905,915,925"}, count=6)
    assert "2 between 905 and 915 nm" in assumed


@pytest.mark.parametrize(
    ("fields", "overrides", "message"),
    [
        ({"wavelength": ""}, {}, "x.hdr has no wavelengths for its 3 bands. Pass --wavelengths"),
        ({"wavelength": "400, 410"}, {}, "2 wavelengths for its 3 bands"),
        ({"wavelength": "1, 2, 3"}, {}, "band numbers"),
        ({"wavelength_units": "Index"}, {}, "band numbers"),
        ({"wavelength": "4e6, 5e6, 6e6"}, {}, "do not lie between"),
        ({"wavelength": "400, nan, 420"}, {}, "do not lie between"),
        ({"wavelength": "400, 400, 420"}, {}, "x.hdr: More than one band"),
        ({"bbl": "1, 1"}, {}, "'bbl' in x.hdr has 2 finite values for 3 bands"),
        ({}, {"bad_bands": ((400, 500),)}, "Every band of x.hdr"),
        ({}, {"wavelengths": (400, 500)}, "gives 2 values .* 3 bands"),
        ({}, {"wavelengths": (0.4, 0.5, 0.6)}, "in nanometres"),
    ],
)
def test_refusals(fields, overrides, message):
    with pytest.raises(InputError, match=message):
        bands_of(NANOMETRES | fields, **overrides)


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("2022-07-24T00:45:26+02:00", "2022-07-23T22:45:26Z", ""),
        ("20220724T104526Z", "2022-07-24T10:45:26Z", ""),
        ("2022-07-24", "2022-07-24T00:00:00Z", "UTC is taken"),
        ("07/08/2022", None, "'07/08/2022' is not ISO 8601"),
        ("", None, ""),
    ],
)
def test_acquisition_time(text, expected, note):
    assumed = []
    assert read_acquired(Header("x.hdr", [("acquisition time", text)]), assumed) == expected
    assert note in assumed[0] if note else not assumed
