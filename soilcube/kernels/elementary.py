"""Exponentials and logarithms of vectors. LLVM would call the C library for each lane."""

import math

import numpy as np

from soilcube.kernels.compiler import helper
from soilcube.kernels.simd import Vector, convert, fused, reinterpret, select

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**23
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SMALLEST = float(np.finfo(np.float64).tiny)


@helper
def exp_less_one(x: Vector) -> Vector:
    """exp(x) - 1 in float32, for x of 0 or less. It keeps its precision near 0."""
    x = max(x, -80.0)
    # Adding this leaves the nearest whole number of octaves in the lowest bits.
    marked = fused(x, 1 / _LN2, _ROUNDER)
    rest = fused(marked - _ROUNDER, -_LN2, x)
    series = fused(fused(fused(rest, 1 / 5040, 1 / 720), rest, 1 / 120), rest, 1 / 24)
    series = fused(fused(series, rest, 1 / 6), rest, 1 / 2)
    power = reinterpret((reinterpret(marked, np.int32) + 127) << 23, np.float32)
    return fused(power, fused(series, rest * rest, rest), power - 1.0)


@helper
def logarithm(x: Vector) -> Vector:
    """The natural logarithm in float64, the same on every CPU. NaN unless x is positive."""
    # Split x into a power of two and a factor between the square roots of a half and of two.
    octaves = convert((reinterpret(x, np.int64) - _ROOT_HALF_BITS) >> 32, np.int32) >> 20
    factor = reinterpret(reinterpret(x, np.int64) - (convert(octaves, np.int64) << 52), np.float64)
    ratio = (factor - 1.0) / (factor + 1.0)
    square = ratio * ratio
    series = ((square * (1 / 19) + 1 / 17) * square + 1 / 15) * square + 1 / 13
    series = ((series * square + 1 / 11) * square + 1 / 9) * square + 1 / 7
    series = ((series * square + 1 / 5) * square + 1 / 3) * square + 1.0
    return select(
        x >= _SMALLEST, convert(octaves, np.float64) * _LN2 + 2.0 * ratio * series, np.nan
    )
