import numba
import numpy as np
import pytest

from soilcube.kernels.sorting import new_column, sort_lanes, sorting_steps

EDGES = [edge + step for edge in (192, 256, 512, 1024, 2048, 4096, 8192) for step in (-1, 0, 1)]


@numba.njit
def sort(column, steps):
    sort_lanes(column, steps)


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_every_lane_is_sorted_at_any_length(dtype):
    generator, limits = np.random.default_rng(0), np.iinfo(dtype)
    for length in [*range(1, 140), *range(140, 2200, 61), *EDGES, 20_000, 100_000]:
        column = new_column(length, dtype)
        keys = generator.integers(limits.min, limits.max, column[:length].shape, endpoint=True)
        keys[:, 0] = np.sort(keys[:, 0])[::-1]
        keys[:, 1] = generator.choice([limits.min, 0, limits.max], length)
        column[:length] = keys
        sort(column, sorting_steps(length))
        assert np.array_equal(column[:length], np.sort(keys, axis=0)), length
        assert (column[length:] == limits.max).all(), length
