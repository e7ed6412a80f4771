"""A front's page: one sheet for the decision, and then the evidence. Only one point is shown group by group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from fairfront.auditing import page_tables, report, wording
from fairfront.auditing.audit import Audit
from fairfront.auditing.caption import Caption, Names
from fairfront.core.target import Binary
from fairfront.front import explanation, losers, overview
from fairfront.front.finding import featured, front_finding, is_tested, stated, verdict
from fairfront.front.point import Point
from fairfront.front.quality import MEASURES, objective, quality
from fairfront.front.record import Record
from fairfront.front.selection import Selection, Tolerance, Trial, choose
from fairfront.io.page import Table, count, percent, render, sentence


def page(
    points: Sequence[Point], record: Record, selection: Selection | None, tried: Sequence[Trial], caption: Caption
) -> str:
    from fairfront.io import charts

    names = caption.names(points[0].audit)
    points, selection = _named(points, selection, names)
    place, tested = featured(points, selection), is_tested(points, selection)
    point, tolerance = points[place], selection.tolerance if selection else Tolerance()
    audit, before = point.audit, None if point.audit is point.change.before else point.change.before
    baseline = next((other for other in points if other.audit is point.change.before), None)
    chart, chosen = overview.chart(points, selection), selection.chosen if selection else None
    certified = tested and tolerance.confidence is not None
    asked = report.asked(replace(audit, label=record.label), caption) | {
        "Objective": _objective_words(point),
        "Shown" if chosen is None else "Chosen": _choice_words(points, place, selection),
        "Evidence": _evidence_words(point, tried, tested),
    }
    finding = verdict(points, selection, brief=True)
    if tested and len(tried) > 1 and chosen is not None:
        finding += f" This is one of {len(tried)} tests on this holdout, and the confidence holds for one."
    return render(
        "front.html",
        **caption.heading("Fairness report"),
        **report.common(audit),
        finding=finding,
        passed=False if selection and selection.failure else certified or None,
        asked=asked,
        constraints=page_tables.constraints(audit, before, tested, tolerance.alpha, **stated(selection)),
        quality=_quality_table(point, baseline),
        changes=losers.changes(point),
        losses=losers.losses(point, stated(selection)),
        undirected=audit.favorable is None and before is not None,
        place=place,
        chosen=chosen,
        baseline=None if before is None else point.change.baseline,
        ratios=report.ratio_tables(audit, before),
        attributes=report.attributes(audit, before),
        explained=explanation.tables(point, baseline, names),
        charts=charts.for_each_width(charts.draw_front, chart),
        fairer="right" if chart["rising"] else "left",
        panels=[_panel(each, selection, turn) for turn, each in enumerate(points)],
        procedure=_procedure(points, selection),
        tried=_tried_table(points[0], tried, names),
        candidates=overview.candidates(points, selection),
        record=_record_tables(point, record),
        notes=[*record.notes, *names.notes(), *report.privacy_note(audit)],
    )


def for_notebook(points: Sequence[Point], selection: Selection | None) -> str:
    from fairfront.io import charts

    svg = charts.chart(charts.draw_front, overview.chart(points, selection), (6.5, 3.6)).svg
    shown = [overview.candidates(points, selection)]
    return render("notebook.html", finding=front_finding(points, selection), svg=svg, tables=shown, notes=[])


def _named(points: Sequence[Point], selection: Selection | None, names: Names) -> tuple[list[Point], Selection | None]:
    """Copies in the user's words, which know the favourable outcome even if only `select` was told it."""
    favorable = stated(selection).get("favorable")
    named = cache(lambda audit: names.audit(audit, favorable))
    copies = [
        replace(
            point,
            audit=named(point.audit),
            validation=named(point.validation),
            change=replace(point.change, before=named(point.change.before)),
        )
        for point in points
    ]
    if selection is not None:
        selection = replace(selection, tolerance=replace(selection.tolerance, favorable=names.outcome(favorable)))
        if selection.failure and names.notes():
            selection = replace(
                selection, failure=choose(copies, selection.tolerance, True).failure or selection.failure
            )
    return copies, selection


def _objective_words(point: Point) -> str:
    audit, costs = point.audit, point.costs
    said = sentence(f"{'a high ' * costs.name.endswith('accuracy')}{costs.describe()}")
    if costs.volume is None:
        return f"{said}."
    share = percent(costs.volume if audit.favors_positive else 1 - costs.volume)
    return f"{said}, while every model gives {losers.outcome_words(audit)} to {share} of validation rows."


def _choice_words(points: Sequence[Point], place: int, selection: Selection | None) -> str:
    point = points[place]
    said = f"Point {place}, one of {len(points)} models, {_origin(point)}"
    if selection and selection.failure:
        why = "which failed" if selection.verdicts[place] == "failed" else "as an example"
        said = f"No model was chosen. The figures are those of point {place}, {why}"
    if not isinstance(target := point.audit.target, Binary):
        return f"{said}."
    return f"{said}. It decides {replace(point.predictor, target=target).describe_rule()}."


def _origin(point: Point) -> str:
    return "the original" if point.original else f"made by the method {point.name!r}"


def _evidence_words(point: Point, tried: Sequence[Trial], tested: bool) -> str:
    said = f"{point.audit.rows:,} holdout rows, which played no part in making the models."
    if len(tried) > 1:
        return f"{said} This front has made {len(tried)} tests on them, which are listed under “What was tested”."
    return said + f" {'No other' if tested else 'One'} tolerance is on this front's record." * bool(tried)


