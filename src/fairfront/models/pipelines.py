"""The steps that a `Pipeline` puts before its classifier."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import to_pandas
from fairfront.data.rows import is_table, sample_rows, take
from fairfront.data.schema import by_name
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import Reader, need
from fairfront.models.scikit import is_pipeline, with_final_step

# The modules of steps that keep training rows, which a saved front never holds.
_KEEP_ROWS = {"neighbors", "svm", "gaussian_process", "manifold", "kernel_approximation", "cluster"}
_KEEP_ROWS |= {"_knn", "_kernel_pca", "_iterative"}
_HARMLESS = ["numpy.dtype"]


@dataclass(frozen=True, eq=False)
class PipelineReader:
    """A user's fitted pipeline, up to its classifier."""

    pipeline: Any
    """It ends in "passthrough"."""
    given: Reader

    @property
    def steps(self) -> list[Any]:
        steps, last = [], self.pipeline
        while is_pipeline(last):
            *before, last = (step for _, step in last.steps)
            steps += [step for step in before if step is not None and step != "passthrough"]
        return steps

    def __call__(self, X: Any) -> Any:
        features = self.given(X)
        for step in self.steps:
            try:
                features = step.transform(features)
            except ValueError as error:
                advice = " Set its encoder's handle_unknown, or merge the rare ones." * ("unknown categ" in str(error))
                raise InputError(f"The pipeline cannot read some rows: {str(error).rstrip('.')}.{advice}") from error
        return features.tocsr() if sparse.issparse(features) else to_pandas(features)

    def around(self, classifier: Any) -> Any:
        return with_final_step(copy.deepcopy(self.pipeline), classifier)


def pipeline_record(pipeline: Any) -> dict[str, Any]:
    """With a file, if the steps hold neither rows nor code."""
    import skops.io

    record: dict[str, Any] = {"steps": [name for name, _ in pipeline.steps], "file": None}
    modules = [type(part).__module__.split(".") for part in pipeline.get_params().values() if hasattr(part, "fit")]
    if all(path[0] == "sklearn" and not set(path) & _KEEP_ROWS for path in modules):
        data = skops.io.dumps(pipeline)
        if set(skops.io.get_untrusted_types(data=data)) <= set(_HARMLESS):
            record["file"] = File(data, ".skops")
    return record


def pipeline_from(record: dict[str, Any], supplied: Any) -> Any:
    if record["file"]:
        import skops.io

        return skops.io.loads(record["file"].data, trusted=_HARMLESS)
    pipeline = with_final_step(need(supplied, "the fitted Pipeline that was repaired"), "passthrough")
    if not is_pipeline(pipeline) or [name for name, _ in pipeline.steps] != record["steps"]:
        raise InputError(
            f"The model supplied is not the Pipeline that was repaired, whose steps are {record['steps']}."
        )
    return copy.deepcopy(pipeline)


def first_reader(reader: Reader) -> Any:
    """The reader of the user's own columns, before any steps of a pipeline."""
    return reader.given if isinstance(reader, PipelineReader) else reader


def gives_sparse(reader: Any) -> bool:
    given = first_reader(reader)
    if isinstance(reader, PipelineReader) and getattr(given, "schema", None):
        return bool(sparse.issparse(reader(given.schema.made_up())))
    return getattr(given, "is_sparse", False)


def fitted_categories(model: Any) -> dict[Any, list[Any]]:
    """By column name, the categories that the encoders inside a fitted model know."""
    known = dict(zip(getattr(model, "feature_names_in_", []), map(list, getattr(model, "categories_", []))))
    for part in [*getattr(model, "steps", []), *getattr(model, "transformers_", [])]:
        known = fitted_categories(part[1]) | known
    return known


def features_reading(reader: Any, X: Any, columns: list[Any]) -> np.ndarray:
    """A mask of the model's features that depend on any of these columns of `X`.

    A pipeline's steps can be anything, so it is probed: a feature depends on the columns if it changes
    when they are shuffled, on rows that show each of their values.
    """
    if not is_table(X):
        raise InputError("correction_features needs X to be a table or a dense array.")
    if not isinstance(reader, PipelineReader):
        names = [c.name for c in reader.schema.used] if hasattr(reader, "layout") else reader.names or range(X.shape[1])
        return np.array([name in columns for name in names])
    table = pd.DataFrame(X, copy=False)
    firsts = [np.flatnonzero(~table[name].duplicated())[:2_000] for name in columns]
    probe = take(X, np.unique(np.concatenate([sample_rows(len(X), 2_000), *firsts])))
    before = _comparable(reader(probe))
    changed = np.zeros(before.shape[1], dtype=bool)
    random = np.random.default_rng(0)
    for name in columns * 2:
        shuffled = by_name(probe, list(table.columns), named=True).copy()
        shuffled[name] = shuffled[name].array.take(random.permutation(len(probe)))
        after = _comparable(reader(shuffled if isinstance(X, pd.DataFrame) else shuffled.to_numpy()))
        changed |= np.asarray((before != after).sum(axis=0)).ravel() > 0
    return changed


def _comparable(features: Any) -> Any:
    """Features in a form where missing values equal each other."""
    if sparse.issparse(features):
        features = features.copy()
        features.data = np.nan_to_num(features.data, nan=np.inf)
        return features
    return np.column_stack([pd.util.hash_pandas_object(c, index=False) for _, c in pd.DataFrame(features).items()])
