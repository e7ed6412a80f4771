"""The steps that a `Pipeline` puts before its final estimator."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import to_pandas
from fairfront.core.types import ColumnName, Json, Label, UserModel
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import Features, Matrix, is_table, probe_rows, take
from fairfront.data.schema import Schema, by_name
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import Reader, require_supplied
from fairfront.models.scikit import PASSTHROUGH, is_pipeline, with_final_step
from fairfront.optional import is_instance

_MODULES_KEEPING_ROWS = {
    "neighbors",
    "svm",
    "gaussian_process",
    "manifold",
    "kernel_approximation",
    "cluster",
    "_knn",
    "_kernel_pca",
    "_iterative",
}
"""scikit-learn's modules whose steps keep training rows, which a saved front never holds."""
_SCORE_FUNCTIONS = ["chi2", "f_classif", "f_regression", "r_regression"]
_TRUSTED_TYPES = [
    "numpy.dtype",
    "sklearn.compose._column_transformer.make_column_selector",
    *(f"sklearn.feature_selection._univariate_selection.{name}" for name in _SCORE_FUNCTIONS),
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    "sklearn.feature_selection._mutual_info.mutual_info_regression",
]
"""skops does not trust these by default, but they hold no code of anyone's but scikit-learn's."""
_SHUFFLES = 2
"""One shuffle may leave a rare value where it was."""


@dataclass(frozen=True, eq=False)
class PipelineReader:
    """A user's fitted pipeline, up to its final estimator."""

    pipeline: UserModel
    """It ends in `PASSTHROUGH`."""
    given: Reader
    """Reads the user's rows for the first step."""

    @property
    def steps(self) -> list[UserModel]:
        """The transformers in order, those of a pipeline in the last place too."""
        steps = []
        last = self.pipeline
        while is_pipeline(last):
            *before, last = (step for _, step in last.steps)
            steps += [step for step in before if step is not None and step != PASSTHROUGH]
        return steps

    def __call__(self, X: Features) -> Features:
        features: UserModel = self.given(X)
        for step in self.steps:
            try:
                features = step.transform(features)
            except ValueError as error:
                message = f"The pipeline cannot read some rows: {str(error).rstrip('.')}."
                if "unknown categ" in str(error):
                    message += " Set its encoder's handle_unknown, or merge the rare ones."
                raise InputError(message) from error
        return features.tocsr() if sparse.issparse(features) else to_pandas(features)

    def around(self, estimator: UserModel) -> UserModel:
        """A copy of the pipeline that ends in this estimator."""
        return with_final_step(with_plain_columns(self.pipeline), estimator)


def pipeline_record(pipeline: UserModel) -> Json:
    """The names of the steps, and a file of them if they hold neither rows nor code."""
    import skops.io

    record: Json = {"steps": _step_names(pipeline), "file": None}
    parts = [part for part in pipeline.get_params().values() if hasattr(part, "fit")]
    if all(map(_is_safe_to_save, parts)):
        with suppress(Exception):  # a step may hold anything, and is then supplied again
            data = skops.io.dumps(with_plain_columns(pipeline))
            if set(skops.io.get_untrusted_types(data=data)) <= set(_TRUSTED_TYPES):
                record["file"] = File(data, ".skops")
    return record


def with_plain_columns(model: UserModel) -> UserModel:
    """A copy of a fitted pipeline whose branches list their columns. skops cannot write a pandas index of them."""
    copied = copy.deepcopy(model)
    if not is_pipeline(copied):
        return copied
    for part in copied.get_params().values():
        if is_instance(part, "sklearn.compose", "ColumnTransformer"):
            for name in ("transformers", "transformers_", "_columns"):
                if hasattr(part, name):
                    setattr(part, name, _listed(getattr(part, name)))
    return copied


def _listed(value: UserModel) -> UserModel:
    if isinstance(value, pd.Index | pd.Series):
        return value.tolist()
    return type(value)(map(_listed, value)) if isinstance(value, list | tuple) else value


def _step_names(pipeline: UserModel) -> list[str]:
    return [name for name, _ in pipeline.steps]


