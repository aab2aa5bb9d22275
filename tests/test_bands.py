import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from soilcube.bands import Bands
from soilcube.errors import InputError

OVERLAPPING = [880, 890, 900, 910, 920, 905, 915, 925, 935, 945]


def arranged(wavelengths, **options):
    return Bands.arrange(wavelengths, **options)[0]


def runs(bands):
    return [bands.wavelength[run].tolist() for run in bands.runs()]


def test_descending_bands_are_sorted_with_their_flags_and_widths():
    bands, order = Bands.arrange([430, 420, 410, 400], [False, True, True, True], [4, 3, 2, 1])
    assert order.tolist() == [3, 2, 1, 0]
    assert bands.good.tolist() == [True, True, True, False]
    assert bands.fwhm.tolist() == [1, 2, 3, 4]
    assert bands.span() == "4 bands, 400-430 nm"


@pytest.mark.parametrize("step", [1, -1])
def test_overlapping_detectors_make_two_runs_without_a_sawtooth(step):
    bands = arranged(OVERLAPPING[::step])
    assert bands.wavelength[~bands.good].tolist() == [905, 915]
    assert runs(bands) == [[880, 890, 900, 910, 920], [925, 935, 945]]


def test_a_source_that_settles_the_overlap_itself_is_followed():
    bands = arranged(OVERLAPPING, good=~np.isin(OVERLAPPING, [910, 920]))
    assert runs(bands) == [[880, 890, 900], [905, 915, 925, 935, 945]]


def test_wavelengths_sorted_as_text_are_one_detector():
    wavelengths = np.arange(950, 1060, 10)
    assert runs(arranged(sorted(wavelengths, key=str))) == [wavelengths.tolist()]


def test_a_repeated_wavelength_is_refused():
    with pytest.raises(InputError, match="wavelength 410 nm"):
        arranged([400, 410, 410, 420])


def test_one_missing_band_is_a_gap():
    assert runs(arranged([400, 410, 420, 440, 450, 460])) == [[400, 410, 420], [440, 450, 460]]


@pytest.mark.parametrize(
    "wavelengths",
    [
        np.round(400 + 1.2 * np.arange(60)),
        np.r_[400.5 + 3 * np.arange(30), 497.5 + 10 * np.arange(30)],
        1e7 / np.arange(4000, 10_000, 50),
        [550],
    ],
    ids=["rounded", "change of step", "even in wavenumber", "one band"],
)
def test_uneven_steps_are_not_gaps(wavelengths):
    assert len(arranged(wavelengths).runs()) == 1


def test_dropping_bad_bands_keeps_the_breaks():
    bands = arranged([400, 410, 420, 430, 440]).without(np.arange(5) == 2)
    assert runs(bands) == runs(bands.only_good()) == [[400, 410], [430, 440]]
    assert len(bands.only_good()) == 4


def test_locate_finds_only_good_bands_within_the_tolerance():
    bands = arranged([400, 410, 420], good=[True, False, True])
    assert bands.locate(np.array([400.4, 410, 419.6, 421]), 0.5).tolist() == [0, -1, 2, -1]
    assert bands.without(bands.good).locate(np.array([400.0]), 1).tolist() == [-1]


def test_tolerance_is_a_quarter_of_the_nearest_step_up_to_one_nanometre():
    assert arranged([400, 402, 420]).tolerance().tolist() == [0.5, 0.5, 1]


def test_json_round_trip_keeps_unknown_widths():
    bands = arranged(OVERLAPPING, fwhm=[np.nan, *range(1, 10)])
    restored = Bands.from_json(json.loads(json.dumps(bands.to_json(), allow_nan=False)))
    for field in ("wavelength", "good", "fwhm", "segment"):
        assert_array_equal(getattr(restored, field), getattr(bands, field), strict=True)


@given(st.lists(st.integers(400, 2500), min_size=1, max_size=30, unique=True))
def test_any_order_is_sorted_and_each_good_band_is_in_one_run(wavelengths):
    bands, order = Bands.arrange(wavelengths)
    assert np.take(wavelengths, order).tolist() == bands.wavelength.tolist() == sorted(wavelengths)
    assert_array_equal(np.concatenate(bands.runs()), np.flatnonzero(bands.good))
