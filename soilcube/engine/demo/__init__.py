"""`demo`: the whole chain on simulated data, where the true map is known."""

import filecmp
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from soilcube.engine.demo.fields import TRUTH
from soilcube.engine.demo.flight import simulate_flight
from soilcube.engine.maps import open_map
from soilcube.engine.outputs import PathLike, output_path
from soilcube.engine.run import Run, run
from soilcube.errors import InputError, listing
from soilcube.models.validation.scores import scores

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demo:
    recipe: Path
    run: Run
    against_truth: dict[str, Any]
    """Scores over bare soil, and the shares of soil and of plants that are called applicable."""


def demo(folder: PathLike, *, seed: int = 0, workers: int | None = None) -> Demo:
    """Simulate a flight in `folder`, write a recipe there, run it, and score the map."""
    home = output_path(Path(folder) / "recipe.toml").parent
    home.mkdir(parents=True, exist_ok=True)
    _log.info("Simulating a flight in %s.", home)
    with tempfile.TemporaryDirectory(dir=home, prefix=".") as scratch:
        simulate_flight(Path(scratch), seed)
        made = sorted(Path(scratch).iterdir())
        present = [file for file in made if (home / file.name).exists()]
        if differing := [
            f.name for f in present if not filecmp.cmp(f, home / f.name, shallow=False)
        ]:
            raise InputError(
                f"{home} already holds its own {listing(differing)}. Give the demo a new folder, "
                f"or run what is there with `soilcube run {home / 'recipe.toml'}`."
            )
        for file in set(made) - set(present):
            file.replace(home / file.name)
    done = run(home / "recipe.toml", workers=workers)
    return Demo(home / "recipe.toml", done, _against_truth(done.outputs["map"], home / TRUTH))


def _against_truth(map_path: Path, truth_path: Path) -> dict[str, Any]:
    made = open_map(map_path)
    prediction, lower, upper, applicable = made.read(made.grid.whole).astype(np.float64)
    with rasterio.open(truth_path) as file:
        truth, cover = file.read().astype(np.float64)
    bare, plants = (cover == 0) & np.isfinite(prediction), cover > 0.5
    return {
        "n": int(bare.sum()),
        **scores(truth[bare], prediction[bare]),
        "coverage_90": float(((lower <= truth) & (truth <= upper))[bare].mean()),
        "soil_applicable": float((applicable[cover == 0] == 1).mean()),
        "plants_applicable": float((applicable[plants] == 1).mean()),
    }
