"""Sizes past which a job is refused at once. docs/inputs.md lists them for users."""

from fairfront.errors import InputError

AUDIT_GROUPS = 1_000
FIT_GROUPS = 100
UNCERTAIN_GROUPS = 12
GROUP_CUTOFFS = 10_000_000
PERIODS = 500
CLASSES = 20
TABLE_COLUMNS = 10_000
SAMPLED_COLUMNS = 1_000
SEARCHED_COLUMNS = 500
DENSE_SOLVE = 5_000
REFERENCES = 64


def check_limit(size: int, limit: int, what: str, remedy: str) -> None:
    if size > limit:
        raise InputError(f"There are {size:,} {what}, and the limit is {limit:,}. {remedy}")
