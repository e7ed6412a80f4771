"""A front's page: one sheet for the decision, and then the evidence. Only one point is shown group by group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Tolerance
from fairfront.auditing.measurement import Measurement
from fairfront.core.findings import MEANINGS, Statement
from fairfront.core.types import Json
from fairfront.front.evidence import OWN_MODELS, Evidence
from fairfront.front.quality import objective, quality
from fairfront.front.record import Record
from fairfront.front.selection import Status, Trial
from fairfront.presentation import explanation, front_sentences, glossary, html, losers, next_steps, page_parts
from fairfront.presentation.formats import capitalised, count, level, percent
from fairfront.presentation.front_tables import candidates_table
from fairfront.presentation.front_views import front_chart
from fairfront.presentation.group_tables import EVERYONE, everyone_note, favors_positive, leaves_out_groups
from fairfront.presentation.limit_tables import constraints_table
from fairfront.presentation.losers import BeforeAndAfter
from fairfront.presentation.names import Names, PageWording
from fairfront.presentation.quality_tables import QUALITIES, overall_figures, quality_table
from fairfront.presentation.shifts import shifts
from fairfront.presentation.shown_front import ShownFront
from fairfront.presentation.table import Numbers, Table, TableColumn, Value, Words
from fairfront.presentation.verdicts import coverage_sentence

_STATUSES = {
    Status.TRIVIAL: "It was not tested: it gives nearly everyone the same decision, so its small gap means nothing.",
    Status.BEATEN: (
        "It was not tested, as another point beats or matches it on validation rows. Its figures certify nothing."
    ),
    Status.NOT_TESTED: "It was not tested, as the order of the tests did not reach it. Its figures certify nothing.",
    Status.ONE_WAY: "It cleared the test from one end, and the other did not reach it. Its figures certify nothing.",
    Status.FAILED: "It was tested, and failed.",
    Status.PASSED: "It was tested and passed, but another point was preferred.",
    Status.CHOSEN: "It was tested, passed, and was chosen.",
}


class Panel(NamedTuple):
    """What is shown of a point that the reader picks."""

    name: str
    summary: str
    constraints: Table


def page(front: ShownFront, record: Record, tried: Sequence[Trial], wording: PageWording) -> str:
    from fairfront.presentation import charts

    point, tolerance = front.points[front.featured], front.tolerance
    names = wording.names(point.audit)
    pair = BeforeAndAfter(point, front.favoring(point.change.before), front.favoring(point.audit), names)
    audit = pair.after
    before = None if point.is_baseline else pair.before
    baseline = None if front.baseline is None else front.points[front.baseline]
    baseline_name = front_sentences.baseline_name(front)
    has_own_verdicts = front.is_tested and not next_steps.failed_a_stricter_test(front)
    chart = front_chart(front, names)
    terms = glossary.front_terms(front.is_tested, tolerance.alpha)
    notes = [*record.notes, *names.notes(audit.target)]
    if leaves_out_groups(audit):
        notes.append("Whether a group is too small to compare goes by its rows in all the roles together.")
    return html.render(
        "front.html",
        page=page_parts.layout("Fairness report", audit, wording, names, notes, terms),
        finding=_finding(front, tried, names),
        verdict=front.verdict,
        facts=page_parts.subject_facts(audit, wording.label or record.label, names)
        | _facts(front, pair, tried, record),
        constraints=constraints_table(audit, names, before=before, tolerance=tolerance, is_tested=has_own_verdicts),
        quality=_quality_table(pair, baseline),
        misses=next_steps.misses(front, names) if front.has_failed else [],
        choices=next_steps.choices(front, names) if front.has_failed else {},
        changes=losers.changed_decisions(point, baseline_name),
        shifts={} if before is None else shifts(pair),
        losses=losers.losses(pair, tolerance),
        undirected=audit.favorable is None and before is not None,
        place=front.featured,
        has_own_thresholds=point.costs.volume is not None or (point.change.rules or {}).get("from_thresholds", False),
        chosen=front.chosen,
        baseline=None if before is None else baseline_name,
        ratios=page_parts.impact_tables(audit, names, before),
        attributes=page_parts.attribute_sections(audit, names, before, with_calibration=False),
        explained=explanation.tables(pair, baseline),
        charts=charts.for_each_width(chart),
        fairer="right" if chart.higher_is_fairer else "left",
        panels=[_panel(front, place, names) for place in range(len(front.points))],
        procedure=front_sentences.procedure(front),
        tried=_tried_table(audit, tried, names),
        candidates=candidates_table(front, names),
        record=_record_tables(audit, record, names),
    )


def _finding(front: ShownFront, tried: Sequence[Trial], names: Names) -> str:
    said = front_sentences.choice(front, names, brief=True)
    if front.verdict == "met" and len(tried) > 1:
        said += f" This is one of {len(tried)} tests on this holdout, and the confidence holds for one."
    if front.verdict == "met" and leaves_out_groups(front.points[0].audit):
        said += " That says nothing of the groups that were left out for their size."
    return " ".join([said, *front_sentences.uncompared_groups(front)])


def _facts(front: ShownFront, pair: BeforeAndAfter, tried: Sequence[Trial], record: Record) -> dict[str, str]:
    facts = {
        "Objective": _objective_sentence(pair),
        "Shown" if front.chosen is None else "Chosen": _choice_sentences(front, pair.names),
        "Baseline": _baseline_sentences(front),
        "Evidence": _evidence_sentences(front, tried),
    }
    if record.rounds:
        facts["Evidence"] += f" This is round {len(record.rounds) + 1}, and the record lists the earlier holdouts."
    if front.verdict is not None:
        facts["Verdict"] = f"{_verdict_words(front)}. {coverage_sentence(pair.after, 'holdout rows')}"
    return facts


def _verdict_words(front: ShownFront) -> str:
    """A front's verdict is on all its points, so it may differ from that of the point in the tables."""
    own = [limit.verdict(front.tolerance.alpha) for limit in front.limits(front.featured)]
    if front.verdict == "inconclusive" and "breached" in own:
        return f"Inconclusive: point {front.featured} breaches a tolerance, but not every point is shown to"
    return capitalised(str(front.verdict))


