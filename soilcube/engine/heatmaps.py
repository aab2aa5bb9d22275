"""The heat maps of a search: one picture for each target, preprocessing and index."""

from pathlib import Path

import numpy as np
import pandas as pd

from soilcube.catalogs.figures import figure_record, heatmap_figure, save_figure
from soilcube.catalogs.ids import safe_id
from soilcube.engine.outputs import already_made
from soilcube.models.features import Feature
from soilcube.models.search.exhaustive import Search, Winner
from soilcube.models.search.indices import INDICES
from soilcube.models.search.surfaces import surfaces
from soilcube.provenance import Record, digest_of


def draw_heatmaps(
    searches: dict[tuple[str, ...], Search],
    found: pd.DataFrame,
    record: Record,
    folder: Path,
    overwrite: bool,
) -> None:
    """`searches` are by their targets' names, and `found` is the table that they gave."""
    summaries = found.attrs["soilcube"]["targets"]
    labels = _file_labels(list(summaries))
    for names, search in searches.items():
        score = "Spearman" if search.ranked else "Pearson"
        for name, target in zip(names, search.targets, strict=True):
            own = found[found["target"] == name] if "target" in found else found
            for space, index in search.parts:
                rows = own[
                    (own["preprocess"] == space.preprocessing.name) & (own["index"] == index.name)
                ]
                if rows.empty:
                    continue
                stem = (
                    index.name if index.name in INDICES else f"formula-{digest_of(index.name)[:6]}"
                )
                path = folder / f"{labels[name]}-{space.preprocessing.name}-{stem}.png"
                if already_made(path, record, figure_record(path), overwrite):
                    continue
                bands = rows[["band_i", "band_j", "band_k"]].to_numpy(np.float64)[0]
                feature = Feature(space.preprocessing, index, tuple(bands[: index.formula.arity]))
                planes = surfaces(space, Winner(feature, rows["r"].iloc[0]), target, search.ranked)
                figure = heatmap_figure(planes, name, score, summaries[name]["chance_95"])
                save_figure(figure, path, record)


def _file_labels(targets: list[str]) -> dict[str, str]:
    """Targets such as "Cu" and "Cu %" would share a file name, and so are numbered."""
    labels = [safe_id(target) for target in targets]
    if len({label.lower() for label in labels}) < len(labels):
        labels = [f"{number}-{label}" for number, label in enumerate(labels, 1)]
    return dict(zip(targets, labels, strict=True))
