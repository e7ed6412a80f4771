"""HTML pages from plain records. They have no script: radio buttons and CSS choose the point that is shown."""

from functools import cache
from typing import Any

import numpy as np

from fairfront.version import __version__


def render(template: str, **record: Any) -> str:
    return _templates().get_template(template).render(**record)


def _formatter(pattern: str) -> Any:
    return lambda value: "undefined" if value is None or not np.isfinite(value) else pattern.format(value)


@cache
def _templates() -> Any:
    import jinja2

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
        "number": _formatter("{:,.4g}"),
        "count": _formatter("{:,.0f}"),
        "sentence": lambda text: text[:1].upper() + text[1:],
    }
    templates.globals |= {"version": __version__, "zip": zip}
    return templates
