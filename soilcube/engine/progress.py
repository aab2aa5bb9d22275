"""Progress on stderr: a bar in a terminal or notebook, and a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

_log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 20


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s"


@contextmanager
def progress(label: str | None, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each of `total` tasks ends. With no label, nothing is shown."""
    if label is None:
        yield lambda: None
        return
    console = Console(stderr=True)
    began = time.monotonic()
    if console.is_terminal or console.is_jupyter:
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda: bar.advance(task)
    else:
        done, reported = 0, began

        def advance() -> None:
            nonlocal done, reported
            done, now = done + 1, time.monotonic()
            if now - reported > _SECONDS_BETWEEN_LINES:
                reported, left = now, (now - began) * (total - done) / done
                _log.info("%s: %d/%d, about %s left", label, done, total, duration(left))

        yield advance
    _log.info("%s: %d/%d in %s", label, total, total, duration(time.monotonic() - began))
