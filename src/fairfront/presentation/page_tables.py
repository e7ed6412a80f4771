"""The tables of a page, as text. Each takes an audit, and most the audit from `before` a repair too."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fairfront.auditing import tables, wording
from fairfront.auditing.limit import Limit
from fairfront.auditing.measurement import Measurement
from fairfront.core.constraints import DECISIONS, VALUES, Constraint
from fairfront.core.groups import LEAST_LISTED
from fairfront.core.intervals import LEAST_CELL_ROWS
from fairfront.core.rates import RATES
from fairfront.io.page import Cell, Table, count, decimal, fine_percent, number, percent, sentence, table_of

Style = Callable[[Any], str]
WITHHELD = "withheld"
_ONE_LINE = 36
"""Characters of a note that is kept from wrapping."""
_MOST_CLASSES = 5
"""Whose shares fit one line of a printed page."""
_MEANS = {"mean": "mean prediction", "mean_score": "mean score", "squared_error": "mean squared error"}


def withheld(audit: Measurement) -> list[Any]:
    """The groups whose figures would be one person's own."""
    return [group for group, size in zip(audit.groups, audit.moments.sizes) if 0 < size < LEAST_LISTED]


def changed(style: Style, after: Any, before: Any = None) -> str:
    return style(after) if before is None else f"{style(before)} → {style(after)}"


def span(style: Style, low: float, high: float, approximate: bool = False) -> str:
    if np.isnan(low):
        return ""
    return f"{'about ' * approximate}{style(low)} {f'to {style(high)}' if np.isfinite(high) else 'or more'}"


def subject(limit: Limit) -> str:
    """What is compared, always with its attribute."""
    comparison = limit.comparison
    plain = f"{comparison.constraint.words} by {comparison.attribute}"
    return sentence(plain if comparison.is_plain else comparison.describe())


def tolerance_words(limit: Limit) -> str:
    if limit.tolerance is None:
        return "none (gap)"
    return f"{'gap at most' if limit.measure == 'gap' else 'ratio at least'} {limit.tolerance:g}"


def beside(tolerance: float | None, style: Style, value: float) -> str:
    """With digits enough to tell on which side of the tolerance it lies."""
    text = style(value)
    for digits in range(4, 8):
        if np.isfinite(value) and value != tolerance == float(text.replace(",", "")):
            text = f"{value:.{digits}f}"
    return text


def bound(part: Measurement, limit: Limit, alpha: float | None) -> str:
    return beside(limit.tolerance, wording.gap_style(part), abs(limit.unfairness(alpha)))


def figure(part: Measurement, limit: Limit) -> Cell:
    """A gap or ratio, over the two rates that it comes from."""
    if not np.isfinite(limit.unfairness()):
        return Cell("undefined")
    rate, groups, values = wording.worst_pair(part, limit)
    if part.constraint.criterion == "demographic_parity" and part.pos_label is not None:
        rate = f"rate of {part.pos_label!r}"
    pair = (" \N{MINUS SIGN} " if limit.measure == "gap" else " ÷ ").join(f"{v} ({g})" for g, v in zip(groups, values))
    if part.constraint.kind(part.target) == VALUES:
        pair = f"({pair}) ÷ {number(part.measured[VALUES].unit)}, the standard deviation"
    note = f"{rate}: {pair}" if limit.measure == "gap" else pair
    if set(groups) & set(withheld(part)):
        note = f"rests on a group of under {LEAST_LISTED} rows"
    return Cell(bound(part, limit, None), note, "pair" * (len(note) > _ONE_LINE))


def interval(part: Measurement, limit: Limit) -> Cell:
    _, low, high = limit.estimate(part.confidence)
    return Cell(span(wording.gap_style(part), low, high), "approximate" * limit.is_approximate)


def verdict(passed: bool | None, plain: bool = False) -> Cell:
    """Without a bound (`plain`), nothing is shown of new rows."""
    if passed is None:
        return Cell("")
    words = ("within", "outside") if plain else ("holds", "not shown")
    return Cell(words[not passed], style="holds" if passed else "loses")


def constraints(
    audit: Measurement,
    before: Measurement | None = None,
    tested: bool = False,
    alpha: float | None = None,
    **asked: Any,
) -> Table:
    """Each constraint under the tolerance that was `asked`, with the bound at `alpha` if it was `tested`."""
    limits = wording.every_limit(audit, **asked)
    columns: dict[str, Sequence[Cell | str]] = {
        "Constraint": [subject(limit) for _, limit in limits],
        "Tolerance": [tolerance_words(limit) for _, limit in limits],
    }
    if before is not None:
        columns["Before"] = [figure(*each) for each in wording.every_limit(before, **asked)]
    columns["Measured" if before is None else "After"] = [figure(*each) for each in limits]
    if tested and alpha is not None and audit.one_sided:
        columns[f"{wording.level(1 - alpha)} bound"] = [
            Cell(bound(part, limit, alpha), "approximate" * limit.is_approximate) for part, limit in limits
        ]
    else:
        columns[f"{wording.level(audit.confidence)} interval"] = [interval(*each) for each in limits]
    if tested:
        passed = [None if limit.tolerance is None else limit.excess(alpha) <= 0 for _, limit in limits]
        columns["Verdict"] = [verdict(each, plain=alpha is None) for each in passed]
    return table_of("Every constraint", columns, words=2, stacked=True)


