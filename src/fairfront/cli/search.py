"""What the commands that make a front share: find it, choose on it, save it and print it."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from inspect import signature
from pathlib import Path

from fairfront import distributed
from fairfront.auditing.limit import Tolerance
from fairfront.cli.arguments import check_ratio, separated, tolerance_of
from fairfront.cli.inputs import Inputs
from fairfront.cli.options import Columns, FileOptions, Searching, Wanted, Wording
from fairfront.cli.page_options import caption_of, check_wording
from fairfront.cli.policy_options import settled
from fairfront.core.constraints import Constraint
from fairfront.core.costs import ERRORS, Objective
from fairfront.core.criteria import PARITY
from fairfront.core.target import Categorical
from fairfront.core.types import UserModel
from fairfront.errors import InputError, ToleranceNotMet
from fairfront.front.selection import binds, check_tolerance
from fairfront.io.policy_file import read_policy_file
from fairfront.io.store import PICTURE, REPORT, check_destination
from fairfront.presentation.front_views import print_front
from fairfront.presentation.terminal import note, print_json
from fairfront.progress import show_progress
from fairfront.results.front import Front


@dataclass(frozen=True)
class Output:
    """Where a front is saved, and how it is shown."""

    folder: Path
    force: bool
    as_json: bool
    every_point: bool
    wording: Wording = field(default_factory=Wording)


class SearchCommand:
    """It refuses what it can before any row is read."""

    def __init__(
        self,
        data: Path,
        validation: Path | None,
        names: Columns,
        wanted: Wanted,
        search: Searching,
        reading: FileOptions,
        output: Output,
    ) -> None:
        check_wording(output.wording)
        check_destination(output.folder, output.force)
        self.paths = [data, validation, search.holdout]
        if wanted.has_only_ratio and not (names.constraints or names.policy):
            names = replace(names, constraints=[PARITY])
        self.names = names
        self.wanted = settled(wanted, names.policy)
        self.search = settled(search, names.policy)
        self.reading = reading
        self.output = output
        criteria = separated(names.constraints) or [Categorical.default_criterion]
        constraints = read_policy_file(names.policy).constraints or [Constraint(name) for name in criteria]
        check_tolerance(tolerance_of(self.wanted, self.wanted.favorable), constraints)
        check_ratio(self.wanted, constraints)
        if search.costs and search.objective:
            raise InputError("Give --objective or --costs, not both.")

    def inputs(self, text: str | None, score: str | None = None, model: UserModel | None = None) -> Inputs:
        columns = [cost for cost in self._costs().values() if isinstance(cost, str)]
        return Inputs(
            self.paths, self.names, self.reading, text=text, score=score, model=model, costs=columns, certifies=True
        )

    def _costs(self) -> dict[str, float | str]:
        """Each is a number, or a column as it was typed."""
        if not self.search.costs:
            return {}
        typed = re.split("[,:]", self.search.costs)
        if len(typed) != len(ERRORS):
            raise InputError(f"--costs takes 2 numbers or columns, such as 1,5, not {self.search.costs!r}.")
        return {error: _number_or_name(text.strip()) for error, text in zip(ERRORS, typed)}

    def _objective(self, inputs: Inputs) -> Objective | None:
        costs = {
            error: str(*inputs.model_columns([cost])) if isinstance(cost, str) else cost
            for error, cost in self._costs().items()
        }
        return costs or self.search.objective

    def run(self, find: Callable[..., Front], inputs: Inputs, **options: object) -> None:
        """`find` is `train`, `repair` or `front_of`, and `options` are its own."""
        arguments = inputs.arguments(self.wanted) | {
            "holdout": inputs.rows(2),
            "favorable_rate": self.search.favorable_rate,
            "threshold": self.search.threshold,
            "objective": self._objective(inputs),
            "correction_features": inputs.model_columns(self.search.correction_features) or None,
            "monotone": inputs.monotone(self.search.monotone),
            "random_state": self.search.seed,
        }
        taken = signature(find).parameters
        with show_progress():
            front = find(**{name: value for name, value in arguments.items() if name in taken} | options)
        grouping = front.record.grouping | inputs.found_clusters
        front.record = replace(front.record, file_reading=inputs.conventions.record(), grouping=grouping)
        front.notes.extend(inputs.notes + inputs.source.notes_on_policy(self.wanted))
        finish(front, tolerance_of(self.wanted, inputs.favorable(self.wanted)), self.output, already_told=inputs.notes)


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def finish(front: Front, tolerance: Tolerance, output: Output, already_told: Collection[str] = ()) -> None:
    """The front is saved whether or not the tolerance is met."""
    if distributed.rank():
        return
    is_tested = binds(tolerance, front[0].audit.policy)
    if is_tested:
        with suppress(ToleranceNotMet):
            front.select(**asdict(tolerance))
    _save(front, output)
    unused = {name: search.columns[name] for search in front.record.searches for name in search.unused}
    for line in (*front.notes, *(f"The column {name!r} is {how}." for name, how in unused.items())):
        if line not in already_told:
            note(line)
    if output.as_json:
        print_json({"out": str(output.folder)} | front.to_dict())
    else:
        print_front(front, front.selection, tolerance, output.every_point)
    note(f"Saved the front in {output.folder}, with {REPORT} and {PICTURE}.")
    if is_tested:
        front.selected()  # raises if nothing passed


def _save(front: Front, output: Output) -> None:
    try:
        caption = caption_of(output.wording, front[0].audit)
    except InputError as error:  # a misspelt name must not cost the search
        front.save(output.folder, force=output.force, report=True)
        raise InputError(f"{error} The front is saved in {output.folder}, with a report that has no names.") from error
    front.save(output.folder, force=output.force, report=True, **caption)
