"""Tables with one row for each group of an attribute. Most can set a result beside the one from `before` a repair."""

from dataclasses import replace

import numpy as np

from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.auditing.scores import AUCS, ScoreSummary
from fairfront.core.constraints import Constraint
from fairfront.core.grouping import LEAST_LISTED
from fairfront.core.groups import MERGED, name_of
from fairfront.core.levels import Levels
from fairfront.core.outcomes import CALIBRATION, DECISIONS
from fairfront.core.pairs import Measure
from fairfront.core.rates import LABELLED
from fairfront.core.score_bins import SCORE_BINS
from fairfront.core.types import Label
from fairfront.errors import InputError
from fairfront.presentation import formats
from fairfront.presentation.formats import (
    Style,
    capitalised,
    count,
    decimal,
    fine_percent,
    number,
    percent,
    plural,
    series,
)
from fairfront.presentation.names import NO_NAMES, Names
from fairfront.presentation.privacy import too_few, withheld_rows
from fairfront.presentation.table import MixedNumbers, Numbers, Table, TableColumn, Words, ends_of

EVERYONE = "Everyone"
WORST_BIN = "worst_calibration_error"
_AUC_HEADINGS = dict(zip(AUCS, ("AUC", "BPSN AUC", "BNSP AUC")))
_SHORT_HEADINGS = {"selection_rate": "selection", "tpr": "tpr", "fpr": "fpr"}
"""They keep a table of every rate near the width of a terminal."""


def by_attribute(audit: Measurement, names: Names = NO_NAMES) -> dict[str, Result]:
    """Return the first result for each way of forming and comparing groups, by its name."""
    found: dict[str, Result] = {}
    for result in audit.results:
        comparison = result.comparison
        name = result.partition.attribute + comparison.within
        if name in found and found[name].comparison.reference != comparison.reference:
            name += names.comparison(comparison).against or " against the highest"
        found.setdefault(name, result)
    return found


def has_impact_ratios(audit: Measurement) -> bool:
    return audit.favorable is not None and audit.has_decisions


def leaves_out_groups(audit: Measurement) -> bool:
    return any(result.sums.coverage.left_out for result in audit.results)


def favors_positive(result: Result) -> bool:
    """It is False only where the favourable outcome is known to be a binary label's negative one."""
    favorable = result.comparison.favorable
    return favorable is None or result.target.favored(favorable).is_positive


def measurable_rates(result: Result) -> list[str]:
    """Return the names of the rates and means that can be measured with the labels that are known."""
    return [name for name, (_, rate) in result.shown_rates.items() if result.sums.can_measure(rate)]


def undefined_rates(result: Result, names: Names = NO_NAMES) -> dict[str, list[Label]]:
    """Return for each rate the groups that have no rows to measure it on."""
    groups = names.partition(result.partition).groups
    columns = result.columns()
    undefined = {}
    for name in measurable_rates(result):
        is_empty = np.isnan(columns[name].rates.value[:, : len(groups)]).any(axis=0)
        is_empty &= ~result.sums.distorted(columns[name].rate)[: len(groups)]
        if is_empty.any():
            undefined[name] = [groups[place].name for place in np.flatnonzero(is_empty)]
    return undefined


def figure_columns(result: Result, before: Result | None = None) -> dict[str, Numbers]:
    """Return every rate, mean and figure of the scores, by its key.

    The rows are each group's and then everyone's. With several classes, each has one row for each class.
    """
    columns = {}
    for key, (rate, rates, is_share, is_approximate) in result.columns().items():
        low, high = np.where(np.isnan(rates.value), np.nan, rates.bounds((1 - result.confidence) / 2))
        columns[key] = Numbers(
            capitalised(rate.words),
            rates.value.T.ravel(),
            percent if is_share else number,
            low.T.ravel(),
            high.T.ravel(),
            is_approximate=is_approximate,
            key=key,
            interval_keys=ends_of(key),
            short_heading=_SHORT_HEADINGS.get(key),
            withheld=withheld_rows(result, rate.needs_labels),
        )
    if result.sums.scores is not None:
        columns |= _score_columns(result.sums.scores, result.confidence, withheld_rows(result, needs_labels=True))
        if CALIBRATION in result.sums.measured:
            columns[WORST_BIN] = _worst_bin_column(result)
    if before is not None:
        for key, old in figure_columns(before).items():
            if key in columns:
                columns[key] = replace(columns[key], before=old.values)
    return columns


