"""An audit's verdict in sentences: what it is, why, and how many of the rows it rests on."""

from math import isinf, isnan

import numpy as np

from fairfront.auditing.limit import Cause, Limit, Obstacle, worst_excess
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.period_order import are_segments
from fairfront.auditing.result import Result
from fairfront.core.grouping import SMALL_GROUP_REMEDY, WEIGHTLESS_GROUPS
from fairfront.core.types import Label
from fairfront.errors import listing
from fairfront.presentation.formats import percent, series, share_of
from fairfront.presentation.limit_figures import (
    every_limit,
    is_impact_ratio,
    requirement,
    style_of,
    tested_bound,
    written,
)
from fairfront.presentation.names import NO_NAMES, Names, period_word

NO_GATE = "No tolerance was set, so nothing is tested, and this audit is no gate."
UNEVEN_LABELS = (
    "Labels are rarer after one decision than after the other, so the error rates of the labelled rows are biased. "
    "Their intervals allow for any label on the rows that make the difference."
)
LABELLING_REMEDY = (
    "Label a random sample of the rows that lack labels. Then measure the labelled rows alone, each with a "
    "sample_weight of 1 over its chance of being labelled."
)
LATE_LABELS = (
    "Some periods have no labels yet. Figures that need labels say nothing of those periods, and may "
    "change when their labels come."
)
LATE_AND_UNEVEN = (
    "The rows that have no labels yet have other decisions than the rest, which widens the intervals of all the rows "
    "together."
)
_NO_LABELS_YET = "There are no labels there yet. Wait for them, or leave those rows out."
_MANY_UNLABELLED = 0.5
"""With this share unlabelled, their labels would do as much as doubling the rows."""
_NOTABLY_HEAVIER = 0.05
"""Where the rows with no group hold this much more of the weight than of the rows, a count alone would mislead."""


def verdict_sentences(audit: Measurement, names: Names = NO_NAMES) -> list[str]:
    """Give the verdict, the reason for each tolerance that is not met, and the share of the rows that it covers."""
    if audit.verdict is None:
        return [NO_GATE, coverage_sentence(audit)]
    if audit.verdict == "met":
        reasons = [_all_met(audit)]
    else:
        reasons = _breaches_over_time(audit, names)
        # Where only periods show a breach, the doubts of all the rows together would seem to contradict it.
        if audit.breach is None or not _whole_shows_no_breach(audit):
            reasons += _unmet_limits(audit, names)
        reasons += _unmet_periods(audit, names)
    return [f"Verdict: {audit.verdict}.", *dict.fromkeys(reasons), coverage_sentence(audit)]


def holds(audit: Measurement) -> str:
    """Return the verb for a tolerance that is met."""
    return "holds as measured" if audit.trusting else "is shown to hold"


def coverage_sentence(audit: Measurement, rows: str = "rows") -> str:
    """Say what share of the rows had a group, a label and a decision."""
    whole = audit.sums.coverage
    decision = "a decision" if audit.has_decisions else "a prediction"
    by_attribute = {
        result.partition.attribute + result.comparison.within: result.sums.coverage
        for result in audit.one_per_partition
    }
    with_group = {each.with_group for each in by_attribute.values()}
    if audit.origin is not None and audit.origin.labels_alone:
        shares = [share_of(own, whole.rows) for own in (min(with_group), whole.with_decision)]
        said = f"Of {whole.rows:,} {rows}, {shares[0]} had a group and {shares[1]} a label."
    elif with_group == {whole.rows} and whole.with_label == whole.with_decision == whole.rows:
        said = f"All {whole.rows:,} {rows} had a group, a label and {decision}."
    else:
        groups = [f"{share_of(whole.with_group, whole.rows)} had a group"]
        if len(with_group) > 1:
            groups = [f"{share_of(own.with_group, own.rows)} had a group of {by}" for by, own in by_attribute.items()]
        labels = f"{share_of(whole.with_label, whole.rows)} a label"
        decisions = f"{share_of(whole.with_decision, whole.rows)} {decision}"
        said = f"Of {whole.rows:,} {rows}, {series([*groups, labels, decisions])}."
    left_out = [
        f"{share_of(own.left_out, own.rows)} of the {rows}" + (f" by {by}" if len(by_attribute) > 1 else "")
        for by, own in by_attribute.items()
        if own.left_out
    ]
    if left_out:
        has_strata = any(result.partition.within is not None for result in audit.results)
        alone = ", or for having no other in their stratum," if has_strata else ""
        said += f" Groups that were left out for their size{alone} hold {series(left_out)}."
    heaviest = max(by_attribute.values(), key=lambda own: own.unknown_weight_share - own.unknown_share)
    if heaviest.unknown_weight_share - heaviest.unknown_share > _NOTABLY_HEAVIER:
        said += f" The rows with no group hold {percent(heaviest.unknown_weight_share)} of the weight."
    if WEIGHTLESS_GROUPS in audit.notes:
        said += f" {WEIGHTLESS_GROUPS}"
    return said


