import numpy as np
import pytest
import spectral
from numpy.testing import assert_allclose, assert_array_equal

from soilcube.engine.resample import resampled_cube
from soilcube.errors import InputError
from soilcube.tiles.resampling import is_broader, regular_bands
from tests.cubes import arranged, source
from tests.rasters import random_values, read_all

FINE = np.arange(400.0, 1001, 2)
BROAD = np.arange(480.0, 921, 20)


def resample(spectrum, bands, target):
    cube = source(spectrum[:, None, None].astype("float32"), bands=bands)
    return read_all(resampled_cube(cube, target)).ravel()


def absorption(wavelength, fwhm):
    """A Gaussian dip 30 nm wide, through a Gaussian response. Widths add in squares."""
    width = np.hypot(30, fwhm)
    return 0.5 - 0.3 * 30 / width * 0.5 ** ((2 * (wavelength - 700) / width) ** 2)


def test_a_dip_is_seen_as_the_other_sensor_would_see_it():
    found = resample(absorption(FINE, 6), arranged(FINE, fwhm=6), arranged(BROAD, fwhm=25))
    assert_allclose(found, absorption(BROAD, 25), atol=5e-5)


def test_it_agrees_with_spectral_python():
    spectrum = 0.3 + 0.1 * np.sin(FINE / 60)
    theirs = spectral.BandResampler(FINE, BROAD, np.full(len(FINE), 2), np.full(len(BROAD), 20))
    # Theirs cuts the response off at half its height, so it smooths a little less.
    assert_allclose(
        resample(spectrum, arranged(FINE), arranged(BROAD)), theirs(spectrum), atol=1e-3
    )


def test_bands_of_a_like_width_are_interpolated():
    spectrum, between = np.random.default_rng(0).random(len(FINE)), FINE[:-1] + 0.7
    found = resample(spectrum, arranged(FINE), arranged(between))
    assert_allclose(found, np.interp(between, FINE, spectrum), atol=1e-6)


def test_nothing_is_made_up_in_a_gap_or_from_fill():
    values = random_values((len(FINE), 2, 2))
    values[:, 0, 0] = 0
    bands = arranged(FINE).without_ranges([(690, 730)])
    cube = resampled_cube(source(values, bands=bands), arranged([380, *BROAD]))
    assert cube.bands.wavelength[~cube.bands.good].tolist() == [380, 700, 720]
    found = read_all(cube)
    assert_array_equal(np.isfinite(found[:, 1, 1]), cube.bands.good)
    assert np.isnan(found[:, 0, 0]).all()
    assert np.isnan(cube.read(cube.grid.whole, np.array([0]))).all()


def test_only_averaged_bands_count_as_broader():
    fine = arranged(FINE, fwhm=6)
    made = resampled_cube(source(random_values((len(FINE), 1, 1)), bands=fine), arranged(BROAD))
    assert is_broader(made.bands, fine)
    assert not is_broader(arranged(BROAD, fwhm=6), fine)
    assert not is_broader(fine, arranged(FINE))


@pytest.mark.parametrize("step", [0.01, 0, -5, 400, np.nan])
def test_an_absurd_step_is_refused(step):
    with pytest.raises(InputError, match="400-1000 nm"):
        regular_bands(arranged(FINE), step)
