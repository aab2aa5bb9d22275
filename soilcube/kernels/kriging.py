"""Kriging: one LDLᵀ factorisation for each neighbourhood, then its sites in vector lanes.

Drift terms border the covariance matrix, and get negative pivots. A datum or a drift term that the
ones before it already determine gets no weight, so no system is singular.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, helper, kernel, round_up
from soilcube.kernels.gaussian import exponential
from soilcube.kernels.simd import Vector, address, fused, load, root, select, splat, store

SHAPES = ("spherical", "exponential", "gaussian")
LANES = 16
_ROW = 4
_SAME_PLACE = 1e-20
_SMALLEST_PIVOT = 1e-11


class Data(NamedTuple):
    """Data and their covariance. Coordinates are in units of the range."""

    shape: int
    sill: float
    """The partial sill."""
    nugget: float
    places: NDArray[np.float64]
    """(2, datum)."""
    values: NDArray[np.float64]
    noise: NDArray[np.float64]
    """Each datum's error variance."""
    drift: NDArray[np.float64]
    """(term, datum). With no terms, the mean is 0."""


class Targets(NamedTuple):
    """Sites in groups that share their data."""

    places: NDArray[np.float64]
    drift: NDArray[np.float64]
    order: NDArray[np.int64]
    """The sites, one group after another."""
    starts: NDArray[np.int64]
    members: NDArray[np.int32]
    """(group, datum)."""
    support: NDArray[np.float64]
    """Rows of (x, y, weight) that a site averages over. A point has one."""
    variance: float
    """Of the field over that support."""


class System(NamedTuple):
    """Room for one neighbourhood."""

    places: NDArray[np.float64]
    upper: NDArray[np.float64]
    lower: NDArray[np.float64]
    inverse_pivots: NDArray[np.float64]
    innovations: NDArray[np.float64]
    """What each datum adds to those before it."""
    sites: NDArray[np.float64]
    """(row, lane): the same for a vector of sites' covariances."""
    lanes: NDArray[np.float64]


def new_system(data: Data, targets: Targets) -> System:
    size = targets.members.shape[1] + len(data.drift)
    rows, width = round_up(size, 2), round_up(size + 1, _ROW)
    shapes = ((2, width), (rows, width), (rows, width), (rows,), (rows,), (rows, LANES), (3, LANES))
    return System(*(aligned(shape, np.float64) for shape in shapes))


@helper
def _covariance(data: Data, squared: Vector, nugget: float) -> Vector:
    if data.shape == 0:
        distance = root(min(squared, 1.0))
        shared = fused(distance, fused(distance * distance, 0.5, -1.5), 1.0)
    else:
        shared = exponential(-3.0 * (root(squared) if data.shape == 1 else squared))
    return select(squared < _SAME_PLACE, data.sill + nugget, shared * data.sill)


@helper
def factorise(data: Data, members: NDArray[np.int32], system: System) -> None:
    count, terms = len(members), len(data.drift)
    size, width = count + terms, system.upper.shape[1]
    x, y = address(system.places, 0), address(system.places, width)
    upper, lower = address(system.upper, 0), address(system.lower, 0)
    for row in range(count):
        x[row], y[row] = data.places[0, members[row]], data.places[1, members[row]]
    for row in range(size):
        for at in range(row & -_ROW, width, _ROW):
            east, north = load(x, at, _ROW) - x[row], load(y, at, _ROW) - y[row]
            own = _covariance(data, east * east + north * north, data.nugget)
            store(upper, row * width + at, own if row < count else splat(0.0, _ROW))
        if row < count:
            upper[row * width + row] += data.noise[members[row]]
            for term in range(terms):
                upper[row * width + count + term] = data.drift[term, members[row]]
            upper[row * width + size] = data.values[members[row]]

    least = _SMALLEST_PIVOT * (data.sill + data.nugget)
    for row in range(size):
        pivot = upper[row * width + row]
        if row >= count:
            # A drift term is judged against its own size, which its row of `lower` holds.
            least = 0.0
            for before in range(count):
                share = lower[row * width + before]
                least += 1e3 * _SMALLEST_PIVOT * share * upper[before * width + row]
        inverse = 1 / pivot if (pivot if row < count else -pivot) > least else 0.0
        system.inverse_pivots[row], system.innovations[row] = inverse, upper[row * width + size]
        for below in range(row + 1, size):
            share = lower[below * width + row] = upper[row * width + below] * inverse
            for at in range(below & -_ROW, width, _ROW):
                rest = load(upper, below * width + at, _ROW)
                store(
                    upper,
                    below * width + at,
                    fused(load(upper, row * width + at, _ROW), -share, rest),
                )


