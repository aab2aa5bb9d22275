"""Exact correlations of candidates, eight at a time.

A candidate's scores are its centred values (Pearson) or its centred average ranks (Spearman).
Ranks are doubled, so that they and all their sums are whole numbers, which float64 holds exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, helper, kernel, round_up
from soilcube.kernels.formulas import ROW_MULTIPLE, Formula, row_function
from soilcube.kernels.simd import (
    Pointer,
    address,
    call,
    convert,
    lane_bits,
    load,
    lowest_bit,
    reinterpret,
    splat,
    store,
    total,
)
from soilcube.kernels.sorting import new_column, sort_lanes, sorting_steps

GROUP = 8
_WIDE = ROW_MULTIPLE
# Outside this range, a sum of squares has lost bits, or would overflow against a target's.
_LEAST_SQUARES, _MOST_SQUARES = 1e-280, 1e280


class Scorer(NamedTuple):
    """A formula, spectra as padded (band, sample) rows, and room to score a group of candidates."""

    function: int
    spectra: NDArray[np.float64]
    samples: int
    ranked: bool
    present: NDArray[np.float64]
    """1 for a sample and 0 for padding."""
    values: NDArray[np.float64]
    scores: NDArray[np.float64]
    squares: NDArray[np.float64]
    """The sum of each candidate's squared scores, or 0 if it is constant or not finite."""
    key_row: NDArray[np.int32]
    keys: NDArray[np.int32]
    steps: NDArray[np.int64]
    id_mask: int
    settled: NDArray[np.int64]
    order: NDArray[np.int64]


def padded(rows: NDArray[np.float64], repeat_last: bool = False) -> NDArray[np.float64]:
    """Rows extended to whole vectors, with zeros or with their last value."""
    count = rows.shape[1]
    result = aligned((len(rows), round_up(count, _WIDE)), np.float64)
    result[:, :count] = rows
    if repeat_last:
        result[:, count:] = rows[:, -1:]
    return result


def new_scorer(formula: Formula, spectra: NDArray[np.float64], ranked: bool) -> Scorer:
    count = spectra.shape[1]
    width = round_up(count, _WIDE)
    keys = new_column(count, np.int32)
    # A group that is not full has its idle lanes ranked too, so they must name real samples.
    keys[:count] = np.arange(count)[:, None]
    return Scorer(
        function=row_function(formula),
        spectra=padded(spectra, repeat_last=True),
        samples=count,
        ranked=ranked,
        present=padded(np.ones((1, count))),
        values=aligned((GROUP, width), np.float64),
        scores=aligned((GROUP, width), np.float64),
        squares=np.zeros(GROUP),
        key_row=aligned((width,), np.int32),
        keys=keys,
        steps=sorting_steps(count),
        id_mask=(1 << (count - 1).bit_length()) - 1,
        settled=np.zeros(GROUP, np.int64),
        order=np.zeros(count, np.int64),
    )


@helper
def dot(left: Pointer, right: Pointer, width: int) -> float:
    sums = splat(0.0, _WIDE)
    for at in range(0, width, _WIDE):
        sums += load(left, at, _WIDE) * load(right, at, _WIDE)
    return float(total(sums))


@helper
def correlation(scorer: Scorer, member: int, target: Pointer, target_squares: float) -> float:
    width = scorer.spectra.shape[1]
    product = dot(address(scorer.scores, member * width), target, width)
    # One division of whole numbers: equal fractions give equal bits, and so count as ties.
    squared = product * product / (scorer.squares[member] * target_squares)
    return float(np.copysign(np.sqrt(min(squared, 1.0)), product))


@helper
def score_group(scorer: Scorer, candidates: NDArray[np.int64]) -> None:
    """Fill `scores` and `squares` for up to eight rows of (i, j, k)."""
    width = scorer.spectra.shape[1]
    finite = 0
    for member in range(len(candidates)):
        values = address(scorer.values, member * width)
        i = address(scorer.spectra, candidates[member, 0] * width)
        j = address(scorer.spectra, candidates[member, 1] * width)
        k = address(scorer.spectra, candidates[member, 2] * width)
        call(scorer.function, (i, j, k, values, width))
    for member in range(len(candidates)):
        values = address(scorer.values, member * width)
        if scorer.ranked:
            finite |= _write_keys(scorer, values, member) << member
        else:
            finite |= 1 << member
            _centre(values, scorer.present, scorer.samples, address(scorer.scores, member * width))
    if scorer.ranked:
        sort_lanes(scorer.keys, scorer.steps)
        _rank(scorer, finite)
    for member in range(GROUP):
        scores = address(scorer.scores, member * width)
        squares = dot(scores, scores, width) if finite >> member & 1 else 0.0
        scorer.squares[member] = squares if _LEAST_SQUARES < squares < _MOST_SQUARES else 0.0


