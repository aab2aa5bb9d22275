"""A sum of powers, logarithms and exponentials of single features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.models.regressors.base import Regressor, require

LOG, EXP, HIGHEST_POWER = 0, -1, 6
DIGITS = 10
"""Significant digits of a printed number."""
_LARGEST_EXPONENT = 600


def curve(shape: int, scaled: NDArray[np.float64]) -> NDArray[np.float64]:
    """`LOG`, `EXP`, or else the power `shape`."""
    if shape in (LOG, EXP):
        return np.log(scaled) if shape == LOG else np.exp(scaled)
    result = scaled
    for _ in range(shape - 1):
        result = result * scaled
    return result


@dataclass(frozen=True, eq=False)
class Equation(Regressor):
    """`intercept` plus, for each term, `coefficient * curve(shape, rate * (x - centre))`.

    x is the term's `feature`, held within its `limits`. Terms of neighbouring bands nearly cancel,
    so that none can be left out: a pixel that lacks any feature gets `fallback`.
    """

    kind = "equation"

    intercept: NDArray[np.float64]
    fallback: NDArray[np.float64]
    limits: NDArray[np.float64]
    feature: NDArray[np.int64]
    shape: NDArray[np.int64]
    centre: NDArray[np.float64]
    rate: NDArray[np.float64]
    coefficient: NDArray[np.float64]

    def _terms(self) -> list[tuple[int, int, float, float, float]]:
        columns = self.feature, self.shape, self.centre, self.rate, self.coefficient
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def predict(self, features: NDArray[np.float32]) -> NDArray[np.floating[Any]]:
        held = np.clip(features, self.limits[:, :1], self.limits[:, 1:])
        total = np.full(features.shape[1], self.intercept)
        for feature, shape, centre, rate, coefficient in self._terms():
            total += coefficient * curve(shape, rate * (held[feature] - centre))
        return np.where(np.isnan(total), self.fallback, total)

    def check(self, features: int) -> None:
        terms = max(self.shape.size, 1)
        for name in ("intercept", "fallback"):
            require(name, getattr(self, name), np.float64)
        require("limits", self.limits, np.float64, features, 2)
        for name in ("feature", "shape"):
            require(name, getattr(self, name), np.int64, terms)
        for name in ("centre", "rate", "coefficient"):
            require(name, getattr(self, name), np.float64, terms)
        if self.feature.min() < 0 or self.feature.max() >= features:
            raise ValueError("a term uses a feature that the model does not have")
        if self.shape.min() < EXP or self.shape.max() > HIGHEST_POWER:
            raise ValueError("a term has an unknown shape")
        if (self.limits[:, 0] > self.limits[:, 1]).any():
            raise ValueError("limits are in the wrong order")
        ends = self.rate[:, None] * (self.limits[self.feature] - self.centre[:, None])
        too_low, too_high = (
            ends[self.shape == LOG] <= 0,
            ends[self.shape == EXP] > _LARGEST_EXPONENT,
        )
        if too_low.any() or too_high.any():
            raise ValueError("a term is not finite within its limits")

    def lines(self, names: Sequence[str]) -> list[str]:
        """The equation as text, and then what its symbols stand for, given the features' names."""
        symbols: dict[str, str] = {}
        text = f"y = {self.intercept:.{DIGITS}g}"
        for feature, shape, centre, rate, coefficient in self._terms():
            symbol = f"x{feature + 1}"
            if (centre, rate) != (0, 1):
                scaled = f"{rate:.{DIGITS}g} * ({symbol} {_signed(-centre)})"
                symbol = symbols.setdefault(scaled, f"z{len(symbols) + 1}")
            spelt = {LOG: f"ln({symbol})", EXP: f"exp({symbol})", 1: symbol}
            text += f" {_signed(coefficient)} * {spelt.get(shape, f'{symbol}^{shape}')}"
        lines = [text, *(f"{symbol} = {scaled}" for scaled, symbol in symbols.items())]
        for number, (name, (low, high)) in enumerate(zip(names, self.limits, strict=True), 1):
            lines.append(f"x{number} = {name}, held within {low:.{DIGITS}g} to {high:.{DIGITS}g}")
        return lines


def _signed(number: float) -> str:
    return f"{'-' if number < 0 else '+'} {abs(number):.{DIGITS}g}"


def as_printed(numbers: Any) -> NDArray[np.float64]:
    """Rounded to `DIGITS`, so that the printed equation is the model itself."""
    rounded = [float(f"{number:.{DIGITS}g}") for number in np.ravel(numbers)]
    return np.array(rounded).reshape(np.shape(numbers))
