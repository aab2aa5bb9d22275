"""What the bits of each generation's quality band mean."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Flags = Mapping[str, tuple[int, ...]]
"""A pixel is of a kind if it has every bit of any one of that kind's patterns."""

KINDS = ("cloud", "shadow", "water", "snow")
_HIGH = 0b11  # A two-bit confidence.

# Cloud takes in cirrus, and in Collection 2 the rim around a cloud.
COLLECTION_2: Flags = {
    "fill": (1,),
    "cloud": (1 << 1, 1 << 2, 1 << 3),
    "shadow": (1 << 4,),
    "water": (1 << 7,),
    "snow": (1 << 5,),
}
COLLECTION_1: Flags = {
    "fill": (1,),
    "cloud": (1 << 4, _HIGH << 11),
    "shadow": (_HIGH << 7,),
    "snow": (_HIGH << 9,),
}
COLLECTION_1_LEVEL_2: Flags = {
    "fill": (1,),
    "cloud": (1 << 5, _HIGH << 8),
    "shadow": (1 << 3,),
    "water": (1 << 2,),
    "snow": (1 << 4,),
}
# Its water confidence never rose above the middle.
PRE_COLLECTION: Flags = {
    "fill": (1,),
    "cloud": (_HIGH << 14, _HIGH << 12),
    "water": (1 << 5,),
    "snow": (_HIGH << 10,),
}


def flagged(quality: NDArray[np.uint16], patterns: tuple[int, ...]) -> NDArray[np.bool_]:
    found = np.zeros(quality.shape, bool)
    for bits in patterns:
        found |= quality & bits == bits
    return found
