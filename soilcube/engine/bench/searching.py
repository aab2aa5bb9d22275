"""The three-band Spearman search, beside NumPy."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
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
_PEER_VALUES = 1_000_000
_VALUES_IN_A_BLOCK = 32_000
_SEED = 2027
_WARM_UP_BANDS = 8

Floats = NDArray[np.float64]
Correlator = Callable[[Floats, Floats], Floats]
"""From (candidate, sample) values and a target's centred ranks, to r times any constant."""


def by_argsort(values: Floats, ranks: Floats) -> Floats:
    """The fastest way with NumPy. It ignores ties."""
    positions = np.arange(len(ranks)) - (len(ranks) - 1) / 2
    return ranks.take(values.argsort(axis=1)) @ positions


def _peer_blocks(spectra: Floats) -> NDArray[np.int64]:
    """(block, 2, pair, 1) bands: a sample of the pairs, since a peer's cost is alike for each."""
    pairs = max(1, _VALUES_IN_A_BLOCK // spectra.size)
    blocks = -(-_PEER_VALUES // (pairs * spectra.size))
    return np.random.default_rng(0).integers(len(spectra), size=(blocks, 2, pairs, 1))


def peer_search(
    correlator: Correlator,
    formula: Formula,
    spectra: Floats,
    ranks: Floats,
    blocks: NDArray[np.int64],
) -> float:
    """The best score of any band with the pairs in `blocks`."""
    best = 0.0
    with np.errstate(all="ignore"):
        for block in blocks:
            operands = dict(zip(formula.roles, (spectra, *spectra[block]), strict=True))
            values = _on_arrays(formula.expression, operands).reshape(-1, len(ranks))
            best = max(best, np.abs(correlator(values, ranks)).max())
    return best


def _on_arrays(node: Expression, operands: dict[int, Any]) -> Any:
    if isinstance(node, tuple):
        return _OPERATORS[node[0]](_on_arrays(node[1], operands), _on_arrays(node[2], operands))
    return operands[node] if isinstance(node, int) else node


def measure(
    case: str,
    search: Search,
    runner: Runner,
    peer: tuple[str, Correlator] = ("NumPy argsort", by_argsort),
) -> Measurement:
    """Time a whole search of one space, and the peer on each of its formulas."""
    space, ranks = search.spaces[0], target_scores(search.targets, True)[0]
    replace(search, spaces=[space.only(slice(_WARM_UP_BANDS))]).run(runner)
    bands, blocks = len(space.spectra), _peer_blocks(space.spectra)
    formulas = [index.formula for index in search.indices]
    peers = [partial(peer_search, peer[1], f, space.spectra, ranks, blocks) for f in formulas]
    ours, *theirs = best_seconds(partial(search.run, runner), *peers)
    sampled = blocks[:, 0].size * bands
    peer_seconds = float(np.dot(theirs, [f.candidates(bands) / sampled for f in formulas]))
    rate, peer_rate = search.candidates / ours, search.candidates / peer_seconds
    return Measurement("search", case, "candidates/s", rate, peer[0], peer_rate)


def triple_search(
    wavelength: Floats, spectra: Floats, target: Floats, preprocess: str = "raw"
) -> Search:
    space = Space.of(Preprocessing(preprocess), Bands.arrange(wavelength)[0], spectra)
    return Search([space], _TRIPLES, target[None], top=5)


def quantised(spectra: Floats, bits: int) -> Floats:
    """As a sensor would record them, whose range ends at 1 or at their brightest value."""
    step = max(np.nanmax(spectra), 1.0) / (2**bits - 1)
    return np.asarray(np.round(spectra / step) * step)


def simulated(samples: int, bands: int, preprocess: str = "raw", bits: int = 0) -> Search:
    wavelength, spectra, target = sample_spectra(samples, bands, _SEED)
    spectra = quantised(spectra, bits) if bits else spectra
    return triple_search(wavelength, spectra, target, preprocess)


def cases(cores: int) -> Iterator[Callable[[], Measurement]]:
    """Each search takes about a second. Smaller ones are slower for each candidate, not faster."""

    @cache  # The series cross, and a point that two share is timed once.
    def timed(samples: int, bands: int, workers: int) -> Measurement:
        case = f"{samples} samples, {bands} bands" + f", {workers} workers" * (workers > 1)
        return measure(case, simulated(samples, bands), Runner(workers))

    def point(axis: str, **size: int) -> Measurement:
        measured = timed(size["samples"], size["bands"], size.get("workers", 1))
        return replace(measured, axis=axis, position=size[axis])

    for samples, bands in ((30, 150), (63, 150), (125, 100), (250, 80), (679, 60), (1000, 60)):
        yield partial(point, "samples", samples=samples, bands=bands)
    for bands in (42, 100, 150, 200):
        yield partial(point, "bands", samples=63, bands=bands)
    for workers in sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)}):
        bands = min(round(200 * max(workers / 2, 1) ** (1 / 3)), 500)
        yield partial(point, "workers", samples=63, bands=bands, workers=workers)
    one = Runner(1)
    for samples, bands in ((63, 150), (1000, 60)):
        name = f"{samples} samples"
        yield partial(measure, f"{name}, 12-bit", simulated(samples, bands, bits=12), one)
        yield partial(measure, f"{name}, derivative", simulated(samples, bands, "derivative"), one)
    shuffled = replace(simulated(63, 80), permutations=199)
    yield partial(measure, "63 samples, 199 permutations (peer: none)", shuffled, one)
