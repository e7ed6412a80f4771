"""A front's result in plain sentences: what was chosen or why nothing was, and what the holdout tested."""

from math import isfinite

from fairfront.auditing.limit import Limit, Tolerance, all_met
from fairfront.auditing.measurement import Measurement
from fairfront.core.grouping import SMALL_GROUP_REMEDY, WEIGHTLESS_GROUPS
from fairfront.core.outcomes import CALIBRATION
from fairfront.errors import listing
from fairfront.front.change import Change
from fairfront.front.evidence import Evidence
from fairfront.front.quality import headline
from fairfront.front.selection import Shortfall, Status, bottleneck, is_common
from fairfront.presentation.formats import level, plural, series, with_interval
from fairfront.presentation.limit_figures import every_limit, level_of, requirement, style_of, tested_limits
from fairfront.presentation.names import NO_NAMES, Names
from fairfront.presentation.quality_tables import QUALITIES
from fairfront.presentation.shown_front import Qualities, ShownFront
from fairfront.presentation.verdicts import coverage_sentence, lasting_doubts, obstacle_sentences

_SMALL_CELL = 200
"""With fewer rows, a rate's margin alone is more than a usual tolerance of 0.05."""
BOTH_ENDS_NOTE = (
    "The test from both ends shares the error rate between the two directions of a gap, so it is stricter than a "
    "point's own bound. A point may fail it although that bound is within the tolerance."
)
_NEW_ROWS = (
    "A second test on these rows has no guarantee. Try new ones, with this error's retry(rows) or fairfront "
    "with-holdout."
)


def baseline_words(change: Change) -> str:
    """Name the model that a point is compared with."""
    return "the original model" if change.from_original else "the most accurate model of its search"


def criterion_words(audit: Measurement) -> str:
    return series(list(dict.fromkeys(constraint.words for constraint in audit.policy)))


def tolerance_words(audit: Measurement, tolerance: Tolerance, names: Names) -> str:
    """Say what a model must have. Unlike tolerances each name their constraint."""
    limits = tested_limits(audit, tolerance)
    if is_common([limit for _, limit in limits], audit):
        return requirement(*limits[0], names)
    each = [f"{requirement(result, limit, names)} in {names.describe(limit.comparison)}" for result, limit in limits]
    return ", and ".join(each)


def _counted(limits: list[Limit]) -> str:
    return "both tolerances together" if len(limits) == 2 else f"all {len(limits)} tolerances together"


def finding(front: ShownFront) -> str:
    """Give the choice with its figures, and then the verdict."""
    sentences = [choice(front)]
    if not front.has_failed:
        sentences.append(_measured(front))
    if front.verdict is not None:
        sentences += [f"Verdict: {front.verdict}.", coverage_sentence(front.points[0].audit, "holdout rows")]
    return " ".join(sentences + uncompared_groups(front))


def uncompared_groups(front: ShownFront) -> list[str]:
    """Return the one of a front's notes that limits its verdict, if it has both."""
    return [WEIGHTLESS_GROUPS] if front.verdict is not None and WEIGHTLESS_GROUPS in front.notes else []


def choice(front: ShownFront, names: Names = NO_NAMES, brief: bool = False) -> str:
    """Say which point was chosen. A `brief` one stands above a table of the constraints, so it counts several."""
    if front.has_failed:
        return failure_finding(front, names, brief) if brief else failure_message(front, names)
    place, tolerance = front.featured, front.tolerance
    audit, limits = front.points[place].audit, front.limits(place)
    is_counted = brief and len(limits) > 1
    criteria = series([names.describe(result.comparison) for result in audit.results])
    if not front.is_tested:
        subject = "The default choice" if is_counted else f"The default choice for {criteria}"
        verb = "tested" if audit.has_tolerance else "set"
        return f"No tolerance was {verb}, so nothing is certified. {subject} is point {place}."

    wanted = tolerance_words(audit, tolerance, names)
    if is_counted:
        claim = f"meets {_counted(limits)}"
    elif not is_common(limits, audit):
        claim = f"has {wanted}"
    elif tolerance.confidence is None:
        claim = f"has {wanted} in {criteria}"
    else:
        claim = f"meets {criteria} with {wanted}"
    if tolerance.confidence is None:
        return f"Point {place} {claim} as measured, with no guarantee for new data."
    said = f"Point {place} {claim}, at {level_of(audit, tolerance.confidence)} confidence."
    if front.points[place].original:
        said += " It is the original model, which needs no repair."
    return said


