"""Refitting without the columns that drive the gap: the first alternative that a reviewer asks about.

Each model drops one column more: the main driver of the model before it, on validation rows. Drivers are measured
anew each time, because a refit relies on whatever stands in for the column that it lost.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from fairfront.auditing.drivers import mean_parts
from fairfront.core.cells import cell_keys
from fairfront.core.columns import plain
from fairfront.core.policy import Comparison
from fairfront.core.types import ColumnName, UserModel
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import CodedRows, Features, is_table
from fairfront.errors import InputError, listing
from fairfront.front.search import Candidate, Search
from fairfront.methods.options import Options
from fairfront.methods.plain import fit_model
from fairfront.methods.problem import Problem
from fairfront.methods.repair import Repair
from fairfront.methods.repairing import settle_costs, users_model
from fairfront.models import refitting
from fairfront.models.adapt import NetworkOptions, adapt
from fairfront.models.black_box import BlackBox
from fairfront.models.lightgbm import LightGBM
from fairfront.models.pipelines import PipelineReader, first_reader
from fairfront.models.predictor import Predictor

REFIT_POINTS = 8
"""How many models are returned by default. Each costs a whole fit."""
EXPLAINED_ROWS = 1_000
"""So many rows rank the main drivers, in about the time of one refit."""
SURE_ROWS = 50
"""A group with this many rows counts half: its mean is then sure to a seventh of the rows' spread."""
OTHER_FIT = 0.1
"""Scores that differ by this share of their spread are another model's. Another seed moves a booster's by less."""
_DRIVES_THE_GAP = "it drives the gap"


def drop_features(problem: Problem, options: Options) -> Search:
    """Return the first model, and refits of it with one column fewer each."""
    _check_refittable(problem)
    options.refuse_unused("a model that is refitted")
    start = users_model(problem, options, takes_offset=False) if problem.fitted else fit_model(problem, options)
    first = start.predictor
    repair = Repair.of(problem, first, options.solver)

    costs, notes = settle_costs(problem, repair)
    if problem.fitted:
        notes += _unrepeatable_note(first, _refit(problem, first, dropped=[]), repair.validation)
    if isinstance(first.base, BlackBox):
        notes.append(
            f"A saved front cannot hold a {first.base.describe()}. Keep [point.model for point in front], and pass "
            "that list as load(path, model=...)."
        )

    columns = _columns_read(first, problem.training.X)
    wrongly_read = [name for name in columns if name in problem.off_limits]
    candidates = [Candidate(repair.model, original=True, figures={"without": ""}, details={"dropped": []})]
    dropped: list[ColumnName] = []
    latest = first
    while len(candidates) < (options.repair.points or REFIT_POINTS):
        if wrongly_read and not dropped:  # what the user's model should never have read goes first
            dropped = wrongly_read
        else:
            parts = _parts_in_gap(latest, repair.validation, problem.constraints, problem.seed)
            parts = parts.drop(dropped, errors="ignore")
            if not parts.max() > 0:
                break
            dropped = [*dropped, plain(parts.idxmax())]
        if len(dropped) == len(columns):
            break
        latest = _refit(problem, first, dropped)
        candidates.append(_candidate(problem.with_stated_rule(latest), dropped))
    return Search(repair.predictor, candidates, costs, {"model": first.base.describe()}, notes)


def _candidate(predictor: Predictor, dropped: list[ColumnName]) -> Candidate:
    names = ", ".join(map(str, dropped))
    return Candidate(predictor, label=f"without {names}", figures={"without": names}, details={"dropped": dropped})


def _check_refittable(problem: Problem) -> None:
    model = problem.model
    other_method = 'method="path"' if problem.fitted else 'method="repair"'
    if not is_table(problem.training.X):
        raise InputError(f"drop-features drops columns, so X must be a table or a dense array. Use {other_method}.")
    if model is not None and not _can_be_refitted(model):
        what = "column of scores" if isinstance(model, str) else type(model).__name__
        raise InputError(
            f"drop-features refits the model, and this {what} cannot be refitted: that takes an estimator with fit "
            f"and get_params, none of it frozen. Pass the estimator that it came from, or use {other_method}."
        )


def _can_be_refitted(model: UserModel) -> bool:
    if isinstance(model, type) or not hasattr(model, "fit") or not hasattr(model, "get_params"):
        return False
    parts = [model, *model.get_params().values()]
    return not any(type(part).__name__.startswith(("FrozenEstimator", "Corrected")) for part in parts)


def _columns_read(predictor: Predictor, X: Features) -> list[ColumnName]:
    reader = first_reader(predictor.reader)
    if isinstance(reader, TableEncoder):
        return [column.name for column in reader.schema.used]
    if isinstance(reader, AsGiven) and reader.names:
        return reader.names
    return list(range(X.shape[1]))


