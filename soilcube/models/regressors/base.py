"""What every fitted regressor provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Regressor(ABC):
    """A function of features. Its fields are arrays, which are all that a model folder stores."""

    kind: ClassVar[str]

    @abstractmethod
    def predict(self, features: NDArray[np.float32]) -> NDArray[np.floating[Any]]:
        """One value for each column of (feature, pixel). It depends on that column alone."""

    @abstractmethod
    def check(self, features: int) -> None:
        """Raise ValueError unless the arrays are safe to run on that many features."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def require(name: str, array: NDArray[Any], dtype: type, *shape: int) -> None:
    """Kernels check no bounds, so a stored array must be just what they expect."""
    if array.dtype != dtype or array.shape != shape or not array.flags.c_contiguous:
        raise ValueError(f"{name} is {array.dtype}{array.shape}, not {np.dtype(dtype)}{shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")
