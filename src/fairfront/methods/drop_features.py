"""Refitting without the columns that drive the gap: the first alternative that a reviewer asks about.

Each model drops one column more: the main driver of the model before it, on validation rows. Drivers are measured
anew each time, because a refit leans on whatever stands in for the column that it lost.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from fairfront.auditing.drivers import mean_parts
from fairfront.core.columns import plain
from fairfront.core.constraints import Comparison
from fairfront.core.target import Number
from fairfront.data.encoding import TableEncoder
from fairfront.data.rows import CodedRows, is_table
from fairfront.errors import InputError, check_count, listing
from fairfront.front.evidence import Candidate, Search
from fairfront.methods import plain as plain_models
from fairfront.methods.problem import Options, Problem
from fairfront.methods.repair import Repair, adapted, costs_of
from fairfront.models import refitting
from fairfront.models.adapt import NetworkOptions, adapt
from fairfront.models.black_box import BlackBox
from fairfront.models.lightgbm import LightGBM
from fairfront.models.pipelines import PipelineReader, first_reader
from fairfront.models.predictor import Predictor

EXPLAINED_ROWS = 1_000
"""They rank the main drivers, in about the time of one refit."""
SURE_ROWS = 50
"""A group with this many rows counts half: its mean is then sure to a seventh of the rows' spread."""
OTHER_FIT = 0.1
"""Scores that differ by this share of their spread are another model's. Another seed moves a booster's by less."""
_DROPPED = "it drives the gap"


@dataclass(frozen=True)
class DropOptions:
    points: int = 8

    def __post_init__(self) -> None:
        check_count("points", self.points, least=2)


def drop_features(problem: Problem, own: DropOptions, options: Options) -> Search:
    _check_refittable(problem)
    options.refuse_rest("a model that is refitted")
    first = adapted(problem, options) if problem.fitted else plain_models.fit_model(problem, options)[0]
    repair, notes = Repair.of(problem, first, options), list[str]()
    costs, names = costs_of(problem, repair, notes), _columns(first, problem.training.X)
    if problem.fitted:
        notes += _unrepeatable(first, _refit(problem, first, []), repair.validation)
    if isinstance(first.base, BlackBox):
        notes.append(
            f"A saved front cannot hold a {first.base.describe()}. Keep [point.model for point in front], and pass "
            "that list as load(path, model=...)."
        )
    candidates = [Candidate(repair.model, original=True, figures={"without": ""}, details={"dropped": []})]
    latest, dropped = first, [name for name in names if name in problem.off_limits]
    while len(candidates) < own.points:
        if len(candidates) > 1 or not dropped:  # what the user's model should never have read goes first
            parts = _parts_in_gap(latest, repair.validation, problem.constraints, problem.seed)
            if not (parts := parts.drop(dropped, errors="ignore")).max() > 0:
                break
            dropped = [*dropped, plain(parts.idxmax())]
        if len(dropped) == len(names):
            break
        latest, without = _refit(problem, first, dropped), ", ".join(map(str, dropped))
        decided = problem.deciding(latest)
        candidates.append(Candidate(decided, False, f"without {without}", {"without": without}, {"dropped": dropped}))
    return Search(repair.predictor, candidates, costs, {"model": first.base.describe()}, notes)


def _check_refittable(problem: Problem) -> None:
    model, other = problem.model, f'method="{"path" if problem.fitted else "repair"}"'
    if not is_table(problem.training.X):
        raise InputError(f"drop-features drops columns, so X must be a table or a dense array. Use {other}.")
    if model is None:
        return
    is_estimator = hasattr(model, "fit") and hasattr(model, "get_params") and not isinstance(model, type)
    parts = [model, *model.get_params().values()] if is_estimator else []
    if not parts or any(type(part).__name__.startswith(("FrozenEstimator", "Corrected")) for part in parts):
        what = "column of scores" if isinstance(model, str) else type(model).__name__
        raise InputError(
            f"drop-features refits the model, and this {what} cannot be refitted: that takes an estimator with fit "
            f"and get_params, none of it frozen. Pass the estimator that it came from, or use {other}."
        )


def _columns(predictor: Predictor, X: Any) -> list[Any]:
    """Those that it reads."""
    reader = first_reader(predictor.reader)
    if isinstance(reader, TableEncoder):
        return [column.name for column in reader.schema.used]
    return reader.names or list(range(X.shape[1]))


