"""`fairfront add-audits`."""

from collections.abc import Mapping
from pathlib import Path

from fairfront.cli.arguments import separated
from fairfront.cli.audit_outputs import AuditOutputs
from fairfront.cli.options import Wording
from fairfront.errors import InputError


def add_audits(
    *folders: Path,
    assume: list[str] | None = None,
    outputs: AuditOutputs = AuditOutputs(),
    wording: Wording = Wording(),
) -> None:
    """Add saved audits of separate rows. With a tolerance, exit with 1 unless the sum meets it.

    Args:
        folders: What audit --save wrote.
        assume: A statement about the audits, such as separate_clusters or idle_periods.
    """
    from fairfront.api.files import load_audit

    if not folders:
        raise InputError("Name the folders that audit --save wrote.")
    outputs.check(wording, inputs=[])
    total = load_audit(folders[0])
    for folder in folders[1:]:
        total = total.plus(load_audit(folder), assume=separated(assume))  # type: ignore[arg-type]
    if outputs.plot and isinstance(total, Mapping):
        raise InputError("--plot draws one model's trend. For several, --report has each period's figures.")
    outputs.finish(total, wording)
