"""The three-band search on real spectra, and its memory: `python benchmarks/search_real.py`.

SOILCUBE_TEST_DATA names the folder of public test data.
"""

import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

import soilcube
from soilcube.engine.bench import searching
from soilcube.engine.runner import Runner
from soilcube.engine.samples import complete_spectra, usable_rows
from soilcube.engine.simulation import sample_spectra
from soilcube.engine.tables import load_spectra

DATA = Path(os.environ.get("SOILCUBE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
# File, target, and the most bands to search. They are taken evenly from the whole spectrum.
TABLES = [
    ("grit/uas_joined.csv", "smc_pct", 150),
    ("limesoda/SP.231.csv", "SOM_target", 100),
    ("karly/soilmoisture_dataset.csv", "soil_moisture", 70),
    ("nirsoil/nirsoil.csv", "Ciso", 70),
]
MEMORY_BANDS = 425


def by_rankdata(values, ranks):
    """With average ranks, as soilcube has them."""
    centred = rankdata(values, axis=1) - (len(ranks) + 1) / 2
    return centred @ ranks / np.linalg.norm(centred, axis=1)


def searches(file, target, most_bands):
    table = load_spectra(DATA / "spectra" / file)
    rows, values = usable_rows(table, target, fewest=4)
    bands, spectra = complete_spectra(table, rows)
    for case, preprocess, given in (
        ("raw", "raw", spectra),
        ("derivative", "derivative", spectra),
        ("12-bit", "raw", searching.quantised(spectra, 12)),
    ):
        search = searching.triple_search(bands.wavelength, given, values, preprocess)
        count = len(search.spaces[0].wavelength)
        chosen = np.linspace(0, count - 1, min(count, most_bands)).round().astype(int)
        yield case, replace(search, spaces=[search.spaces[0].only(chosen)])


def print_speeds():
    print(f"{'one thread':22}{'samples':>8}{'bands':>7}{'M/s':>8}{'NumPy':>9}{'rankdata':>10}")
    for file, target, most_bands in TABLES:
        for case, search in searches(file, target, most_bands):
            numpy = searching.measure(case, search, Runner(1))
            scipy = searching.measure(case, search, Runner(1), ("SciPy rankdata", by_rankdata))
            bands, samples = search.spaces[0].spectra.shape
            print(
                f"{Path(file).parent.name + ', ' + case:22}{samples:8}{bands:7}"
                f"{numpy.rate / 1e6:8.2f}{numpy.ratio:8.1f}x{scipy.ratio:9.1f}x",
                flush=True,
            )


def peak_megabytes(bands):
    """Of a whole process that searches all twelve indices, with permutations, on every core."""
    wavelength, spectra, target = sample_spectra(63, bands, seed=0)
    table = pd.DataFrame(spectra.T, columns=wavelength.astype(str)).assign(metal=target)
    soilcube.search(table, target="metal", preprocess="derivative")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main():
    if not (DATA / "spectra").is_dir():
        sys.exit(f"{DATA} has no spectra. Set SOILCUBE_TEST_DATA to the public test data.")
    # This comes first, since a child process inherits its parent's peak.
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        peak = fresh.submit(peak_megabytes, MEMORY_BANDS).result()
    print(f"Peak memory, {MEMORY_BANDS} bands, 63 samples, 199 permutations: {peak:.0f} MB\n")
    with threadpool_limits(1):
        print_speeds()


if __name__ == "__main__":
    main()