def _measured(front: ShownFront) -> str:
    """Give the featured point's figures, against its baseline's."""
    point = front.points[front.featured]
    audit, before = point.audit, point.change.before
    figures, old_figures = [], []
    if audit.has_labels:
        name, value = headline(audit, point.costs)
        words, style, article = QUALITIES[name]
        rows = f" (on the {audit.labelled_rows:,} that have a label)" if audit.missing_label else ""
        figures.append(f"{article} {words} of {style(value)}{rows}")
        old_figures.append(style(headline(before, point.costs)[1]))
    limits = every_limit(audit, front.tolerance)
    for (result, limit), (_, old) in zip(limits, every_limit(before, front.tolerance)):
        attribute = f" by {result.partition.attribute}" if len(limits) > 1 else ""
        if len({own.criterion for own in audit.policy}) > 1:
            attribute = f" in {result.constraint.words}{attribute}"
        figures.append(f"a {limit.measure}{attribute} of {style_of(limit)(limit.contrast.value())}")
        old_figures.append(style_of(old)(old.contrast.value()))
    said = f"On {audit.rows:,} holdout rows it has {series(figures)}"
    if point.is_baseline:
        return f"{said}."
    return f"{said}, against {series(old_figures)} for {baseline_words(point.change)}."


def baseline_name(front: ShownFront) -> str:
    """Name the one model that a page compares the points with."""
    words = baseline_words(front.points[front.featured].change)
    return words if front.baseline is None else f"{words} (point {front.baseline})"


def failure_finding(front: ShownFront, names: Names = NO_NAMES, brief: bool = False) -> str:
    """Say what was asked, that no point was shown to meet it, and which were tested."""
    if all(point.trivial for point in front.points):
        return _all_trivial(front.points[0])
    audit, tolerance = front.points[front.featured].audit, front.tolerance
    limits = audit.limits(tolerance)
    claim = f"have {tolerance_words(audit, tolerance, names)}"
    if brief and len(limits) > 1:
        claim = f"meet {_counted(limits)}"
    elif brief and is_common(limits, audit):
        claim = f"meet {names.describe(limits[0].comparison)} with {tolerance_words(audit, tolerance, names)}"
    if tolerance.confidence is not None:
        claim += f" at {level(tolerance.confidence)} confidence"
    return " ".join([f"No model was shown to {claim}.", *_what_failed(front)])


def failure_message(front: ShownFront, names: Names = NO_NAMES) -> str:
    """Say why no point was chosen, and what would help."""
    assert front.selection is not None and front.selection.failure is not None
    failure, tolerance = front.selection.failure, front.tolerance
    if failure.point is None:
        return failure_finding(front, names)
    audit = front.points[failure.point].audit
    remedies = [said for each in tested_limits(audit, tolerance) for said in obstacle_sentences(*each, names)]
    if not remedies:
        unmet = [each for each in tested_limits(audit, tolerance) if not each.limit.is_met(tolerance.alpha)]
        remedies = _remedies(audit.limits(tolerance), failure, tolerance.alpha, names)
        remedies += [said for each in unmet for said in lasting_doubts(*each, tolerance.alpha)]
        remedies += [] if tolerance.alpha is None else [_NEW_ROWS]
    return " ".join([failure_finding(front, names), *dict.fromkeys(remedies)])


def _all_trivial(point: Evidence) -> str:
    said = "Every model on the front gives nearly everyone the same decision."
    if point.audit.pos_label is not None and not point.costs.is_loss and not point.costs.volume:
        said += ' With rare labels, try objective="balanced_accuracy" or your own threshold.'
    return said


def _what_failed(front: ShownFront) -> list[str]:
    assert front.selection is not None
    alpha, tested = front.tolerance.alpha, front.with_status(Status.FAILED)
    if front.verdict == "breached":
        return ["Every useful model breaches it on the holdout."]
    if alpha is None:
        return ["Every useful model was measured."]
    if front.selection.both_ends:
        said = [
            f"The front was tested from both ends, up to a failure at {plural('point', len(tested))} "
            f"{listing(tested)}, and no point cleared both. That test is stricter than a point's own bounds."
        ]
    elif front.selection.earlier_first:
        said = [f"Only point {tested[0]} was tested: it was the earlier choice, and the test stops at a failure."]
    else:
        said = [f"Only point {tested[0]} was tested: validation rows put it first, and the test stops at a failure."]
    useful = [place for place, point in enumerate(front.points) if not point.trivial]
    if within := [place for place in useful if all_met(front.limits(place), alpha)]:
        said.append(
            f"The bounds of {plural('point', len(within))} {listing(within)} are within the tolerance, but a "
            "choice made after seeing them has no guarantee: audit it on new rows."
        )
    return said


def merging_may_help(limits: list[Limit], alpha: float | None) -> bool:
    """Whether a small group limits it, and would leave two others to compare."""
    limit, _, rows = bottleneck(limits, alpha)
    return rows < _SMALL_CELL and len({key.values for key in limit.comparison.partition.groups}) > 2


