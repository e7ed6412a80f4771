"""Run a mixture through its entry point, and list how the result differs from the oracle's."""

from dataclasses import replace

import numpy as np
import pytest

import fairfront as ff
from tests.suites import fronts
from tests.suites.command_line import audit_on_command_line
from tests.suites.expectations import differences, estimates_outside_intervals
from tests.suites.library import audit_in_library
from tests.suites.oracle.audit import expected_audit, is_refused
from tests.suites.oracle.tables import row_name
from tests.suites.oracle.verdicts import BREACHED, FROM_BEST_TO_WORST, INCONCLUSIVE, MET

FEATURES = ["merit", "noise"]


def faults_of(mixture, folder):
    """Return a sentence for each way in which the package departs from the oracle on this mixture."""
    if mixture.entry == "front":
        return _faults_of_front(mixture)
    try:
        printed, faults = printed_audit(mixture, folder)
    except ff.InputError as error:
        if is_refused(mixture):
            return []
        return [f"refused: {error}"]
    if is_refused(mixture):
        return ["selective labels were not refused"]

    audits = [printed]
    if len(mixture.models) > 1:
        audits = list(printed["models"].values())
        verdicts = {audit["verdict"] for audit in audits} - {None}
        if printed["verdict"] != max(verdicts, key=FROM_BEST_TO_WORST.index, default=None):
            faults.append(f"the models' verdicts are {verdicts}, and theirs together is {printed['verdict']}")
    for model, audit in zip(mixture.models, audits, strict=True):
        faults += _faults_of_audit(audit, mixture, model)
    return faults


def printed_audit(mixture, folder):
    """Return the audit's JSON, and the faults of its exit code."""
    if mixture.entry == "library":
        return audit_in_library(mixture).to_dict(), []

    failing, more_words = (INCONCLUSIVE, BREACHED), []
    if mixture.seed % 3 == 0 and any(rule.has_tolerance for rule in mixture.rules):
        failing, more_words = (BREACHED,), ["--fail-on=breached"]
    code, printed = audit_on_command_line(mixture, folder, *more_words)
    if code == int(printed["verdict"] in failing):
        return printed, []
    return printed, [f"the exit code is {code} for the verdict {printed['verdict']}, with {more_words}"]


def _faults_of_audit(printed, mixture, model):
    parts = printed.get("parts", [printed])
    keyed = {**printed, "parts": {position: _keyed_by_name(part) for position, part in enumerate(parts)}}
    return [
        *differences(keyed, expected_audit(mixture, model), model),
        *estimates_outside_intervals(printed, model),
        *differences(printed, _worst_of_parts(printed, parts), f"{model}/worst of the parts"),
        *_verdict_against_intervals(printed, parts, mixture),
    ]


def _keyed_by_name(part):
    overall = part["overall"]
    if isinstance(overall, dict):
        overall = [overall]
    return {
        **part,
        "overall": {row_name("all", row.get("class")): row for row in overall},
        "by_group": {row_name(_cell_name(row), row.get("class")): row for row in part["by_group"]},
        "impact_ratios": {_cell_name(row): row for row in part.get("impact_ratios", [])},
        "trend": {str(row["period"]): row for row in part.get("trend", [])},
    }


def _cell_name(row):
    """Return a cell's name, with the mark of a slope at its end wherever it was printed."""
    name = str(row["group"])
    if " (slope)" in name:
        return name.replace(" (slope)", "") + " (slope)"
    return name


def _worst_of_parts(printed, parts):
    """Return what the whole audit should say, given its parts."""
    expected = {"passed": None, "gaps": {}, "ratios": {}}
    if printed["verdict"] is not None:
        expected["passed"] = printed["verdict"] == MET
    for table, worst in (("gaps", max), ("ratios", min)):
        for criterion in printed[table]:
            figures = [part[table].get(criterion) for part in parts]
            if all(figure is not None and None not in figure.values() for figure in figures):
                ends = ("value", "low", "high")
                expected[table][criterion] = {end: worst(figure[end] for figure in figures) for end in ends}
    return expected


def _verdict_against_intervals(printed, parts, mixture):
    """A near end that is printed past its tolerance is a breach, unless missing rows or repeated looks explain it."""
    if "trend" in printed:
        return []
    if printed["missing_decision"] or printed["missing_label"] or printed["verdict"] == BREACHED:
        return []
    faults = []
    for rule, part in zip(mixture.rules, parts):
        gap_low = part["gaps"].get(rule.criterion, {}).get("low")
        ratio_high = part["ratios"].get(rule.criterion, {}).get("high")
        is_gap_past = None not in (rule.max_gap, gap_low) and gap_low > rule.max_gap
        is_ratio_past = None not in (rule.min_ratio, ratio_high) and ratio_high < rule.min_ratio
        if is_gap_past or is_ratio_past:
            faults.append(f"the verdict is {printed['verdict']}, though a near end is past the tolerance of {rule}")
    return faults


def _faults_of_front(mixture):
    training, validation, holdout = (_in_role(mixture, role) for role in range(3))
    try:
        front = fronts.repair(training, validation, holdout, FEATURES)
    except ff.InputError as error:
        if "groups to fit, and the limit is" in str(error):
            pytest.skip("The mixture has more groups than a front can be fitted for.")
        raise

    faults = []
    for point in (front[0], front[len(front) - 1]):
        predicted = fronts.with_predictions_of(point, holdout, FEATURES)
        faults += _faults_of_audit(point.audit.to_dict(), predicted, "first")
    if not all(rule.has_tolerance for rule in mixture.rules):
        return faults

    try:
        point = front.select()
    except ff.ToleranceNotMet:
        return faults
    verdict = audit_in_library(fronts.with_predictions_of(point, holdout, FEATURES)).verdict
    if verdict != MET:
        faults.append(f"select certified a point whose audit on the same rows is {verdict}")
    return faults


def _in_role(mixture, role):
    """Return the same groups and weights with other features and persons, so that every role has the same cells."""
    random = np.random.default_rng([2, mixture.seed, role])
    rows = mixture.rows.copy()
    rows["merit"] += random.normal(size=len(rows)) / 2
    rows["noise"] = random.normal(size=len(rows))
    if "person" in rows:
        rows["person"] += role * len(rows)
    return replace(mixture, rows=rows)
