"""What a page says of its own terms, its outcome and its groups. Only the terms that suit the task are defined."""

from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import PARITY, Rate
from fairfront.core.groups import MERGED
from fairfront.core.outcomes import CALIBRATION, DEVIANCES
from fairfront.core.target import Binary
from fairfront.presentation.formats import capitalised, plural, series
from fairfront.presentation.group_tables import has_impact_ratios, measurable_rates
from fairfront.presentation.names import Names

_MOST_LISTED_CLASSES = 6
_MOST_LISTED_GROUPS = 4
"""With more, the line at the top of a page counts them."""

_RATES = {
    "selection_rate": ("Selection rate", "The share of a group that is given {outcome}."),
    "tpr": ("True-positive rate", "The selection rate among those whose label is {outcome}."),
    "fpr": ("False-positive rate", "The selection rate among those whose label is another."),
    "precision": ("Precision", "The share of those given {outcome} whose label agrees."),
    "squared_error": ("Mean squared error", "The mean of the squared distance between prediction and label."),
}
_CELLS = {"tp": "true positives", "fp": "false positives", "fn": "false negatives", "tn": "true negatives"}
_INTERVAL = "The range that holds the true figure, at the stated confidence. It is two-sided."
_BOUND = (
    "The one-sided limit that a verdict tests: the most that a gap or a level may be, or the least that a ratio or a "
    "level may be. It lies inside the interval, unless it has to allow for decisions or labels that are missing."
)
_VERDICT = (
    "Met, if the bound is within the tolerance. Breached, if even the fair end of the interval is past it. Otherwise "
    "inconclusive, as it also is while some rows cannot be compared. Only met passes a gate. Periods share the "
    "error rate of a breach, so one period, or all of them together, needs more to show it."
)
_VERDICT_AS_MEASURED = (
    "Met or breached as the figures were measured, with no guarantee for new rows. It is inconclusive while some rows "
    "cannot be compared."
)
_TOLERANCE = "The most unfairness that was accepted beforehand: the largest gap, or the least ratio or level."
_OF_A_FRONT = {
    "Point": "One of the models that the search found. Points are numbered from 0, from the least fair to the fairest.",
    "Front": "All the points. Along it, quality is given up for fairness.",
    "Baseline": "The one point that this page compares the others with. It is the “before” of every table.",
    "Validation rows": "The rows that steered the search, and set the order of the tests. Their figures say so.",
    "Holdout": "The rows that played no part in making or ordering the points. They give all the other figures.",
}


def front_terms(is_tested: bool, alpha: float | None) -> dict[str, str]:
    """Define the terms of a front's page."""
    return _OF_A_FRONT | (verdict_terms(alpha) if is_tested else {"Tolerance": _TOLERANCE})


def verdict_terms(alpha: float | None) -> dict[str, str]:
    """Define the terms of a page that tests a tolerance."""
    if alpha is None:
        return {"Tolerance": _TOLERANCE, "Verdict": _VERDICT_AS_MEASURED}
    return {"Tolerance": _TOLERANCE, "Bound": _BOUND, "Verdict": _VERDICT}


