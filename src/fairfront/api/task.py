"""What the user asks for, whichever method then does it."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import pandas as pd

from fairfront.core.constraints import LEAST_GROUP_ROWS, Cells, rates_of
from fairfront.core.groups import SMALL_GROUP_REMEDY
from fairfront.data.encoding import TableEncoder
from fairfront.data.roles import Roles
from fairfront.data.text import Embedder, Tokens
from fairfront.errors import InputError, listing
from fairfront.front.evidence import Search, build_front
from fairfront.front.front import Front
from fairfront.front.goal import Goal
from fairfront.models.base import Reader
from fairfront.models.estimators import first_reader


def check_seed(seed: Any) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**31:
        raise InputError(f"random_state must be a whole number from 0 to 2**31, not {seed!r}.")
    return int(seed)


@dataclass
class Task:
    roles: Roles
    constraints: str
    seed: int
    favorable: Any = None
    objective: Any = None
    threshold: float | None = None
    cells: Cells = field(init=False)
    """Of the training rows."""
    goal: Goal = field(init=False)
    """As stated. A method may suit an unstated one to the model."""

    def __post_init__(self) -> None:
        """Refuse at once what would otherwise fail after the search."""
        rates_of(self.constraints, self.roles.labels)
        self.cells = self.roles.training.cells(self.constraints)
        self.goal = Goal.of(self.objective, self.threshold, self.roles.training)
        if self.favorable is not None:
            self.roles.labels.favors_positive(self.favorable)

    def front(self, search: Search, goal: Goal) -> Front:
        roles = self.roles
        notes = [f"The positive label is {roles.labels.describe()}.", *roles.notes]
        if idle := [name for place, name in enumerate(roles.training.groups.names) if place not in self.cells.group]:
            notes.append(
                f"Groups with under {LEAST_GROUP_ROWS} training rows do not steer the fit, but count in every gap: "
                f"{listing(idle)}. {SMALL_GROUP_REMEDY}"
            )
        search = replace(search, settings=search.settings | {"random_state": self.seed}, notes=notes + search.notes)
        return build_front(
            search, roles, goal, self.constraints, self.favorable, _describe_columns(search.reader, roles)
        )


def _describe_columns(reader: Reader, roles: Roles) -> dict[str, str]:
    X = roles.training.X
    if isinstance(reader, TableEncoder):
        return {str(column.name): column.describe() for column in reader.columns}
    if isinstance(reader, Embedder | Tokens):
        how = f"embedded by {reader.encoder}" if isinstance(reader, Embedder) else "tokenised"
        return {str(reader.column or "text"): f"text, {how}"}
    if not isinstance(X, pd.DataFrame):
        return {"X": f"passed to the model as given, with the shape {tuple(X.shape)}"}
    read = first_reader(reader).names
    barred = {name: f"; no correction is fitted to it, as {why}" for name, why in roles.off_limits.items()}
    return {
        str(name): f"{dtype}, passed to the model as given{barred.get(name, '')}"
        if name in read
        else "not used: the model does not read it"
        for name, dtype in X.dtypes.items()
    }
