"""A front for each sigmoid head of a network, and the one model that a choice from each makes."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from fairfront import distributed
from fairfront.atomic import writing_folder
from fairfront.auditing.limit import Tolerance
from fairfront.core.columns import with_offset
from fairfront.core.findings import Assume, about, read_statements
from fairfront.core.types import ColumnLike, FeaturesLike, Json, Label, UserModel
from fairfront.data.given import RowsLike
from fairfront.errors import ToleranceNotMet, check_between
from fairfront.io import store
from fairfront.models.base import checked_scores
from fairfront.results.front import Front
from fairfront.results.point import Point
from fairfront.results.retrying import retry

if TYPE_CHECKING:
    from fairfront.models.torch.network import Network

OfHead = TypeVar("OfHead")


class _ByHead(Mapping[str, OfHead]):
    def __init__(self, by_head: Mapping[str, OfHead]) -> None:
        self._by_head = dict(by_head)

    def __getitem__(self, head: str) -> OfHead:
        return self._by_head[head]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_head)

    def __len__(self) -> int:
        return len(self._by_head)

    def __repr__(self) -> str:
        return "\n".join(f"{head}: {own!r}" for head, own in self.items())


class HeadPoints(_ByHead[Point]):
    """The `Point` that was chosen for each head, by name, and the one model that holds them all.

    Example:
        >>> chosen = fronts.select()
        >>> list(chosen.predict(X))
        ['late', 'large']
    """

    @cached_property
    def _network(self) -> "Network":
        from fairfront.models.checks import check_native
        from fairfront.models.torch.joined_heads import joined

        network = joined([point.served for point in self.values()])
        for head, point in self.items():
            check_native(point.predictor, network.present, f"With every head's correction, the head {head!r}")
        return network

    @cached_property
    def model(self) -> UserModel:
        """The module with every head's correction. A head that was not repaired is as it was."""
        return self._network.native()

    @property
    def table(self) -> pd.DataFrame:
        """For each head, on holdout rows: accuracy and worst gap, before and after, and the share of rows `changed`.

        Where tied scores kept the original from `favorable_rate`, it is not on the front, and its figures are NaN.
        """
        figures = {}
        for head, point in self.items():
            before, moves = point.change.before, point.change.moves
            assert moves is not None
            figures[head] = {
                "accuracy_before": before.accuracy,
                "accuracy": point.audit.accuracy,
                "gap_before": before.gap().value,
                "gap": point.audit.gap().value,
                "changed": moves[0, -1].sum() / point.audit.rows,
            }
            if not point.change.from_original:
                figures[head] |= dict.fromkeys(["accuracy_before", "gap_before", "changed"], float("nan"))
        return pd.DataFrame.from_dict(figures, "index").rename_axis("head")

    def predict(self, X: FeaturesLike, *, offset: ColumnLike = None, assume: Assume = None) -> pd.DataFrame:
        """For each row of `X`, each repaired head's decision. `offset` and `assume` are as in `Point.predict`."""
        first, *_ = self.values()
        features = first.predictor.checked_new(X, read_statements(assume), offset)
        first.predictor.check_offset(offset is not None)
        logits = checked_scores(self._network.head_logits(first.predictor.reader(features)))
        logits = with_offset(logits, offset)
        decisions = {head: point.decide(logits[:, point.predictor.base.scored_heads]) for head, point in self.items()}
        return pd.DataFrame(decisions, X.index if isinstance(X, pd.DataFrame | pd.Series) else None)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a Hugging Face model as a folder, with each head's rule under `heads` in its `decision.json`.

        Args:
            path: The folder, which must not exist.
        """
        from fairfront.models.torch.served_folder import write_folder_of_heads

        with writing_folder(path) as folder:
            predictors = {head: point.predictor for head, point in self.items()}
            write_folder_of_heads(self._network.native(), predictors, folder)


class HeadFronts(_ByHead[Front]):
    """What `repair_heads` returns: each head's `Front`, by name. `report` takes one of them at a time.

    Example:
        >>> type(fronts["late"]).__name__
        'Front'
    """

    def select(
        self,
        max_gap: float | None = None,
        *,
        min_ratio: float | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        confidence: float | None = 0.95,
        favorable: Label | None = None,
    ) -> HeadPoints:
        """Choose a point for every head, with the arguments of `Front.select`.

        The confidence is that all the heads meet the tolerance together, so each is tested at a higher one.

        Raises:
            ToleranceNotMet: Some head cannot be shown to meet it. Its `front` is that of the first such head, and
                its `retry` tests all the heads.
        """
        asked = Tolerance(max_gap, min_ratio, confidence, favorable, at_least, at_most)
        if confidence is not None:
            check_between("confidence", confidence, 0.5, 1)
            confidence = 1 - (1 - confidence) / len(self)
        points, failures = {}, {}
        for head, front in self.items():
            try:
                with about(f"Of the head {head!r}"):
                    points[head] = front.select(
                        max_gap,
                        min_ratio=min_ratio,
                        at_least=at_least,
                        at_most=at_most,
                        confidence=confidence,
                        favorable=favorable,
                    )
            except ToleranceNotMet as failure:
                failures[head] = failure
        if failures:
            first, *_ = failures.values()
            message = "\n".join(f"Of the head {head!r}: {failure}" for head, failure in failures.items())
            retrying = partial(retry, self, first.front[0].audit, asked)
            raise ToleranceNotMet(message, first.least_tolerance, first.group, first.rows_needed, first.front, retrying)
        return HeadPoints(points)

    def selected(self) -> HeadPoints:
        """The latest choice on each head's front, which may be from before they were saved."""
        return HeadPoints({head: front.selected() for head, front in self.items()})

    def with_holdout(self, rows: RowsLike, **options: Any) -> "HeadFronts":
        """The same models, measured on new rows with a table of labels.

        Args:
            rows: `(X, labels, sensitive_features)` or `Rows`, which no model was fitted or chosen on.
            options: The other arguments of `Front.with_holdout`.
        """
        fronts = {}
        for head, front in self.items():
            with about(f"Of the head {head!r}"):
                fronts[head] = front.with_holdout(rows, **options)
        return HeadFronts(fronts)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write one folder that `load` opens, as `Front.save` does. It holds the network's weights once."""
        from fairfront.results.saving import check_saved, front_record

        if distributed.rank():
            return

        def check(saved: Json) -> None:
            for head, record in saved[store.HEADS]:
                check_saved(self[head], record)

        records = [[head, front_record(own, own.record, own.selection, own.tried)] for head, own in self.items()]
        store.write(Path(path), {store.HEADS: records}, {}, force, check)
