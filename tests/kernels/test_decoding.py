import numpy as np

from soilcube.kernels.decoding import Pixels, blank_pixels, decode


def test_scale_and_offset_apply_to_all_but_nodata():
    stored = np.array([[-9999, 0, 2], [np.nan, np.inf, -4]])
    expected = [[np.nan, 1, 2], [np.nan, np.nan, -1]]
    np.testing.assert_array_equal(decode(Pixels(stored, 0.5, 1.0, -9999.0)), expected)


def test_blank_pixels_are_nodata_or_flat_fill():
    spectra = [[9, 9, 9], [0, 0, 0], [-1, -1, -1], [1, 1, 1], [0, 0, 1], [-1, -2, -1], [9, 9, 1]]
    pixels = Pixels(np.tile(np.array(spectra, float).T, 100).copy(), nodata=9.0)
    assert blank_pixels(pixels, reflectance=True).tolist() == [1, 1, 1, 0, 0, 0, 0] * 100
    assert blank_pixels(pixels, reflectance=False).tolist() == [1, 0, 0, 0, 0, 0, 0] * 100
