"""What `train` and `repair` both do first and last: read the rows, and say how the columns were read."""

from numbers import Integral
from typing import Any

import pandas as pd

from fairfront.data.encoding import TableEncoder
from fairfront.data.roles import Roles, assign_roles
from fairfront.data.text import Embedder, Tokens
from fairfront.errors import InputError, check_choice, listing
from fairfront.fairness.criteria import CRITERIA, LEAST_GROUP_ROWS, rates_of
from fairfront.fairness.groups import SMALL_GROUP_REMEDY
from fairfront.models.base import Reader


def rows_for(training: Any, validation: Any, holdout: Any, constraints: str, favorable: Any, **options: Any) -> Roles:
    check_choice("constraints", constraints, CRITERIA)
    if not isinstance(options["seed"], Integral) or not 0 <= int(options["seed"]) < 2**31:
        raise InputError(f"random_state must be a whole number from 0 to 2**31, not {options['seed']!r}.")
    roles = assign_roles(training, validation, holdout, **options)
    rates_of(constraints, roles.labels)
    if favorable is not None:
        roles.labels.favors_positive(favorable)
    roles.notes.insert(0, f"The positive label is {roles.labels.describe()}.")
    steering = roles.training.cells(constraints).group
    idle = [name for place, name in enumerate(roles.training.groups.names) if place not in steering]
    if idle:
        roles.notes.append(
            f"Groups with under {LEAST_GROUP_ROWS} training rows do not steer the fit, but count in every gap: "
            f"{listing(idle)}. {SMALL_GROUP_REMEDY}"
        )
    return roles


def describe_columns(reader: Reader, roles: Roles) -> dict[str, str]:
    X = roles.training.X
    if isinstance(reader, TableEncoder):
        return {str(column.name): column.describe() for column in reader.columns}
    if isinstance(reader, Embedder | Tokens):
        how = f"embedded by {reader.encoder}" if isinstance(reader, Embedder) else "tokenised"
        return {str(reader.column or "text"): f"text, {how}"}
    if not isinstance(X, pd.DataFrame):
        return {"X": f"passed to the model as given, with the shape {tuple(X.shape)}"}
    read = getattr(reader, "given", reader).names  # type: ignore[union-attr]
    barred = {name: f"; no correction is fitted to it, as {why}" for name, why in roles.off_limits.items()}
    return {
        str(name): f"{dtype}, passed to the model as given{barred.get(name, '')}"
        if name in read
        else "not used: the model does not read it"
        for name, dtype in X.dtypes.items()
    }
