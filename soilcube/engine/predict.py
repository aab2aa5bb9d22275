"""`predict`: a model applied to every pixel of a cube, or every row of a table."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import NDArray

from soilcube.engine import options
from soilcube.engine.cubes import Cubes, SourceOptions, choose_tile, open_source, probe, read_pixels
from soilcube.engine.fitness import check_fit, model_identity
from soilcube.engine.ingest import CubeJob
from soilcube.engine.jobs import Tile, as_dataset
from soilcube.engine.maps import MAP_SUFFIXES, write_map
from soilcube.engine.outputs import PathLike, check_apart, output_path
from soilcube.engine.runner import open_runner
from soilcube.models.model import LAYERS, Model
from soilcube.models.storage import load_model
from soilcube.tiles.grid import Window
from soilcube.tiles.layout import Layout
from soilcube.tiles.sources import is_table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Predict(CubeJob):
    model: Model
    bands: NDArray[np.intp]

    def compute(self, window: Window) -> Tile:
        layers = self.model.apply(read_pixels(self.cube, window, self.bands))
        counts = {"valid": np.isfinite(layers[0]).sum(), "applicable": (layers[-1] == 1).sum()}
        shaped = layers.reshape(-1, window.height, window.width)
        return Tile(shaped, {name: int(count) for name, count in counts.items()})


def predict(
    model: Model | PathLike,
    data: Cubes | pd.DataFrame,
    output: PathLike | None = None,
    *,
    tile: int | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    **source_options: Unpack[SourceOptions],
) -> Path | xr.Dataset | pd.DataFrame:
    """Add `prediction`, its 90% interval `lower` to `upper`, and `applicable`.

    For a cube, returns `output` (.zarr or .tif), or with none a lazy dataset. For a table, returns
    the table; if it holds the target, `attrs["soilcube"]["scores"]` says how well they agree.
    """
    trained = model if isinstance(model, Model) else load_model(model)
    if trained.half_width is None:
        _log.warning("The model was trained with --cv none, so its interval is left empty.")
    inputs = options.several(data)
    if len(inputs) == 1 and is_table(inputs[0]):
        from soilcube.engine.predict_table import predict_table

        return predict_table(trained, inputs[0], output, overwrite, source_options)

    path = None if output is None else output_path(output, *MAP_SUFFIXES)
    source = open_source(inputs, source_options)
    cube = source.cube
    bands = trained.find_bands(cube.bands, cube.name)
    check_fit(trained, probe(cube, bands)[0], cube.preprocess, cube.name, source.overrides.scale)
    source.announce()
    if trained.footprint and trained.footprint["pixels"] > 1:
        _log.warning(
            "The model learned from means of about %g pixels. Single pixels are noisier, so its "
            "scores and interval flatter this map.",
            trained.footprint["pixels"],
        )
    facts = {name: getattr(trained, name) for name in ("target", "units", "method")}
    validation = trained.validation if trained.half_width is not None else None
    record = source.record("map", "predict", {}, validation=validation, **facts)
    job = _Predict(
        layout=Layout(cube.grid, choose_tile(cube, tile), LAYERS),
        record=replace(record, inputs=[*record.inputs, model_identity(trained)]),
        cube=cube,
        model=trained,
        bands=bands,
    )
    if path is None:
        return as_dataset(job)
    check_apart(path, [*cube.files, model])
    with open_runner(workers, scheduler) as runner:
        pixels = write_map(job, path, runner, overwrite).details["pixels"]
    _log.info(
        "%s pixels have a prediction, and %.1f%% of them lie in the area of applicability.",
        f"{pixels['valid']:,}",
        100 * pixels["applicable"] / pixels["valid"],
    )
    return path
