"""How a benchmark is timed, and what it reports."""

import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import psutil
from llvmlite.binding import get_host_cpu_name

_REPEATS = 3
_LONG_SECONDS = 1.25


@dataclass(frozen=True)
class Measurement:
    """Throughput beside that of one thread of a peer, on the same input, in the same run."""

    benchmark: str
    case: str
    unit: str
    rate: float
    peer: str
    peer_rate: float
    axis: str | None = None
    """What this case varies, if it is one of a series."""
    position: int | None = None

    @property
    def ratio(self) -> float:
        return self.rate / self.peer_rate


def best_seconds(*calls: Callable[[], Any], repeats: int = _REPEATS) -> list[float]:
    """The shortest time of each call. They take turns, so that a busy moment falls on all alike.

    Long calls even out their own noise, and get as few as two turns.
    """
    best = [float("inf")] * len(calls)
    for turn in range(repeats):
        if turn >= 2 and sum(best) > _LONG_SECONDS:
            break
        for number, call in enumerate(calls):
            began = time.perf_counter()
            call()
            best[number] = min(best[number], time.perf_counter() - began)
    return best


def hardware() -> dict[str, Any]:
    return {
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("soilcube", "numba", "numpy", "scipy")},
    }