@helper
def solve_sites(
    data: Data, targets: Targets, system: System, start: int, count: int, known: int
) -> None:
    """Fill `system.sites` for some sites in `order`, and `system.lanes` with their results.

    Those are the mean from the first `known` rows, the variance, and the nearest datum's distance.
    """
    members, width = targets.members.shape[1], system.upper.shape[1]
    sites, lanes, lower = (
        address(system.sites, 0),
        address(system.lanes, 0),
        address(system.lower, 0),
    )
    for lane in range(LANES):
        site = targets.order[start + min(lane, count - 1)]
        lanes[lane], lanes[LANES + lane] = targets.places[0, site], targets.places[1, site]
        for term in range(len(data.drift)):
            sites[(members + term) * LANES + lane] = targets.drift[term, site]
    # Variation below the smallest scale averages out over a block.
    nugget = data.nugget if len(targets.support) == 1 else 0.0
    nearest = splat(np.inf, LANES)
    for point in range(len(targets.support)):
        x = load(lanes, 0, LANES) + targets.support[point, 0]
        y = load(lanes, LANES, LANES) + targets.support[point, 1]
        weight = targets.support[point, 2]
        for row in range(members):
            east, north = x - system.places[0, row], y - system.places[1, row]
            squared = fused(east, east, north * north)
            nearest = min(nearest, squared)
            own = _covariance(data, squared, nugget) * weight
            store(sites, row * LANES, own + load(sites, row * LANES, LANES) if point else own)
    store(lanes, 2 * LANES, root(nearest))

    # Two rows at a time keep the multipliers busy. A row added to make a pair is all zeros.
    for row in range(0, len(system.sites), 2):
        one, two = load(sites, row * LANES, LANES), load(sites, (row + 1) * LANES, LANES)
        shares = address(lower, row * width)
        for before in range(row):
            earlier = load(sites, before * LANES, LANES)
            one, two = (
                fused(earlier, -shares[before], one),
                fused(earlier, -shares[width + before], two),
            )
        store(sites, row * LANES, one)
        store(sites, (row + 1) * LANES, fused(one, -shares[width + row], two))
    mean, variance = splat(0.0, LANES), splat(targets.variance, LANES)
    for row in range(len(system.sites)):
        own = load(sites, row * LANES, LANES)
        weight = own * system.inverse_pivots[row]
        variance -= weight * own
        mean = fused(weight, system.innovations[row] if row < known else 0.0, mean)
    store(lanes, 0, mean)
    store(lanes, LANES, select(variance > 10 * _SMALLEST_PIVOT * targets.variance, variance, 0.0))


@kernel
def _krige(data: Data, targets: Targets, system: System, out: NDArray[np.float64]) -> None:
    for group in range(len(targets.members)):
        factorise(data, targets.members[group], system)
        for start in range(targets.starts[group], targets.starts[group + 1], LANES):
            count = min(LANES, targets.starts[group + 1] - start)
            solve_sites(data, targets, system, start, count, len(system.sites))
            for lane in range(count):
                for result in range(3):
                    out[result, targets.order[start + lane]] = system.lanes[result, lane]


def krige(data: Data, targets: Targets) -> NDArray[np.float64]:
    """Rows of the mean, the variance, and the distance to the nearest datum."""
    out = np.empty((3, len(targets.order)))
    _krige(data, targets, new_system(data, targets), out)
    return out