def impact_ratios(name: str, audit: Measurement, before: Measurement | None = None) -> Table:
    new = tables.impact_ratios(audit)
    old = [None] * len(new) if before is None else list(tables.impact_ratios(before).itertuples())
    counted = (
        before is None and np.array_equal(audit.moments.rows, audit.moments.sums) and not audit.comparison.brackets
    )
    base, rows = "the highest" if audit.comparison.reference is None else "the reference", []
    for now, then, size in zip(new.itertuples(), old, new["size"]):
        ratio = changed(decimal, now.ratio, then and then.ratio) if now.ratio >= 0 else "not compared"
        ends = base if now.low == now.high == 1 else span(decimal, now.low, now.high, audit.comparison.brackets)
        p_value = "" if np.isnan(now.p_value) else "under 0.001" if now.p_value < 0.001 else decimal(now.p_value)
        rate = changed(fine_percent, now.rate, then and then.rate)
        shown = [*[count(now.rate * size)] * counted, rate, ratio, ends, p_value]
        shown = [WITHHELD, *[""] * (len(shown) - 1)] if 0 < size < LEAST_LISTED else shown
        rows.append([str(now.Index), count(size), *shown])
    if audit.missing_group:
        rows.append(["Unknown", count(audit.missing_group), *[""] * counted, "", "not compared", "", ""])
    ratio_to = f"Ratio to {audit.comparison.reference_name or 'the highest rate'}"
    head = ["Group", "Rows", *["Favourable outcomes"] * counted, "Rate", ratio_to]
    head += [f"{wording.level(audit.confidence)} interval", "p-value"]
    said = "A group that was left out for its size has a rate and no ratio." * bool(audit.left_out)
    return Table(f"Impact ratios by {name}", head, rows, said)


def by_group(audit: Measurement, before: Measurement | None, shown: dict[str, tuple[str, Style]]) -> dict[str, Any]:
    """The columns that are `shown`, each with its heading and style, for each group and then everyone."""
    new, old = tables.figures(audit), None if before is None else tables.figures(before)
    names = np.array([*audit.groups, "Everyone"], dtype=object).repeat(len(audit.moments.sums))
    columns: dict[str, Any] = {
        "Group": [f"{g}: {c}" for g, c in zip(names, new["class"])] if "class" in new else list(map(str, names)),
        "Rows": list(map(count, new["size"])),
    }
    for name, (heading, style) in shown.items():
        olds, rough = [None] * len(new) if old is None else old[name], name in _MEANS or audit.comparison.brackets
        lows, highs = (new.get(f"{name}_{end}", np.full(len(new), np.nan)) for end in ("low", "high"))
        columns[heading] = [
            Cell(changed(style, value, then), span(style, low, high, rough))
            for value, then, low, high in zip(new[name], olds, lows, highs)
        ]
    return _discreet(audit, columns)


def _discreet(audit: Measurement, columns: dict[str, Any]) -> dict[str, Any]:
    """After each group's name and rows, without the figures of those that are withheld."""
    hidden = np.repeat([*map(set(withheld(audit)).__contains__, audit.groups), False], len(audit.moments.sums))
    return columns | {
        heading: [WITHHELD if hide else cell for cell, hide in zip(columns[heading], hidden)]
        for heading in list(columns)[2:]
    }


def rate_words(audit: Measurement) -> dict[str, tuple[str, Style]]:
    return {
        name: (sentence(_MEANS[name]), number) if name in _MEANS else (sentence(RATES[name].words), percent)
        for name in tables.rate_names(audit)
    }


def rates(name: str, audit: Measurement, before: Measurement | None = None) -> Table:
    shown = rate_words(audit)
    if audit.scores is not None and audit.scores.rows.any():
        shown.pop("mean_score", None)  # it stands beside the share of positive labels
    if len(audit.moments.sums) > 1:
        shown.pop("accuracy", None)  # that of one class against the rest would be misread
    columns = by_group(audit, before, shown)
    note = ""
    if audit.pos_label is not None and not audit.favors_positive:
        note = f"These are rates of the positive label, {audit.pos_label!r}, which is not the favourable one."
    everyone = range(len(columns["Group"]) - len(audit.moments.sums), len(columns["Group"]))
    return table_of(
        f"{'Rates' if DECISIONS in audit.measured else 'Means'} by {name}", columns, marked=everyone, note=note
    )


