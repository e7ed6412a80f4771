"""Each row's own contributions, and the columns that count most against it.

A row is compared with a background. A booster's is the rows that its trees counted, as in shap's `TreeExplainer`. Any
other model's is made up from the schema. Neither depends on the batch, so a row gets the same reasons in any.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.target import Binary, Number, Target
from fairfront.core.types import ColumnName, Label
from fairfront.data.checks.fingerprints import fingerprints
from fairfront.data.rows import Features, is_table, sample_rows, take
from fairfront.errors import InputError, check_choice
from fairfront.models import contributions
from fairfront.models.boosters import LibraryTrees
from fairfront.models.predictor import Predictor

BACKGROUND_ROWS = 20_000
"""They hold the share of even a rare category. A very wide table gets fewer, to stay within `_MOST_CELLS`."""
_MOST_CELLS = 4_000_000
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

    rows: Features
    """A few of the background."""
    sources: sparse.csr_array
    baseline: np.ndarray
    """Shape (outputs, columns): what is taken off them."""
    constant: np.ndarray
    """Shape (outputs,): the score less their sum, which is the same in every row."""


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
            with suppress(contributions.NotExact):
                return np.concatenate(list(contributions.exact(predictor, X, scores))), names
        if (own := self._own_parts) is not None:
            for sources in self._sources(own, X):
                with suppress(contributions.NotExact):
                    parts = np.concatenate(list(contributions.exact(predictor, X, scores, sources)))
                    missed = np.abs(scores - parts.sum(axis=2) - own.constant).max()
                    if missed <= contributions.AGREEMENT * max(np.abs(scores).max(), np.abs(own.constant).max(), 1):
                        return parts - own.baseline, names
        background = self._background(SAMPLED_BACKGROUNDS)
        repeats = np.full(len(scores), 2 * background.shape[0])
        walks = contributions.sampled(predictor, X, scores, repeats, background, np.random.default_rng(0))
        return np.concatenate(list(walks)), names

    def _sources(self, own: _OwnParts, X: Features) -> Iterator[sparse.csr_array]:
        """Those that the background shows; and then with those of any category that only `X` has."""
        yield own.sources
        if is_table(X):
            both = pd.concat([pd.DataFrame(own.rows), pd.DataFrame(X)], ignore_index=True)
            yield contributions.sources_of(self.predictor, self._as_read(both)).maximum(own.sources)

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
        """The user's rows stand in the order of their scores, so that a sample covers them, however they came."""
        if self.background is not None:
            rows = self._as_read(self.background)
            scores = contributions.centred(self.predictor.scores(rows))
            order = np.lexsort([fingerprints(rows), scores[:, 0]])
            count = min(most, len(order))
            return take(rows, order[((np.arange(count) + 0.5) * len(order) / count).astype(int)])
        schema = self.predictor.schema
        if schema is None or not schema.has_shares:
            raise InputError(_NEEDS_BACKGROUND)
        return schema.usual_rows(min(most, _MOST_CELLS // len(schema.columns)))

    @cached_property
    def _own_parts(self) -> _OwnParts | None:
        """None if the model has no contributions that belong to one column each."""
        predictor = self.predictor
        if self._has_trees_alone and predictor.schema:
            rows = predictor.schema.made_up()
        else:
            rows = self._background(BACKGROUND_ROWS)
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
        few = take(rows, sample_rows(len(scores), SAMPLED_BACKGROUNDS))
        baseline = np.zeros_like(mean) if self._has_trees_alone else np.asarray(mean)
        return _OwnParts(few, sources, baseline, scores.mean(axis=0) - np.sum(mean, axis=1))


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
