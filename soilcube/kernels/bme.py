"""Bayesian maximum entropy with histograms for soft data.

For each neighbourhood, the soft values are integrated by quasi-Monte Carlo, one after another:
each is drawn from its histogram times its Gaussian prior given those before it. A site's posterior
is then a mixture of Gaussians of one variance, with a component for each draw.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, helper, kernel
from soilcube.kernels.elementary import logarithm
from soilcube.kernels.gaussian import exponential, tail, tail_start
from soilcube.kernels.kriging import (
    LANES,
    Data,
    System,
    Targets,
    factorise,
    new_system,
    solve_sites,
)
from soilcube.kernels.simd import Vector, address, fused, load, select, splat, store, total

FEWEST_DRAWS = 512
MOST_DRAWS = 32768
_LEAST_EFFECTIVE_DRAWS = 300
_WIDE = 8
_BROAD = 32
_CELLS = 96
_REACH = 5.0
"""The grid of cells spans this many deviations on each side of the mean."""


class Histograms(NamedTuple):
    """The last `members` of each group are soft, and have a row here from `first` on."""

    members: int
    first: int
    edges: NDArray[np.float64]
    densities: NDArray[np.float64]
    points: NDArray[np.float64]
    """(soft member, draw): a low-discrepancy sequence that starts at 0."""


class _Room(NamedTuple):
    innovations: NDArray[np.float64]
    weights: NDArray[np.float64]
    means: NDArray[np.float64]
    own_weights: NDArray[np.float64]
    tails: NDArray[np.float64]
    masses: NDArray[np.float64]
    cells: NDArray[np.float64]
    bell: NDArray[np.float64]
    density: NDArray[np.float64]


def posterior(
    data: Data, targets: Targets, soft: Histograms, evidence: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Rows of the mean, variance, nearest datum's distance, mode, and 5% and 95% quantiles.

    `evidence` has rows of values and of their precisions: a Gaussian likelihood at each site.
    """
    bins, draws = soft.edges.shape[1], (MOST_DRAWS,)
    shapes = [(soft.members, MOST_DRAWS), draws, draws, draws, (bins, _WIDE), (bins, _WIDE)]
    shapes += [(_CELLS,), (2 * _CELLS,), (_CELLS,)]
    room = _Room(*(aligned(shape, np.float64, fill=None) for shape in shapes))
    out = np.empty((6, len(targets.order)))
    _posterior(data, targets, soft, evidence, new_system(data, targets), room, out)
    return out


@kernel
def _posterior(
    data: Data,
    targets: Targets,
    soft: Histograms,
    evidence: NDArray[np.float64],
    system: System,
    room: _Room,
    out: NDArray[np.float64],
) -> None:
    hard = targets.members.shape[1] - soft.members
    for group in range(len(targets.members)):
        factorise(data, targets.members[group], system)
        draws = FEWEST_DRAWS
        while (
            _draw(soft, targets.members[group], system, draws, room) < _LEAST_EFFECTIVE_DRAWS
            and draws < MOST_DRAWS
        ):
            draws *= 4
        for start in range(targets.starts[group], targets.starts[group + 1], LANES):
            count = min(LANES, targets.starts[group + 1] - start)
            solve_sites(data, targets, system, start, count, hard)
            for lane in range(count):
                site, variance = targets.order[start + lane], system.lanes[1, lane]
                precision = evidence[1, site]
                shrink = 1 / (1 + variance * precision)
                for at in range(0, draws, _WIDE):
                    mean = splat(system.lanes[0, lane], _WIDE)
                    for member in range(soft.members):
                        share = (
                            system.sites[hard + member, lane] * system.inverse_pivots[hard + member]
                        )
                        mean = fused(
                            load(room.innovations, member * MOST_DRAWS + at, _WIDE), share, mean
                        )
                    weight = load(room.weights, at, _WIDE)
                    if precision > 0:
                        gap = evidence[0, site] - mean
                        weight *= exponential(max(-0.5 * precision * shrink * gap * gap, -300.0))
                        mean += (1 - shrink) * gap
                    store(room.means, at, mean)
                    store(room.own_weights, at, weight)
                out[2, site] = system.lanes[2, lane]
                out[0, site], out[1, site], out[3, site], out[4, site], out[5, site] = _describe(
                    room, draws, variance * shrink
                )