def _all_met(audit: Measurement) -> str:
    said = f"Every tolerance {holds(audit)}"
    if audit.periods:
        said += f", in every {period_word(audit)}"
    tested = [result for result in audit.results if result.constraint.has_tolerance]
    if not audit.trusting and any(result.is_approximate for result in tested):
        said += ", by approximate bounds"
    return f"{said}."


def _breaches_over_time(audit: Measurement, names: Names) -> list[str]:
    sentences = []
    for (result, limit), period in zip(every_limit(audit), audit.breaches):
        if period is None:
            continue
        is_pooled = period == list(audit.periods)[-1] and audit.verdict_of(limit) == "breached"
        verb = "have" if is_pooled else "always have"
        claim = f"{names.describe(limit.comparison)} does not {verb} {requirement(result, limit, names)}"
        if not are_segments(audit.periods):
            evidence = "all the rows together" if is_pooled else "the periods so far"
            sentences.append(f"By {_periods([period])}, {evidence} show that {claim}.")
        elif not is_pooled:
            sentences.append(f"The segments show that {claim}.")
    return sentences


def _whole_shows_no_breach(audit: Measurement) -> bool:
    return all(audit.verdict_of(limit) != "breached" for limit in audit.limits())


def _unmet_limits(audit: Measurement, names: Names) -> list[str]:
    """Explain each of the audit's own limits that is not met, apart from its periods."""
    breaches, sentences = [], []
    for place, (result, limit) in enumerate(every_limit(audit)):
        verdict = audit.verdict_of(limit)
        if verdict == "breached":
            breaches.append(_breach(audit, result, limit, names))
        elif verdict == "inconclusive" and not (audit.periods and audit.breaches[place] is not None):
            sentences.append(_doubt(audit, result, limit, names))
            sentences += _causes(audit, result, limit, names)
    return breaches + sentences


def _breach(audit: Measurement, result: Result, limit: Limit, names: Names) -> str:
    style = style_of(limit)
    claim = f"{names.describe(limit.comparison)} does not have {requirement(result, limit, names)}"
    measured = f"the {limit.measure} is {written(result, limit, style)}"
    if audit.trusting:
        return f"As measured, {claim}: {measured}."
    tested = limit.tested.estimate(limit.confidence, limit.family)
    bound = f"at most {style(tested.high)}" if limit.measure.higher_is_fairer else f"at least {style(tested.low)}"
    proviso = ", allowing for the missing decisions" if result.sums.coverage.missing_decision else ""
    return f"It is shown that {claim}: {measured}, and {bound}{proviso}."


def _doubt(audit: Measurement, result: Result, limit: Limit, names: Names) -> str:
    value, bound, style = limit.contrast.value(), tested_bound(limit, audit.alpha), style_of(limit)
    said = f"It is not shown that {names.describe(limit.comparison)} has {requirement(result, limit, names)}"
    measured = f"the {limit.measure} is {written(result, limit, style)}"
    if isnan(value) and is_impact_ratio(limit) and not limit.obstacles:
        return f"{said}: {measured}, as no row gets that outcome."
    if isnan(value):
        return f"{said}: {measured}."
    if limit.excess(audit.alpha) <= 0:
        return f"{said}, although {measured} among the rows that are compared."
    if isinf(bound):
        return f"{said}: {measured}, and has no upper bound."
    return f"{said}: {measured}, and may be {style(bound)}."


