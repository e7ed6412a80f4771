"""Several models' audits of the same rows, side by side: as sentences, tables, a page and in the terminal."""

from collections.abc import Collection, Mapping
from math import ceil, inf, isnan
from typing import TypeAlias

import numpy as np

from fairfront.auditing.limit import Verdict, worst_verdict
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.core.criteria import PARITY
from fairfront.core.intervals import Estimate
from fairfront.core.pairs import Measure
from fairfront.core.rates import RATES
from fairfront.core.types import Json, Label
from fairfront.errors import listing
from fairfront.presentation import audit_data, audit_sentences, glossary, group_tables, html, page_parts, terminal
from fairfront.presentation.formats import capitalised, count, decimal, fine_percent, series
from fairfront.presentation.frames import as_frame, as_records, finite, frame_text, withholding
from fairfront.presentation.group_tables import by_attribute, has_impact_ratios
from fairfront.presentation.limit_figures import every_limit, is_tiny_groups_rate
from fairfront.presentation.limit_tables import bound_columns, side_by_side
from fairfront.presentation.names import NO_NAMES, Names, PageWording, period_word
from fairfront.presentation.quality_tables import overall_figures, quality_table
from fairfront.presentation.table import (
    BLANK,
    WITHHELD,
    MixedNumbers,
    Numbers,
    Table,
    TableColumn,
    Value,
    Verdicts,
    Words,
    ends_of,
)
from fairfront.presentation.verdicts import coverage_sentence, holds, verdict_sentences
from fairfront.version import __version__

Audits: TypeAlias = Mapping[str, Measurement]
"""Each model's audit, by its name. They share one policy."""

MOST_COLUMNS = 5
"""This many models fit side by side on a printed page."""
MOST_EXPLAINED = 2
"""The finding explains so many failures and stays a short paragraph. The remarks explain the others."""
_CHOOSING = (
    "Each interval holds for one model. The best of several owes something to luck, so audit the one that you choose "
    "again on new rows."
)


def verdict(audits: Audits) -> Verdict | None:
    return worst_verdict(audit.verdict for audit in audits.values())


def finding(audits: Audits, names: Names = NO_NAMES) -> str:
    """Give the verdict, the models that have each, why the worst fail, and the share of the rows that it covers."""
    sentences = _verdicts(audits) if verdict(audits) else [_smallest_gap(audits)]
    sentences += [f"For {name!r}: {_reasons(audits[name], names)}" for name in _explained(audits)]
    coverages = _said_of({name: [coverage_sentence(audit)] for name, audit in audits.items()})
    return " ".join(sentences + coverages)


def _explained(audits: Audits) -> list[str]:
    """Return the models whose failure the finding explains, with the breached ones first."""
    failing = [name for own in ("breached", "inconclusive") for name, audit in audits.items() if audit.verdict == own]
    return failing[:MOST_EXPLAINED]


def _reasons(audit: Measurement, names: Names) -> str:
    _, *reasons, _ = verdict_sentences(audit, names)
    return " ".join(reasons)


def _smallest_gap(audits: Audits) -> str:
    if not all(constraint.compares_groups for audit in audits.values() for constraint in audit.policy):
        return "No tolerance was set, so no model is tested, and this comparison is no gate."
    gaps = {name: np.nan_to_num(audit.gap().value, nan=inf) for name, audit in audits.items()}
    fairest = series([repr(name) for name, gap in gaps.items() if gap == min(gaps.values())])
    return (
        "No tolerance was set, so no model is tested, and this comparison is no gate. The gap is smallest for "
        f"{fairest}, as measured."
    )


def _verdicts(audits: Audits) -> list[str]:
    def models(*verdicts: Verdict) -> str:
        return series([repr(name) for name, audit in audits.items() if audit.verdict in verdicts])

    verb = holds(next(iter(audits.values())))
    met, unmet = models("met"), models("inconclusive", "breached")
    sentences = [f"Verdict: {verdict(audits)}."]
    if not met:
        sentences.append(f"There is no model of the {len(audits)} for which every tolerance {verb}.")
    elif unmet:
        sentences.append(f"Every tolerance {verb} for {met}, but not for {unmet}.")
    else:
        sentences.append(f"Every tolerance {verb} for {met}.")
    if models("breached") and models("inconclusive"):
        sentences.append(f"It is breached for {models('breached')}, and inconclusive for {models('inconclusive')}.")
    return sentences


def remarks(audits: Audits, names: Names = NO_NAMES) -> list[str]:
    """Return each audit's remarks, and any failure that the finding leaves out.

    The first remark says how the labels were read.
    """
    of_each = {}
    for name, audit in audits.items():
        of_each[name] = audit_sentences.remarks(audit, names)
        if audit.cut is not None:
            of_each[name].append(audit_sentences.cut_sentence(audit.cut))
        if audit.passed is False and name not in _explained(audits):
            of_each[name].append(_reasons(audit, names))
    said = _said_of(of_each)
    if any(audit.missing_decision for audit in audits.values()):
        said.append("Each model is measured on the rows that it decided, which may not be the same.")
    return [*said, _CHOOSING]


