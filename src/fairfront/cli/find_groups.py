"""`fairfront find-groups`."""

from pathlib import Path
from typing import Literal

from fairfront.cli.arguments import check_output
from fairfront.cli.options import Columns, FileOptions
from fairfront.errors import InputError
from fairfront.presentation.terminal import note, print_json, say, show

_OF_NAMED_GROUPS = (
    "policy group each reference within unknown max_unknown probability membership background offset exposure bins "
    "small_groups constraints keep assume"
)
"""The shared options that mean nothing in a search."""


def find_groups(
    data: Path,
    /,
    *,
    prediction: str,
    positive_decision: list[str] | None = None,
    rate: str = "error_rate",
    worse: Literal["higher", "lower"] | None = None,
    max_groups: int = 5,
    confidence: float = 0.95,
    seed: int = 0,
    out: Path | None = None,
    report: Path | None = None,
    json: bool = False,
    names: Columns = Columns(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Find groups that a model serves badly, as rules over the file's other columns, and confirm them on other rows.

    Args:
        data: Rows that the model was not fitted on. Leave out a column, such as the model's score, with --drop.
        prediction: The column of decisions, or of predicted numbers.
        positive_decision: A decision that counts as positive, where decisions are not in the labels' words. Repeat it.
        rate: What is compared, such as error_rate, true_positive_rate, false_positive_rate or selection_rate.
        worse: Whether a higher or a lower rate is the harm, where the rate does not say.
        max_groups: The most rules that are tested.
        confidence: The chance that no group is confirmed by luck.
        seed: Seeds the split.
        out: Write the rows to this file, with a column found_1, found_2... of 0 and 1 for each group, for --membership.
        report: Also write this HTML file.
        json: Print the results as JSON.
    """
    from fairfront.api.files import report as write_report
    from fairfront.cli.searched_file import SearchedFile
    from fairfront.io.tables.writing import check_table_path, write_table
    from fairfront.presentation import found_views

    if given := [name for name in _OF_NAMED_GROUPS.split() if getattr(names, name) != getattr(Columns(), name)]:
        raise InputError(f"find-groups makes its own groups, and takes no --{given[0].replace('_', '-')}.")
    for path in filter(None, (out, report)):
        check_output(path, data)
    if out:
        check_table_path(out)
    source = SearchedFile(data, names, reading, prediction)
    found = source.search(
        positive_decision, rate=rate, worse=worse, max_groups=max_groups, confidence=confidence, random_state=seed
    )
    for line in [*source.notes, *found.remarks()]:
        note(line)
    if json:
        print_json(found.to_dict())
    else:
        if len(found):
            show(found_views.table(found))
        say(found.finding())
    if out:
        write_table([source.with_members(found)], out)
    if report:
        write_report(found, report)
