"""One model on a front, with the evidence about it."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairfront.auditing.limit import Tolerance
from fairfront.core.findings import Assume, read_statements
from fairfront.core.types import ColumnLike, FeaturesLike, Json, Label, UserModel
from fairfront.data.rows import as_features
from fairfront.errors import InputError, check_count
from fairfront.front.evidence import Evidence
from fairfront.models.pipelines import first_reader
from fairfront.models.predictor import Predictor
from fairfront.presentation import explanation
from fairfront.presentation.frames import as_frame
from fairfront.presentation.front_sentences import point_summary
from fairfront.results.audit import Audit

if TYPE_CHECKING:
    from fairfront.models.reasons import Explainer


@dataclass
class LatestTolerance:
    """That of the latest `select` on a point's front. Printing the point shows its measure."""

    tolerance: Tolerance | None = None


def _detail(name: str) -> property:
    """Return a property that reads a copy of one of the point's `details`."""

    def read(point: "Point") -> object:
        value = point.details.get(name)
        return SimpleNamespace(**value) if isinstance(value, dict) else copy.copy(value)

    return property(read)


@dataclass(frozen=True, eq=False, repr=False)
class Point(Evidence):
    """A deterministic model on a front.

    Attributes:
        original: Whether it is the model that a repair started from.
        audit: Its `Audit` on the holdout rows.
        validation: Its `Audit` on the validation rows.
        change: How it differs from the original: `before` is that model's audit, and `reliance` each
            column's share in the correction.
        details: What its method reports of it. `reference`, `ray`, `history` and `dropped` read it, and are
            None where the method has no such thing. `dropped` are Fair-IJ's rows, or drop-features' columns.

    Example:
        >>> point = front.select(max_gap=0.2)
        >>> bool((point.predict(X) == point.model.predict(point.encode(X))).all())
        True
    """

    validation: Audit
    audit: Audit
    file_reading: Json = field(default_factory=dict)
    """That of its front's record, whose markers of a missing value hold for any new rows."""
    latest: LatestTolerance = field(default_factory=LatestTolerance, init=False)

    reference = _detail("reference")
    ray = _detail("ray")
    history = _detail("history")
    dropped = _detail("dropped")

    @cached_property
    def served(self) -> Predictor:
        """Its predictor, once the model that holds the correction is seen to give the scores that were measured."""
        from fairfront.models.checks import check_folded

        check_folded(self.predictor)
        return self.predictor

    def checked(self) -> "Point":
        """The point, after the check that `served` makes, if the user's model is still the one that was measured."""
        from fairfront.models.checks import check_unchanged

        check_unchanged(self.predictor)
        _ = self.served
        return self

    def without_markers(self, X: FeaturesLike) -> FeaturesLike:
        """`X` with gaps for the stated markers. Every way in which new rows reach the predictor goes through this."""
        if not (self.file_reading.keys() & {"missing", "missing_by_column"}):
            return X
        from fairfront.io.tables.values import without_stated_markers

        features = as_features(X)
        if not isinstance(features, pd.DataFrame):
            return X
        schema = self.predictor.schema
        kinds = {column.name: column.kind for column in schema.columns} if schema else {}
        return without_stated_markers(features, self.file_reading, kinds)

    def _scores(self, X: FeaturesLike, offset: ColumnLike, assume: Assume) -> np.ndarray:
        return self.served.scores_of_new(self.without_markers(X), read_statements(assume), offset)

    def decision_function(self, X: FeaturesLike, *, offset: ColumnLike = None, assume: Assume = None) -> np.ndarray:
        """For each row of `X`, the log-odds of `classes[1]`; one score a class; or a regression's linked number."""
        scores = self._scores(X, offset, assume)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: FeaturesLike, *, offset: ColumnLike = None, assume: Assume = None) -> np.ndarray:
        """For each row of `X`, the probability of each of `classes`."""
        return self.predictor.probabilities(self._scores(X, offset, assume))

    def predict(self, X: FeaturesLike, *, offset: ColumnLike = None, assume: Assume = None) -> np.ndarray:
        """The decision for each row of `X`, in the labels that were given; or the predicted number.

        Args:
            X: The rows' features, with the columns that the front was made with.
            offset: Each row's offset on the link's scale. A front that was made with one needs one here too.
            assume: `["same_columns"]` accepts a column that seems to have changed its unit or its codes.
        """
        return self.decide(self.decision_function(X, offset=offset, assume=assume))

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """The decisions for what `decision_function` returned."""
        return self.predictor.labels(logits.reshape(len(logits), -1))

    def encode(self, X: FeaturesLike) -> FeaturesLike:
        """The features that `model` reads. For a repaired model, they are `X`'s own columns."""
        reader = self.predictor.reader
        features = first_reader(reader)(as_features(self.without_markers(X)))
        return self.predictor.base.native_input(features) if first_reader(reader) is reader else features

    def verify(
        self,
        serve: Callable[[FeaturesLike], ColumnLike],
        X: FeaturesLike,
        *,
        offset: ColumnLike = None,
        assume: Assume = None,
    ) -> None:
        """Check that what you serve gives this point's decisions.

        Args:
            serve: A function from `X` to one decision or predicted number for each row, as production makes them.
            X: Rows like those that are served. The more there are, the rarer a fault that shows.
            offset, assume: For the point's own `predict`. `serve` is given `X` alone, and must know any offsets.

        Raises:
            DecisionsDiffer: Some decision is not the point's, or some number differs by more than rounding.

        Example:
            >>> point = front.select(max_gap=0.2)
            >>> point.verify(lambda rows: point.model.predict(point.encode(rows)), X)
        """
        from fairfront.results.verifying import differing_rows, require_none

        if not callable(serve):
            raise InputError("serve must be a function of X, such as model.predict or lambda rows: logged_decisions.")
        scores = self.checked()._scores(X, offset, assume)
        require_none(differing_rows(self.predictor, scores, serve(X)), len(scores))

    def reasons(
        self,
        X: FeaturesLike,
        top: int = 4,
        *,
        favorable: Label | None = None,
        background: FeaturesLike = None,
        assume: Assume = None,
    ) -> pd.DataFrame:
        """For each row, the columns that count most against the favourable outcome.

        Args:
            X: The rows. Each gets its reasons, whatever its decision is.
            top: How many reasons to give.
            favorable: The outcome that people want, if the front does not say. For a regression, `"higher"` or
                `"lower"`.
            background: Rows to compare with, such as those that were approved. By default, the training rows.
            assume: As in `predict`.

        Returns:
            The columns `reason_1`, `reason_2`..., which hold names of `X`'s columns, the weightiest first. A row with
            fewer columns against it has None in the rest.

        Example:
            >>> list(front[-1].reasons(X[:5], top=2, favorable=1))
            ['reason_1', 'reason_2']
        """
        from fairfront.models.reasons import worst_columns

        check_count("top", top)
        parts = self.contributions(X, favorable=favorable, background=background, assume=assume)
        return worst_columns(parts.to_numpy(), list(parts.columns), top).set_axis(parts.index)

    def contributions(
        self, X: FeaturesLike, *, favorable: Label | None = None, background: FeaturesLike = None, assume: Assume = None
    ) -> pd.DataFrame:
        """The numbers behind `reasons`, which has the same arguments.

        Returns:
            For each row and column, its Shapley value towards the favourable outcome, on the scale of
            `decision_function`. A row's values sum to its score less the background's.

        Example:
            >>> front[-1].contributions(X[:5], favorable=1).shape == X[:5].shape
            True
        """
        from fairfront.models.reasons import Explainer, towards

        features = as_features(self.without_markers(X))
        if self.predictor.schema:
            self.predictor.schema.check(features, read_statements(assume))
        explainer = self._explainer
        if background is not None:
            explainer = Explainer(self.served, as_features(self.without_markers(background)))
        parts, names = explainer.parts(features)
        favored = towards(parts, self.predictor.target, self.favorable if favorable is None else favorable)
        return pd.DataFrame(favored, X.index if isinstance(X, pd.DataFrame) else None, names)

    @cached_property
    def _explainer(self) -> "Explainer":
        from fairfront.models.reasons import Explainer

        return Explainer(self.served)

    @property
    def favorable(self) -> Label | None:
        """The outcome that people want, as the latest `select` or else the search was told."""
        tolerance = self.latest.tolerance
        return self.audit.favorable if tolerance is None or tolerance.favorable is None else tolerance.favorable

    @property
    def proxies(self) -> pd.DataFrame | None:
        """One row a feature: how well it alone tells each attribute, as an AUC, and its share in the correction.

        It is None where the features are no table, and for a front of format 1 or 2.

        Example:
            >>> list(front[-1].proxies)[-1]
            'reliance'
        """
        table = explanation.feature_proxies_table(self)
        return None if table is None else as_frame(table)

    def explain(self) -> str:
        """In plain words, the rules that its correction follows, and who is swapped in and out.

        Example:
            >>> "These rules explain" in front[-1].explain()
            True
        """
        return explanation.explain(self.change)

    @property
    def swaps(self) -> pd.DataFrame | None:
        """By group, the holdout rows that gain and lose the positive decision, and their rates of that label."""
        return explanation.swap_frame(self.change)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the model to run without fairfront, once the file has been read back and compared.

        Args:
            path: A `.onnx` file, or one in the format of the model's library. The second kind gets its
                decision rule beside it, as `PATH.decision.json`. A Hugging Face model is written as a folder. For
                a model that is corrected through a wrapper, the file holds the correction alone.
        """
        from fairfront.models.export import export

        export(self.checked().served, path, self.file_reading)

    @cached_property
    def model(self) -> UserModel:
        """The model as its library's object. If its `predict` gives labels, they are this point's decisions.

        An estimator that cannot hold the threshold or the labels comes inside scikit-learn's wrappers for them.
        """
        from fairfront.models.checks import handed_back

        return handed_back(self.predictor)

    @property
    def classes(self) -> list[Label]:
        """The labels, in the order of `predict_proba`'s columns. A regression has none."""
        return self.audit.target.classes

    @property
    def threshold(self) -> float | None:
        """Where the probability of the positive label is cut. Only a binary label has one."""
        return self.predictor.threshold

    def __repr__(self) -> str:
        return f"<Point {self.name}: {point_summary(self, self.latest.tolerance)}>"
