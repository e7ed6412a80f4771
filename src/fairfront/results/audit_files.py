"""An audit, or several models' audits, as a saved folder."""

import os
from collections.abc import Mapping
from pathlib import Path

from fairfront.auditing.adding import origin_of
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.saving import audit_from, audit_record
from fairfront.core.types import Json
from fairfront.io import store


def save_audits(audits: Mapping[str | None, Measurement], path: str | os.PathLike[str], force: bool) -> None:
    """A lone audit has no name."""
    record = {store.AUDITS: [(name, audit_record(audit, origin_of(audit))) for name, audit in audits.items()]}

    def check(saved: Json) -> None:
        assert [own.verdict for own in saved_audits(saved).values()] == [own.verdict for own in audits.values()]

    store.write(Path(path), record, {}, force, check)


def saved_audits(record: Json) -> dict[str | None, Measurement]:
    return {name: audit_from(saved) for name, saved in record[store.AUDITS]}