@helper
def _draw(
    soft: Histograms, members: NDArray[np.int32], system: System, draws: int, room: _Room
) -> float:
    """Draw the soft data's innovations and weigh each draw. Returns their effective number."""
    hard = len(members) - soft.members
    room.weights[:draws] = 0.0
    for member in range(soft.members):
        row, own = hard + member, members[hard + member] - soft.first
        known = 0.0
        for before in range(hard):
            known += system.lower[row, before] * system.innovations[before]
        inverse_deviation = np.sqrt(system.inverse_pivots[row])
        for at in range(0, draws, _WIDE):
            if inverse_deviation == 0:  # Another datum at the same place has settled this one.
                store(room.innovations, member * MOST_DRAWS + at, splat(0.0, _WIDE))
                continue
            mean = splat(known, _WIDE)
            for before in range(member):
                earlier = load(room.innovations, before * MOST_DRAWS + at, _WIDE)
                mean = fused(earlier, system.lower[row, hard + before], mean)
            share = load(soft.points, member * MOST_DRAWS + at, _WIDE) + 0.5 / draws
            score, mass = _tilted(
                soft.edges[own], soft.densities[own], mean, inverse_deviation, share, room
            )
            store(room.innovations, member * MOST_DRAWS + at, score / inverse_deviation)
            store(room.weights, at, load(room.weights, at, _WIDE) + logarithm(max(mass, 1e-300)))
    highest = room.weights[0]
    for at in range(draws):
        highest = max(highest, room.weights[at])
    sums = squares = splat(0.0, _WIDE)
    for at in range(0, draws, _WIDE):
        # The floor keeps later products clear of denormal numbers, which are slow.
        weight = exponential(max(load(room.weights, at, _WIDE) - highest, -300.0))
        store(room.weights, at, weight)
        sums, squares = sums + weight, squares + weight * weight
    return float(total(sums) ** 2 / total(squares))


@helper
def _tilted(
    edges: NDArray[np.float64],
    densities: NDArray[np.float64],
    mean: Vector,
    inverse_deviation: float,
    share: Vector,
    room: _Room,
) -> tuple[Vector, Vector]:
    """A quantile of a histogram times a Gaussian, as a standard score, and that product's mass."""
    for edge in range(len(edges)):
        store(
            room.tails,
            edge * _WIDE,
            tail(max(min((edges[edge] - mean) * inverse_deviation, 30.0), -30.0)),
        )
    mass = splat(0.0, _WIDE)
    for number in range(len(densities)):
        low, high = (
            load(room.tails, number * _WIDE, _WIDE),
            load(room.tails, (number + 1) * _WIDE, _WIDE),
        )
        straddles = (mean > edges[number]) & (mean <= edges[number + 1])
        own = select(straddles, 1.0 - low - high, max(low - high, high - low))
        store(room.masses, number * _WIDE, own)
        mass += own * densities[number]
    # The last bin that starts at or under the quantile holds it.
    wanted, under = share * mass, splat(0.0, _WIDE)
    left = right = start = inside = under
    for number in range(len(densities)):
        if densities[number] > 0:
            reached = under <= wanted
            left, right = (
                select(reached, edges[number], left),
                select(reached, edges[number + 1], right),
            )
            start = select(reached, load(room.tails, number * _WIDE, _WIDE), start)
            inside = select(reached, (wanted - under) / densities[number], inside)
            under += load(room.masses, number * _WIDE, _WIDE) * densities[number]
    # With no mass at all, the histogram lies far out in the prior's tail: take its nearer end.
    left, right = select(mass > 0.0, left, edges[0]), select(mass > 0.0, right, edges[-1])
    above = left >= mean
    probability = select(above, start - inside, start + inside)
    score = tail_start(min(probability, 1.0 - probability))
    score = select(above | (probability > 0.5), score, 0.0 - score)
    return min(
        max(score, (left - mean) * inverse_deviation), (right - mean) * inverse_deviation
    ), mass