def _said_of(sentences: Mapping[str, list[str]]) -> list[str]:
    """Return each sentence once. One that is not said of every model names its own."""
    models: dict[str, list[str]] = {}
    for name, own in sentences.items():
        for sentence in own:
            models.setdefault(sentence, []).append(name)
    return [text if len(own) == len(sentences) else f"For {listing(own)}: {text}" for text, own in models.items()]


def summary_table(audits: Audits) -> Table:
    """Return one row for each model: its quality and volume, its worst gap and ratio, and its verdict."""
    each = list(audits.values())
    columns: list[TableColumn] = [
        Words("Model", list(audits), key="model"),
        Numbers("Rows", np.array([audit.rows for audit in each]), count, key="size"),
    ]
    figures = [_everyones_figures(audit) for audit in each]
    for key in dict.fromkeys(key for own in figures for key in own):
        columns.append(MixedNumbers(None, [own.get(key, BLANK) for own in figures], key=key))

    with_ratios = all(map(has_impact_ratios, each))
    columns.append(_estimates("gap", [audit.gap() for audit in each]))
    if with_ratios:
        columns.append(_estimates("ratio", [audit.ratio(PARITY) for audit in each]))
    constraints = len(each[0])
    for place in range(constraints):
        parts = [audit[place] for audit in each]
        suffix = f"_{place}" if constraints > 1 else ""
        if constraints > 1:
            columns.append(Numbers(None, np.array([part.gap().value for part in parts]), decimal, key=f"gap{suffix}"))
        if constraints > 1 and with_ratios:
            ratios = np.array([part.ratio(PARITY).value for part in parts])
            columns.append(Numbers(None, ratios, decimal, key=f"ratio{suffix}"))
        for measure in parts[0].policy[0].measures:
            if measure.is_level or (measure is Measure.RATIO and parts[0].policy[0].criterion != PARITY):
                # "ratio" is the impact ratio, so that of another criterion takes another name.
                key = f"{'own_' if with_ratios and measure is Measure.RATIO else ''}{measure.key}{suffix}"
                limits = [own for part in parts for own in every_limit(part) if own.limit.measure is measure]
                values = np.array([own.limit.contrast.value() for own in limits])
                withheld = [row for row, own in enumerate(limits) if is_tiny_groups_rate(*own)]
                columns.append(Numbers(None, values, decimal, key=key, withheld=withheld))
        for measure in Measure:
            columns += bound_columns(parts, measure, suffix)
    if verdict(audits) is not None:
        columns.append(Words(None, [audit.passed for audit in each], key="passed"))
        columns.append(Verdicts("Verdict", [audit.verdict for audit in each], key="verdict"))
    return Table("Every model", columns, index=("model",))


def _estimates(key: str, estimates: list[Estimate]) -> MixedNumbers:
    values = [Value(value, decimal, low, high) for value, low, high in estimates]
    return MixedNumbers(key.capitalize(), values, key=key, interval_keys=ends_of(key))


def _everyones_figures(audit: Measurement) -> dict[str, Value]:
    figures = {}
    if audit.has_labels and audit.missing_label:
        figures["labelled_rows"] = Value(audit.labelled_rows, count)
    if audit.has_decisions and audit.sums.has_overall_error_rates:
        figures["accuracy"] = Value(audit.accuracy, decimal)
    keys = [] if audit.sums.scores is None else ["auc", "calibration_error"]
    if audit.sums.moments.outcomes == 1:
        measurable = group_tables.measurable_rates(audit.results[0])
        keys += [key for key in ("selection_rate", "mean", "squared_error") if key in measurable]
    columns = group_tables.figure_columns(audit.results[0])
    return figures | {key: columns[key].at(-1) for key in keys}


def _quality_table(audits: Audits, names: Names) -> Table:
    figures = {}
    for name, audit in audits.items():
        figures[name] = {"Rows": Value(audit.rows, count)} | overall_figures(audit, names)
    return quality_table("Model", figures)


def _limit_tables(audits: Audits, names: Names) -> list[Table]:
    return side_by_side("Model", dict(audits.items()), names)


def _period_tables(audits: Audits, names: Names) -> list[Table]:
    periods: dict[Label, Measurement] = {}
    for period in dict.fromkeys(period for audit in audits.values() for period in audit.periods):
        for name, audit in audits.items():
            if period in audit.periods:
                periods[f"{period}: {name}"] = audit.periods[period]
    heading = f"{capitalised(period_word(next(iter(audits.values()))))} and model"
    return side_by_side(heading, periods, names) if periods else []


def _group_tables(audits: Audits, names: Names) -> list[Table]:
    """Return a table of groups by models, for each attribute and each rate that a constraint compares."""
    by_title: dict[str, dict[str, dict[str, Value]]] = {}
    for model, audit in audits.items():
        for attribute, result in by_attribute(audit, names).items():
            for title, by_group in _group_values(audit, attribute, result, names).items():
                by_title.setdefault(title, {})[model] = by_group
    tables = []
    for title, by_model in by_title.items():
        groups = list(dict.fromkeys(group for own in by_model.values() for group in own))
        columns = [MixedNumbers(model, [own.get(group, BLANK) for group in groups]) for model, own in by_model.items()]
        for places in np.array_split(range(len(columns)), ceil(len(columns) / MOST_COLUMNS)):
            tables.append(Table(title, [Words("Group", groups), *(columns[place] for place in places)]))
    return tables


