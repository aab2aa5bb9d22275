"""Filters and continuum removal, as `Transform` plans them."""

import numpy as np
import pytest
from scipy.signal import savgol_filter
from spectral import remove_continuum

from soilcube.bands import Bands
from soilcube.kernels.decoding import Pixels
from soilcube.models.preprocessing import Preprocessing, Transform

NAMES = ["smooth", "derivative", "continuum"]


def transform(name, wavelength, spectra, *fit):
    return Transform(Preprocessing(name, *fit), Bands.arrange(wavelength)[0]).on_samples(spectra)


def uneven(bands, pixels):
    generator = np.random.default_rng(bands)
    wavelength = 400 + np.cumsum(generator.uniform(4, 6, bands))
    waves = np.sin(wavelength[:, None] / generator.uniform(20, 300, pixels))
    return wavelength, 0.4 + 0.2 * waves + generator.normal(0, 0.005, (bands, pixels))


@pytest.mark.parametrize(("window", "order"), [(11, 2), (3, 1), (7, 3), (15, 4), (31, 2)])
@pytest.mark.parametrize("pixels", [1, 32, 421])
def test_even_grids_equal_scipy(window, order, pixels):
    wavelength, spectra = 400 + 4.0 * np.arange(50), uneven(50, pixels)[1]
    for derivative, name in enumerate(["smooth", "derivative"]):
        expected = savgol_filter(spectra, window, order, derivative, 4.0, axis=0)
        found = transform(name, wavelength, spectra, window, order)
        np.testing.assert_allclose(found, expected, atol=1e-11)


@pytest.mark.parametrize("bands", [3, 8, 40])
def test_uneven_grids_equal_a_polynomial_fit_at_each_band(bands):
    wavelength, spectra = uneven(bands, 5)
    found = np.array([transform(name, wavelength, spectra) for name in ("smooth", "derivative")])
    for band in range(bands):
        start = max(min(band - 5, bands - 11), 0)
        near = slice(start, start + 11)
        fit = np.polynomial.polynomial.polyfit(
            wavelength[near] - wavelength[band], spectra[near], 2
        )
        np.testing.assert_allclose(found[:, band], fit[:2], atol=1e-12)


def test_nodata_spoils_just_the_windows_that_hold_it():
    wavelength, spectra = uneven(40, 3)
    expected = transform("smooth", wavelength, spectra)
    spectra[20, 1], expected[15:26, 1] = -9999, np.nan
    smooth = Transform(Preprocessing("smooth"), Bands.arrange(wavelength)[0])
    np.testing.assert_array_equal(smooth(Pixels(spectra, nodata=-9999.0)), expected)


@pytest.mark.parametrize("bands", [2, 3, 63, 64, 65, 128, 425])
def test_continuum_equals_spectral_python(bands):
    wavelength, spectra = uneven(bands, 150)
    spectra[:, :50] = spectra[:, :50].round(2)
    expected = remove_continuum(spectra.T.copy(), wavelength).T
    np.testing.assert_allclose(transform("continuum", wavelength, spectra), expected, atol=1e-12)


def test_continuum_leaves_nodata_out_and_keeps_zero_and_negative_values():
    wavelength, spectra = uneven(70, 40)
    chance = np.random.default_rng(0).random(spectra.shape)
    spectra[5:-5][chance[5:-5] > 0.9] = 0
    spectra[5:-5][chance[5:-5] > 0.95] = -0.02
    spectra[chance < 0.15] = np.nan
    expected = np.full(spectra.shape, np.nan)
    for pixel, known in enumerate(np.isfinite(spectra).T):
        expected[known, pixel] = remove_continuum(spectra[known, pixel], wavelength[known])
    np.testing.assert_allclose(transform("continuum", wavelength, spectra), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("spectrum", "expected"),
    [
        ([-1, -3, -1], [1, np.nan, 1]),
        ([0, -1, 0], [1, np.nan, 1]),
        ([0, 0.25, 1], [1, 0.5, 1]),
        ([0.3, 0.3, 0.3], [1, 1, 1]),
        ([np.nan, 0.3, np.nan], [np.nan, 1, np.nan]),
        ([np.nan] * 3, [np.nan] * 3),
    ],
)
def test_degenerate_hulls(spectrum, expected):
    found = transform("continuum", [400, 410, 420], np.array(spectrum, float)[:, None])
    np.testing.assert_allclose(found[:, 0], expected)


def broken_bands():
    """A bad band, a gap and a second detector that overlaps the first, with the runs they leave."""
    wavelength = np.r_[400:600:5, 700:800:5, 782:900:5].astype(float)
    bands = Bands.arrange(wavelength, good=wavelength != 500)[0]
    runs = (np.r_[400:500:5], np.r_[505:600:5], np.r_[700:800:5], np.r_[797:900:5])
    return bands, [np.flatnonzero(np.isin(bands.wavelength, run)) for run in runs]


@pytest.mark.parametrize("name", NAMES)
def test_nothing_reaches_across_a_bad_band_a_gap_or_a_join(name):
    bands, runs = broken_bands()
    spectra = uneven(len(bands), 20)[1]
    expected = np.full(spectra.shape, np.nan)
    for run in runs:
        expected[run] = transform(name, bands.wavelength[run], spectra[run])
    found = Transform(Preprocessing(name), bands).on_samples(spectra)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", ["raw", *NAMES])
def test_some_bands_of_some_pixels_have_the_bits_of_the_whole(name):
    bands, generator = broken_bands()[0], np.random.default_rng(0)
    spectra = uneven(len(bands), 450)[1]
    whole = Transform(Preprocessing(name), bands).on_samples(spectra)
    for count, span in ((1, range(7, 8)), (4, range(3, 230)), (30, range(190, 450))):
        wanted = np.sort(generator.choice(np.flatnonzero(bands.good), count, replace=False))
        plan, out = Preprocessing(name).plan(bands, wanted), np.full((count, len(span) + 40), 7.0)
        plan.apply(Pixels(spectra), plan.inputs, span, out)
        assert np.array_equal(out[:, : len(span)], whole[wanted][:, span])
        assert (out[:, len(span) :] == 7).all()