def limiting_group(limits: list[Limit], alpha: float | None, names: Names) -> str:
    limit, column, rows = bottleneck(limits, alpha)
    groups = names.partition(limit.comparison.partition).groups
    group = groups[column % len(groups)].name  # a slope's column is a second estimate of the same group
    rate = "its rate in one bin of the scores" if limit.kind is CALIBRATION else "its rate"
    return f"The group {group!r} limits it: {rate} is as sure as one from {rows:,.0f} independent rows."


def _remedies(limits: list[Limit], failure: Shortfall, alpha: float | None, names: Names) -> list[str]:
    """Say what can be shown of the point that was most likely to pass, and whether more rows would help."""
    limit = bottleneck(limits, alpha).limit
    where = f" in {names.describe(limit.comparison)}" if len(limits) > 1 else ""
    measure = "level" if limit.measure.is_level else limit.measure
    if failure.least_tolerance is not None and isfinite(failure.least_tolerance):
        said = [
            f"A {measure} that can be shown{where} is about {failure.least_tolerance:g}, by a point that the test "
            "would then reach."
        ]
    else:
        said = [f"No bound on the {limit.measure} can be shown{where}."]
    said.append(limiting_group(limits, alpha, names))

    as_measured = max(limits, key=Limit.excess)
    if failure.rows_needed is not None:
        said.append(f"About {failure.rows_needed:,} more holdout rows would be needed.")
    elif as_measured.excess() >= 0 and isfinite(as_measured.bound(None)):
        figure = f"measured {as_measured.measure} is itself {as_measured.bound(None):.4f}"
        said.append(f"Point {failure.point} is the likeliest to pass. Its {figure}, so no number of rows can be given.")
    if merging_may_help(limits, alpha):
        said.append(SMALL_GROUP_REMEDY)
    return said


def procedure(front: ShownFront) -> str:
    """Say exactly which points the holdout tested."""
    if front.selection is None or not front.is_tested:
        return "No model was tested. The default choice is made on validation rows alone, and promises nothing."
    if front.tolerance.confidence is None:
        return (
            "Every useful model was judged by its plain holdout estimate, and of any within the tolerance the best on "
            "validation rows was chosen. Such a choice favours models that were lucky."
        )
    points = front.points
    passed, failed = front.with_status(Status.PASSED, Status.CHOSEN), front.with_status(Status.FAILED)
    tested = len(passed) + len(failed)
    confidence = level_of(points[0].audit, front.tolerance.confidence)
    if front.selection.both_ends:
        said = [
            "The holdout is small for this tolerance, so each direction of a gap was tested from its own end of "
            "the front up to its first "
            f"failure, in an order that validation rows fixed. Together, the two tests have {confidence} "
            f"confidence. Of {len(points)} models, {len(passed) or 'none'} cleared both."
        ]
    else:
        failure = f"point {failed[0]}" if failed else "none"
        start = "the model most likely to pass"
        if front.selection.earlier_first:
            start = "the model that was chosen on the holdout before"
        said = [
            f"Validation rows fixed an order, from {start}, and left out those that are trivial, "
            "that another beats, or that lie beyond that start. "
            "Holdout rows then tested the models in that order, up to the first failure. A "
            f"model passes if its one-sided bound, at {confidence} confidence, is within every tolerance for every "
            f"group and pair of groups. Of {len(points)} models, {tested} {'was' if tested == 1 else 'were'} tested: "
            f"{len(passed) or 'none'} passed, and {failure} failed."
        ]
    if front.chosen is not None and points[front.chosen].chosen_under == front.tolerance:
        said.append("The earlier choice passed again under its own tolerance, so no other model was tested.")
    elif front.chosen is not None and points[front.chosen].original:
        said.append("The original model passed, and none that passed is both as fair and clearly better.")
    elif front.chosen is not None:
        as_fair = " and are as fair as the original" if any(points[place].original for place in passed) else ""
        said.append(f"Of those that passed{as_fair}, point {front.chosen} did best on validation rows.")
    if tested < len(points):
        said.append("The bounds of the models that did not pass certify nothing.")
    return " ".join(said)


def point_summary(point: Evidence, tolerance: Tolerance | None) -> str:
    """Give a point's quality, and each gap or ratio that was asked for with its interval."""
    audit = point.audit
    quality, (value,), role = Qualities.of([point])
    figures = [f"{role} {quality.words} {quality.style(value)}"]
    measured_on = audit if audit.has_labels else point.validation
    if measured_on.missing_label:
        figures[0] += f" on {measured_on.labelled_rows:,} labelled rows"
    attributes_differ = len({result.partition.attribute for result in audit.results}) == len(audit)
    for result, limit in every_limit(audit, tolerance):
        name = str(limit.measure) if role == "holdout" else f"holdout {limit.measure}"
        if len(audit) > 1:
            name += f" by {result.partition.attribute}" if attributes_differ else f" in {limit.comparison.describe()}"
        figures.append(f"{name} {with_interval(style_of(limit), *limit.estimate())}")
    return ", ".join(figures)
