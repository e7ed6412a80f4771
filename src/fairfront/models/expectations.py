"""What a fitted model expects of a table: its columns, their kinds, and the words in them."""

from typing import Any

import pandas as pd

from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.models.adapt import booster_of
from fairfront.models.boosters import Booster
from fairfront.models.pipelines import first_reader, fitted_categories
from fairfront.models.predictor import Predictor
from fairfront.models.scikit import fitted_names


def column_names(model: Any) -> list[Any]:
    """The columns that a user's model reads, or nothing if it reads by position."""
    booster = booster_of(model)
    return booster.input_names([]) if booster else fitted_names(model, [])


def column_count(model: Any) -> int | None:
    count = getattr(model, "num_feature", getattr(model, "num_features", None))
    first_layer = next((p.shape[1] for p in getattr(model, "parameters", list)() if p.ndim == 2), None)
    return count() if callable(count) else getattr(model, "n_features_in_", first_layer)


def known_words(model: Any, names: list[Any]) -> dict[Any, list[str]]:
    """For each of these columns that a model reads as words, those that it knows."""
    booster = model if isinstance(model, Booster) else booster_of(model)
    if booster is None:
        known = fitted_categories(model)
    else:
        by_place = booster.categories(pd.DataFrame(columns=names, dtype=float))
        known = {names[place]: values for place, values in by_place.items()}
    words = {name: [value for value in known.get(name, []) if isinstance(value, str)] for name in names}
    return {name: values for name, values in words.items() if values}


def text_column(predictor: Predictor) -> Any:
    """The name of the column of text that a predictor reads, or None if it reads a table."""
    reader = first_reader(predictor.reader)
    return (
        None
        if isinstance(reader, TableEncoder | AsGiven) and reader.shape
        else getattr(reader, "column", None) or "text"
    )