def _causes(audit: Measurement, result: Result, limit: Limit, names: Names) -> list[str]:
    """Say what keeps an inconclusive limit from a verdict, and what would help."""
    causes = obstacle_sentences(result, limit, names, is_period=audit.is_period) + lasting_doubts(
        result, limit, audit.alpha, labels_are_late(audit)
    )
    if not causes and not audit.trusting and not isnan(limit.contrast.value()):
        causes.append(_what_would_narrow(result, limit))
        if limit.verdict(audit.alpha) == "breached":
            causes.append("Among so many tests, one may lie this far past the tolerance by chance.")
    return causes


def _what_would_narrow(result: Result, limit: Limit) -> str:
    coverage = result.sums.coverage
    has_clusters = result.sums.measured[limit.kind].moments.clustered is not None
    wanted = "clusters" if has_clusters else "rows"
    if result.constraint.needs_labels and coverage.missing_label > _MANY_UNLABELLED * coverage.with_decision:
        wanted = "labels"
    said = f"More {wanted} would narrow the bound."
    if limit.excess() > 0:
        said = f"It misses as it is measured, so more {wanted} are likelier to show a breach than a pass."
    if wanted == "labels":
        labelled = coverage.with_decision - coverage.missing_label
        said += f" Only {share_of(labelled, coverage.with_decision)} of these rows have one."
    return said


def labels_are_late(audit: Measurement) -> bool:
    """Whether labels are uneven only since whole periods have none yet, and not within any period."""
    periods = [period for period in audit.periods.values() if period.rows]
    labelled = [result.sums for period in periods if period.has_labels for result in period.results]
    is_uneven = any(sums.has_uneven_labels or sums.selective.any() for sums in labelled)
    return not is_uneven and not all(period.has_labels for period in periods)


def lasting_doubts(result: Result, limit: Limit, alpha: float | None, is_late: bool = False) -> list[str]:
    """Name each thing that widens a limit's bound, and that more rows of the same kind would not cure."""
    said = []
    if result.sums.coverage.missing_decision and _missing_decisions_matter(limit, alpha):
        said.append(
            f"The {result.sums.coverage.missing_decision:,} rows with no decision could overturn the result, since the "
            "test allows for any decision that they could have had. Fill them in, or leave out those that will never "
            "get one."
        )
    if alpha is None or limit.obstacles:
        return said
    if limit.contrast.rates.bias_up is not None:
        said.append(LATE_AND_UNEVEN if is_late else f"{UNEVEN_LABELS} {LABELLING_REMEDY}")
    if _estimates_disagree(limit):
        said.append(
            f"By {limit.comparison.partition.attribute}, the weighted means are within the tolerance and the slopes "
            "are not, or the reverse. More rows may not settle that, and the true groups of a sample would."
        )
    if strata := _strata_without_outcome(limit):
        said.append(
            f"Where {limit.comparison.partition.within} is {listing(strata)}, no row gets that outcome, so there is no "
            "ratio to bound. Leave those rows out, merge those strata with others, or use max_gap."
        )
    return said


def _strata_without_outcome(limit: Limit) -> list[Label | None]:
    partition = limit.comparison.partition
    if not is_impact_ratio(limit) or partition.within is None:
        return []
    rates = limit.contrast.rates.value[0, : len(partition.groups)]
    starts = partition.stratum_starts
    return [partition.groups[start].stratum for start in starts[np.fmax.reduceat(rates, starts) == 0]]


def _estimates_disagree(limit: Limit) -> bool:
    if not limit.comparison.partition.estimated:
        return False
    by_estimator = np.fmax.reduce(limit.contrast.each_pair(), axis=(0, 2))
    return bool(by_estimator.min() <= limit.allowed < by_estimator.max())


