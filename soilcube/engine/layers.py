"""A map's layers as columns of a table."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_log = logging.getLogger(__name__)


def with_layers(frame: pd.DataFrame, names: Sequence[str], layers: NDArray[Any]) -> pd.DataFrame:
    """The table, then a column for each of (layer, row). None of its own columns is lost."""
    for name in names:
        if name in frame:
            _log.warning("The table's own %s column is kept as %s_input.", name, name)
            frame = _renamed(frame, name)
    # As float64, a float32 is written with digits enough to read back as itself in either type.
    added = pd.DataFrame(layers.T.astype(np.float64), frame.index, list(names))
    return pd.concat([frame, added.astype({"applicable": "Int8"})], axis=1)


def _renamed(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    free = f"{name}_input"
    return (_renamed(frame, free) if free in frame else frame).rename(columns={name: free})
