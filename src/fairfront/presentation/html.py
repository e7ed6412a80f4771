"""Tables and sentences as HTML. A page has no script: radio buttons and CSS choose the point that is shown."""

from collections.abc import Sequence
from datetime import date
from functools import cache
from typing import TYPE_CHECKING

from fairfront.presentation.table import Table
from fairfront.version import __version__

if TYPE_CHECKING:
    import jinja2


def render(template: str, **parts: object) -> str:
    return _templates().get_template(template).render(today=date.today(), **parts)


def notebook_view(finding: str, tables: Sequence[Table], notes: Sequence[str] = (), svg: str = "") -> str:
    return render("notebook.html", finding=finding, svg=svg, tables=tables, notes=notes)


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fairfront.presentation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["version"] = __version__
    return templates