def definitions(audit: Measurement, names: Names) -> dict[str, str]:
    target, scores = audit.target, audit.sums.scores
    terms = {"Gap": "The highest group's figure less the lowest's, or the furthest group's distance from a reference."}
    if audit.has_decisions:
        terms["Gap"] += " As a difference in shares, a gap of 0.05 is five percentage points, such as 30% against 25%."
    if audit.sums.moments.outcomes > 1:
        terms["Gap"] += " Each class is set against the rest, in every rate, and the gap is that of the worst class."
    if has_impact_ratios(audit):
        terms["Ratio"] = (
            f"A group's rate of the favourable outcome, {names.favorable(audit)!r}, over the highest group's or the "
            "reference's. A constraint's ratio is the lowest of them. A p-value is of a two-sided z-test."
        )
    outcome = "the class in question" if target.pos_label is None else repr(names.positive(target))
    for key in measurable_rates(audit.results[0]):
        if key in _RATES:
            term, meaning = _RATES[key]
            terms[term] = meaning.format(outcome=outcome)
    for criterion in dict.fromkeys(name for result in audit.one_per_partition for name in result.criteria):
        constraint = Constraint(criterion)
        terms[capitalised(constraint.words)] = constraint.kind(target).definition(constraint.rates, target)
    if any(constraint.has_level for constraint in audit.policy):
        terms["Level"] = "One group's own rate or error. A floor limits the lowest of them, and a ceiling the highest."
    if any(constraint.min_ratio is not None and constraint.criterion != PARITY for constraint in audit.policy):
        terms["Ratio of another rate"] = "Of two groups that are compared, the lower rate or mean over the higher."
    for constraint in audit.policy:
        if isinstance(constraint.criterion, Rate):
            of, among = (
                series([_CELLS[cell] for cell in side])
                for side in (constraint.criterion.of, constraint.criterion.among)
            )
            terms[capitalised(constraint.words)] = f"The share of {of} among {among}."
        elif constraint.criterion == "worst_group_accuracy":
            terms[capitalised(constraint.words)] = "The lowest accuracy among the rows of one group and one label."
    if scores is not None:
        terms["AUC"] = "The chance that a row with a positive label scores above one without."
    if scores is not None and scores.has_calibration:
        terms["Mean calibration error"] = (
            "The mean distance between the predicted probability and the share of positive labels, over ten "
            "ranges of scores."
        )
    if DEVIANCES in audit.sums.measured:
        terms["Deviance"] = "The loss that the model was fitted to, such as Poisson's for counts. Lower is better."
    if CALIBRATION in audit.sums.measured and audit.has_labels:
        terms["Calibration error"] = CALIBRATION.definition([], target)
    return terms | {"Interval": _INTERVAL}


def outcome_sentences(audit: Measurement, label: str | None, names: Names) -> str:
    """Say what is predicted, and which outcome people want."""
    target = names.target(audit.target)
    subject = "An unnamed label" if label is None else label
    if not target.has_decisions:
        return f"{subject}, a number."
    if isinstance(target, Binary):
        opening = "The" if label is None else f"{label}, whose"
        said = f"{opening} positive label is {target.describe()}."
    elif len(target.classes) <= _MOST_LISTED_CLASSES:
        said = f"{subject}, one of {series(list(map(repr, target.classes)))}."
    else:
        said = f"{subject}, one of {len(target.classes)} classes."
    if audit.favorable is None:
        return f"{said} No favourable outcome was named."
    return f"{said} The favourable outcome is {names.favorable(audit)!r}."


def attribute_words(audit: Measurement, names: Names) -> str:
    """Name each attribute, with its groups if they are few."""
    said = []
    for result in audit.one_per_partition:
        partition = names.partition(result.partition)
        distinct_groups = len({key.values for key in partition.groups})
        groups = f"{distinct_groups:,} groups"
        if distinct_groups <= _MOST_LISTED_GROUPS and partition.within is None:
            groups = ", ".join(str(key.name) for key in partition.groups)
        if partition.estimated:
            groups += ", known only as chances"
        if result.sums.coverage.left_out:
            groups += f"; {_left_out_words(result)}"
        said.append(f"{partition.attribute}{result.comparison.within} ({groups})")
    return "; ".join(said)


def _left_out_words(result: Result) -> str:
    """A front keeps the number of rows that it left out, and not their groups."""
    groups, rows = len(result.partition.left_out), result.sums.coverage.left_out
    of_groups = f"{groups:,} more {plural('group', groups)}" if groups else "other groups"
    if any(MERGED in key.values for key in result.partition.left_out):  # the tiniest share one key
        of_groups = f"at least {of_groups}"
    return f"{of_groups}, of {rows:,} {plural('row', rows)}, left out"
