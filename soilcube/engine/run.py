"""`run`: the chain of verbs that a recipe describes."""

from __future__ import annotations

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from soilcube.catalogs.collection import check_license
from soilcube.engine import options
from soilcube.engine.cluster import on_slurm
from soilcube.engine.extract import extract
from soilcube.engine.ingest import ingest
from soilcube.engine.outputs import PathLike, output_path
from soilcube.engine.predict import predict
from soilcube.engine.publish import publish
from soilcube.engine.recipes import PATH_OPTIONS, Recipe, read_recipe
from soilcube.engine.search import search
from soilcube.engine.train import train
from soilcube.models.methods import DEFAULT_METHOD, choose_method
from soilcube.models.model import Model
from soilcube.models.preprocessing import ORDER, WINDOW, choose_preprocessing
from soilcube.models.search.indices import choose_indices
from soilcube.tiles.columns import find_column
from soilcube.tiles.paths import is_url, local_path
from soilcube.tiles.samples import load_samples

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """The model, and each output's path by its name."""

    model: Model
    outputs: dict[str, Path]


def run(
    recipe: PathLike,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Run:
    """Run a recipe. A step whose inputs and parameters are unchanged is skipped.

    A step that has changed replaces its old output only with `overwrite`, here or in the recipe.
    `workers` or `scheduler` takes the place of the recipe's [cluster].
    """
    file = Path(recipe).expanduser()
    plan = read_recipe(file)
    steps = plan.steps

    def place(name: str | Path) -> Path:
        return file.parent / local_path(name)

    reading, sampling, mapping = steps["ingest"], steps["extract"], steps.get("predict", {})
    sources: list[PathLike] = [
        source if is_url(source) else place(source)
        for source in options.texts(reading.pop("sources"))
    ]
    if isinstance(reading.get("wavelengths"), str | Path):
        reading["wavelengths"] = place(reading["wavelengths"])
    if isinstance(bands := reading.get("resample"), str | Path) and place(bands).exists():
        reading["resample"] = place(bands)
    sampling["samples"] = place(sampling["samples"])
    for step in steps.values():
        step |= {key: place(step[key]) for key in PATH_OPTIONS if key in step}
    _check_before_starting(plan)

    folder = place(plan.output)
    common: dict[str, Any] = {"overwrite": overwrite or plan.overwrite, "workers": workers}
    heavy: dict[str, Any] = common | {"scheduler": scheduler}
    spectra = folder / "spectra.csv"
    outputs: dict[str, Path] = {}
    with _cluster(plan, folder, workers is not None or bool(scheduler)):
        # Repeat flights stay apart, so they are never stored as one cube.
        if reading.pop("store", True) and not (sampling.get("match") or mapping.get("each")):
            outputs["cube"] = folder / "cube.zarr"
            ingest(sources, outputs["cube"], **reading, **heavy)
            sources, reading = [outputs["cube"]], {}
        tiling = {key: reading.pop(key) for key in ("tile", "memory") if key in reading}
        outputs["spectra"] = spectra
        extract(sources, spectra, **sampling, **reading, **heavy)
        if (searching := steps.get("search")) is not None:
            outputs["indices"] = folder / "indices.csv"
            if searching.pop("heatmaps", False):
                searching["heatmaps"] = outputs["heatmaps"] = folder / "heatmaps"
            search(spectra, outputs["indices"], target=plan.target, **searching, **heavy)
        outputs["model"] = folder / "model"
        model = train(
            spectra, outputs["model"], target=plan.target, **steps.get("train", {}), **heavy
        )
        path = folder / f"{mapping.pop('name', 'map')}.{mapping.pop('format', 'tif')}"
        maps = options.several(predict(model, sources, path, **tiling | reading | mapping, **heavy))
    outputs |= {f"map {n}" if mapping.get("each") else "map": m for n, m in enumerate(maps, 1)}
    if (publishing := steps.get("publish")) is not None:
        catalog = place(publishing.pop("to")) if "to" in publishing else folder / "catalog"
        outputs["catalog"] = publish(maps, catalog, **publishing, **common)
    return Run(model, outputs)


def _cluster(plan: Recipe, folder: Path, overridden: bool) -> AbstractContextManager[None]:
    if plan.cluster and overridden:
        _log.info("[cluster] is not used, since --workers or --scheduler is given.")
    if not plan.cluster or overridden:
        return nullcontext()
    return on_slurm(plan.cluster, output_path(folder / "slurm"))


def _check_before_starting(plan: Recipe) -> None:
    """Ingest may take an hour, so mistakes in the later steps are looked for first."""
    name, samples, _ = load_samples(plan.steps["extract"]["samples"])
    find_column(samples, plan.target, name)
    for given in (plan.steps.get("search", {}), plan.steps.get("train", {})):
        for key in {"group", "folds_from"} & set(given):
            find_column(samples, given[key], name)
        choose_method(given.get("method", DEFAULT_METHOD))
        choose_indices(options.names(given.get("index")), options.texts(given.get("formula")))
        names = options.names(given.get("preprocess"))
        choose_preprocessing(names, given.get("window", WINDOW), given.get("order", ORDER))
    check_license(plan.steps.get("publish", {}).get("license"))
