"""An audit as tables, and as JSON values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing.measurement import Measurement
from fairfront.auditing.scores import AUCS, CALIBRATION_BINS
from fairfront.core.constraints import DECISIONS, LOSSES, VALUES
from fairfront.core.intervals import Rates
from fairfront.core.rates import RATES
from fairfront.core.target import Binary, Number
from fairfront.errors import InputError

_OF_DECISIONS = ["selection_rate", "tpr", "fpr", "precision", "accuracy"]


def attributes(audit: Measurement) -> dict[str, Measurement]:
    """The first part for each way of forming and comparing groups, by its name."""
    named: dict[str, Measurement] = {}
    for part in audit.parts:
        name = part.comparison.attribute + part.comparison.within
        if name in named and named[name].comparison.reference != part.comparison.reference:
            name += part.comparison.against or " against the highest"
        named.setdefault(name, part)
    return named


def of_each_attribute(audit: Measurement, table: Callable[[Measurement], pd.DataFrame]) -> pd.DataFrame:
    each = {name: table(part) for name, part in attributes(audit).items()}
    return pd.concat(each, names=["attribute"]) if len(each) > 1 else each.popitem()[1]


def rates_of(audit: Measurement) -> dict[str, Rates]:
    """Each column's outcomes by groups, and then everyone."""
    rates = {name: audit.moments.rate(RATES[name]) for name in _OF_DECISIONS} if DECISIONS in audit.measured else {}
    means = {VALUES: "mean", LOSSES: "squared_error"} if isinstance(audit.target, Number) else {VALUES: "mean_score"}
    for kind, name in means.items():
        if measured := audit.measured.get(kind):
            over = RATES["error_rate" if kind == LOSSES else "selection_rate"]  # a row without a label has no loss
            own = measured.moments.rate(over)
            rates[name] = (
                own.as_losses(measured.unit) if kind == LOSSES else own.in_units(measured.centre, measured.unit)
            )
    return rates


def rate_names(audit: Measurement) -> list[str]:
    """The columns that can be measured."""
    return [name for name in rates_of(audit) if audit.has_labels or name not in RATES or not RATES[name].needs_labels]


def figures(audit: Measurement) -> pd.DataFrame:
    """Each group and then everyone, by position; with several classes, one row for each `class` of each."""
    outcomes = len(audit.moments.sums)
    columns: dict[str, Any] = {"size": audit.moments.sizes.repeat(outcomes)}
    if outcomes > 1:
        columns["class"] = audit.target.classes * (len(audit.groups) + 1)
    for name, rates in rates_of(audit).items():
        low, high = np.where(np.isnan(rates.value), np.nan, rates.bounds((1 - audit.confidence) / 2))
        columns |= {name: rates.value.T.ravel(), f"{name}_low": low.T.ravel(), f"{name}_high": high.T.ravel()}
    if audit.scores is not None:
        lows, highs = audit.scores.auc_bounds(audit.confidence)
        for name, value, low, high in zip(AUCS, audit.scores.auc.T, lows.T, highs.T):
            columns |= {name: value, f"{name}_low": low, f"{name}_high": high}
        columns["calibration_error"] = audit.scores.calibration_error
    return pd.DataFrame(columns)


def by_group(audit: Measurement) -> pd.DataFrame:
    outcomes = len(audit.moments.sums)
    table = figures(audit).iloc[:-outcomes].set_axis(pd.Index(audit.groups, name="group").repeat(outcomes))
    return table.set_index("class", append=True) if outcomes > 1 else table


def overall(audit: Measurement) -> pd.Series | pd.DataFrame:
    table = figures(audit).iloc[-len(audit.moments.sums) :]
    return table.set_index("class") if len(table) > 1 else table.iloc[0].rename("overall")


def undefined(audit: Measurement) -> dict[str, list[Any]]:
    rates = rates_of(audit)
    empty = {name: np.flatnonzero(np.isnan(rates[name].value[:, :-1]).any(axis=0)) for name in rate_names(audit)}
    return {name: [audit.groups[g] for g in groups] for name, groups in empty.items() if len(groups)}


