import errno
import inspect
import subprocess
import sys
from operator import attrgetter

import pytest

import soilcube
from soilcube.cli.commands import app
from soilcube.engine.cube_jobs import CubeOptions
from soilcube.engine.cubes import SourceOptions
from soilcube.engine.interpolate.inputs import InputOptions
from soilcube.engine.interpolate.settings import Settings
from soilcube.engine.stations.reading import ReadingOptions
from tests.flights import command

COMMANDS = {
    prefix + entry.callback.__name__: entry.callback
    for prefix, group in [
        ("", app),
        *((f"{g.name}.", g.typer_instance) for g in app.registered_groups),
    ]
    for entry in group.registered_commands
}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_a_parameter_of_the_function(name):
    accepted = set(inspect.signature(attrgetter(name)(soilcube)).parameters)
    if "reading" in accepted:
        accepted |= set(ReadingOptions.__annotations__)
    if "given" in accepted:
        accepted |= set(CubeOptions.__annotations__)
    if name == "interpolate":
        accepted |= {*InputOptions.__annotations__, *Settings.__annotations__}
    if "source_options" in accepted:
        accepted |= set(SourceOptions.__annotations__)
    assert set(inspect.signature(COMMANDS[name]).parameters) - accepted <= {"as_json"}


def test_help_imports_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "soilcube", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pandas", "dask"}
    assert all(name.split(".")[0] in done.stdout for name in COMMANDS)


def test_a_mistake_is_one_line_and_status_two(tmp_path):
    arguments = [sys.executable, "-m", "soilcube", "info", "absent.hdr"]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: absent.hdr does not exist. Check the path.\n"


@pytest.mark.parametrize(
    ("number", "status", "remedy"),
    [(errno.EACCES, 2, "a.hdr: no. Check that path"), (errno.ENOSPC, 1, "Free some space")],
)
def test_the_file_systems_refusals_have_a_remedy(monkeypatch, number, status, remedy):
    def refuse(**_):
        raise OSError(number, "no", "a.hdr")

    monkeypatch.setattr(soilcube, "info", refuse)
    assert remedy in command("info", "a.hdr", status=status)[1]
