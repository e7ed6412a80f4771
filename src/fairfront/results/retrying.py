"""What `ToleranceNotMet.retry` does: the selection that failed, made again on new rows."""

from dataclasses import asdict, replace
from typing import Any, Protocol, Self, TypeVar

from fairfront.auditing.limit import Tolerance
from fairfront.auditing.measurement import Measurement
from fairfront.data.given import RowsLike
from fairfront.errors import InputError
from fairfront.front.selection import is_common


class Selects(Protocol):
    """A front, or those of several heads."""

    def with_holdout(self, rows: RowsLike) -> Self: ...
    def select(self) -> object: ...


SelectsT = TypeVar("SelectsT", bound=Selects)


def retry(
    front: SelectsT, audit: Measurement, asked: Tolerance, rows: RowsLike, tolerance: float | None, **options: Any
) -> SelectsT:
    """`audit` is that of any point, and says what the constraints are."""
    if tolerance is not None:
        limits = audit.limits(asked)
        if not is_common(limits, audit):
            raise InputError(
                "The constraints have unlike tolerances, so one number cannot loosen them. Call "
                "front.with_holdout(rows).select(...) instead: at_least= or at_most= changes only the floors or the "
                "ceilings, and max_gap= or min_ratio= takes the place of every gap and ratio. For any other change, "
                "search again with the looser policy and a new holdout."
            )
        asked = replace(asked, **{limits[0].measure.option: tolerance})
    later = front.with_holdout(rows, **options)
    later.select(**asdict(asked))
    return later
