"""The Newton-Raphson-based optimiser (NRBO) of Sowmya, Premkumar and Jangir."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soilcube.errors import InputError

Floats = NDArray[np.float64]

POPULATION = 10
GENERATIONS = 100
PATIENCE = 10
_TRAP_AVOIDANCE = 0.6


class Optimum(NamedTuple):
    point: Floats
    value: float
    generations: int
    evaluations: int


def nrbo(
    objective: Callable[[Floats], float],
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    population: int = POPULATION,
    generations: int = GENERATIONS,
    patience: int | None = PATIENCE,
    seed: int = 0,
    foresee: Callable[[Floats], None] | None = None,
) -> Optimum:
    """Minimise `objective` between two corners. NaN counts as the worst value.

    The search stops after `patience` generations with no gain; with None it runs them all.
    Each trial depends on the one before, but for the starting points: `foresee` is shown those
    first, as (point, coordinate), so that it can do their work side by side.
    """
    low, high = np.array(lower, np.float64, ndmin=1), np.array(upper, np.float64, ndmin=1)
    if low.shape != high.shape or not (np.isfinite([low, high]).all() and (low <= high).all()):
        raise InputError(
            f"The bounds are {low.tolist()} and {high.tolist()}. Give a finite lower and upper "
            "bound for each coordinate, in that order."
        )
    if population < 2:
        raise InputError(f"The population is {population}. Give 2 or more.")

    # The rule mixes coordinates, so it works in the unit cube.
    def placed(member: Floats) -> Floats:
        return np.minimum(low + member * (high - low), high)

    def evaluate(member: Floats) -> float:
        value = float(objective(placed(member)))
        return np.inf if np.isnan(value) else value

    generator = np.random.default_rng(seed)
    members = generator.random((population, len(low)))
    if foresee:
        foresee(placed(members))
    values = np.array([evaluate(member) for member in members])
    best = int(values.argmin())
    # The authors' test for a new worst point can never pass, so it stays the first one.
    worst = members[values.argmax()].copy()
    generation = last_gain = 0
    while generation < generations and (patience is None or generation - last_gain < patience):
        generation += 1
        delta = (1 - 2 * generation / generations) ** 5
        for number, member in enumerate(members):
            trial = _newton_step(member, members, members[best], worst, delta, generator)
            if generator.random() < _TRAP_AVOIDANCE:
                trial = _avoid_trap(trial, member, members, members[best], delta, generator)
            trial = trial.clip(0, 1)
            value = evaluate(trial)
            if value < values[best]:
                best, last_gain = number, generation
            if value < values[number]:
                members[number], values[number] = trial, value
    evaluations = population * (generation + 1)
    return Optimum(placed(members[best]), float(values[best]), generation, evaluations)


def _newton_step(
    member: Floats,
    members: Floats,
    best: Floats,
    worst: Floats,
    delta: float,
    generator: np.random.Generator,
) -> Floats:
    """The Newton-Raphson search rule."""
    uniform = generator.random
    one, other = members[generator.choice(len(members), 2, replace=False)]
    drift = uniform() * (best - member) + uniform() * (one - other)
    reach = uniform(len(member)) * np.abs(best - member)

    def newton(ahead: Floats, behind: Floats) -> Floats:
        slope = generator.standard_normal() * (ahead - behind) * reach
        curvature = 2 * (ahead + behind - 2 * member)
        return np.asarray(np.divide(slope, curvature, np.zeros_like(slope), where=curvature != 0))

    level = np.mean(2 * member - newton(best, worst) + drift)
    up, down = uniform(2)
    step = drift - newton(up * (level + up * reach), down * (level - down * reach))
    from_member, from_best = member + step, best + step
    between = member - delta * (from_best - from_member)
    first, second = uniform((2, len(member)))
    return np.asarray(
        first * (first * from_member + (1 - second) * from_best) + (1 - second) * between
    )


def _avoid_trap(
    trial: Floats,
    member: Floats,
    members: Floats,
    best: Floats,
    delta: float,
    generator: np.random.Generator,
) -> Floats:
    """The trap avoidance operator."""
    uniform = generator.random
    to_best, to_centre = 2 * uniform() - 1, uniform() - 0.5
    pull, push = (3 * uniform(), uniform()) if uniform() < 0.5 else (1.0, 1.0)
    jump = to_best * (pull * best - push * member)
    jump += to_centre * delta * (pull * members.mean(axis=0) - push * member)
    return (trial if pull < 0.5 else best) + jump