def _quality_table(point: Point, baseline: Point | None) -> Table:
    def row(audit: Audit, of: Point | None) -> dict[str, str]:
        shown = page_tables.overall(audit)
        goal, value = objective(audit if audit.has_labels or of is None else of.validation, point.costs)
        shown.pop(sentence(goal.words), None)
        if audit.has_labels and "r2" in (figures := quality(audit, point.costs)):
            shown = {sentence(MEASURES["r2"].words): MEASURES["r2"].style(figures["r2"])} | shown
        return {f"{sentence(goal.words)} (the objective)": goal.style(value)} | shown

    after = row(point.audit, point)
    rows = [["Before", *row(point.change.before, baseline).values()], ["After", *after.values()]]
    rows = [["Measured", *after.values()]] if point is baseline else rows
    note = "The holdout rows have no labels, so the objective is that of validation rows."
    return Table("Quality and volume", ["All rows", *after], rows, note * (not point.audit.has_labels), stacked=True)


def _panel(point: Point, selection: Selection | None, place: int) -> dict[str, Any]:
    table = page_tables.constraints(point.audit, **stated(selection))
    overall = "; ".join(f"{name}: {figure}" for name, figure in page_tables.overall(point.audit).items())
    return {
        "name": point.name,
        "said": f"{losers.changes(point)} {overall}.",
        "constraints": table._replace(name=f"Constraints of point {place}"),
    }


def _procedure(points: Sequence[Point], selection: Selection | None) -> str:
    """Exactly which points the holdout tested."""
    if selection is None or not is_tested(points, selection):
        return "No model was tested. The default choice is made on validation rows alone, and promises nothing."
    tolerance, verdicts = selection.tolerance, selection.verdicts
    if tolerance.confidence is None:
        return (
            "Every useful model was judged by its plain holdout estimate, and of any within the tolerance the best on "
            "validation rows was chosen. Such a choice favours models that were lucky."
        )
    passed, failed = ([k for k, v in enumerate(verdicts) if v in own] for own in (("passed", "chosen"), ("failed",)))
    level = wording.level(tolerance.confidence, tolerance.limits(points[0].audit))
    said = (
        "Validation rows fixed an order, from the model most likely to pass, and left out those that are trivial or "
        "that another beats. Holdout rows then tested the models in that order, up to the first failure. A model "
        f"passes if its one-sided bound, at {level} confidence, is within every tolerance for every pair of groups. "
        f"Of {len(points)} models, {len(passed + failed)} {'was' if len(passed + failed) == 1 else 'were'} tested: "
        f"{len(passed) or 'none'} passed, and {f'point {failed[0]}' if failed else 'none'} failed. "
    )
    if selection.both_ends:
        said = (
            "The holdout is small, so each direction of a gap was tested from its own end of the front up to its first "
            f"failure, in an order that validation rows fixed. The two share the error rate of {level} confidence. Of "
            f"{len(points)} models, {len(passed) or 'none'} cleared both. "
        )
    if (chosen := selection.chosen) is not None and points[chosen].original:
        said += "The original model passed, and none that passed is both as fair and clearly better. "
    elif chosen is not None:
        said += f"Of those that passed{' and are as fair as the original' * any(points[k].original for k in passed)}, "
        said += f"point {chosen} did best on validation rows. "
    if len(passed + failed) < len(points):
        said += "The bounds of the models that were not tested certify nothing."
    return said


def _tried_table(point: Point, tried: Sequence[Trial], names: Names) -> Table | None:
    rows = []
    for trial in tried:
        tolerance = replace(trial.tolerance, favorable=names.outcome(trial.tolerance.favorable))
        words = sentence(tolerance.describe(point.audit)) if tolerance.is_stated else "The constraints' own tolerances"
        level = "none" if tolerance.confidence is None else wording.level(tolerance.confidence)
        rows.append([words, level, count(trial.models), "met" if trial.met else "not met"])
    note = (
        "The confidence holds for one tolerance that was set beforehand. Each further one is another chance to pass "
        "by luck, so audit the chosen model on new rows. "
    ) * (len(rows) > 1) + "Only tests of this front, and of those that were added to make it, can be listed."
    head = ["Tolerance", "Confidence", "Models", "Result"]
    return Table("Every tolerance tried on this holdout", head, rows, note) if rows else None


def _record_tables(point: Point, record: Record) -> list[Table]:
    groups = [*losers.own_groups(point.audit), (-1, "Everyone")]
    rows = [[name, *(count(sizes[place]) for sizes in record.rows.values())] for place, name in groups]
    roles = "Training rows fit the models. Validation rows steer and order them. Holdout rows only certify and report."
    settings = [[f"Method {method}", _settings_words(own)] for method, own in record.settings.items()]
    settings += [["Versions", "; ".join(map(" ".join, record.versions.items()))], ["Made", record.searches[0].created]]
    return [
        Table("Rows of each role", ["Group", *map(sentence, record.rows)], rows, roles, marked=[len(rows) - 1]),
        Table("How each column was read", ["Column", "Read as"], list(record.columns.items()), words=2),
        Table("Settings, seed and versions", ["Of", "Values"], settings, words=2),
    ]


def _settings_words(settings: dict[str, Any]) -> str:
    values = {name: f"{value:.4g}" if isinstance(value, float) else value for name, value in settings.items()}
    names = {name: "seed" if name == "random_state" else name.replace("_", " ") for name in values if name != "method"}
    return "; ".join(f"{words} {values[name]}" for name, words in names.items())
