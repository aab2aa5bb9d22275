"""Sites grouped by their set of nearest samples.

Near sites have nearly the same set, so each starts from the last one's and swaps what has changed.
A set is known by the XOR of its samples' random codes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import helper, kernel
from soilcube.kernels.simd import address


class Patches(NamedTuple):
    """Runs of sites that lie close together, and the samples that can be among their nearest."""

    starts: NDArray[np.int64]
    candidates: NDArray[np.int64]
    """(patch, candidate), nearest to the patch's centre first."""
    certain: NDArray[np.int64]
    """How many of those are near enough for every site of the patch."""
    possible: NDArray[np.int64]


class _Room(NamedTuple):
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    distances: NDArray[np.float64]
    samples: NDArray[np.int64]
    keys: NDArray[np.uint64]
    numbers: NDArray[np.int32]


def group_by_nearest(
    sites: NDArray[np.float64], samples: NDArray[np.float64], patches: Patches, count: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Each site's group, and each group's `count` samples, ascending. Ties go to the earlier one.

    `sites` and `samples` are (2, n).
    """
    width, slots = patches.candidates.shape[1], 2 << sites.shape[1].bit_length()
    room = _Room(
        np.zeros(width),
        np.zeros(width),
        np.zeros(width),
        np.zeros(width, np.int64),
        np.zeros(slots, np.uint64),
        np.full(slots, -1, np.int32),
    )
    codes = np.random.default_rng(0).integers(1 << 64, size=(samples.shape[1],), dtype=np.uint64)
    groups = np.empty(sites.shape[1], np.int32)
    members = np.empty((sites.shape[1], count), np.int32)
    found = _group(sites, samples, codes, patches, room, groups, members)
    return groups, np.sort(members[:found], axis=1)


@kernel
def _group(
    sites: NDArray[np.float64],
    samples: NDArray[np.float64],
    codes: NDArray[np.uint64],
    patches: Patches,
    room: _Room,
    groups: NDArray[np.int32],
    members: NDArray[np.int32],
) -> int:
    count, found = members.shape[1], 0
    x, y, distances = address(room.x, 0), address(room.y, 0), address(room.distances, 0)
    chosen = address(room.samples, 0)
    for patch in range(len(patches.certain)):
        certain, possible = patches.certain[patch], patches.possible[patch]
        key, group = np.uint64(0), -1
        for at in range(possible):
            chosen[at] = sample = patches.candidates[patch, at]
            x[at], y[at] = samples[0, sample], samples[1, sample]
            key ^= codes[sample] if at < count else np.uint64(0)
        for site in range(patches.starts[patch], patches.starts[patch + 1]):
            east, north = sites[0, site], sites[1, site]
            for at in range(certain, possible):
                distances[at] = (x[at] - east) ** 2 + (y[at] - north) ** 2
            while certain < count < possible:
                furthest, nearest = 0.0, np.inf
                for at in range(certain, count):
                    furthest = max(furthest, distances[at])
                for at in range(count, possible):
                    nearest = min(nearest, distances[at])
                if furthest < nearest:
                    break
                leaving = _last_at(room, furthest, certain, count, 1)
                coming = _last_at(room, nearest, count, possible, -1)
                if furthest == nearest and chosen[leaving] < chosen[coming]:
                    break
                key ^= codes[chosen[leaving]] ^ codes[chosen[coming]]
                group = -1
                for column in (x, y, distances):
                    column[leaving], column[coming] = column[coming], column[leaving]
                chosen[leaving], chosen[coming] = chosen[coming], chosen[leaving]
            if group < 0:
                slot = np.int64(key >> np.uint64(1)) & (len(room.keys) - 1)
                while room.numbers[slot] >= 0 and room.keys[slot] != key:
                    slot = (slot + 1) & (len(room.keys) - 1)
                if room.numbers[slot] < 0:
                    room.keys[slot], room.numbers[slot] = key, found
                    for at in range(count):
                        members[found, at] = chosen[at]
                    found += 1
                group = room.numbers[slot]
            groups[site] = group
    return found


@helper
def _last_at(room: _Room, distance: float, start: int, stop: int, direction: int) -> int:
    """Of the candidates at a distance, the place of the last sample, or with -1 the first."""
    place, best = start, -(1 << 62)
    for at in range(start, stop):
        if room.distances[at] == distance and direction * room.samples[at] > best:
            place, best = at, direction * room.samples[at]
    return place