def gaps(name: str, audit: Measurement, asked: Sequence[str], before: Measurement | None = None) -> Table:
    def gap(of: Measurement, criterion: str) -> Cell:
        (value, low, high), style = of.gap(criterion), wording.gap_style(of, criterion)
        return Cell(style(value), span(style, low, high, of.cell_rates(criterion).freedom is not None), "inline")

    sides = {"Gap": audit} if before is None else {"Gap before": before, "Gap after": audit}
    criteria = [c for c in audit.criteria if before is None or c in before.criteria]
    rows: list[list[Cell | str]] = [
        [sentence(Constraint(c).words) + " (asked for)" * (c in asked), *(gap(side, c) for side in sides.values())]
        for c in criteria
    ]
    marked = [place for place, criterion in enumerate(criteria) if criterion in asked]
    return Table(f"Every criterion by {name}", ["Criterion", *sides], rows, marked=marked)


def scores(name: str, audit: Measurement, before: Measurement | None = None) -> Table | None:
    """Ranking, and for probabilities how far they are from what happened."""
    if (sums := audit.scores) is None:
        return None
    shown: dict[str, tuple[str, Style]] = {"auc": ("AUC", decimal)}
    if before is None:
        shown |= {"bpsn_auc": ("BPSN AUC", decimal), "bnsp_auc": ("BNSP AUC", decimal)}
    columns = by_group(audit, before, shown)
    for heading, _ in list(shown.values())[1:]:
        columns[heading][-1] = ""  # everyone has no others to be ranked against
    if sums.rows.any():
        old = before.scores if before else None
        olds = [(None, None)] * len(sums.rows) if old is None else zip(old.mean_score, old.calibration_error)
        means, errors = zip(*olds)
        columns["Labels that are positive"] = list(map(percent, sums.share_positive))
        columns["Mean score"] = [changed(percent, *pair) for pair in zip(sums.mean_score, means)]
        columns["Calibration error"] = [changed(decimal, *pair) for pair in zip(sums.calibration_error, errors)]
    return table_of(f"Scores by {name}", _discreet(audit, columns), marked=[len(audit.groups)])


def calibration(name: str, audit: Measurement) -> Table | None:
    if (sums := audit.scores) is None or not sums.rows.any():
        return None
    rows = [
        [str(group), *(percent(hits / weight) if n >= LEAST_CELL_ROWS else "" for n, weight, hits in zip(*bins))]
        for group, *bins in zip([*audit.groups, "Everyone"], sums.rows, sums.weight, sums.observed)
    ]
    head = ["Group", "0 to 0.1", *(f"to {tenth / 10:g}" for tenth in range(2, 11))]
    note = (
        "For each range of scores, the share of rows whose label is positive. In a calibrated model it lies within "
        f"the range. Ranges with under {LEAST_CELL_ROWS} rows are left blank."
    )
    return Table(f"Calibration by {name}", head, rows, note, marked=[len(audit.groups)])


def _side_by_side(name: str, kind: str, parts: Mapping[Any, Measurement], place: int, tested: bool) -> Table:
    """One constraint's limit at this `place`, in each of several periods or models."""
    rows: list[list[Cell | str]] = []
    for key, part in parts.items():
        limit = part.limits()[place] if part.is_measurable else None
        shown = ["no labels yet", ""] if limit is None else [figure(part, limit), interval(part, limit)]
        passed = limit is not None and limit.excess(part.risk) <= 0
        rows.append([str(key), count(part.rows), *shown, *[verdict(passed, part.risk is None)] * tested])
    head = [kind, "Rows", "Measured", f"{wording.level(part.confidence)} interval", *["Verdict"] * tested]
    return Table(name, head, rows, stacked=True)


def each_limit(kind: str, whole: Measurement, audits: Mapping[Any, Measurement]) -> list[Table]:
    """A table for each limit of the `whole`, with a row for each of these audits."""
    return [
        _side_by_side(
            f"{subject(limit)}: {'the gap' if limit.tolerance is None else tolerance_words(limit)}",
            kind,
            {name: audit.parts[position] for name, audit in audits.items()},
            place,
            limit.tolerance is not None,
        )
        for position, part in enumerate(whole.parts)
        for place, limit in enumerate(part.limits())
    ]


def overall(audit: Measurement) -> dict[str, str]:
    """Quality and volume over all rows, by heading."""
    shown, everyone = {}, tables.figures(audit).iloc[-1]
    if audit.has_labels and DECISIONS in audit.measured:
        shown["Accuracy"] = percent(audit.accuracy)
    if audit.scores is not None:
        shown["AUC"] = decimal(everyone.auc)
        if audit.scores.rows.any():
            shown["Calibration error"] = decimal(everyone.calibration_error)
    shown |= {
        words: style(everyone[n]) for n, (words, style) in rate_words(audit).items() if n in ("mean", "squared_error")
    }
    if DECISIONS in audit.measured:
        shares = audit.moments.rate(RATES["selection_rate"]).value[:, -1]
        if audit.favorable is not None:
            outcome, as_it_is = audit.target.favored(audit.favorable)
            shown[f"Share with the decision {audit.favorable!r}"] = percent(
                shares[outcome] if as_it_is else 1 - shares[outcome]
            )
        elif len(shares) == 1:
            shown[f"Share with the decision {audit.pos_label!r}"] = percent(shares[0])
        else:
            first = zip(audit.target.classes[:_MOST_CLASSES], shares)
            shown |= {f"Share with the decision {label!r}": percent(share) for label, share in first}
    return shown
