"""`load` and `report`."""

import os
from pathlib import Path
from typing import Any

from fairfront.atomic import writing
from fairfront.errors import InputError
from fairfront.io import store


def load(path: str | os.PathLike[str], model: Any = None) -> Any:
    """Open a saved front. Nothing in the folder is run as code.

    Args:
        path: The folder that `Front.save` or a command wrote.
        model: What the folder cannot hold: an instance of your own torch class (or the class, if it takes no
            arguments), or the fitted classifier or pipeline that was repaired. A list, if it needs several.

    Returns:
        The `Front`, with the selection that it had when it was saved.

    Example:
        >>> front.save("front", force=True)
        >>> len(ff.load("front")) == len(front)
        True
    """
    from fairfront.front.front import Front
    from fairfront.front.saving import front_parts

    supplied = [] if model is None else list(model) if isinstance(model, list | tuple) else [model]
    with store.reading(Path(path)) as saved:
        return Front(*front_parts(saved, supplied))


def report(subject: Any, path: str | os.PathLike[str]) -> None:
    """Write one offline HTML page, with no script and no individual's row.

    Args:
        subject: A `Front`, which is shown with its latest selection, or an `Audit`.
        path: The file to write.

    Example:
        >>> ff.report(front, "report.html")
    """
    if not hasattr(subject, "page"):
        raise InputError(f"A report is of a Front or an Audit, not of a {type(subject).__name__}.")
    page = subject.page()
    with writing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
