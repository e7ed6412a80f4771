"""Several models' audits of the same rows, side by side."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar, Unpack

import pandas as pd

from fairfront.auditing.limit import Verdict
from fairfront.auditing.thresholds import ThresholdLike, by_name, threshold_name
from fairfront.core.findings import Assume, about
from fairfront.core.types import Json
from fairfront.errors import InputError
from fairfront.presentation import comparison_views
from fairfront.presentation.frames import as_frame
from fairfront.presentation.names import PageOptions, PageWording
from fairfront.results.audit import Audit
from fairfront.results.audit_files import save_audits

T = TypeVar("T")


class AuditComparison(Mapping[str, Audit]):
    """Each model's `Audit` by its name. `audit` returns one when it is given several models.

    With several thresholds, each is a model of its own, under a name such as `"0.3"` or `"old at top 10%"`.

    Example:
        >>> models = {"old": [1, 1, 1, 0], "new": [1, 0, 1, 0]}
        >>> result = ff.audit(y_pred=models, sensitive_features=list("aabb"))
        >>> result.table.gap.to_dict(), result["new"].by_group.selection_rate.to_dict()
        ({'old': 0.5, 'new': 0.0}, {'a': 0.5, 'b': 0.5})
    """

    def __init__(self, audits: Mapping[str, Audit]) -> None:
        self._audits = dict(audits)
        first, *others = self._audits.values()
        if any(other.policy != first.policy for other in others):
            raise InputError("The models would be judged by different criteria. Name one with constraints=.")
        if any(other.pos_label != first.pos_label for other in others):
            raise InputError("The models seem to mean different positive labels. Name it with pos_label= (--positive).")

    def __getitem__(self, name: str | float) -> Audit:
        return self._audits[name if isinstance(name, str) else threshold_name(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._audits)

    def __len__(self) -> int:
        return len(self._audits)

    @property
    def verdict(self) -> Verdict | None:
        """The worst of the models' verdicts: `"met"`, `"inconclusive"` or `"breached"`. None with no tolerance."""
        return comparison_views.verdict(self)

    @property
    def passed(self) -> bool | None:
        """Whether every model is shown to meet every tolerance. None if there is no tolerance."""
        return None if self.verdict is None else self.verdict == "met"

    @property
    def table(self) -> pd.DataFrame:
        """One row a model: its quality and volume, its worst `gap` and `ratio`, and with a tolerance its `verdict`.

        With several constraints, `gap_0`, `ratio_0`, `gap_1`... are their own. Ratios need `favorable`.
        """
        return as_frame(comparison_views.summary_table(self))

    def plus(self, other: "AuditComparison", *, assume: Assume = None) -> "AuditComparison":
        """Each model's `Audit.plus`. `a + b` and `sum(comparisons)` do the same, with no statement."""
        if not isinstance(other, AuditComparison) or set(other) != set(self):
            raise InputError("Audits of several models add only to those of the same models.")
        return compare(lambda name: self[name].plus(other[name], assume=assume), {name: name for name in self})

    def __add__(self, other: "AuditComparison") -> "AuditComparison":
        return self.plus(other)

    def __radd__(self, other: int) -> "AuditComparison":
        return self if other == 0 else NotImplemented

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write every model's sums as a folder that `load` opens."""
        save_audits({name: self[name] for name in self}, path, force)

    def finding(self) -> str:
        """The result in plain sentences."""
        return comparison_views.finding(self)

    def remarks(self) -> list[str]:
        """All that a reader of the numbers should be told. One that is not of every model names its own."""
        return comparison_views.remarks(self)

    def to_dict(self) -> Json:
        """Everything, as JSON values: the `table`, and each of the `models` as `Audit.to_dict` gives it."""
        return comparison_views.as_json(self)

    def metrics(self) -> dict[str, float]:
        """Each model's `Audit.metrics`, under names that start with the model's."""
        return comparison_views.metrics(self)

    def page(self, **wording: Unpack[PageOptions]) -> str:
        """The report, as HTML. It takes the title, names and metadata that `report` does."""
        return comparison_views.page(self, PageWording(**wording))

    def __repr__(self) -> str:
        return comparison_views.as_text(self)

    def _repr_html_(self) -> str:
        return comparison_views.notebook_view(self)


def compare(audit: Callable[[T], Audit], models: Mapping[str, T]) -> AuditComparison:
    """Audit each model. An error names the model that caused it."""
    audits = {}
    for name, model in models.items():
        with about(f"In the audit of {name!r}"):
            audits[name] = audit(model)
    return AuditComparison(audits)


def at_each_threshold(
    audit: Callable[[ThresholdLike], Audit | AuditComparison], thresholds: Iterable[ThresholdLike]
) -> AuditComparison:
    audits: dict[str, Audit] = {}
    for name, threshold in by_name(thresholds).items():
        found = audit(threshold)
        if isinstance(found, AuditComparison):
            audits |= {f"{model} at {name}": own for model, own in found.items()}
        else:
            audits[name] = found
    return AuditComparison(audits)
