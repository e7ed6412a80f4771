"""`load` and `report`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fairfront.atomic import writing
from fairfront.core.findings import Assume, read_statements
from fairfront.core.types import FeaturesLike, Json, Label, UserModel
from fairfront.errors import InputError
from fairfront.io import store

if TYPE_CHECKING:
    from fairfront.presentation.names import GroupNames, HasFoundSection
    from fairfront.results.audit import Audit
    from fairfront.results.comparison import AuditComparison
    from fairfront.results.found_groups import FoundGroups
    from fairfront.results.front import Front
    from fairfront.results.heads import HeadFronts


def load(
    path: str | os.PathLike[str], model: UserModel = None, *, rows: FeaturesLike = None, assume: Assume = None
) -> "Front | HeadFronts | Audit | AuditComparison":
    """Open a saved front or audit. Nothing in the folder is run as code.

    Args:
        path: The folder that `Front.save`, `Audit.save` or a command wrote.
        model: What the folder cannot hold: an instance of your own torch class (or the class, if it takes no
            arguments), or the fitted classifier or pipeline that was repaired. A list or a dict, if it needs several.
        rows: The `X` that was repaired on. It is needed only to check a model that scores no made-up rows, such as a
            function that looks scores up by id.
        assume: With `["same_model"]`, such a model is taken unchecked.

    Returns:
        The `Front`, with the selection that it had when it was saved. Or the `HeadFronts`, `Audit` or
        `AuditComparison`.

    Example:
        >>> front.save("front", force=True)
        >>> len(ff.load("front")) == len(front)
        True
    """
    with store.reading(Path(path)) as saved:
        if store.HEADS in saved:
            from fairfront.results.heads import HeadFronts

            return HeadFronts({head: _front_from(own, model, rows, assume) for head, own in saved[store.HEADS]})
        return _audit_from(saved) if store.AUDITS in saved else _front_from(saved, model, rows, assume)


def load_front(path: Path, model: UserModel, assume: Assume = None) -> "Front":
    """For a command that needs a front."""
    with store.reading(path) as saved:
        if store.AUDITS in saved:
            raise InputError(f"{path} is a saved audit, and this needs a saved front.")
        if store.HEADS in saved:
            raise InputError(
                f"{path} holds a front for each head. Open it with ff.load, and save the one that you need."
            )
        return _front_from(saved, model, None, assume)


def load_audit(path: Path) -> "Audit | AuditComparison":
    """For a command that needs an audit."""
    with store.reading(path) as saved:
        if store.AUDITS not in saved:
            raise InputError(f"{path} is a saved front, and this needs a saved audit.")
        return _audit_from(saved)


def _audit_from(saved: Json) -> "Audit | AuditComparison":
    from fairfront.results.audit import Audit
    from fairfront.results.audit_files import saved_audits
    from fairfront.results.comparison import AuditComparison

    audits = {name: Audit.of(own) for name, own in saved_audits(saved).items()}
    return audits[None] if None in audits else AuditComparison({str(name): own for name, own in audits.items()})


def _front_from(saved: Json, model: UserModel, rows: FeaturesLike, assume: Assume) -> "Front":
    from fairfront.data.rows import as_features
    from fairfront.models.proof import Supplied
    from fairfront.results.front import Front
    from fairfront.results.saving import front_parts

    supplied = []
    if isinstance(model, list | tuple):
        supplied = list(model)
    elif isinstance(model, Mapping):
        supplied = list(model.values())
    elif model is not None:
        supplied = [model]
    shown_by = Supplied(None if rows is None else as_features(rows), read_statements(assume))
    return Front(*front_parts(saved, supplied, shown_by))


def report(
    subject: "Front | Audit | AuditComparison | FoundGroups",
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    label: str | None = None,
    outcome_names: Mapping[Label, str] | None = None,
    group_names: "GroupNames | None" = None,
    metadata: Mapping[str, object] | None = None,
    found_groups: "HasFoundSection | None" = None,
) -> None:
    """Write one offline HTML page, with no script and no individual's row. All that you pass is shown as plain text.

    Args:
        subject: A `Front`, which is shown with its latest selection, an `Audit`, an `AuditComparison`, or
            `FoundGroups`.
        path: The file to write.
        title: The page's heading.
        label: What is predicted, in words. By default, the name of the labels' column.
        outcome_names: Words for the labels, such as `{0: "approved", 1: "declined"}`.
        group_names: Words for the groups, such as `{"F": "Women"}`; or by column, `{"sex": {1: "Women"}}`.
        metadata: Your own facts for the top of the page, such as the model's version and owner.
        found_groups: What `find_groups` returned for the same model, as a section of the page.

    Example:
        >>> ff.report(front, "report.html", title="Card model", outcome_names={1: "approved"}, metadata={"Version": 3})
    """
    if not hasattr(subject, "page"):
        raise InputError(
            f"A report is of a Front, an Audit, an AuditComparison or FoundGroups, not of a {type(subject).__name__}."
        )
    page = subject.page(
        title=title,
        label=label,
        outcome_names=outcome_names,
        group_names=group_names,
        metadata=metadata,
        found_groups=found_groups,
    )
    with writing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
