"""Kernels on an install that its user cannot write, and in processes that compile at once."""

import os
import signal
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.services.processes import PATIENCE, until_stopped

NOBODY = 65534
# It may read anything, since Python may lie in root's home, but it writes only as itself.
AS_NOBODY = (
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)
KERNEL = """\
from soilcube.kernels import compiler

@compiler.kernel
def total(values):
    return values[0] + values[1]
"""
USE = """
import numpy, sums
for dtype in {dtypes!r}:
    assert sums.total(numpy.array([3, 4], dtype)) == 7
print(sum(sums.total.stats.cache_hits.values()))
"""


@pytest.fixture
def site():
    """A package that root installed, and a home for another user."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "sums.py").write_text(KERNEL)
        (folder / "home").mkdir()
        os.chown(folder / "home", NOBODY, NOBODY)
        yield folder


@pytest.fixture
def start(site, processes):
    def run(*dtypes, first="", inside=AS_NOBODY):
        home = {"HOME": str(site / "home"), "XDG_CACHE_HOME": str(site / "home" / ".cache")}
        code, environment = first + USE.format(dtypes=dtypes), home | {"NUMBA_CACHE_DIR": ""}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return processes.python(code, inside=inside, cwd=site, env=environment, **pipes)

    return run


def hits(process):
    said, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, errors) == (0, "")
    return int(said)


def test_a_shared_install_is_cached_in_a_private_folder(site, start):
    (site / "__pycache__").mkdir()
    (site / "__pycache__").chmod(0o777)
    assert [hits(start("f8")) for _ in range(2)] == [0, 1]
    (kept,) = site.rglob("*.nbc")
    assert kept.is_relative_to(site / "home")
    assert kept.parent.stat().st_mode & 0o777 == 0o700
    kept.write_bytes(kept.read_bytes()[:100])
    assert hits(start("f8")) == 0
    assert kept.stat().st_size > 100


def test_with_nowhere_to_write_there_is_no_cache(site, start):
    os.chown(site / "home", 0, 0)
    assert hits(start("f8")) == 0
    assert not list(site.rglob("*.nbc"))


def test_a_cache_that_cannot_be_saved_is_no_failure(site, start):
    no_room = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (100, 100))"
    assert hits(start("f8", first=no_room)) == 0
    assert not [path for path in (site / "home").rglob("*") if path.is_file()]


def test_variants_that_are_saved_at_once_are_all_kept_apart(start):
    # Each stops when it has compiled, and is about to put its first file in place.
    pausing = (
        "import os, sys; once = [signal.SIGSTOP]\n"
        "sys.addaudithook(lambda event, given: event == 'os.rename' and '.nb' in str(given[1])"
        " and once and os.kill(os.getpid(), once.pop()))"
    )
    dtypes = ("f8", "i2", "f4")
    runs = [start(dtype, first=pausing) for dtype in dtypes]
    for run in runs:
        until_stopped(run.pid)
    for run in runs:
        run.send_signal(signal.SIGCONT)
    assert [hits(run) for run in runs] == [0, 0, 0]
    assert hits(start(*dtypes)) == 3
