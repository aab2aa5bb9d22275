"""Simulated reflectance of soil and leaves, for the demo and the benchmarks.

The shapes are plausible, not physical. Nothing learned from them holds for real ground.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def flight_wavelengths(bands: int = 150) -> Floats:
    return np.linspace(389, 1023, bands).round(2)


def soil_spectra(wavelength: Floats, metal: Floats, others: Floats) -> Floats:
    """(band, pixel) reflectance.

    `metal`, about 0 to 1, deepens the iron-oxide absorptions. `others` is (4, pixel), standard
    normal: brightness, organic matter, moisture, and oxides that carry no metal.
    """
    nm = wavelength[:, None]
    brightness, organic, moisture, oxides = others

    def dip(centre: float, width: float) -> Floats:
        return np.exp(-0.5 * ((nm - centre) / width) ** 2)

    base = 0.07 + 0.23 / (1 + np.exp(-(nm - 570) / 70)) + 6e-5 * (nm - 400)
    absorbance = (
        (0.04 + 0.16 * metal + 0.012 * oxides) * dip(485, 28)
        + (0.02 + 0.09 * metal - 0.008 * oxides) * dip(880, 65)
        + (0.02 + 0.008 * oxides) * dip(660, 30)
        + (0.03 + 0.012 * moisture) * dip(970, 25)
        + 0.06 * organic * np.exp(-(nm - 400) / 260)
    )
    return np.asarray(base * np.exp(0.1 * brightness - 0.04 * moisture - absorbance))


def leaf_spectrum(wavelength: Floats) -> Floats:
    green = 0.06 * np.exp(-0.5 * ((wavelength - 552) / 28) ** 2)
    red_edge = 0.44 / (1 + np.exp(-(wavelength - 718) / 12))
    water = 0.04 * np.exp(-0.5 * ((wavelength - 972) / 28) ** 2)
    return np.asarray(0.035 + green + red_edge - water)


def with_noise(spectra: Floats, wavelength: Floats, generator: np.random.Generator) -> Floats:
    """Add a sensor's noise, which grows toward the ends of its range."""
    edges = 1 + 2 * ((wavelength[:, None] - 700) / 320) ** 4
    return spectra + 0.0008 * edges * generator.standard_normal(spectra.shape, np.float32)


def sample_spectra(samples: int, bands: int, seed: int) -> tuple[Floats, Floats, Floats]:
    """Wavelengths, (band, sample) spectra of bare soil, and a target that they partly explain."""
    generator = np.random.default_rng(seed)
    wavelength, metal = flight_wavelengths(bands), generator.random(samples)
    spectra = soil_spectra(wavelength, metal, generator.standard_normal((4, samples)))
    target = metal + 0.25 * generator.standard_normal(samples)
    return wavelength, with_noise(spectra, wavelength, generator), target
