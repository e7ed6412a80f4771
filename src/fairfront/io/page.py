"""The HTML report. It has no script: radio buttons and CSS choose the point that is shown."""

import os
from functools import cache
from typing import Any

import jinja2
import numpy as np

from fairfront import __version__
from fairfront.atomic import writing
from fairfront.auditing.audit import Audit
from fairfront.core.constraints import CRITERIA
from fairfront.errors import InputError
from fairfront.front import finding
from fairfront.optional import is_instance


def report(subject: Any, path: str | os.PathLike[str]) -> None:
    """Write a `Front` (with its latest selection) or an `Audit` as one offline HTML file."""
    page = render(subject)
    with writing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def render(subject: Any) -> str:
    if isinstance(subject, Audit):
        return _templates().get_template("audit.html").render(audit=subject)
    if not is_instance(subject, "fairfront.front.front", "Front"):
        raise InputError(f"A report is of a Front or an Audit, not of a {type(subject).__name__}.")
    from fairfront.io.charts import front_chart

    charts = {"wide": front_chart(subject, (7.6, 4.2)), "narrow": front_chart(subject, (4.3, 4.0))}
    return _templates().get_template("front.html").render(front=subject, charts=charts, shown=finding.featured(subject))


def notebook_view(subject: Any) -> str:
    """A fragment that takes the notebook's own style."""
    template = _templates().get_template("notebook.html")
    if isinstance(subject, Audit):
        return template.render(audit=subject, front=None)
    from fairfront.io.charts import front_chart

    return template.render(audit=None, front=subject, chart=front_chart(subject, (6.5, 3.6)))


def group_changes(point: Any) -> list[dict[str, Any]]:
    """For each group and then everyone: rates before and after, and the decisions that moved each way."""
    audit, change = point.audit, point.change
    before, after = change.before.table().to_dict("records"), audit.table().to_dict("records")
    favors_positive = audit.favorable is None or audit.labels.favors_positive(audit.favorable)
    rows = []
    for name, old, new, moves in zip([*audit.groups, "Everyone"], before, after, change.moves.rows.astype(int)):
        lost, gained = (moves[1, 0], moves[0, 1]) if favors_positive else (moves[0, 1], moves[1, 0])
        rows.append({"name": name, "before": old, "after": new, "lost": int(lost), "gained": int(gained)})
    return rows


def _formatter(pattern: str) -> Any:
    return lambda value: "undefined" if value is None or not np.isfinite(value) else pattern.format(value)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fairfront.io"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": _formatter("{:.1%}"),
        "decimal": _formatter("{:.3f}"),
        "count": _formatter("{:,.0f}"),
    }
    templates.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    templates.globals |= {
        "finding": finding,
        "group_changes": group_changes,
        "CRITERIA": CRITERIA,
        "version": __version__,
        "zip": zip,
    }
    return templates
