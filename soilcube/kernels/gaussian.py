"""The exponential and the normal distribution, on vectors of float64."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from soilcube.kernels.compiler import helper
from soilcube.kernels.elementary import logarithm
from soilcube.kernels.simd import Vector, fused, reinterpret, root

_ROUNDER = 1.5 * 2**52
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1 / math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)
_KNEE = 4.0


def _mills_series() -> tuple[float, ...]:
    """Mills' ratio times (t + knee) is smooth in (t - knee) / (t + knee), out to infinity."""

    def smooth(u: np.ndarray) -> np.ndarray:
        t = _KNEE * (1 + u) / (1 - u)
        return np.asarray(math.sqrt(math.pi / 2) * erfcx(t / math.sqrt(2)) * (t + _KNEE))

    return tuple(Chebyshev.interpolate(smooth, 14).convert(kind=Polynomial).coef[::-1].round(15))


_MILLS_SERIES = _mills_series()


@helper
def exponential(x: Vector) -> Vector:
    """exp(x) for x up to 700, and about 1e-304 below -700."""
    x = max(x, -700.0)
    # Adding this leaves the nearest whole number of octaves in the lowest bits.
    marked = fused(x, _LOG2_E, _ROUNDER)
    octaves = marked - _ROUNDER
    rest = fused(octaves, -_LN2_LOW, fused(octaves, -_LN2_HIGH, x))
    series = rest * _EXP_SERIES[0] + _EXP_SERIES[1]
    for term in _EXP_SERIES[2:]:
        series = fused(series, rest, term)
    return series * reinterpret((reinterpret(marked, np.int64) + 1023) << 52, np.float64)


@helper
def _mills(t: Vector) -> Vector:
    """The normal tail beyond t, of 0 or more, over the density at t."""
    scale = 1.0 / (t + _KNEE)
    u = (t - _KNEE) * scale
    series = u * _MILLS_SERIES[0] + _MILLS_SERIES[1]
    for term in _MILLS_SERIES[2:]:
        series = fused(series, u, term)
    return series * scale


@helper
def tail(t: Vector) -> Vector:
    """The normal probability beyond |t|, with small relative error however far out."""
    return _mills(max(t, 0.0 - t)) * exponential(-0.5 * t * t - _LOG_ROOT_2_PI)


@helper
def tail_start(probability: Vector) -> Vector:
    """The t whose `tail` is a probability of up to a half, to about 1e-6."""
    wanted = logarithm(max(probability, 1e-300))
    r = root(-2.0 * wanted)
    # Hastings' approximation, then a Newton step on the tail's logarithm.
    t = max(r - (2.30753 + 0.27061 * r) / (1.0 + r * (0.99229 + 0.04481 * r)), 0.0)
    mills = _mills(t)
    return t + mills * (logarithm(mills) - 0.5 * t * t - _LOG_ROOT_2_PI - wanted)