def _missing_decisions_matter(limit: Limit, alpha: float | None) -> bool:
    """Whether the rows that have a decision would settle the verdict alone, or leave less doubt than the others do."""
    of_decided_rows = limit.testing(limit.contrast)
    if of_decided_rows.verdict(alpha) != "inconclusive":
        return True
    from_missing = limit.unfairness() - of_decided_rows.unfairness()
    from_chance = of_decided_rows.unfairness(alpha) - of_decided_rows.unfairness()
    return from_missing > from_chance


def obstacle_sentences(result: Result, limit: Limit, names: Names = NO_NAMES, is_period: bool = False) -> list[str]:
    """Name each thing that keeps a tolerance from being shown whatever the figures are, with its way out."""
    return [_obstacle_sentence(result, limit, obstacle, names, is_period) for obstacle in limit.obstacles]


def selective_groups(result: Result, groups: str) -> str:
    """Say, in a clause, that the labels of these groups follow the decision."""
    fact = "labels are known after one of the two decisions only"
    if (result.sums.selective == result.sums.shown_selective).all():
        return f"For some of {groups}, {fact}" if result.sums.groups_share_rows else f"For {groups}, {fact}"
    return f"Another period, constraint or model shows that some {fact}. Their rows may be in {groups}"


def _unmeasured_for_all(result: Result, limit: Limit, names: Names) -> str | None:
    """Name a rate of one of several classes that no row at all is in."""
    outcomes = result.target.outputs
    lines = np.flatnonzero(np.isnan(limit.contrast.rates.value).all(axis=1))
    is_one_line = len(limit.contrast.rates.value) == 1
    if outcomes == 1 or is_one_line or not len(lines) or not result.is_measurable:
        return None
    rate, outcome = divmod(int(lines[0]), outcomes)
    return limit.kind.quantity(result.constraint.rates[rate], names.target(result.target), outcome, "")


def _obstacle_sentence(result: Result, limit: Limit, obstacle: Obstacle, names: Names, is_period: bool) -> str:
    comparison = names.comparison(result.comparison)
    partition = comparison.partition
    groups = listing(partition.groups[place].name for place in obstacle.groups)
    match obstacle.cause:
        case Cause.UNCOMPARED_STRATA if comparison.strata_without_reference:
            return (
                f"Where {partition.within} is {listing(comparison.strata_without_reference)}, the reference is not a "
                "group of its own, so those rows are compared with nothing. Leave them out, merge those strata with "
                "others, or choose another reference. If it is only under min_group_size there, lower that size."
            )
        case Cause.UNCOMPARED_STRATA:
            return (
                f"Where {partition.within} is {listing(comparison.uncompared_strata)}, there is only one group, so "
                "those rows are compared with nothing. Leave them out, merge those strata with others, or use "
                'min_group_size= with small_groups="drop" (--min-group-size and --small-groups drop).'
            )
        case Cause.EMPTY_GROUPS:
            if unmeasured := _unmeasured_for_all(result, limit, names):
                return (
                    f"No group has rows to measure the {unmeasured} on, since no row has the label or the decision "
                    "that it needs. Merge that class with another, or use another criterion."
                )
            if not result.sums.coverage.with_group:
                return "No row there has a group. Find their groups, or leave those rows out."
            if is_period and result.constraint.needs_labels and not result.sums.coverage.with_label:
                return _NO_LABELS_YET
            if is_period and result.constraint.needs_labels and result.sums.coverage.missing_label:
                return f"There are no labelled rows to measure a rate of {groups} on. Wait for their labels."
            if is_period:  # groups are formed on all the rows, so their size in one period does not count
                return (
                    f"There are no rows to measure a rate of {groups} on. Merge these rows with others, or drop them."
                )
            remedy = "Add rows for them."
            if result.sums.coverage.missing_decision:
                remedy = "Add rows for them, or fill in their decisions."
            elif result.constraint.needs_labels and result.sums.coverage.missing_label:
                remedy = "Add rows for them, or label those that they have."
            return f"There are no rows to measure a rate of {groups} on. {remedy} {SMALL_GROUP_REMEDY}"
        case Cause.NO_SLOPE:
            return (
                f"The probabilities give no slope estimate of a rate of {groups}: they tell too little about who is in "
                "the group among the rows that the rate is of. Use more rows, or sharper probabilities."
            )
        case Cause.SELECTIVE_LABELS:
            instead = result.target.criterion_without_labels
            return (
                f"{selective_groups(result, groups)}, so error rates cannot be compared. {LABELLING_REMEDY} "
                f'Or use constraints="{instead}" (--constraints {instead}).'
            )
        case Cause.UNKNOWN_GROUPS:
            coverage = result.sums.coverage
            unknown = f"{share_of(coverage.rows - coverage.with_group, coverage.rows)} of the rows are"
            if coverage.unknown_weight_share > round(coverage.unknown_share, 9):
                unknown = f"{percent(coverage.unknown_weight_share)} of the weight is"
            if unknown.startswith(percent(result.constraint.max_unknown or 0.0)):
                unknown = f"just over {unknown}"
            said = (
                f"In {comparison.describe()}, {unknown} in no group, and max_unknown is "
                f"{result.constraint.max_unknown:g}. Find their groups, or allow more, and measure the rows again."
            )
            if result.sums.groups_share_rows and not partition.estimated:
                said += " If not yet set, background=True (--background) groups the rows known to be in none."
            return said


