"""What a fitted model expects of a table: its columns, their kinds, and the words in them."""

import pandas as pd

from fairfront.core.types import ColumnName, UserModel
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.models.adapt import booster_of
from fairfront.models.base import Boostable
from fairfront.models.boosters import Booster
from fairfront.models.pipelines import first_reader, fitted_categories
from fairfront.models.predictor import Predictor
from fairfront.models.registry import adapter_of
from fairfront.models.scikit import fitted_names
from fairfront.optional import is_instance


def column_names(model: UserModel) -> list[ColumnName]:
    """The columns that a user's model reads, or nothing if it reads by position."""
    booster = booster_of(model)
    return booster.input_names([]) if booster else fitted_names(model, [])


def column_count(model: UserModel) -> int | None:
    """How many columns a user's model reads, if it says."""
    count = getattr(model, "num_feature", getattr(model, "num_features", None))  # LightGBM's, or XGBoost's
    if callable(count):
        return count()
    if hasattr(model, "n_features_in_"):
        return model.n_features_in_
    parameters = model.parameters() if hasattr(model, "parameters") else []
    return next((weight.shape[1] for weight in parameters if weight.ndim == 2), None)


def known_words(model: UserModel, names: list[ColumnName]) -> dict[ColumnName, list[str]]:
    """For each of these columns that a model reads as words, those that it knows, if it lists them."""
    adapter = adapter_of(model)
    booster = model if isinstance(model, Booster) else booster_of(model)
    if booster is None and isinstance(adapter, Boostable):
        return {names[place]: [] for place in adapter.categorical}
    if booster is None:
        known = fitted_categories(model)
    else:
        by_place = booster.categories(pd.DataFrame(columns=names, dtype=float))
        known = {names[place]: values for place, values in by_place.items()}
    words = {name: [value for value in known.get(name, []) if isinstance(value, str)] for name in names}
    return {name: values for name, values in words.items() if values}


def forgets_missing_value(model: UserModel) -> bool:
    """Whether it may have been fitted with a number that marks a gap, which it does not record."""
    return is_instance(model, "xgboost", "Booster")


def text_column(predictor: Predictor) -> ColumnName | None:
    """The name of the column of text that a predictor reads, or None if it reads a table."""
    reader = first_reader(predictor.reader)
    if isinstance(reader, TableEncoder | AsGiven) and reader.shape:
        return None
    return getattr(reader, "column", None) or "text"
