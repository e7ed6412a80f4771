"""Several models' audits of the same rows, side by side."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing import page_tables, report, tables, wording
from fairfront.auditing.audit import Audit
from fairfront.auditing.caption import Caption
from fairfront.core.constraints import DECISIONS, LOSSES
from fairfront.core.groups import LEAST_LISTED
from fairfront.core.rates import RATES
from fairfront.errors import InputError, listing
from fairfront.io.page import Cell, Table, count, decimal, fine_percent, render, series

MOST_COLUMNS = 5
"""Of models, side by side on a printed page."""
_CHOOSING = (
    "Each interval holds for one model. The best of several owes something to luck, so audit the one that you choose "
    "again on new rows."
)


class AuditComparison(Mapping[str, Audit]):
    """Each model's `Audit` by its name. `audit` returns one when it is given several models.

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

    def __getitem__(self, name: str) -> Audit:
        return self._audits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._audits)

    def __len__(self) -> int:
        return len(self._audits)

    @property
    def passed(self) -> bool | None:
        """Whether every model is shown to meet every tolerance. None if there is no tolerance."""
        verdicts = [audit.passed for audit in self.values()]
        return None if None in verdicts else all(verdicts)

    @property
    def table(self) -> pd.DataFrame:
        """One row a model: its quality and volume, its worst `gap` and `ratio`, and whether it `passed`.

        With several constraints, `gap_0`, `ratio_0`, `gap_1`... are their own. Ratios need `favorable`.
        """
        return pd.DataFrame(list(map(_row, self.values())), pd.Index(list(self), name="model"))

    def finding(self) -> str:
        """The result in plain sentences."""
        if self.passed is None:
            gaps = {name: np.nan_to_num(audit.gap().value, nan=np.inf) for name, audit in self.items()}
            fairest = series([repr(name) for name, gap in gaps.items() if gap == min(gaps.values())])
            return f"No tolerance was set, so no model is tested. The gap is smallest for {fairest}, as measured."
        holds = wording.holds(next(iter(self.values())))
        passed, failed = ([repr(name) for name in self if self[name].passed is side] for side in (True, False))
        if not passed:
            return f"There is no model of the {len(self)} for which every tolerance {holds}."
        return f"Every tolerance {holds} for {series(passed)}{f', but not for {series(failed)}' * bool(failed)}."

    def remarks(self) -> list[str]:
        """All that a reader of the numbers should be told. One that is not of every model names its own."""
        said: dict[str, list[str]] = {}
        for name, audit in self.items():
            for remark in filter(None, [*audit.remarks(), audit.rule]):
                said.setdefault(remark, []).append(name)
        own = [text if len(names) == len(self) else f"For {listing(names)}: {text}" for text, names in said.items()]
        if any(audit.missing_decision for audit in self.values()):
            own.append("Each model is measured on the rows that it decided, which may not be the same.")
        return [*own, _CHOOSING]

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON values: the `table`, and each of the `models` as `Audit.to_dict` gives it."""
        table = tables.finite(self.table.reset_index().to_dict("records"))
        return {"passed": self.passed, "table": table, "models": {name: a.to_dict() for name, a in self.items()}}

    def page(self, **caption: Any) -> str:
        """The report, as HTML. It takes the title, names and metadata that `report` does."""
        words = Caption(**caption)
        names = words.names(*self.values())
        named = AuditComparison({name: names.audit(audit) for name, audit in self.items()})
        first = max(named.values(), key=lambda audit: (audit.has_labels, audit.scores is not None))
        periods = {
            f"{period}: {name}": audit.periods[period]
            for period in first.periods
            for name, audit in named.items()
            if period in audit.periods
        }
        return render(
            "comparison.html",
            **words.heading("Comparison of models"),
            **report.common(first),
            finding=self.finding(),
            passed=self.passed,
            asked=report.asked(first, words),
            quality=quality_table(named),
            constraints=page_tables.each_limit("Model", first, named),
            groups=_group_tables(named),
            periods=page_tables.each_limit("Period and model", first, periods) if periods else [],
            notes=[names.target.note, *names.notes(), *named.remarks()[1:], *report.privacy_note(first)],
        )

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.3f}".format)
        return "\n".join([f"Audit of {len(self)} models", table, self.finding(), *self.remarks()])

    def _repr_html_(self) -> str:
        shown = [quality_table(self), *page_tables.each_limit("Model", next(iter(self.values())), self)]
        return render("notebook.html", finding=self.finding(), svg="", tables=shown, notes=self.remarks())


def compare(audit: Callable[..., Audit], models: Mapping[str, tuple[Any, Any]]) -> AuditComparison:
    """`audit` takes each model's decisions and scores."""
    audits = {}
    for name, columns in models.items():
        try:
            audits[name] = audit(*columns)
        except InputError as error:
            raise InputError(f"In the audit of {name!r}: {error}") from error
    return AuditComparison(audits)


