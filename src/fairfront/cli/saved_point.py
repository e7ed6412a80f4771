"""Choosing the point of a saved front that a command uses."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from fairfront.api.files import load_front
from fairfront.cli.arguments import check_ratio, label_named, tolerance_of
from fairfront.cli.model_files import read_model
from fairfront.cli.options import ModelFile, Wanted
from fairfront.core.findings import Statements
from fairfront.core.target import Binary, Target
from fairfront.core.types import Label
from fairfront.errors import InputError
from fairfront.io.store import DATA, MANIFEST
from fairfront.io.tables.conventions import Conventions
from fairfront.presentation.terminal import note
from fairfront.results.front import Front
from fairfront.results.point import Point


class Choice(NamedTuple):
    point: Point
    number: int
    inputs: list[Path | None]
    """The files that it came from, which no output may replace."""
    front: Front

    @property
    def conventions(self) -> Conventions:
        """How the file that the front was made from was read."""
        return Conventions(**self.front.record.file_reading)


def choose(folder: Path, source: ModelFile, wanted: Wanted, number: int | None, stated: Statements) -> Choice:
    front = load_front(folder, read_model(source), assume=list(stated))
    if wanted.has_tolerance or wanted.confidence:
        if not (wanted.has_tolerance or front[0].audit.has_tolerance):
            raise InputError("--confidence needs a tolerance: --max-gap, --min-ratio, or a front made with a policy.")
        if number is not None:
            raise InputError("Give a tolerance or --point, not both.")
        check_ratio(wanted, front[0].audit.policy)
        front.select(**asdict(tolerance_of(wanted, favorable_named(wanted, front))))
    if number is None:
        number = front.index(front.selected() if front.selection else front.select())
        note(front.finding())
    elif not 0 <= number < len(front):
        raise InputError(f"--point must be from 0 to {len(front) - 1}, not {number}.")
    else:
        note(f"Point {number}: {front[number].name}. Its holdout gap is {front[number].audit.gap()}.")
    return Choice(front[number], number, [source.model, folder / MANIFEST, *(folder / DATA).iterdir()], front)


def favorable_named(wanted: Wanted, front: Front) -> Label | None:
    return None if wanted.favorable is None else label_named(wanted.favorable, _labels(front[0].audit.target))


def _labels(target: Target) -> list[Label]:
    """Those that the user may name. Where several were merged, these are they, and 0 for the negative ones."""
    if isinstance(target, Binary) and target.merged:
        return list(dict.fromkeys([*target.merged, *(target.unmerged or []), 0]))
    return target.classes