def _worst_bin_column(result: Result) -> Numbers:
    levels = result.limit(Constraint("calibration_error"), Measure.CEILING).contrast
    assert isinstance(levels, Levels)
    value, low, high = levels.of_each_column(result.confidence)
    return Numbers(
        "Calibration error",
        value,
        decimal,
        low,
        high,
        key=WORST_BIN,
        interval_keys=ends_of(WORST_BIN),
        short_heading="worst tenth",
        withheld=too_few(result.sums.persons.labelled, SCORE_BINS * LEAST_LISTED),
    )


def _score_columns(scores: ScoreSummary, confidence: float, withheld: list[int]) -> dict[str, Numbers]:
    columns = {}
    lows, highs = scores.auc_bounds(confidence)
    for key, values, low, high in zip(AUCS, scores.auc.T, lows.T, highs.T):
        columns[key] = Numbers(
            _AUC_HEADINGS[key], values, decimal, low, high, key=key, interval_keys=ends_of(key), withheld=withheld
        )
    columns["calibration_error"] = Numbers(
        "Mean calibration error",
        scores.calibration_error,
        decimal,
        key="calibration_error",
        short_heading="calibration",
        withheld=withheld,
    )
    return columns


def row_titles(result: Result, names: Names) -> list[str]:
    """Return the printed name of each row of `figure_columns`."""
    groups = [*names.columns(result.partition), EVERYONE]
    if result.sums.moments.outcomes == 1:
        return list(map(str, groups))
    classes = names.target(result.target).classes
    return [f"{group}: {label}" for group in groups for label in classes]


def _group_table(name: str, result: Result, figures: list[TableColumn], names: Names, note: str = "") -> Table:
    moments, outcomes = result.sums.moments, result.sums.moments.outcomes
    groups = [group for group in (*names.columns(result.partition), EVERYONE) for _ in range(outcomes)]
    columns: list[TableColumn] = [
        Words("Group", groups, row_titles(result, names), key="group"),
        Numbers("Rows", moments.sizes.repeat(outcomes), count, key="size"),
    ]
    index: tuple[str, ...] = ("group",)
    if outcomes > 1:
        columns.append(Words(None, result.target.classes * len(moments.sizes), key="class"))
        index = ("group", "class")
    if result.sums.has_error_rates and result.sums.coverage.missing_label:
        labelled = moments.rows[0] @ LABELLED
        withheld = withheld_rows(result)
        columns.append(
            Numbers("With a label", labelled.repeat(outcomes), count, short_heading="labelled", withheld=withheld)
        )
    everyone = range(len(groups) - outcomes, len(groups))
    return Table(name, columns + figures, note=f"{everyone_note(result)} {note}".strip(), index=index, marked=everyone)


def everyone_note(result: Result) -> str:
    """Say which rows count for everyone, and are in no group of a table."""
    coverage = result.sums.coverage
    counts = {"in no group": coverage.missing_group, "in groups that were left out": coverage.left_out}
    unlisted = [f"{rows:,} {plural('row', rows)} {where}" for where, rows in counts.items() if rows]
    return f"{EVERYONE} includes {series(unlisted)}." if unlisted else ""


def figures_table(result: Result) -> Table:
    """Return every figure, with the ones that are undefined, as frames have them."""
    return _group_table("Every figure", result, list(figure_columns(result).values()), NO_NAMES)


def rates_table(attribute: str, result: Result, before: Result | None = None, names: Names = NO_NAMES) -> Table:
    hidden = set()
    has_calibration = result.sums.scores is not None and result.sums.scores.has_calibration
    if has_calibration and not result.sums.coverage.missing_label:
        hidden.add("mean_score")  # the table of scores has it, beside the share of positive labels
    if result.sums.moments.outcomes > 1:
        hidden.add("accuracy")  # that of one class against the rest would be misread
    figures = figure_columns(result, before)
    shown: list[TableColumn] = [figures[key] for key in measurable_rates(result) if key not in hidden]
    note = ""
    if not favors_positive(result):
        positive = names.positive(result.target)
        note = f"These are rates of the positive label, {positive!r}, which is not the favourable one."
    subject = "Rates" if DECISIONS in result.sums.measured else "Means"
    return _group_table(f"{subject} by {attribute}", result, shown, names, note)


