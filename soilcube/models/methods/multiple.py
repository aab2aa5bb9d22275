"""Multiple regression on forms of single bands, with terms added one at a time."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from soilcube.errors import InputError
from soilcube.models.methods.candidates import every_band
from soilcube.models.methods.forms import FORMS, Floats, Scaling, equation_lines
from soilcube.models.methods.greedy import SCORE_TABLE, best_count, score_rows
from soilcube.models.methods.own_options import OwnOptions, as_list
from soilcube.models.parallel import Mapper
from soilcube.models.regressors.equation import EXP, LOG
from soilcube.models.training import Fit, Member, Method, Settings, Training

_FORMS = ("linear", "poly2", "poly3", "log", "exp")
_STUDY_CASES = [
    case
    for size in (2, 3, 4)
    for case in combinations(_FORMS, size)
    if not {"poly2", "poly3"} <= set(case)
]
_MARGIN = 0.5
# A term must bring this share of its variance that the chosen ones lack. Less may be rounding.
_LEAST_NOVELTY = 1e-8


class Options(OwnOptions):
    of_study: ClassVar = {"max_features": 50, "inner_folds": 10}

    forms: Annotated[
        list[Literal["linear", "poly2", "poly3", "log", "exp"]], BeforeValidator(as_list)
    ] = Field([], min_length=1)
    max_features: int = Field(10, ge=1, le=50)
    inner_folds: int = Field(5, ge=2)


def _shapes(forms: Sequence[str]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(shape for form in forms for shape in FORMS[form]))


def _terms(shapes: Sequence[int], scaling: Scaling, values: Floats) -> Floats:
    """(term, sample): every band in the first shape, then every band in the next."""
    return np.concatenate([scaling.terms(shape, values) for shape in shapes])


def forward(
    terms: Floats, target: Floats, seen: NDArray[np.bool_], most: int
) -> tuple[list[int], Floats]:
    """The terms that in turn lower the `seen` rows' squared error most, and the other rows' error.

    Each chosen term is projected out of the rest, so a step scores them all with one product.
    The errors are sums of squares for 1 to `most` terms; the last repeats if the terms run out.
    """
    count, order = int(seen.sum()), np.argsort(~seen, kind="stable")
    terms, residual = terms[:, order], target[order] - target[seen].mean()
    floor = np.finfo(np.float64).eps * (terms[:, :count] ** 2).sum(axis=1)
    terms -= terms[:, :count].mean(axis=1, keepdims=True)
    fitted = terms[:, :count]
    floor = np.maximum(floor, _LEAST_NOVELTY * (fitted**2).sum(axis=1))
    chosen: list[int] = []
    errors = np.full(most, (residual[count:] ** 2).sum())
    for step in range(min(most, max(count - 2, 1))):
        norms = np.einsum("ts,ts->t", fitted, fitted)
        if not (usable := norms > floor).any():
            break
        gains = (fitted @ residual[:count]) ** 2 / np.where(usable, norms, 1)
        chosen.append(int(np.where(usable, gains, -1).argmax()))
        unit = terms[chosen[-1]] / np.sqrt(norms[chosen[-1]])
        residual -= (residual[:count] @ unit[:count]) * unit
        terms -= np.outer(fitted @ unit[:count], unit)
        errors[step:] = (residual[count:] ** 2).sum()
    return chosen, errors


def _inner_r2(
    shapes: Sequence[int], values: Floats, target: Floats, folds: NDArray[np.intp], most: int
) -> list[float]:
    """R² for 1 to `most` terms. Each fold chooses its own, so that the count is judged fairly."""
    squares = np.zeros(most)
    for fold in np.unique(folds):
        seen = folds != fold
        terms = _terms(shapes, Scaling.of(values[:, seen], _MARGIN), values)
        squares += forward(terms, target, seen, most)[1]
    return list(1 - squares / (len(target) * target.var()))


def fit_multiple(training: Training, settings: Settings, mapper: Mapper) -> Fit:
    options = Options.read(settings.parameters, settings.study)
    bands, target = every_band(training, settings), training.target
    values = bands.values.astype(np.float64)
    folds = training.folds(settings.seed, options.inner_folds)
    cases = _STUDY_CASES if settings.study and not options.forms else [options.forms or _FORMS]
    scores = [_inner_r2(_shapes(c), values, target, folds, options.max_features) for c in cases]
    counts = [best_count(r2) for r2 in scores]
    bests = [float(r2[count - 1]) for r2, count in zip(scores, counts, strict=True)]
    best = int(np.argmax(bests))

    scaling = Scaling.of(values, _MARGIN)
    terms = _terms(_shapes(cases[best]), scaling, values)
    order, _ = forward(terms, target, np.ones(len(target), np.bool_), options.max_features)
    if not order:
        raise InputError(
            "--set forms=log needs a band that is above 0 in every sample. Add another form."
        )
    which, band = np.divmod(order, len(values))
    shapes, count = np.array(_shapes(cases[best]), np.int64)[which], min(counts[best], len(order))
    design = np.column_stack([np.ones(len(target)), terms[order[:count]].T])
    solution = np.linalg.lstsq(design, target)[0]
    used, equation = scaling.equation(band[:count], shapes[:count], solution, target.mean())
    chosen = bands.only(used)
    effects = (design * solution)[:, 1:].T
    importance = np.array([effects[band[:count] == each].sum(axis=0).std() for each in used])

    kinds = [{LOG: "log", EXP: "exp"}.get(shape, f"power {shape}") for shape in shapes.tolist()]
    names = [f"{kind} of {bands.features[n]}" for kind, n in zip(kinds, band, strict=True)]
    tables = {SCORE_TABLE: score_rows(names, scores[best][: len(names)], count)}
    if len(cases) > 1:
        tables["Score by forms"] = [
            {"forms": " + ".join(case), "features": terms, "inner_r2": r2, "chosen": n == best}
            for n, (case, terms, r2) in enumerate(zip(cases, counts, bests, strict=True))
        ]
    report = {"summary": equation_lines(equation, chosen.features, settings), "tables": tables}
    return Fit((Member(chosen.features, equation, importance),), report)


MULTIPLE = Method(fit_multiple, ("raw",), Options.check)