def _periods(names: list[Label]) -> str:
    """A number alone would not read as the name of a period."""
    if all(isinstance(name, str) for name in names):
        return listing(names)
    return f"{'period' if len(names) == 1 else 'periods'} {listing(names)}"


def _unmet_periods(audit: Measurement, names: Names) -> list[str]:
    breached: list[Label] = []
    empty: list[Label] = []
    absent: list[Label] = []
    unlabelled: list[Label] = []
    selective: list[Label] = []
    doubtful: list[Label] = []
    for name, period in audit.periods.items():
        if period.verdict == "met":
            continue
        if period.verdict == "breached":
            breached.append(name)
        elif period.sums.is_absent:
            absent.append(name)
        elif not period.rows:
            empty.append(name)
        else:
            unmet = [result for result, limit in every_limit(period) if period.verdict_of(limit) == "inconclusive"]
            if not period.has_labels and any(not result.is_measurable for result in unmet):
                unlabelled.append(name)
            if any(result.constraint.needs_labels and result.sums.shown_selective[-1] for result in unmet):
                selective.append(name)
            if name not in unlabelled + selective or any(result.is_measurable for result in unmet):
                doubtful.append(name)

    do_not = "do not" if audit.trusting else "are not shown to"
    labelled = [name for name in doubtful if name not in unlabelled + selective]
    endings = [
        (labelled, ""),
        (absent, 'There are no rows there. If no decisions were made then, pass assume=["idle_periods"] (--assume).'),
        (empty, "No row there has any weight. Leave those rows out, or give them weight."),
        (unlabelled, _NO_LABELS_YET),
        (selective, "Labels there are known after one of the two decisions only."),
    ]
    sentences = [f"A tolerance is breached in {_periods(breached)}."] if breached else []
    for place, (periods, end) in enumerate(each for each in endings if each[0]):
        opening = "The same is true of" if place else f"The tolerances {do_not} hold in"
        reason = f": {end[0].lower()}{end[1:]}" if end else "."
        sentences.append(f"{opening} {_periods(periods)}{reason}")
    deciding = breached if audit.verdict == "breached" else labelled or doubtful
    if deciding and _whole_shows_no_breach(audit):  # the table of periods has the figures of the others
        name = max(deciding, key=lambda name: worst_excess(audit.periods[name].limits()))
        reasons = dict.fromkeys(_unmet_limits(audit.periods[name], names))
        if name in unlabelled:
            reasons.pop(_NO_LABELS_YET, None)
        sentences.append(f"In {_periods([name])}: {' '.join(reasons)}")
    return sentences