def _objective_sentence(pair: BeforeAndAfter) -> str:
    costs = pair.point.costs
    said = costs.describe()
    if costs.name in ("accuracy", "balanced_accuracy"):
        said = f"a high {said}"
    if costs.volume is not None:
        share = costs.volume if favors_positive(pair.after.results[0]) else 1 - costs.volume
        said += f", while every model gives {pair.outcome_words} to about {percent(share)} of validation rows"
    if pair.point.predictor.offsets is not None:
        said += ". Every prediction on this page includes its row's offset, such as its exposure"
    return f"{capitalised(said)}."


def _choice_sentences(front: ShownFront, names: Names) -> str:
    place = front.featured
    point = front.points[place]
    if front.has_failed:
        why = "which failed" if place in front.with_status(Status.FAILED) else "as an example"
        said = f"No model was chosen. The figures are those of point {place}, {why}."
    else:
        origin = "the original" if point.original else f"made by the method {front.name(place)!r}"
        if point.method == OWN_MODELS:
            origin = f"your model {point.label!r}"
        said = f"Point {place}, one of {len(front.points)} models, {origin}."
    if point.audit.pos_label is None:
        return said
    rule = replace(point.predictor, target=names.target(point.audit.target)).describe_rule()
    return f"{said} It decides {rule}."


def _baseline_sentences(front: ShownFront) -> str:
    point = front.points[front.featured]
    said = "This point itself" if point.is_baseline else f"“Before” is {front_sentences.baseline_name(front)}"
    if point.costs.volume is not None and point.change.from_original:
        said += ", with its threshold moved to give that same share"
    if len({id(each.change.before) for each in front.points}) == 1:
        return f"{said}."
    said += (
        f". This front joins several searches, and that is the baseline of the one by {front.method(front.featured)!r}."
    )
    best = min(range(len(front.points)), key=lambda place: front.points[place].validation_cost)
    if front.points[best].change.before is not point.change.before:
        qualities = front.qualities
        figure = qualities.quality.style(qualities.values[best])
        said += f" The best of all on validation rows is point {best}, whose {qualities.words} is {figure}."
    return said


def _evidence_sentences(front: ShownFront, tried: Sequence[Trial]) -> str:
    said = f"{front.points[0].audit.rows:,} holdout rows, which played no part in making the models."
    if len(tried) > 1:
        return f"{said} This front has made {len(tried)} tests on them, which are listed under “What was tested”."
    if tried:
        return f"{said} {'No other' if front.is_tested else 'One'} test on them is on this front's record."
    return said


def _quality_table(pair: BeforeAndAfter, baseline: Evidence | None) -> Table:
    costs = pair.point.costs

    def figures(audit: Measurement, point: Evidence | None) -> dict[str, Value]:
        measured_on = audit if audit.has_labels or point is None else point.validation
        name, value = objective(measured_on, costs)
        goal = QUALITIES[name]
        shown = {f"{goal.heading} (the objective)": Value(value, goal.style)}
        qualities = quality(audit, costs) if audit.has_labels else {}
        if share := next((key for key in ("deviance_explained", "r2") if key in qualities), None):
            shown[QUALITIES[share].heading] = Value(qualities[share], QUALITIES[share].style)
        others = overall_figures(audit, pair.names)
        return shown | {heading: value for heading, value in others.items() if heading != goal.heading}

    after = figures(pair.after, pair.point)
    rows = {"Measured": after} if pair.point.is_baseline else {"Before": figures(pair.before, baseline), "After": after}
    note = ""
    if not pair.after.has_labels:
        note = "The holdout rows have no labels, so the objective is that of validation rows."
    return quality_table("All rows", rows, note)