def _group_values(audit: Measurement, attribute: str, result: Result, names: Names) -> dict[str, dict[str, Value]]:
    """Return one model's column of each table, by the table's title and then by group."""
    found = {}
    if has_impact_ratios(audit):
        base = names.comparison(result.comparison).against or " to the highest"
        table = group_tables.impact_table(attribute, result, names=names)
        frame = as_frame(table)
        values = [
            Value(rate, fine_percent, note="" if isnan(ratio) else f"ratio {decimal(ratio)}")
            for rate, ratio in zip(frame["rate"], frame["ratio"])
        ]
        title = f"Rate of {names.favorable(audit)!r} by {attribute}, and its ratio{base}"
        withheld = {row for column in table.columns for row in column.withheld}
        found[title] = _by_title(list(map(str, frame.index)), values, withheld)
    columns = group_tables.figure_columns(result)
    titles = group_tables.row_titles(result, names)
    for key in _compared_rates(audit, result):
        column = columns[key]
        found[f"{column.heading} by {attribute}"] = _by_title(titles, column.each(), column.withheld)
    return found


def _by_title(titles: list[str], values: list[Value], withheld: Collection[int]) -> dict[str, Value]:
    hidden = BLANK._replace(if_undefined=WITHHELD)
    return {title: hidden if row in withheld else value for row, (title, value) in enumerate(zip(titles, values))}


def _compared_rates(audit: Measurement, result: Result) -> list[str]:
    """Return the rates that the constraints on the result's groups rest on, but for one that the ratios show."""
    wanted = set()
    for other in audit.results:
        if other.comparison.part != result.comparison.part:
            continue
        for key, shown in other.constraint.kind(audit.target).columns(audit.target).items():
            if shown is RATES["accuracy"]:  # it stands for the error rate, which has no column
                shown = RATES["error_rate"]
            if any(np.array_equal(shown.parts, rate.parts) for rate in other.constraint.rates):
                wanted.add(key)
        wanted |= {
            key for key, (_, shown) in result.shown_rates.items() if any(shown is own for own in other.constraint.rates)
        }
        if not other.constraint.kind(audit.target).columns(audit.target):  # the means stand for cut-offs and bins
            wanted |= {"mean", "mean_score"}
    if has_impact_ratios(audit) and audit.pos_label is not None:
        wanted.discard("selection_rate")
    return [key for key in group_tables.measurable_rates(result) if key in wanted]


def as_json(audits: Audits) -> Json:
    worst = verdict(audits)
    return {
        "version": __version__,
        "passed": None if worst is None else worst == "met",
        "verdict": worst,
        "table": finite(as_records(as_frame(summary_table(audits)))),
        "models": {name: audit_data.as_json(audit) for name, audit in audits.items()},
    }


def metrics(audits: Audits) -> dict[str, float]:
    models = zip(audit_data.tracker_names([name] for name in audits), audits.values())
    return {f"{model}/{name}": value for model, audit in models for name, value in audit_data.metrics(audit).items()}


def page(audits: Audits, wording: PageWording) -> str:
    names = wording.names(*audits.values())
    fullest = max(audits.values(), key=lambda audit: (audit.has_labels, audit.sums.scores is not None))
    how_labels_were_read, *other_remarks = remarks(audits, names)
    notes = [how_labels_were_read, *names.notes(fullest.target), *other_remarks]
    terms = glossary.verdict_terms(fullest.alpha) if fullest.has_tolerance else {}
    return html.render(
        "comparison.html",
        page=page_parts.layout("Comparison of models", fullest, wording, names, notes, terms),
        finding=finding(audits, names),
        verdict=verdict(audits),
        facts=page_parts.subject_facts(fullest, wording.label or fullest.label, names),
        quality=_quality_table(audits, names),
        constraints=_limit_tables(audits, names),
        groups=_group_tables(audits, names),
        period=period_word(fullest),
        periods=_period_tables(audits, names),
    )


def notebook_view(audits: Audits) -> str:
    tables = [_quality_table(audits, NO_NAMES), *_limit_tables(audits, NO_NAMES)]
    return html.notebook_view(finding(audits), tables, remarks(audits))


def as_text(audits: Audits) -> str:
    summary = summary_table(audits)
    table = frame_text(withholding(as_frame(summary), summary.columns, WITHHELD))
    return "\n".join([f"Audit of {len(audits)} models", table, finding(audits), *remarks(audits)])


def print_comparison(audits: Audits) -> None:
    """Print the tables. The command that calls it says the verdict, which may be its error."""
    terminal.show(_quality_table(audits, NO_NAMES))
    for table in _limit_tables(audits, NO_NAMES) + _period_tables(audits, NO_NAMES):
        terminal.show(table, titled=True)
