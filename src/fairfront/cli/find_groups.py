"""`fairfront find-groups`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from fairfront.cli.arguments import check_outputs
from fairfront.cli.options import Columns, FileOptions
from fairfront.presentation.terminal import note, print_json, say, show


@Parameter(name="*", group="Labels and rows")
@dataclass(frozen=True, kw_only=True)
class SearchColumns:
    """Those of `Columns` that mean something where no group is named."""

    label: str | None = None
    """The column of true labels. A selection rate needs none."""
    label_threshold: float | None = None
    """Labels that are numbers are positive from this one up."""
    task: Literal["binary", "multiclass", "regression"] | None = None
    """What a label of more than two numbers is."""
    positive: list[str] | None = None
    """The positive label. Repeat it if several count as positive."""
    weight: str | None = None
    """A column of sample weights."""
    cluster: str | None = None
    """The column of the person, patient or account of each row."""
    independent: bool = False
    """The rows are independent, even if they look like copies."""
    min_group_size: int | None = None
    """The fewest of the searched rows that a rule may cover. By default 50."""
    drop_label: list[str] | None = None
    """Leave out the rows with this label. Repeat it."""
    drop: list[str] | None = None
    """A column that no rule may name. Repeat it, or separate names with commas."""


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
    names: SearchColumns = SearchColumns(),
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

    check_outputs([out, report], data)
    if out:
        check_table_path(out)
    source = SearchedFile(data, Columns(**asdict(names)), reading, prediction)
    if out:
        source.check_room_for_members()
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
