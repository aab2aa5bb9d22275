"""A small table of soil spectra, whose target is the depth of one absorption."""

import numpy as np
import pandas as pd

WAVELENGTHS = 440.0 + 20 * np.arange(24)
BANDS = [f"{wavelength:g}" for wavelength in WAVELENGTHS]
QUICK = {"method": "plsr", "preprocess": "raw", "set": {"n_components": 3}}
QUICK_OPTIONS = ("--method", "plsr", "--preprocess", "raw", "--set", "n_components=3")


def soils(rows=40, seed=0, **columns):
    generator = np.random.default_rng(seed)
    depth, brightness = generator.uniform(0, 1, (2, rows, 1))
    dip = 0.05 * depth * np.exp(-(((WAVELENGTHS - 520) / 50) ** 2))
    clean = 0.2 + 0.05 * brightness + 0.0003 * (WAVELENGTHS - 440) - dip
    table = pd.DataFrame(generator.normal(clean, 0.001), columns=BANDS)
    return table.assign(clay=10 + 20 * depth[:, 0] + generator.normal(0, 1, rows), **columns)


def times(table, factor):
    return table.assign(**{band: table[band] * factor for band in BANDS})