def calibration(audit: Measurement) -> pd.DataFrame:
    if (sums := audit.scores) is None or not sums.rows.any():
        raise InputError("Calibration needs labels, and probabilities as y_score=.")
    group, tenth = np.nonzero(sums.weight[:-1])
    return pd.DataFrame(
        {
            "group": [audit.groups[g] for g in group],
            "score_from": tenth / CALIBRATION_BINS,
            "size": sums.rows[group, tenth].astype(int),
            "mean_score": sums.predicted[group, tenth] / sums.weight[group, tenth],
            "share_positive": sums.observed[group, tenth] / sums.weight[group, tenth],
        }
    )


def has_impact_ratios(audit: Measurement) -> bool:
    return audit.favorable is not None and DECISIONS in audit.measured


def impact_ratios(audit: Measurement) -> pd.DataFrame:
    if audit.favorable is None:
        raise InputError("Impact ratios need favorable= (--favorable): the outcome that people want.")
    rates, places = audit.favorable_rates(audit.favorable).with_all_pairs(), np.array(audit.comparison.places)
    stratum, group = np.nonzero(places >= 0)
    reference, alpha = audit.comparison.reference, (1 - audit.confidence) / 2
    base = np.nan_to_num(rates.value, nan=-1).argmax(axis=1)[stratum] if reference is None else reference
    ratios = {
        "ratio": rates.pair_ratios(None),
        "low": rates.pair_ratios(alpha).clip(min=0),
        "high": rates.pair_ratios(alpha, 1),
    }
    table = pd.DataFrame({name: pairs[stratum, group, base] for name, pairs in ratios.items()})
    table[np.isnan(table.ratio)] = np.nan
    table[(group == base) & (rates.value[stratum, group] > 0)] = 1.0
    table["p_value"] = rates.pair_p_values()[stratum, group, base]
    table.insert(0, "rate", rates.value[stratum, group])
    table.insert(0, "size", audit.moments.sizes[:-1])
    names = list(audit.groups)
    if audit.left_out:
        (more, moments), (outcome, as_it_is) = audit.left_out, audit.target.favored(audit.favorable)
        rate = moments.rate(RATES["selection_rate"]).value[outcome, :-1]
        table = pd.concat([table, pd.DataFrame({"size": moments.sizes[:-1], "rate": rate if as_it_is else 1 - rate})])
        names += more
    return table.set_axis(pd.Index(names, name="group"))


def require_periods(audit: Measurement) -> None:
    if not audit.periods:
        raise InputError("A trend needs by= (--by): a period or segment for each row.")


def trend(audit: Measurement) -> pd.DataFrame:
    require_periods(audit)
    rows = []
    for name, period in audit.periods.items():
        for part, whole in zip(period.parts, audit.parts):
            row = {"period": name, "constraint": whole.comparison.describe(), "size": part.rows}
            row |= zip(("gap", "gap_low", "gap_high"), part.gap() if part.is_measurable else [np.nan] * 3)
            if has_impact_ratios(part):
                row |= zip(("ratio", "ratio_low", "ratio_high"), part.ratio("demographic_parity"))
            rows.append(row | {"passed": part.passed})
    return pd.DataFrame(rows).set_index("period")


def as_json(audit: Measurement, remarks: Callable[[Measurement], list[str]]) -> dict[str, Any]:
    def records(table: pd.DataFrame) -> Any:
        return table.reset_index().to_dict("records")

    target, everyone = audit.target, overall(audit)
    record = {
        "rows": audit.rows,
        "missing_group": audit.missing_group,
        "missing_label": audit.missing_label,
        "missing_decision": audit.missing_decision,
        "positive_label": (target.merged or target.pos_label) if isinstance(target, Binary) else None,
        "confidence": audit.confidence,
        "constraint": " and ".join(part.comparison.describe() for part in audit.parts),
        "passed": audit.passed,
        "gaps": {name: audit.gap(name)._asdict() for name in audit.criteria},
        "ratios": {name: ratio._asdict() for name, ratio in audit.ratios().items()},
        "overall": everyone.to_dict() if everyone.ndim == 1 else records(everyone),
        "by_group": records(of_each_attribute(audit, by_group)),
        "notes": remarks(audit),
    }
    if has_impact_ratios(audit):
        record["impact_ratios"] = records(of_each_attribute(audit, impact_ratios))
    if audit.periods:
        record["trend"] = records(trend(audit))
    if audit.others:
        record["parts"] = [as_json(part, remarks) for part in audit.parts]
    return finite(record)


def finite(value: Any) -> Any:
    """With None for NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if pd.isna(value) or value in (np.inf, -np.inf) else value
