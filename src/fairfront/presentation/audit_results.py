"""An audit as tables in the terminal, and as files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairfront.atomic import writing
from fairfront.auditing import tables, wording
from fairfront.auditing.audit import Audit
from fairfront.auditing.limit import Limit
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.page_tables import each_limit
from fairfront.auditing.scores import AUCS
from fairfront.auditing.several_models import AuditComparison, quality_table
from fairfront.cli.terminal import print_table, say
from fairfront.core.rates import RATES
from fairfront.io.page import Cell

UNKNOWN = "(unknown)"


def print_audit(result: Audit) -> None:
    level = f"({wording.level(result.confidence)} interval)"
    for name, part in tables.attributes(result).items():
        if tables.has_impact_ratios(part):
            _print_ratios(name, part, level)
        if part.has_labels or not tables.has_impact_ratios(part):
            _print_rates(name, part, "size", tables.rate_names(part))
            if part.scores is not None:
                _print_rates(name, part, "calibration_error", AUCS)
            print_table(["criterion", f"gap {level}"], [[name, part.gap(name)] for name in part.criteria])
    if result.periods:
        _print_trend(result, level)


def print_comparison(result: AuditComparison) -> None:
    quality = quality_table(result)
    print_table([heading.lower() for heading in quality.head], quality.rows)
    first = next(iter(result.values()))
    for table in each_limit("model", first, result):
        say(table.name)
        cells = [[cell if isinstance(cell, str) else _on_one_line(cell) for cell in row] for row in table.rows]
        print_table([heading.lower() for heading in table.head], cells)


def _on_one_line(cell: Cell) -> str:
    return f"{cell.text}, {cell.note}".replace("÷", "/").replace("\N{MINUS SIGN}", "-") if cell.note else cell.text


def ratio_beside_rates(limit: Limit) -> str:
    """The worst pair's."""
    if not np.isfinite(ratio := -limit.unfairness()):
        return "undefined"
    line, *pair = limit.worst_pair()
    return "{:.3f} = {:.1%} / {:.1%}".format(ratio, *limit.rates.value[line, pair])


def _shown(value: float, style: str, otherwise: str = "") -> str:
    return otherwise if np.isnan(value) else format(value, style)


def _print_ratios(name: str, part: Measurement, level: str) -> None:
    rows = [
        [
            group,
            f"{row['size']:,.0f}",
            _shown(row.rate, ".1%", "undefined"),
            _shown(row.ratio, ".3f", "not compared"),
            f"{row.low:.3f}-{row.high:.3f}" if row.low < row.high else "",
            "<0.001" if row.p_value < 0.001 else _shown(row.p_value, ".3f"),
        ]
        for group, row in tables.impact_ratios(part).iterrows()
    ]
    say(f"Rates of the outcome {part.favorable!r} by {name}, and ratios{part.comparison.against or ' to the highest'}")
    unknown = [UNKNOWN, f"{part.missing_group:,}"]
    print_table([name, "size", "rate", "ratio", level, "p-value"], [*rows, unknown])


def _print_rates(name: str, part: Measurement, first: str, columns: list[str]) -> None:
    """Each group's figures, and their intervals on the line below."""
    table, rows = tables.figures(part), []
    groups = np.array([*part.groups, "(everyone)"], object).repeat(len(table) // (len(part.groups) + 1))
    styles = {column: ".3f" if column in RATES or column in AUCS else ".5g" for column in columns}
    for group, row in zip(groups, table.to_dict("records")):
        figures = [_shown(row[column], style, "undefined") for column, style in styles.items()]
        ends = [[_shown(row[f"{c}_{end}"], style) for end in ("low", "high")] for c, style in styles.items()]
        title = f"{group}: {row['class']}" if "class" in row else group
        rows.append([title, _shown(row[first], ",.0f" if first == "size" else ".3f"), *figures])
        rows.append(["", "", *((" to " if "-" in low else "-").join([low, high]) * bool(low) for low, high in ends)])
    print_table([name, *(column.replace("_rate", "").replace("_", " ") for column in (first, *columns))], rows)


def _print_trend(result: Audit, level: str) -> None:
    rows, with_ratios, gated = [], tables.has_impact_ratios(result), result.passed is not None
    words = ("within", "outside") if result.trusting else ("holds", "not shown")
    verdicts = dict(zip((True, False, None), (*words, "none")))
    for name, period in result.periods.items():
        for part in period.parts:
            row = [
                name,
                part.comparison.describe(),
                f"{part.rows:,}",
                part.gap() if part.is_measurable else "no labels",
            ]
            if with_ratios:
                row.append(ratio_beside_rates(part.limits(min_ratio=1)[0]))
            rows.append(row + [verdicts[part.passed]] * gated)
    header = ["period", "constraint", "size", f"gap {level}", *["least ratio"] * with_ratios, *["tolerance"] * gated]
    print_table(header, rows, left=2)


def group_table(result: Audit) -> pd.DataFrame:
    """A row for each attribute and group, and for its rows of unknown group. Each period's follow the whole's."""
    parts = []
    audits: dict[Any, Any] = {"(all)": result, **result.periods}
    for period, audit in audits.items():
        for name, part in tables.attributes(audit).items():
            columns = ("size", "class", *tables.rate_names(result), *AUCS, "calibration_error")
            table = tables.by_group(part).reset_index()
            table = table[[c for c in table if c == "group" or c.startswith(columns)]]
            if tables.has_impact_ratios(part):
                ratios = tables.impact_ratios(part).reset_index()
                table = ratios.merge(table.drop(columns="size"), "left", "group") if result.has_labels else ratios
            table = pd.concat([table, pd.DataFrame({"group": [UNKNOWN], "size": part.missing_group})])
            table.insert(0, "attribute", name)
            if result.periods:
                table.insert(0, "period", str(period))
            parts.append(table)
    table = pd.concat(parts, ignore_index=True)
    return table.astype({name: "string" for name in ("group", "class") if name in table})


def models_table(result: AuditComparison) -> pd.DataFrame:
    """Each model's `group_table`, one after another."""
    each = {name: group_table(audit) for name, audit in result.items()}
    return pd.concat(each, names=["model", None]).reset_index("model").reset_index(drop=True)


def write_trend(result: Audit, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    result.plot(figure.subplots())
    with writing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=130)