def _panel(front: ShownFront, place: int, names: Names) -> Panel:
    point = front.points[place]
    audit = front.favoring(point.audit)
    overall = "; ".join(f"{heading}: {value.text}" for heading, value in overall_figures(audit, names).items())
    table = replace(constraints_table(audit, names, tolerance=front.tolerance), name=f"Constraints of point {place}")
    status = "No tolerance was tested, so its figures certify nothing."
    if front.selection is not None and front.is_tested:
        status = _STATUSES[front.selection.verdicts[place]]
    elif point.trivial:
        status = _STATUSES[Status.TRIVIAL]
    return Panel(front.name(place), " ".join([status, *_against_baseline(front, place), f"{overall}."]), table)


def _against_baseline(front: ShownFront, place: int) -> list[str]:
    """A point of another search has no count of changed decisions, as that was taken against its own start."""
    if place == front.baseline:
        return ["This is the baseline."]
    point, name = front.points[place], front_sentences.baseline_name(front)
    said = []
    if point.change.before is front.points[front.featured].change.before:
        said.append(losers.changed_decisions(point, name))
    if front.baseline is not None:
        qualities = front.qualities
        difference = qualities.difference(place, front.baseline)
        said.append(f"Its {qualities.words} differs from that of point {front.baseline} by {difference}.")
    return said


def _tried_table(audit: Measurement, tried: Sequence[Trial], names: Names) -> Table | None:
    if not tried:
        return None
    tolerances, levels = [], []
    for trial in tried:
        if trial.tolerance.is_stated:
            tolerances.append(capitalised(front_sentences.tolerance_words(audit, trial.tolerance, names)))
        else:
            tolerances.append("The constraints' own tolerances")
        levels.append("none" if trial.tolerance.confidence is None else level(trial.tolerance.confidence))
    columns = [
        Words("Tolerance", tolerances),
        Words("Confidence", levels),
        Numbers("Models", np.array([trial.models for trial in tried]), count),
        Words("Result", ["met" if trial.met else "not met" for trial in tried]),
    ]
    note = "Only tests of this front, and of those that were added to make it, can be listed."
    if len(tried) > 1:
        note = (
            "The confidence holds for one tolerance that was set beforehand. Each further one is another chance to "
            f"pass by luck, so audit the chosen model on new rows. {note}"
        )
    return Table("Every tolerance tried on this holdout", columns, note=note)


def _record_tables(audit: Measurement, record: Record, names: Names) -> list[Table]:
    groups = losers.groups_of(audit, names)
    places = [*(group.place for group in groups), -1]
    sizes: list[TableColumn] = [Words("Group", [*(group.name for group in groups), EVERYONE])]
    sizes += [Numbers(capitalised(role), np.array(rows)[places], count) for role, rows in record.rows.items()]
    roles = "Training rows fit the models. Validation rows steer and order them. Holdout rows only certify and report."
    if any(map(everyone_note, audit.results)):
        roles += f" {EVERYONE} includes the rows that are in no listed group."
    settings = {f"Method {method}": _settings_words(own) for method, own in record.settings.items()}
    settings["Versions"] = "; ".join(f"{library} {version}" for library, version in record.versions.items())
    settings["Made"] = record.searches[0].created
    bases = dict.fromkeys(record.stated, "Stated") | dict.fromkeys(record.assumed, "Assumed")
    statements = {f"{basis}: {name}": MEANINGS[Statement(name)] for name, basis in bases.items()}
    return [
        Table("Rows of each role", sizes, note=roles, marked=[len(groups)]),
        *([_rounds_table(audit, record, names)] if record.rounds else []),
        *([_table_of_words("What was stated or assumed", "Statement", "Meaning", statements)] if statements else []),
        _table_of_words("How each column was read", "Column", "Read as", record.columns),
        _table_of_words("Settings, seed and versions", "Of", "Values", settings),
    ]


def _rounds_table(audit: Measurement, record: Record, names: Names) -> Table:
    def outcome(trial: Json) -> str:
        tolerance = Tolerance(**trial["tolerance"])
        wanted = front_sentences.tolerance_words(audit, tolerance, names)
        return f"{capitalised(wanted)}: {'met' if trial['met'] else 'not met'}."

    columns = [
        Words("Round", range(1, len(record.rounds) + 1)),
        Words("Tested", [" ".join(map(outcome, each["tried"])) or "Nothing." for each in record.rounds]),
        Words("Point chosen", ["none" if each["chosen"] is None else each["chosen"] for each in record.rounds]),
        Numbers("Rows", np.array([each["rows"] for each in record.rounds]), count),
    ]
    note = "The confidence holds for each round alone. Every round after a failure is another chance to pass by luck."
    return Table("Earlier holdouts", columns, note=note, text_columns=3)


def _table_of_words(name: str, key_heading: str, value_heading: str, entries: dict[str, str]) -> Table:
    return Table(
        name, [Words(key_heading, list(entries)), Words(value_heading, list(entries.values()))], text_columns=2
    )


def _settings_words(settings: Json) -> str:
    said = []
    for name, value in settings.items():
        if name != "method":
            words = "seed" if name == "random_state" else name.replace("_", " ")
            said.append(f"{words} {value:.4g}" if isinstance(value, float) else f"{words} {value}")
    return "; ".join(said)
