"""The three-band Spearman search, beside NumPy."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.bands import Bands
from soilcube.engine.bench.timing import Measurement, best_seconds
from soilcube.engine.runner import Runner
from soilcube.engine.simulation import sample_spectra
from soilcube.kernels.formulas import Expression, Formula
from soilcube.models.preprocessing import Preprocessing
from soilcube.models.search.exhaustive import Search, Space, target_scores
from soilcube.models.search.indices import INDICES

_TRIPLES = [index for index in INDICES.values() if index.formula.arity == 3]
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_PEER_VALUES = 1_500_000
_VALUES_IN_A_BLOCK = 32_000
_SEED = 2027


def numpy_peer(formula: Formula, spectra: NDArray[np.float64], ranks: NDArray[np.float64]) -> int:
    """Rank blocks of candidates with `argsort`, ignoring ties. Returns how many it took.

    It takes a sample of the band pairs, since its cost is the same for each.
    """
    bands, samples = spectra.shape
    positions = np.arange(samples) - (samples - 1) / 2
    pairs = max(1, _VALUES_IN_A_BLOCK // spectra.size)
    generator = np.random.default_rng(0)
    done, best = 0, 0.0
    while done * samples < _PEER_VALUES:
        first, second = spectra[generator.integers(bands, size=(2, pairs, 1))]
        operands = dict(zip(formula.roles, (spectra, first, second), strict=True))
        with np.errstate(all="ignore"):
            values = _on_arrays(formula.expression, operands).reshape(-1, samples)
        best = max(best, np.abs(ranks.take(values.argsort(axis=1)) @ positions).max())
        done += len(values)
    return done


def _on_arrays(node: Expression, operands: dict[int, Any]) -> Any:
    if isinstance(node, tuple):
        return _OPERATORS[node[0]](_on_arrays(node[1], operands), _on_arrays(node[2], operands))
    return operands[node] if isinstance(node, int) else node


def measure(case: str, search: Search, runner: Runner) -> Measurement:
    """Time a whole search of one space, and the peer on each of its formulas."""
    spectra, ranks = search.spaces[0].spectra, target_scores(search.targets, True)[0]
    peers = [partial(numpy_peer, index.formula, spectra, ranks) for index in search.indices]
    ours, *theirs = best_seconds(partial(search.run, runner), *peers)
    peer_seconds = sum(
        seconds / peer() * index.formula.candidates(len(spectra))
        for seconds, peer, index in zip(theirs, peers, search.indices, strict=True)
    )
    rate, peer_rate = search.candidates / ours, search.candidates / peer_seconds
    return Measurement("search", case, "candidates/s", rate, "NumPy argsort", peer_rate)


def triple_search(
    wavelength: NDArray[np.float64],
    spectra: NDArray[np.float64],
    target: NDArray[np.float64],
    preprocess: str = "raw",
) -> Search:
    space = Space.of(Preprocessing(preprocess), Bands.arrange(wavelength)[0], spectra)
    return Search([space], _TRIPLES, target[None], top=5)


def _simulated(samples: int, bands: int, preprocess: str = "raw", bits: int = 0) -> Search:
    wavelength, spectra, target = sample_spectra(samples, bands, _SEED)
    if bits:
        spectra = np.round(spectra * (2**bits - 1)) / (2**bits - 1)
    return triple_search(wavelength, spectra, target, preprocess)


def cases(cores: int) -> Iterator[Callable[[], Measurement]]:
    one = Runner(1)

    def series(axis: str, position: int, case: str, search: Search, runner: Runner) -> Measurement:
        return replace(measure(case, search, runner), axis=axis, position=position)

    for samples in (30, 63, 125, 250, 679, 1000):
        bands = 150 if samples < 250 else 80
        case = f"{samples} samples, {bands} bands"
        yield partial(series, "samples", samples, case, _simulated(samples, bands), one)
    for bands in (42, 100, 250):
        yield partial(
            series, "bands", bands, f"63 samples, {bands} bands", _simulated(63, bands), one
        )
    for workers in sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)}):
        search = _simulated(63, min(round(200 * max(workers / 2, 1) ** (1 / 3)), 500))
        yield partial(
            series, "workers", workers, f"63 samples, {workers} workers", search, Runner(workers)
        )
    yield partial(measure, "63 samples, 12-bit", _simulated(63, 150, bits=12), one)
    yield partial(measure, "63 samples, derivative", _simulated(63, 150, "derivative"), one)
    yield partial(measure, "1000 samples, 12-bit", _simulated(1000, 80, bits=12), one)
    yield partial(measure, "1000 samples, derivative", _simulated(1000, 80, "derivative"), one)
    shuffled = replace(_simulated(63, 100), permutations=199)
    yield partial(measure, "63 samples, 199 permutations (peer: none)", shuffled, one)