def _row(audit: Audit) -> dict[str, Any]:
    row: dict[str, Any] = {"size": audit.rows}
    if DECISIONS in audit.measured and audit.has_labels:
        row["accuracy"] = audit.accuracy
    everyone = tables.figures(audit).iloc[-1]
    if audit.scores is not None:
        row |= everyone[["auc", "calibration_error"]].to_dict()
    if len(audit.moments.sums) == 1:
        row |= {n: everyone[n] for n in ("selection_rate", "mean", "squared_error") if n in tables.rate_names(audit)}
    with_ratios = tables.has_impact_ratios(audit)
    row |= zip(("gap", "gap_low", "gap_high"), audit.gap())
    if with_ratios:
        row |= zip(("ratio", "ratio_low", "ratio_high"), audit.ratio("demographic_parity"))
    for place, part in enumerate(audit.parts if audit.others else []):
        row[f"gap_{place}"] = part.gap().value
        row |= {f"ratio_{place}": part.ratio("demographic_parity").value} if with_ratios else {}
    return row | ({} if audit.passed is None else {"passed": audit.passed})


def quality_table(audits: Mapping[str, Audit]) -> Table:
    figures = {name: {"Rows": count(audit.rows)} | page_tables.overall(audit) for name, audit in audits.items()}
    head = list(dict.fromkeys(words for own in sorted(figures.values(), key=len, reverse=True) for words in own))
    rows = [[name, *(own.get(words, "") for words in head)] for name, own in figures.items()]
    return Table("Quality and volume", ["Model", *head], rows, stacked=True)


def _group_tables(audits: Mapping[str, Audit]) -> list[Table]:
    """For each attribute and rate, groups by models."""
    cells: dict[str, dict[str, dict[str, Cell | str]]] = {}
    for model, audit in audits.items():
        for attribute, part in tables.attributes(audit).items():
            if tables.has_impact_ratios(part):
                against = part.comparison.against or " to the highest"
                cells.setdefault(f"Rate of {part.favorable!r} by {attribute}, and its ratio{against}", {})[model] = {
                    str(row.Index): Cell(fine_percent(row.rate), f"ratio {decimal(row.ratio)}" * (row.ratio >= 0))
                    for row in tables.impact_ratios(part).query(f"size >= {LEAST_LISTED}").itertuples()
                }
            shown = {n: own for n, own in page_tables.rate_words(part).items() if _is_compared(audit, part, n)}
            columns = page_tables.by_group(part, None, shown)
            for heading, _ in shown.values():
                cells.setdefault(f"{heading} by {attribute}", {})[model] = dict(zip(columns["Group"], columns[heading]))
    found = []
    for name, models in cells.items():
        groups = list(dict.fromkeys(group for own in models.values() for group in own))
        for some in np.array_split(np.array(list(models), object), -(-len(models) // MOST_COLUMNS)):
            rows = [[group, *(models[model].get(group, "") for model in some)] for group in groups]
            found.append(Table(name, ["Group", *some], rows))
    return found


def _is_compared(audit: Audit, attribute: Any, rate: str) -> bool:
    """Whether a constraint on this attribute rests on the rate, and no table of ratios shows it already."""
    if rate == "selection_rate" and tables.has_impact_ratios(audit) and audit.pos_label is not None:
        return False
    wanted = set()
    for constraint in (p.constraint for p in audit.parts if p.comparison.offset == attribute.comparison.offset):
        if (kind := constraint.kind(audit.target)) == DECISIONS:
            words = [own.words for own in constraint.rates]
            wanted |= {name.replace("error_rate", "accuracy") for name in RATES if RATES[name].words in words}
        else:
            wanted |= {"squared_error"} if kind == LOSSES else {"mean", "mean_score"}
    return rate in wanted
