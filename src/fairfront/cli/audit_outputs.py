"""What the commands that make an audit print, write and exit with."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from fairfront.cli.arguments import check_outputs
from fairfront.cli.options import Wording
from fairfront.errors import InputError, ToleranceNotMet
from fairfront.presentation.terminal import note, print_json, say

if TYPE_CHECKING:
    from fairfront.results.audit import Audit
    from fairfront.results.comparison import AuditComparison


@Parameter(name="*", group="Results")
@dataclass(frozen=True, kw_only=True)
class AuditOutputs:
    fail_on: Literal["inconclusive", "breached"] | None = None
    """The mildest verdict that exits with 1. By default inconclusive, so that only a tolerance that is met passes."""
    report: Path | None = None
    """Also write this HTML file."""
    out: Path | None = None
    """Also write each group's figures to this .csv, .tsv, .jsonl or .parquet file."""
    plot: Path | None = None
    """With periods, also draw the trend in this .png, .svg or .pdf file."""
    save: Path | None = None
    """Also save the audit's sums in this folder, for add-audits."""
    force: bool = False
    """Replace an audit that is saved there."""
    json: bool = False
    """Print the results as JSON."""

    def check(self, wording: Wording, inputs: list[Path | None]) -> None:
        """Refuse what can be refused before any row is read."""
        from fairfront.cli.page_options import check_wording
        from fairfront.io.store import check_destination

        if wording != Wording() and not self.report:
            raise InputError("A title, names and metadata are for the report. Name its file with --report.")
        check_wording(wording)
        _check_files(self.report, self.out, self.plot, inputs)
        if self.save:
            check_destination(self.save, self.force, "audit")
        elif self.force:
            raise InputError("--force needs --save: the folder whose audit it replaces.")

    def finish(self, result: "Audit | AuditComparison", wording: Wording) -> None:
        from fairfront.api.files import report as write_report
        from fairfront.cli.page_options import caption_of

        if self.fail_on and result.verdict is None:
            raise InputError("--fail-on needs a tolerance: --max-gap, --min-ratio, or a --policy that sets one.")
        audits = list(result.values()) if isinstance(result, Mapping) else [result]
        caption = caption_of(wording, *audits)
        _show(result, self.json)
        if self.report:
            write_report(result, self.report, **caption)
        _write(result, self.out, self.plot)
        if self.save:
            result.save(self.save, force=self.force)
        if result.verdict == "breached" or (result.verdict == "inconclusive" and self.fail_on != "breached"):
            raise ToleranceNotMet(_verdict_words(result))
        tell = note if self.json else say
        tell(_verdict_words(result))


def _show(result: "Audit | AuditComparison", as_json: bool) -> None:
    from fairfront.presentation.audit_sentences import cut_sentence
    from fairfront.presentation.audit_views import print_audit
    from fairfront.presentation.comparison_views import print_comparison

    if not isinstance(result, Mapping) and result.cut is not None:
        note(cut_sentence(result.cut))
    for line in result.remarks():
        note(line)
    if as_json:
        print_json(result.to_dict())
    elif isinstance(result, Mapping):
        print_comparison(result)
    else:
        print_audit(result)


def _write(result: "Audit | AuditComparison", out: Path | None, plot: Path | None) -> None:
    from fairfront.io.tables.writing import write_table
    from fairfront.presentation.audit_data import group_table, models_table
    from fairfront.presentation.audit_views import write_trend

    if out:
        write_table([models_table(result) if isinstance(result, Mapping) else group_table(result)], out)
    if plot and not isinstance(result, Mapping):
        write_trend(result, plot)


def _verdict_words(result: "Audit | AuditComparison") -> str:
    from fairfront.presentation.verdicts import verdict_sentences

    return result.finding() if isinstance(result, Mapping) else " ".join(verdict_sentences(result))


def _check_files(report: Path | None, out: Path | None, plot: Path | None, inputs: list[Path | None]) -> None:
    from fairfront.io.tables.writing import check_table_path

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot writes a .png, .svg or .pdf file, not {plot}.")
    check_outputs([report, out, plot], *inputs)
    if out:
        check_table_path(out)
