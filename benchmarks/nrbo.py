"""NRBO beside random search, on an equal budget: python benchmarks/nrbo.py

Each function's minimum is 0. Optimisers of this family tend to favour special points of the box, so
each function is run as published, and again with its optimum moved to a random place.
"""

import numpy as np

from soilcube.models.tuning.nrbo import nrbo

RUNS = 20


def sphere(x):
    return np.sum(x**2)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rastrigin(x):
    return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))


def ackley(x):
    ripple = np.exp(np.mean(np.cos(2 * np.pi * x)))
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - ripple


def griewank(x):
    return 1 + np.sum(x**2) / 4000 - np.prod(np.cos(x / np.sqrt(np.arange(1, len(x) + 1))))


HALF_WIDTHS = {sphere: 100, rosenbrock: 30, rastrigin: 5.12, ackley: 32, griewank: 600}


def contest(function, dimensions, shifted, patience, seed):
    """The best values of NRBO and of as many random points, and how many that is."""
    generator = np.random.default_rng([seed, 1])
    corner = np.full(dimensions, HALF_WIDTHS[function])
    shift = generator.uniform(-0.8 * corner, 0.8 * corner) * shifted
    found = nrbo(lambda x: function(x - shift), -corner, corner, patience=patience, seed=seed)
    points = generator.uniform(-corner, corner, (found.evaluations, dimensions))
    return found.value, min(map(function, points - shift)), found.evaluations


def main():
    print(f"Medians of {RUNS} runs, and the runs that NRBO won\n")
    print("| Function | Dimensions | Optimum | Patience | Evaluations | NRBO | Random | Won |")
    print("|---" * 8 + "|")
    for function in HALF_WIDTHS:
        for dimensions in (3, 10):
            for shifted in (False, True):
                for patience in (10, None):
                    case = function, dimensions, shifted, patience
                    runs = np.array([contest(*case, seed) for seed in range(RUNS)])
                    ours, random, budget = np.median(runs, axis=0)
                    print(
                        f"| {function.__name__} | {dimensions} "
                        f"| {'shifted' if shifted else 'published'} | {patience} | {budget:.0f} "
                        f"| {ours:.3g} | {random:.3g} | {np.sum(runs[:, 0] < runs[:, 1])} |"
                    )


if __name__ == "__main__":
    main()