def _parts_in_gap(predictor: Predictor, rows: CodedRows, comparisons: list[Comparison], seed: int) -> pd.Series:
    """Each column's part in the variance of mean scores between the groups that are compared.

    With two groups, that is its driver times the difference. A criterion that reads labels compares rows of one label.
    """
    groups, codes = rows.groups, rows.target.label_codes(rows.y)
    labels = len(rows.target.terms)
    shares = groups.shares(rows.weights) * 1.0
    pattern, cells, strata = groups.pattern * labels + codes, [], []
    for comparison in comparisons:
        over = [(rate.denominator[rows.target.terms] > 0).any(axis=2) for rate in comparison.constraint.rates]
        for counted in np.unique(np.hstack(over), axis=1).T:
            for places in comparison.places:
                own = shares[:, [comparison.offset + place for place in places if place >= 0]]
                cells.append(np.kron(own, counted[:, None]))
                strata += [len(cells)] * own.shape[1]
    members = np.hstack(cells)
    sizes = np.bincount(pattern, minlength=len(members)) @ members
    members, stratum, sure = members[:, sizes >= 1], np.array(strata)[sizes >= 1], sizes[sizes >= 1]
    most = max(EXPLAINED_ROWS, SURE_ROWS * len(sure))
    found = mean_parts(predictor, rows.X, members, pattern, rows.weights, most, seed)
    sure /= sure + SURE_ROWS
    together = (stratum[:, None] == stratum) * sure
    apart = found.values - np.tensordot(together / together.sum(axis=1, keepdims=True), found.values, 1)
    return pd.Series(np.einsum("g,goc,go->c", sure, apart, apart.sum(axis=2)), pd.Index(found.names, dtype=object))


def _refit(problem: Problem, first: Predictor, dropped: list[Any]) -> Predictor:
    """The first model's like, fitted on the same rows and labels without these columns."""
    if isinstance(first_reader(first.reader), TableEncoder):  # we chose its features, so we choose them again
        fewer = replace(problem, off_limits=problem.off_limits | dict.fromkeys(dropped, _DROPPED))
        return plain_models.fit_model(fewer, Options("drop-features", {}))[0]
    rows, names = problem.training.coded_as(first.target), _columns(first, problem.training.X)
    X, kept = first_reader(first.reader)(rows.X), [name for name in names if name not in dropped]
    estimator, classes, arguments = refitting.unfitted(problem.model, problem.seed), first.base.classes, {}
    y = rows.y if classes is None or isinstance(first.target, Number) else np.array(classes)[rows.y]
    if isinstance(base := first.base, LightGBM) and not isinstance(first.reader, PipelineReader) and base.categorical:
        coded = [names[place] for place in sorted({*base.categorical, *(base.coded or {})})]
        arguments["categorical_feature"] = [kept.index(name) for name in coded if name in kept]
    try:
        given = _fitted_names(problem.model, names)
        refitting.narrow(estimator, given, [name for name in given if name in kept])
        if isinstance(X, pd.DataFrame):
            X = X[kept]
        elif dropped:  # an array's columns have no names to be picked by
            estimator = Pipeline([("kept", ColumnTransformer([("kept", "passthrough", kept)])), ("model", estimator)])
        refitting.fit(estimator, X, y, rows.weights, **arguments)
    except Exception as error:  # each library has errors of its own
        without = f" without {listing(dropped)}" if dropped else ""
        raise InputError(f"drop-features cannot refit the model{without}: {error}") from error
    others = [other[kept] if isinstance(X, pd.DataFrame) else other for other in problem.others]
    refitted = adapt(estimator, replace(rows, X=X), others, NetworkOptions(), fitted_on_codes=True)
    return replace(refitted, real_rows=first.real_rows)


def _fitted_names(model: Any, names: list[Any]) -> list[Any]:
    """The columns that its settings refer to, among which a `ColumnTransformer` may read only some."""
    fitted = list(map(plain, getattr(model, "feature_names_in_", [])))
    return fitted if set(names) <= set(fitted) else names


def _unrepeatable(model: Predictor, refit: Predictor, rows: CodedRows) -> list[str]:
    """A note, if the model came from more than its settings and these rows."""
    ours, theirs = (each.target.expected(each.scores(rows.sample(EXPLAINED_ROWS).X)) for each in (model, refit))
    if (moved := float((ours - theirs).std() / (ours.std(axis=0).mean() + 1e-300))) <= OTHER_FIT:
        return []
    return [
        f"A refit with every column already moves the model's predictions by {moved:.0%} of their spread, so the "
        "other models differ from yours by more than their columns: by its seed, or its rows, weights or fit arguments."
    ]
