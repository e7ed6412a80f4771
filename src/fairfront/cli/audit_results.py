"""An audit as a verdict on a tolerance, and as tables in the terminal."""

import numpy as np
import pandas as pd

from fairfront.auditing.audit import Audit
from fairfront.auditing.scores import AUCS
from fairfront.auditing.tables import rate_names
from fairfront.cli.arguments import confidence_of
from fairfront.cli.options import Wanted
from fairfront.cli.terminal import print_table


def why_not_met(result: Audit, wanted: Wanted) -> str | None:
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


def print_audit(result: Audit) -> None:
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

    show("size", ",.0f", rate_names(result))
    if result.scores is not None:
        show("calibration_error", ".3f", AUCS)
    ratios, level = result.ratios(), f"({100 * result.confidence:g}% interval)"
    rows = [[name, result.gap(name), ratios.get(name, "needs --positive")] for name in result.criteria]
    print_table(["criterion", f"gap {level}", f"ratio {level}"], rows)