def scores_table(attribute: str, result: Result, before: Result | None = None, names: Names = NO_NAMES) -> Table | None:
    """Return how well the scores rank, and for probabilities how far they are from what happened."""
    scores = result.sums.scores
    if scores is None:
        return None
    figures = figure_columns(result, before)
    shown: list[TableColumn] = [figures["auc"]]
    withheld = figures["auc"].withheld
    if before is None:
        for key in AUCS[1:]:
            *of_groups, of_everyone = figures[key].each()
            values = [*of_groups, of_everyone._replace(if_undefined="")]  # everyone has no others to be ranked against
            shown.append(MixedNumbers(figures[key].heading, values, withheld=withheld))
    if scores.has_calibration:
        old_means = None
        of_labelled = " of labelled rows" if result.sums.coverage.missing_label else ""
        if before is not None and before.sums.scores is not None:
            old_means = before.sums.scores.mean_score
        shown += [
            Numbers(
                "Labels that are positive", scores.share_positive, percent, short_heading="positive", withheld=withheld
            ),
            Numbers(f"Mean score{of_labelled}", scores.mean_score, percent, before=old_means, withheld=withheld),
            *(figures[key] for key in ("calibration_error", WORST_BIN) if key in figures),
        ]
    return _group_table(f"Scores by {attribute}", result, shown, names)


def impact_table(
    attribute: str,
    result: Result,
    before: Result | None = None,
    names: Names = NO_NAMES,
    rate_style: Style = fine_percent,
) -> Table:
    """Return each group's rate of the favourable outcome and its ratio, and then the groups that were left out."""
    favorable = result.comparison.favorable
    if favorable is None:
        raise InputError("Impact ratios need favorable= (--favorable): the outcome that people want.")
    partition, moments = names.partition(result.partition), result.sums.moments
    groups, sizes = partition.column_names, moments.sizes[:-1]
    if result.sums.left_out is not None:
        groups = groups + [key.name for key in partition.left_out]
        sizes = np.append(sizes, result.sums.left_out.sizes[:-1])

    withheld = too_few(np.append(result.sums.persons.in_all[:-1], result.sums.persons_left_out))

    def padded(values: np.ndarray) -> np.ndarray:
        return np.append(values, np.full(len(groups) - len(values), np.nan))

    now = result.impact_ratios(favorable)
    rates = np.append(now.rate, result.left_out_rates(favorable))
    old_rates = old_ratios = None
    if before is not None:
        then = before.impact_ratios(favorable)
        old_rates = np.append(then.rate, before.left_out_rates(favorable))
        old_ratios = padded(then.ratio)

    reference = names.comparison(result.comparison).reference
    base = "the highest" if reference is None else "the reference"
    ratios = Numbers(
        None,
        padded(now.ratio),
        decimal,
        padded(now.low),
        padded(now.high),
        old_ratios,
        is_approximate=partition.estimated,
        if_undefined="not compared",
    ).each()
    for place in np.flatnonzero(now.is_base & (now.ratio == 1)):
        ratios[place] = ratios[place]._replace(in_place_of_interval=base)

    columns: list[TableColumn] = [Words("Group", groups, key="group"), Numbers("Rows", sizes, count, key="size")]
    is_counted = np.array_equal(moments.rows, moments.sums) and not partition.estimated
    if is_counted and before is None:
        columns.append(
            Numbers("Favourable outcomes", rates * sizes, count, short_heading="given it", withheld=withheld)
        )
    columns += [
        Numbers("Rate", rates, rate_style, before=old_rates, key="rate", withheld=withheld),
        MixedNumbers(
            f"Ratio to {'the highest rate' if reference is None else name_of(reference)}",
            ratios,
            key="ratio",
            short_heading="ratio",
            interval_keys=("low", "high"),
            interval_heading=f"{formats.level(result.confidence)} interval",
            withheld=withheld,
        ),
        Numbers("p-value", padded(now.p_value), formats.p_value, if_undefined="", key="p_value", withheld=withheld),
    ]
    unknown = result.sums.coverage.missing_group
    return Table(
        f"Impact ratios by {attribute}",
        columns,
        note=_left_out_note(result),
        index=("group",),
        footer=["Unknown", count(unknown)] if unknown else [],
    )


def _left_out_note(result: Result) -> str:
    if result.sums.left_out is not None:
        said = "A group that was left out for its size has a rate and no ratio."
        if any(MERGED in key.values for key in result.partition.left_out):
            said += f" Those of under {LEAST_LISTED} persons share the row {MERGED!r}."
        return said
    rows = result.sums.coverage.left_out
    return f"Groups that were left out hold {rows:,} more {plural('row', rows)}." if rows else ""
