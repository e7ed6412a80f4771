"""`audit`: measuring a file of decisions, and gating on a tolerance."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairfront.auditing.audit import RATES, Audit
from fairfront.auditing.measuring import audit_rows
from fairfront.auditing.scores import AUCS
from fairfront.cli.arguments import check_output, confidence_of, label_named
from fairfront.cli.inputs import LabelledFile
from fairfront.cli.options import Columns, Reading, Wanted
from fairfront.cli.summing import SUMS, summed_rows
from fairfront.cli.terminal import note, print_json, print_table, say
from fairfront.core.columns import distinct
from fairfront.core.groups import Grouping
from fairfront.core.moments import Mass
from fairfront.data.encoding import NUMBER
from fairfront.errors import InputError, ToleranceNotMet, check_between
from fairfront.io.tables.spelling import Spellings
from fairfront.io.tables.values import LABEL, LABEL_GAPS


def audit(
    data: Path,
    names: Columns,
    prediction: str | None,
    score: str | None,
    threshold: float,
    report: Path | None,
    as_json: bool,
    wanted: Wanted,
    reading: Reading,
) -> None:
    if prediction is None and score is None:
        raise InputError("Name the decisions with --prediction, or the probabilities with --score.")
    _check(wanted, report, data)
    source = LabelledFile(data, names, reading, [prediction, score])
    prediction, score = (source.file.find(name) if name else None for name in (prediction, score))
    if {prediction, score} & {*source.groups, source.weight} - {None} or score == source.label:
        raise InputError("The --prediction and --score columns cannot also be a group, the weight or the label.")
    reader = source.interpreter()
    reader.kinds |= {name: kind for name, kind in ((prediction, LABEL), (score, NUMBER)) if name}
    reader.spellings |= dict.fromkeys([source.label, prediction or source.label], Spellings(gaps=LABEL_GAPS))
    table = summed_rows(source, reader, prediction, score, threshold)
    truth = table[source.label]
    result = audit_rows(
        truth,
        table[prediction] if prediction else None,
        table[score] if score else None,
        source.sensitive_features(table),
        Mass(*(table[column].to_numpy() for column in SUMS)),
        Grouping(**source.grouping()),
        pos_label=source.pos_label(truth),
        favorable=label_named(wanted.favorable, distinct(truth)[1]),
        threshold=threshold,
        confidence=confidence_of(wanted) or 0.95,
        constraints=names.constraints,
    )
    result.notes.extend(source.file.notes + reader.notes([source.label, *source.groups]))
    result.gap()  # a criterion that needs --positive is refused before anything is printed
    failure = _failure(result, wanted)
    for line in result.remarks():
        note(line)
    gated = wanted.max_gap is not None or wanted.min_ratio is not None
    if as_json:
        print_json(result.to_dict() | ({"passed": failure is None} if gated else {}))
    else:
        _print(result)
    if report:
        from fairfront.io.page import report as write_report

        write_report(result, report)
    if failure:
        raise ToleranceNotMet(failure)
    if gated and not as_json:
        say("The tolerance is met.")


def _check(wanted: Wanted, report: Path | None, data: Path) -> None:
    for name, value in (("--max-gap", wanted.max_gap), ("--min-ratio", wanted.min_ratio)):
        check_between(name, 0 if value is None else value, 0, 1, closed=True)
    if wanted.min_ratio is not None and wanted.favorable is None:
        raise InputError("--min-ratio needs --favorable: the outcome that people want.")
    if report:
        check_output(report, data)


def _failure(result: Audit, wanted: Wanted) -> str | None:
    """Why the tolerance is not shown to hold. The far end of the interval must be within it."""
    plain = confidence_of(wanted) is None
    gap = result.gap()
    if wanted.max_gap is not None and not (gap.value if plain else gap.high) <= wanted.max_gap:
        sizes = result.cell_rates().size.min(axis=0)
        smallest = (
            f" The group with the fewest rows for it is {result.groups[sizes.argmin()]!r}, with {sizes.min():,.0f}."
        )
        return f"The {result.constraints} gap is {gap}, which is not shown to be within {wanted.max_gap:g}.{smallest}"
    if wanted.min_ratio is not None:
        ratio = result.ratio("demographic_parity")
        if not (ratio.value if plain else ratio.low) >= wanted.min_ratio:
            return f"The ratio is {ratio}, which is not shown to be at least {wanted.min_ratio:g}."
    return None


def _print(result: Audit) -> None:
    table = pd.concat([result.by_group, result.overall.to_frame("(everyone)").T])

    def show(first: str, style: str, columns: list[str]) -> None:
        """Each group's figures, and their intervals on the line below."""
        rows = []
        for group, row in table.iterrows():
            known = [name for name in columns if not np.isnan(row[name])]
            rows.append(
                [group, format(row[first], style), *(f"{row[c]:.3f}" if c in known else "undefined" for c in columns)]
            )
            rows.append(["", "", *(f"{row[f'{c}_low']:.3f}-{row[f'{c}_high']:.3f}" * (c in known) for c in columns)])
        print_table(["group", *(name.replace("_rate", "").replace("_", " ") for name in (first, *columns))], rows)

    show("size", ",.0f", RATES)
    if result.scores is not None:
        show("calibration_error", ".3f", AUCS)
    ratios, level = result.ratios(), f"({100 * result.confidence:g}% interval)"
    rows = [[name, result.gap(name), ratios.get(name, "needs --positive")] for name in result.criteria]
    print_table(["criterion", f"gap {level}", f"ratio {level}"], rows)