def _is_safe_to_save(step: UserModel) -> bool:
    package, *modules = type(step).__module__.split(".")
    return package == "sklearn" and _MODULES_KEEPING_ROWS.isdisjoint(modules)


def pipeline_from(record: Json, supplied: UserModel) -> UserModel:
    if record["file"]:
        import skops.io

        return skops.io.loads(record["file"].data, trusted=_TRUSTED_TYPES)
    supplied = require_supplied(supplied, "the fitted Pipeline that was repaired")
    pipeline = with_final_step(supplied, PASSTHROUGH)
    if not is_pipeline(pipeline) or _step_names(pipeline) != record["steps"]:
        raise InputError(
            f"The model supplied is not the Pipeline that was repaired, whose steps are {record['steps']}."
        )
    return copy.deepcopy(pipeline)


def first_reader(reader: Reader) -> Reader:
    """The reader of the user's own columns, before any steps of a pipeline."""
    return reader.given if isinstance(reader, PipelineReader) else reader


def schema_of(reader: Reader) -> Schema | None:
    """The user's columns, if the reader takes a table."""
    given = first_reader(reader)
    return given.schema if isinstance(given, AsGiven | TableEncoder) else None


def gives_sparse(reader: Reader) -> bool:
    schema = schema_of(reader)
    if isinstance(reader, PipelineReader) and schema:
        return bool(sparse.issparse(reader(schema.made_up())))
    given = first_reader(reader)
    return isinstance(given, AsGiven) and bool(given.is_sparse)


def fitted_categories(model: UserModel) -> dict[ColumnName, list[Label]]:
    """By column name, the categories that the encoders inside a fitted model know. The first encoder counts."""
    names = getattr(model, "feature_names_in_", [])
    known = {name: list(categories) for name, categories in zip(names, getattr(model, "categories_", []))}
    for _, step, *_ in [*getattr(model, "steps", []), *getattr(model, "transformers_", [])]:
        known = fitted_categories(step) | known
    inner_encoder = getattr(model, "_preprocessor", None)  # histogram boosting's, which has no public name
    return known if inner_encoder is None else fitted_categories(inner_encoder) | known


def features_reading(reader: Reader, X: Features, columns: Sequence[ColumnName]) -> np.ndarray:
    """A mask of the model's features that depend on any of these columns of `X`."""
    if not is_table(X):
        raise InputError("correction_features needs X to be a table or a dense array.")
    if isinstance(reader, PipelineReader):
        return _probed_features(reader, X, columns)
    names: Sequence[ColumnName]
    if isinstance(reader, TableEncoder):
        names = [column.name for column in reader.schema.used]
    elif isinstance(reader, AsGiven) and reader.names:
        names = reader.names
    else:
        names = range(X.shape[-1])
    return np.array([name in columns for name in names])


def _probed_features(reader: PipelineReader, X: Features, columns: Sequence[ColumnName]) -> np.ndarray:
    """The features that change when the columns are shuffled, on rows that show each of their values.

    A pipeline's steps can be anything, so nothing but a probe can tell.
    """
    table = pd.DataFrame(X, copy=False)
    rows = probe_rows(table, columns)
    probe = take(X, rows)
    before = _comparable(reader(probe))
    changed = np.zeros(before.shape[1], dtype=bool)
    random = np.random.default_rng(0)
    for name in list(columns) * _SHUFFLES:
        shuffled = by_name(probe, list(table.columns), named=True).copy()
        shuffled[name] = shuffled[name].array.take(random.permutation(len(rows)))
        after = _comparable(reader(shuffled if isinstance(X, pd.DataFrame) else shuffled.to_numpy()))
        changed |= np.asarray((before != after).sum(axis=0)).ravel() > 0
    return changed


def _comparable(features: Features) -> Matrix:
    """Features in a form where missing values equal each other."""
    if sparse.issparse(features):
        matrix = sparse.csr_matrix(features, copy=True)
        matrix.data = np.nan_to_num(matrix.data, nan=np.inf)
        return matrix
    hashes = [pd.util.hash_pandas_object(column, index=False) for _, column in pd.DataFrame(features).items()]
    return np.column_stack(hashes)
