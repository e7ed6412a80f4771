"""What a page says of its own terms. Only those that suit the task are defined."""

from fairfront.auditing import tables
from fairfront.auditing.measurement import Measurement
from fairfront.core.constraints import DECISIONS, Constraint
from fairfront.core.target import Binary, Number
from fairfront.io.page import sentence, series

_RATES = {
    "selection_rate": ("Selection rate", "The share of a group that is given {outcome}."),
    "tpr": ("True-positive rate", "The selection rate among those whose label is {outcome}."),
    "fpr": ("False-positive rate", "The selection rate among those whose label is another."),
    "precision": ("Precision", "The share of those given {outcome} whose label agrees."),
    "squared_error": ("Mean squared error", "The mean of the squared distance between prediction and label."),
}
_CRITERIA = {
    "error_parity": "Compares the groups' {errors}.",
    "score_parity": "Compares the groups' shares above each of 99 cut-offs, which are the percentiles of all "
    "{scores}, and takes the worst.",
    "mean_parity": "Compares the groups' mean {scores}, in standard deviations of all {scores}.",
}


def definitions(audit: Measurement) -> dict[str, str]:
    target, is_number = audit.target, isinstance(audit.target, Number)
    words = {
        "outcome": repr(target.pos_label) if isinstance(target, Binary) else "the class in question",
        "errors": "mean squared errors" if is_number else "error rates",
        "scores": "predictions" if is_number else "scores",
    }
    terms = {"Gap": "The highest group's figure less the lowest's, or the furthest group's distance from a reference."}
    if DECISIONS in audit.measured and not isinstance(target, Binary):
        terms["Gap"] += " Each class is set against the rest, in every rate, and the gap is that of the worst class."
    if tables.has_impact_ratios(audit):
        terms["Ratio"] = (
            f"A group's rate of the favourable outcome, {audit.favorable!r}, over the highest group's or the "
            "reference's. A constraint's ratio is the lowest of them. A p-value is of a two-sided z-test."
        )
    terms |= {_RATES[name][0]: _RATES[name][1].format(**words) for name in tables.rate_names(audit) if name in _RATES}
    for constraint in map(Constraint, audit.criteria):
        rates = series([rate.words for rate in constraint.rates])
        plain = f"Compares the groups' {rates}{', and takes the worse' * (len(constraint.rates) > 1)}."
        terms[sentence(constraint.words)] = _CRITERIA.get(constraint.criterion, plain).format(**words)
    if audit.scores is not None:
        terms["AUC"] = "The chance that a row with a positive label scores above one without."
        if audit.scores.rows.any():
            terms["Calibration error"] = (
                "The mean distance between the predicted probability and the share of positive labels, over ten "
                "ranges of scores."
            )
    return terms


def outcome_words(audit: Measurement, label: object) -> str:
    """What is predicted, and which outcome people want."""
    target, name = audit.target, "An unnamed label" if label is None else str(label)
    if isinstance(target, Number):
        return f"{name}, a number."
    classes = target.classes
    if isinstance(target, Binary):
        said = f"{name}, whose positive label is {target.describe()}."
        said = said if label is not None else f"The positive label is {target.describe()}."
    else:
        said = f"{name}, one of {series(list(map(repr, classes))) if len(classes) < 7 else f'{len(classes)} classes'}."
    if audit.favorable is None:
        return f"{said} No favourable outcome was named."
    return f"{said} The favourable outcome is {audit.favorable!r}."


def attribute_words(audit: Measurement) -> str:
    """Each attribute, with its groups if they are few."""
    said = {}
    for part in audit.parts:
        comparison = part.comparison
        size = len(comparison.places[0])
        groups = (
            ", ".join(map(str, comparison.groups[:size])) if size < 5 and not comparison.within else f"{size} groups"
        )
        name = comparison.attribute + comparison.within
        said[name] = f"{name} ({groups}{', known only as chances' * comparison.brackets})"
    return "; ".join(said.values())
