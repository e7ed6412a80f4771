"""What `demo`, `fit` and `repair` share: find a front, choose on it, save it and print it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairfront import distributed
from fairfront.auditing.tables import finite
from fairfront.cli.arguments import confidence_of, numbers, separated
from fairfront.cli.caption import caption_of, check_wording
from fairfront.cli.front_table import print_front
from fairfront.cli.inputs import Inputs, find_all
from fairfront.cli.options import Columns, Reading, Searching, Wanted, Wording
from fairfront.cli.policy import read_policy_file, settled
from fairfront.cli.terminal import note, print_json
from fairfront.core.constraints import Constraint
from fairfront.errors import InputError, ToleranceNotMet
from fairfront.front.front import Front
from fairfront.front.selection import Tolerance
from fairfront.io.store import PICTURE, REPORT, check_destination
from fairfront.progress import show_progress


@dataclass
class Search:
    data: Path
    validation: Path | None
    out: Path
    names: Columns
    wanted: Wanted
    search: Searching
    reading: Reading
    force: bool
    as_json: bool
    wording: Wording

    def __post_init__(self) -> None:
        check_wording(self.wording)
        check_destination(self.out, self.force)
        policy = self.names.policy
        self.wanted, self.search = settled(self.wanted, policy), settled(self.search, policy)
        named = read_policy_file(policy)[0] if policy else list(map(Constraint, separated(self.names.constraints)))
        self._tolerance(self.wanted.favorable).check(named or [Constraint("equalized_odds")])

    def inputs(self, **options: Any) -> Inputs:
        return Inputs([self.data, self.validation, self.search.holdout], self.names, self.reading, **options)

    def _tolerance(self, favorable: Any) -> Tolerance:
        return Tolerance(self.wanted.max_gap, self.wanted.min_ratio, confidence_of(self.wanted), favorable)

    def run(self, find: Callable[..., Front], inputs: Inputs, **options: Any) -> None:
        search = self.search
        if search.costs and search.objective:
            raise InputError("Give --objective or --costs, not both.")
        costs = search.costs and dict(zip(("false_positive", "false_negative"), numbers(search.costs, "--costs", 2)))
        arguments = inputs.arguments(self.wanted)
        allowed = [inputs.renames.get(name, name) for name in find_all(inputs.source.file, search.correction_features)]
        with show_progress():
            front = find(
                **arguments,
                holdout=inputs.rows(2),
                favorable_rate=search.favorable_rate,
                threshold=search.threshold,
                objective=costs or search.objective,
                correction_features=allowed or None,
                random_state=search.seed,
                **options,
            )
        front.notes.extend(inputs.notes + inputs.source.on_tolerance(self.wanted))
        tolerance = self._tolerance(arguments["favorable"])
        finish(front, tolerance, self.out, self.force, self.as_json, search.all, inputs.notes, self.wording)


def finish(
    front: Front,
    tolerance: Tolerance,
    out: Path,
    force: bool,
    as_json: bool,
    every: bool,
    told: list[str] | None = None,
    wording: Wording = Wording(),
) -> None:
    """The front is saved whether or not the tolerance is met."""
    if distributed.rank():
        return
    if binding := tolerance.binds(front[0].audit.policy):
        with suppress(ToleranceNotMet):
            front.select(**vars(tolerance))
    try:
        caption = caption_of(wording, front[0].audit)
    except InputError as error:  # a misspelt name must not cost the search
        front.save(out, force=force, report=True)
        raise InputError(f"{error} The front is saved in {out}, with a report that has no names.") from error
    front.save(out, force=force, report=True, **caption)
    unused = [
        f"The column {name!r} is {how}." for name, how in front.record.columns.items() if how.startswith("not used")
    ]
    for line in (*front.notes, *unused):
        if line not in (told or []):
            note(line)
    chosen = front.selection.chosen if front.selection else None
    if as_json:
        summary = {
            "out": str(out),
            "constraints": asked if isinstance(asked := front.constraints, str) else list(map(asdict, asked)),
            "selected": chosen,
            "finding": front.finding(),
        }
        print_json(finite(summary | {"points": front.table.reset_index().to_dict("records"), "notes": front.notes}))
    else:
        print_front(front, tolerance, every)
    note(f"Saved the front in {out}, with {REPORT} and {PICTURE}.")
    if binding:
        front.selected()
