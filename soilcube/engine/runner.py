"""Runs tasks on Dask: on this machine's threads, or on a cluster."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from soilcube.engine.progress import progress
from soilcube.errors import InputError
from soilcube.models.parallel import Item, Result

_TASKS_IN_A_GRAPH = 4096
_QUEUED_FOR_EACH_THREAD = 4
_RETRIES = 2
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Runner:
    """A `Mapper`. `workers` is the number of tasks that run at once."""

    workers: int
    client: Any = None
    label: str | None = None

    def showing(self, label: str) -> Runner:
        """The same runner, with a progress bar."""
        return replace(self, label=label)

    def memory_for_each(self) -> int:
        """The bytes of memory that each running task can count on."""
        import psutil

        limits = [psutil.virtual_memory().available // self.workers]
        if self.client:
            known = self.client.scheduler_info(n_workers=-1)["workers"].values()
            limits = [
                w["memory_limit"] // w["nthreads"] for w in known if w["memory_limit"]
            ] or limits
        return int(min(limits))

    def __call__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        if not items:
            return []
        with progress(self.label, len(items)) as advance:
            run = self._on_cluster if self.client else self._on_threads
            return run(function, items, advance)

    def _on_threads(
        self, function: Callable[[Item], Result], items: Sequence[Item], advance: Callable[[], None]
    ) -> list[Result]:
        from dask.callbacks import Callback
        from dask.threaded import get
        from threadpoolctl import threadpool_limits

        results: list[Result] = []
        reporting = Callback(posttask=lambda *_: advance())
        # Leaving the pool waits for running tasks, so that none writes after an error.
        with threadpool_limits(1), ThreadPoolExecutor(self.workers) as pool, reporting:
            for start in range(0, len(items), _TASKS_IN_A_GRAPH):
                batch = items[start : start + _TASKS_IN_A_GRAPH]
                # Dask starts from the key that sorts last as text, and early items are often
                # the longest.
                keys = (f"task-{len(batch) - n:05}" for n in range(len(batch)))
                graph = {
                    key: (partial(function, item),) for key, item in zip(keys, batch, strict=True)
                }
                results += get(graph, list(graph), pool=pool)
        return results

    def _on_cluster(
        self, function: Callable[[Item], Result], items: Sequence[Item], advance: Callable[[], None]
    ) -> list[Result]:
        from distributed import as_completed

        # As a task's result it reaches each worker once, and survives the loss of any.
        shared = self.client.submit(partial(_constant, function), pure=False)
        waiting = enumerate(items)
        results: dict[int, Result] = {}
        running: dict[Any, int] = {}
        completed = as_completed(loop=self.client.loop)

        def submit(count: int) -> None:
            for number, item in islice(waiting, count):
                task = partial(_apply, item)
                future = self.client.submit(task, shared, pure=False, retries=_RETRIES)
                running[future] = number
                completed.add(future)

        try:
            submit(_QUEUED_FOR_EACH_THREAD * self.workers)
            for batch in completed.batches():
                submit(len(batch))
                for future, result in zip(batch, self.client.gather(batch), strict=True):
                    results[running.pop(future)] = result
                    advance()
        finally:
            self.client.cancel(list(running))
        return [results[number] for number in range(len(items))]


@contextmanager
def open_runner(workers: int | None = None, scheduler: str | None = None) -> Iterator[Runner]:
    """The cluster at `scheduler`, the active client if `workers` is not given, or threads."""
    cores = local_cores(workers)
    if scheduler:
        from distributed import Client

        try:
            client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler} ({error}). Start one with "
                "`dask scheduler`, or leave --scheduler out to use this machine."
            ) from error
        with client:
            yield _cluster_runner(client)
    elif workers is None and (client := _active_client()):
        yield _cluster_runner(client)
    else:
        yield Runner(cores)


def local_cores(workers: int | None) -> int:
    from dask.system import CPU_COUNT

    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}. Give 1 or more, or leave it out for every core.")
    return workers or CPU_COUNT


def _active_client() -> Any:
    if "distributed" not in sys.modules:  # Then there is none, and it is slow to import.
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


def _cluster_runner(client: Any) -> Runner:
    return Runner(max(sum(client.nthreads().values()), 1), client)


def _constant(value: Result) -> Result:
    return value


def _apply(item: Item, function: Callable[[Item], Result]) -> Result:
    return function(item)
