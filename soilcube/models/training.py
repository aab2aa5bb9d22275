"""What a training method is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.bands import Bands
from soilcube.models.features import Feature
from soilcube.models.preprocessing import Preprocessing
from soilcube.models.regressors.base import Regressor
from soilcube.models.search.indices import Index


@dataclass(frozen=True, eq=False)
class Training:
    """Rows to learn from. A method sees these and nothing else."""

    bands: Bands
    """All of them good."""
    spectra: NDArray[np.float64]
    """(band, sample)."""
    target: NDArray[np.float64]
    groups: NDArray[np.intp]
    """Rows with one number stay on the same side of every split, inner ones too."""

    def rows(self, chosen: NDArray[Any]) -> Training:
        spectra = np.ascontiguousarray(self.spectra[:, chosen])
        return replace(
            self, spectra=spectra, target=self.target[chosen], groups=self.groups[chosen]
        )


@dataclass(frozen=True)
class Settings:
    preprocessings: tuple[Preprocessing, ...]
    indices: tuple[Index, ...]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """By the trainer's own names."""
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Member:
    """A regressor, its features, and its weight in a blend."""

    features: tuple[Feature, ...]
    regressor: Regressor
    importance: NDArray[np.float64]
    """How much each feature matters, in any unit."""
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Fit:
    """Members, heaviest first, and what the method chose on the way, in a form that JSON holds."""

    members: tuple[Member, ...]
    report: dict[str, Any] = field(default_factory=dict)
