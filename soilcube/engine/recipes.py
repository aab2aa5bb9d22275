"""A recipe file, read and checked whole before any step runs."""

from __future__ import annotations

import datetime
import difflib
import inspect
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
)

from soilcube.engine.cluster import Cluster
from soilcube.engine.cubes import SourceOptions
from soilcube.engine.extract import extract
from soilcube.engine.predict import predict
from soilcube.engine.publish import publish
from soilcube.engine.search import search
from soilcube.engine.train import train
from soilcube.errors import InputError

# A scale or bands given to `train` alone would not reach the map, so only [ingest] takes them.
_SET_BY_THE_RUN = (
    "target",
    "overwrite",
    "workers",
    "scheduler",
    "heatmaps",
    "samples",
    "scale",
    "resample",
)
PATH_OPTIONS = ("test", "workbook", "panels", "area")
"""Options that name a file. In Python they may take objects too, which TOML cannot hold."""
_REQUIRED = ("ingest", "extract")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_truth_as_a_number(cls, value: Any, field: ValidationInfo) -> Any:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(field.field_name)].annotation is not bool
        ):
            raise ValueError("it takes a value, not true or false")
        return value


def _section(name: str, /, **fields: Any) -> type[Section]:
    return create_model(name, __base__=Section, **fields)


def _section_of(verb: Callable[..., Any], **more: Any) -> type[Section]:
    """A section that takes a verb's own options, so that the two cannot drift apart."""
    fields = {
        name: (str if name in PATH_OPTIONS else _hint(verb, name), parameter.default)
        for name, parameter in inspect.signature(verb).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name not in _SET_BY_THE_RUN
    }
    return _section(verb.__name__, **fields | more)


def _hint(verb: Callable[..., Any], name: str) -> Any:
    # Other hints of a verb may name classes that it imports only for type checking.
    holder = type("Hint", (), {"__annotations__": {name: verb.__annotations__[name]}})
    return get_type_hints(holder, verb.__globals__)[name]


_SOURCE_FIELDS = {name: (hint, None) for name, hint in get_type_hints(SourceOptions).items()}
_TILE_FIELDS = {"tile": (int, None), "memory": (str | int, None)}
_SECTIONS = {
    "ingest": _section(
        "ingest",
        sources=(str | list[str], ...),
        store=(bool, True),
        **_SOURCE_FIELDS,
        **_TILE_FIELDS,
    ),
    "extract": _section_of(extract, samples=(str, ...)),
    "search": _section_of(search, heatmaps=(bool, False)),
    "train": _section_of(train),
    "predict": _section_of(
        predict,
        name=(str, Field("map", pattern=r"^\w[\w .-]*$")),
        format=(Literal["tif", "zarr"], "tif"),
        **{name: _SOURCE_FIELDS[name] for name in ("resolution", "bounds", "area")},
        **_TILE_FIELDS,
    ),
    "publish": _section_of(
        publish, to=(str, None), datetime=(str | datetime.datetime | datetime.date, None)
    ),
    "cluster": _section(
        "cluster", **{name: (hint, None) for name, hint in get_type_hints(Cluster).items()}
    ),
}
_WHOLE = _section(
    "recipe",
    target=(str, ...),
    output=(str, "output"),
    overwrite=(bool, False),
    **{name: (kind, ... if name in _REQUIRED else None) for name, kind in _SECTIONS.items()},
)


@dataclass(frozen=True)
class Recipe:
    """Paths are relative to the recipe's folder."""

    target: str
    output: str
    overwrite: bool
    steps: dict[str, dict[str, Any]]
    """The options in each section that is present. The verbs supply the defaults."""
    cluster: Cluster | None


def read_recipe(path: Path) -> Recipe:
    try:
        read: Any = _WHOLE.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        # A value that fits no member of a union is reported once for each, and the first will do.
        problems = {problem["loc"][:2]: problem for problem in reversed(error.errors())}
        lines = [_explain(problem) for problem in reversed(problems.values())]
        raise InputError(f"The recipe {path} has mistakes:\n  " + "\n  ".join(lines)) from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"The recipe {path} cannot be read: {error}. It must be TOML, saved as UTF-8, with "
            "forward slashes in its paths. `soilcube demo` writes one to copy."
        ) from error
    steps = read.model_dump(exclude_unset=True, include=set(_SECTIONS))
    cluster = Cluster(**steps.pop("cluster")) if "cluster" in steps else None
    return Recipe(read.target, read.output, read.overwrite, steps, cluster)


def _explain(problem: Any) -> str:
    section, key = problem["loc"][0], problem["loc"][:2][-1]
    inside = len(problem["loc"]) > 1 and section in _SECTIONS
    place = f"[{section}] {key}" if inside else f"[{section}]" if section in _SECTIONS else section
    if problem["type"] == "missing":
        return f"{place} is missing. Add it."
    if problem["type"] == "string_pattern_mismatch":
        return f"{place} is {problem['input']!r}. Give a file name of letters, digits, - and _."
    if problem["type"] == "model_type":
        return f"{section} is {problem['input']!r}. It must be a section, headed {place} once."
    if problem["type"] != "extra_forbidden":
        return f"{place} is {problem['input']!r}: {problem['msg'].removeprefix('Value error, ')}."
    known = list((_SECTIONS[section] if inside else _WHOLE).model_fields)
    homes = [f"in [{name}]" for name, kind in _SECTIONS.items() if key in kind.model_fields]
    if key in _WHOLE.model_fields and key not in _SECTIONS:
        homes = ["at the top, before any section"]
    if homes:
        return f"{place} is out of place. Put it {' or '.join(homes)}."
    close = difflib.get_close_matches(key, known, 1)
    return f"{place} is unknown. " + (
        f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
    )