@helper
def _centre(values: Pointer, present: NDArray[np.float64], count: int, out: Pointer) -> None:
    # Starting from one of the values makes a constant row exactly zero.
    sums = splat(0.0, _WIDE)
    for at in range(0, present.size, _WIDE):
        sums += (load(values, at, _WIDE) - values[0]) * load(present, at, _WIDE)
    mean = total(sums) / count
    for at in range(0, present.size, _WIDE):
        store(out, at, (load(values, at, _WIDE) - values[0] - mean) * load(present, at, _WIDE))


@helper
def _write_keys(scorer: Scorer, values: Pointer, member: int) -> int:
    """Fill a lane with keys: a value's top bits, then its sample's number. 1 if all are finite."""
    centre = min(max(min(values[0], values[1]), values[2]), max(values[0], values[1]))
    faults = splat(0.0, _WIDE)
    for at in range(0, len(scorer.key_row), _WIDE):
        value = load(values, at, _WIDE)
        faults += value - value
        # Adding zero turns -0 into +0, so that equal values get equal keys.
        bits = reinterpret(convert(value - centre, np.float32) + 0.0, np.int32)
        store(scorer.key_row, at, (bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~scorer.id_mask)
    lane, row = address(scorer.keys, member), address(scorer.key_row, 0)
    for sample in range(scorer.samples):
        lane[sample * GROUP] = row[sample] | sample
    return int(lane_bits(faults == 0.0) == (1 << _WIDE) - 1)


@helper
def _rank(scorer: Scorer, members: int) -> None:
    """Turn sorted keys into ranks. Where keys cannot tell values apart, the values decide."""
    count, width, id_mask = scorer.samples, scorer.spectra.shape[1], scorer.id_mask
    keys, scores, settled = address(scorer.keys, 0), address(scorer.scores, 0), scorer.settled
    rank = 1.0 - count
    for position in range(count):
        for member in range(GROUP):
            scores[member * width + (keys[position * GROUP + member] & id_mask)] = rank
        rank += 2.0
    settled[:] = 0
    for position in range(count - 1):
        here, following = (
            load(keys, position * GROUP, GROUP),
            load(keys, (position + 1) * GROUP, GROUP),
        )
        alike = lane_bits((here ^ following) & ~id_mask == 0) & members
        while alike:
            member = lowest_bit(alike)
            alike &= alike - 1
            if position >= settled[member]:
                settled[member] = _settle(scorer, member, position)


@helper
def _settle(scorer: Scorer, member: int, start: int) -> int:
    """Give exact average ranks to the run of like keys that begins at `start`; return its end."""
    count, id_mask = scorer.samples, scorer.id_mask
    lane, order = address(scorer.keys, member), address(scorer.order, 0)
    values = address(scorer.values, member * scorer.spectra.shape[1])
    scores = address(scorer.scores, member * scorer.spectra.shape[1])
    length = 0
    while start + length < count:
        key = lane[(start + length) * GROUP]
        if (key ^ lane[start * GROUP]) & ~id_mask:
            break
        order[length] = key & id_mask
        length += 1
    # Shell sort: an insertion sort for the usual short run, and not quadratic for a long one.
    gap = length
    while gap > 1:
        gap = gap // 3 | 1 if gap > 12 else 1
        for at in range(gap, length):
            moved = order[at]
            while at >= gap and values[order[at - gap]] > values[moved]:
                order[at] = order[at - gap]
                at -= gap
            order[at] = moved
    first = 0
    while first < length:
        last = first
        while last + 1 < length and values[order[last + 1]] == values[order[first]]:
            last += 1
        for at in range(first, last + 1):
            scores[order[at]] = 2 * start + first + last + 1 - count
        first = last + 1
    return start + length


@kernel
def _correlate(
    scorer: Scorer,
    candidates: NDArray[np.int64],
    target: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    row = address(target, 0)
    target_squares = dot(row, row, target.size)
    for start in range(0, len(candidates), GROUP):
        group = candidates[start : start + GROUP]
        score_group(scorer, group)
        for member in range(len(group)):
            if scorer.squares[member] > 0:
                out[start + member] = correlation(scorer, member, row, target_squares)


def correlate(
    formula: Formula,
    spectra: NDArray[np.float64],
    target: NDArray[np.float64],
    ranked: bool,
    candidates: NDArray[np.int64],
) -> NDArray[np.float64]:
    """r for each row of (i, j, k) against a target's scores; NaN where it is undefined."""
    out = np.full(len(candidates), np.nan)
    rows = np.ascontiguousarray(candidates, np.int64)
    _correlate(new_scorer(formula, spectra, ranked), rows, padded(target[None]), out)
    return out
