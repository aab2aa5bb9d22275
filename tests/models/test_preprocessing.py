import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter
from scipy.stats import zscore

from soilcube.bands import Bands
from soilcube.errors import InputError
from soilcube.models.features import band_features, features_of
from soilcube.models.preprocessing import Preprocessing, Transform
from soilcube.models.selection.noise import without_noisy
from tests import soils

BANDS = Bands.arrange(soils.WAVELENGTHS)[0]
STEPS = {
    "absorbance": lambda x: -np.log10(x),
    "snv": lambda x: zscore(x, ddof=1, nan_policy="omit"),
    "smooth": lambda x: savgol_filter(x, 11, 2, axis=0),
    "derivative": lambda x: savgol_filter(x, 11, 2, 1, 20.0, axis=0),
}


def spectra_of(count):
    return np.random.default_rng(0).uniform(0.01, 0.9, (len(BANDS), count))


def transformed(name, spectra, bands=BANDS):
    return Transform(Preprocessing(name), bands).on_samples(spectra)


@pytest.mark.parametrize(
    "name",
    ["absorbance", "snv", "absorbance+derivative", "smooth+snv", "absorbance+snv+derivative"],
)
def test_steps_and_chains_match_scipy(name):
    expected = spectra = spectra_of(2100)  # More than passes between two steps at once.
    for step in name.split("+"):
        expected = STEPS[step](expected)
    assert_allclose(transformed(name, spectra), expected, rtol=1e-9, atol=1e-12)


def test_absorbance_is_exact_over_every_magnitude_and_undefined_from_zero_down():
    spectra = np.geomspace(1e-300, 1e300, 240).reshape(24, 10)
    spectra[0, :3] = 0, -0.1, np.nan
    expected = -np.log10(np.where(spectra > 0, spectra, np.nan))
    assert_allclose(transformed("absorbance", spectra), expected, rtol=1e-14)


def test_snv_passes_over_bad_bands_and_nodata_and_has_no_value_for_a_flat_spectrum():
    spectra, bad = spectra_of(4), np.arange(24) == 5
    spectra[5], spectra[9, 1], spectra[:, 3] = 99, np.nan, 0.3
    found = transformed("snv", spectra, BANDS.without(bad))
    assert_allclose(found[~bad, :3], STEPS["snv"](spectra[~bad, :3]))
    assert np.isnan(found[:, 3]).all()


def test_a_few_features_are_those_of_the_whole_spectrum():
    spectra, chain = spectra_of(9), Preprocessing("snv+derivative")
    found = features_of(band_features(chain, BANDS)[2::9], BANDS, spectra)
    assert_array_equal(found, transformed(chain.name, spectra)[2::9].astype(np.float32))


def test_an_unknown_step_is_refused():
    with pytest.raises(InputError, match=r"snv\+slope.*Choose from"):
        Preprocessing("snv+slope")


def test_only_noisy_bands_and_their_neighbours_are_flagged():
    spectra = soils.soils()[soils.BANDS].to_numpy().T.copy()
    assert without_noisy(BANDS, spectra).good.all()
    spectra[12:14] += np.random.default_rng(0).normal(0, 1, (2, 40))
    assert np.flatnonzero(~without_noisy(BANDS, spectra).good).tolist() == [11, 12, 13, 14]