def _parts_in_gap(predictor: Predictor, rows: CodedRows, comparisons: list[Comparison], seed: int) -> pd.Series:
    """Return each column's part in the variance of mean scores between the groups that are compared.

    With two groups, that is its driver times the difference. A criterion that reads labels compares rows of one label.
    """
    key = cell_keys(rows.groups, rows.target, rows.y)
    membership, stratum = _compared_cells(rows, comparisons)
    sizes = np.bincount(key, minlength=len(membership)) @ membership
    has_rows = sizes >= 1
    membership = membership[:, has_rows]
    stratum = stratum[has_rows]
    sizes = sizes[has_rows]

    most_rows = max(EXPLAINED_ROWS, SURE_ROWS * len(sizes))
    means = mean_parts(predictor, rows.X, membership, key, rows.weights, most_rows, seed)

    # `means.values` has the shape (cells, outputs, columns). Each cell is set against its stratum's weighted mean.
    sureness = sizes / (sizes + SURE_ROWS)
    pooling = (stratum[:, None] == stratum) * sureness
    pooling = pooling / pooling.sum(axis=1, keepdims=True)
    by_column = means.values - np.tensordot(pooling, means.values, 1)
    in_all = by_column.sum(axis=2)
    parts = np.einsum("g,goc,go->c", sureness, by_column, in_all)
    return pd.Series(parts, pd.Index(means.names, dtype=object))


def _compared_cells(rows: CodedRows, comparisons: list[Comparison]) -> tuple[np.ndarray, np.ndarray]:
    """Return what the rows of each key count for in each cell, of shape (keys, cells), and each cell's stratum.

    A key is a pattern of groups and a label. A cell is the rows of one group that a rate is taken among.
    """
    shares = rows.groups.shares(rows.weights).astype(float)
    strata = []
    for comparison in comparisons:
        for is_counted in _counted_labels(rows, comparison):
            for groups in comparison.strata():
                strata.append(np.kron(shares[:, groups], is_counted[:, None]))
    stratum = np.repeat(np.arange(len(strata)), [cells.shape[1] for cells in strata])
    return np.hstack(strata), stratum


def _counted_labels(rows: CodedRows, comparison: Comparison) -> np.ndarray:
    """Return the distinct sets of labels that the constraint's rates are taken among. Shape (sets, label codes)."""
    by_rate = [(rate.denominator[rows.target.terms] > 0).any(axis=2) for rate in comparison.constraint.rates]
    return np.unique(np.hstack(by_rate), axis=1).T


def _refit(problem: Problem, first: Predictor, dropped: list[ColumnName]) -> Predictor:
    """Fit a model like the first, on the same rows and labels, without these columns."""
    reader = first_reader(first.reader)
    if isinstance(reader, TableEncoder):  # we chose its features, so we choose them again
        off_limits = problem.off_limits | dict.fromkeys(dropped, _DRIVES_THE_GAP)
        return fit_model(replace(problem, off_limits=off_limits), Options("drop-features")).predictor

    rows = problem.training.coded_as(first.target)
    columns = _columns_read(first, rows.X)
    kept = [name for name in columns if name not in dropped]
    X = reader(rows.X)
    classes = first.base.classes
    y = np.array(classes)[rows.y] if first.target.has_decisions and classes is not None else rows.y
    estimator = refitting.unfitted(problem.model, problem.seed)
    arguments = _fit_arguments(first, columns, kept)

    try:
        known_names = _names_in_settings(problem.model, columns)
        refitting.narrow(estimator, known_names, [name for name in known_names if name in kept])
        if isinstance(X, pd.DataFrame):
            X = X[kept]
        elif dropped:  # an array's columns have no names to be picked by
            picker = ColumnTransformer([("kept", "passthrough", kept)])
            estimator = Pipeline([("kept", picker), ("model", estimator)])
        refitting.fit(estimator, X, y, rows.weights, **arguments)
    except Exception as error:  # each library has errors of its own
        without = f" without {listing(dropped)}" if dropped else ""
        raise InputError(f"drop-features cannot refit the model{without}: {error}") from error

    others = problem.other_features
    if isinstance(X, pd.DataFrame):
        others = [pd.DataFrame(other)[kept] for other in others]
    refitted = adapt(estimator, replace(rows, X=X), others, NetworkOptions(), fitted_on_codes=True)
    return replace(refitted, real_rows=replace(first.real_rows, watched=None))  # nobody else holds this model


def _fit_arguments(first: Predictor, columns: list[ColumnName], kept: list[ColumnName]) -> dict[str, list[int]]:
    """Return what the first model was told in `fit`: LightGBM learns there which columns are categories."""
    model = first.base
    if not isinstance(model, LightGBM) or isinstance(first.reader, PipelineReader) or not model.categorical:
        return {}
    places = sorted({*model.categorical, *(model.coded or {})})
    categorical = [columns[place] for place in places]
    return {"categorical_feature": [kept.index(name) for name in categorical if name in kept]}


def _names_in_settings(model: UserModel, columns: list[ColumnName]) -> list[ColumnName]:
    """Return the columns that the model's settings refer to, of which a `ColumnTransformer` may read only some."""
    fitted_names: list[ColumnName] = [plain(name) for name in getattr(model, "feature_names_in_", [])]
    return fitted_names if set(columns) <= set(fitted_names) else columns


def _unrepeatable_note(model: Predictor, refit: Predictor, rows: CodedRows) -> list[str]:
    """Return a note if the model came from more than its settings and these rows."""
    X = rows.sample(EXPLAINED_ROWS).X
    before = model.target.expected(model.scores(X))
    after = refit.target.expected(refit.scores(X))
    spread = before.std(axis=0).mean() + 1e-300
    moved = float((before - after).std() / spread)
    if moved <= OTHER_FIT:
        return []
    return [
        f"A refit with every column already moves the model's predictions by {moved:.0%} of their spread, so the "
        "other models differ from yours by more than their columns: by its seed, or its rows, weights or fit arguments."
    ]