@helper
def _describe(room: _Room, draws: int, variance: float) -> tuple[float, float, float, float, float]:
    """The mixture's mean, variance, mode, and 5% and 95% quantiles."""
    origin = room.means[0]
    mass = first = second = splat(0.0, _WIDE)
    for at in range(0, draws, _WIDE):
        weight, gap = load(room.own_weights, at, _WIDE), load(room.means, at, _WIDE) - origin
        mass, first, second = mass + weight, first + weight * gap, second + weight * gap * gap
    shift = total(first) / total(mass)
    mean, spread = origin + shift, variance + max(total(second) / total(mass) - shift * shift, 0.0)
    step = 2 * _REACH * np.sqrt(spread) / (_CELLS - 1)
    if not step > 1e-12 * abs(mean):
        return mean, spread, mean, mean, mean

    # A histogram may give several peaks, so the density is laid on a grid before it is climbed.
    low, cells = mean - step * (_CELLS - 1) / 2, address(room.cells, 0)
    means, weights, per_step = address(room.means, 0), address(room.own_weights, 0), 1 / step
    room.cells[:] = 0.0
    for at in range(draws):
        place = min(max((means[at] - low) * per_step, 0.0), _CELLS - 1.001)
        cell = int(place)
        cells[cell] += weights[at] * (cell + 1 - place)
        cells[cell + 1] += weights[at] * (place - cell)
    # Sharing a draw between two cells, and summing over cells, has already added some variance.
    width = max(variance / step**2 - 0.25, 0.1)
    for at in range(2 * _CELLS):
        room.bell[at] = max(-0.5 * (at - _CELLS) ** 2 / width, -300.0)
    for at in range(0, 2 * _CELLS, _WIDE):
        store(room.bell, at, exponential(load(room.bell, at, _WIDE)))
    for at in range(0, _CELLS, _BROAD):
        density = splat(0.0, _BROAD)
        for cell in range(_CELLS):
            density = fused(load(room.bell, _CELLS + at - cell, _BROAD), cells[cell], density)
        store(room.density, at, density)
    peak, whole = 0, 0.0
    for cell in range(_CELLS):
        whole += room.density[cell]
        peak = cell if room.density[cell] > room.density[peak] else peak
    lower, upper = _quantile(room.density, 0.05 * whole), _quantile(room.density, 0.95 * whole)
    mode = _climb(room, draws, low + peak * step, max(variance, step * step), step)
    return mean, spread, mode, low + lower * step, low + upper * step


@helper
def _quantile(density: NDArray[np.float64], mass: float) -> float:
    for cell in range(len(density)):
        if mass <= density[cell]:
            return float(cell - 0.5 + mass / density[cell])
        mass -= density[cell]
    return float(len(density))


@helper
def _climb(room: _Room, draws: int, place: float, variance: float, step: float) -> float:
    """Newton's method on the log density, from a place within a step of its peak."""
    for _ in range(2):
        mass = first = second = splat(0.0, _WIDE)
        for at in range(0, draws, _WIDE):
            gap = load(room.means, at, _WIDE) - place
            bell = exponential(max(gap * gap * (-0.5 / variance), -80.0))
            weight = load(room.own_weights, at, _WIDE) * bell
            mass, first, second = mass + weight, first + weight * gap, second + weight * gap * gap
        pull = total(first) / total(mass)
        curvature = 1 - (total(second) / total(mass) - pull * pull) / variance
        place += min(max(pull / max(curvature, 0.05), -step / 2), step / 2)
    return place
