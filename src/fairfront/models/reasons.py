"""Each row's own contributions, and the columns that count most against it.

A row is compared with a background. A booster's is the rows that its trees counted, as in shap's `TreeExplainer`. Any
other model's is made up from the schema. Neither depends on the batch, so a row gets the same reasons in any.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.target import Binary, Number, Target
from fairfront.core.types import ColumnName, Label
from fairfront.data.rows import Features, is_table, sample_rows, take
from fairfront.errors import InputError, check_choice
from fairfront.models import contributions
from fairfront.models.boosters import LibraryTrees
from fairfront.models.predictor import Predictor

MADE_UP_ROWS = 1_000
"""They hold each category's share to a tenth of a point."""
MOST_BACKGROUND_ROWS = 20_000
SAMPLED_BACKGROUNDS = 50
"""A model without contributions of its own scores twice so many rows for each column of each row."""
_NEGLIGIBLE = 1e-6
"""A part under this share of a row's largest is rounding, and no reason."""
_NEEDS_BACKGROUND = (
    "This front does not record what its training rows were like, so say what each row is compared with: pass some "
    "of them as background= (--background)."
)


@dataclass(frozen=True, eq=False)
class _OwnParts:
    """How a model's own contributions become those of the user's columns."""

    sources: sparse.csr_array
    baseline: np.ndarray
    """Shape (outputs, columns): what is taken off them."""


@dataclass(frozen=True, eq=False)
class Explainer:
    predictor: Predictor
    background: Features | None = None
    """The user's own, if any."""

    def parts(self, X: Features) -> tuple[np.ndarray, list[ColumnName]]:
        """Shape (rows, outputs, columns), and the columns' names."""
        if not is_table(X) and not sparse.issparse(X):
            raise InputError("Reasons are columns, so X must be a table or a matrix.")
        predictor = self.predictor
        X = self._as_read(X)
        names = contributions.column_names(predictor, X)
        scores = contributions.centred(predictor.scores(X))
        if self._has_trees_alone and predictor.schema is None:
            return np.concatenate(list(contributions.exact(predictor, X, scores))), names
        if (own := self._own_parts) is not None:
            try:
                return np.concatenate(
                    list(contributions.exact(predictor, X, scores, own.sources))
                ) - own.baseline, names
            except contributions.NotExact:
                pass
        background = self._background(SAMPLED_BACKGROUNDS)
        repeats = np.full(len(scores), 2 * background.shape[0])
        walks = contributions.sampled(predictor, X, scores, repeats, background, np.random.default_rng(0))
        return np.concatenate(list(walks)), names

    def _as_read(self, X: Features) -> Features:
        """In the container that the background is in, whichever one the user passed."""
        schema = self.predictor.schema
        if schema is None:
            return X
        table = schema.table(X).reindex(columns=schema.names)
        return table if schema.named else table.to_numpy()

    @property
    def _has_trees_alone(self) -> bool:
        return self.background is None and isinstance(self.predictor.base, LibraryTrees)

    def _background(self, most: int) -> Features:
        if self.background is not None:
            return self._as_read(take(self.background, sample_rows(self.background.shape[0], most)))
        schema = self.predictor.schema
        if schema is None or not schema.has_shares:
            raise InputError(_NEEDS_BACKGROUND)
        return schema.usual_rows(min(most, MADE_UP_ROWS))

    @cached_property
    def _own_parts(self) -> _OwnParts | None:
        """None if the model has no contributions that belong to one column each."""
        predictor = self.predictor
        if self._has_trees_alone and predictor.schema:
            rows = predictor.schema.made_up()
        else:
            rows = self._background(MOST_BACKGROUND_ROWS)
        try:
            scores = contributions.centred(predictor.scores(rows))
        except Exception as error:  # a user's model may refuse them in any way
            if self.background is not None:
                raise
            raise InputError(
                "The model accepts no made-up rows. Pass real ones as background= (--background)."
            ) from error
        try:
            sources = contributions.sources_of(predictor, rows)
            mean = sum(parts.sum(axis=0) for parts in contributions.exact(predictor, rows, scores, sources)) / len(
                scores
            )
        except contributions.NotExact:
            return None
        return _OwnParts(sources, np.zeros_like(mean) if self._has_trees_alone else np.asarray(mean))


def towards(parts: np.ndarray, target: Target, favorable: Label | None) -> np.ndarray:
    """Shape (rows, columns): the parts of the favourable outcome's score."""
    if isinstance(target, Number):
        if favorable is None:
            raise InputError('Say which predictions people want: favorable="higher" or "lower" (--favorable).')
        check_choice("favorable", favorable, ["higher", "lower"])
        return parts[:, 0] if favorable == "higher" else -parts[:, 0]
    if favorable is None:
        raise InputError("Reasons count against the outcome that people want. Name it with favorable= (--favorable).")
    outcome, is_positive = target.favored(favorable)
    if isinstance(target, Binary):
        return parts[:, 0] if is_positive == bool(target.positive_code) else -parts[:, 0]
    return parts[:, outcome]


def worst_columns(parts: np.ndarray, names: list[ColumnName], top: int) -> pd.DataFrame:
    """The names of each row's most negative parts, and None where it has no more of those."""
    order = np.argsort(parts, axis=1, kind="stable")[:, :top]
    counts_against = np.take_along_axis(parts, order, axis=1) < -_NEGLIGIBLE * np.abs(parts).max(axis=1, keepdims=True)
    places = np.full((len(parts), top), -1)
    places[:, : order.shape[1]] = np.where(counts_against, order, -1)
    cells = np.array([*names, None], dtype=object)[places]
    return pd.DataFrame(cells, columns=[f"reason_{place + 1}" for place in range(top)], dtype=object)
