"""The errors that a user handles, and the checks that word the commonest ones."""

import difflib
from collections.abc import Callable, Collection, Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The input cannot give a right answer. The message names the cause.

    Example:
        >>> ff.audit([0, 1], [0, 1], sensitive_features=["a", "a"])
        Traceback (most recent call last):
        fairfront.errors.InputError: The rows have one group only, 'a', and a gap needs at least two.
    """


class ToleranceNotMet(Exception):
    """No model on the front can be shown to meet the tolerance.

    Attributes:
        least_tolerance: The next looser tolerance that these rows can show, in steps of 2%.
        group: The group that limits it.
        rows_needed: About how many more holdout rows it would take, or None if no number would with these figures.
        front: The front that was searched.

    Example:
        >>> try:
        ...     front.select(max_gap=0.001)
        ... except ff.ToleranceNotMet as failure:
        ...     later = failure.retry(later_rows, tolerance=0.15)
        >>> later.verdict
        'met'
    """

    def __init__(
        self,
        message: str,
        least_tolerance: float | None = None,
        group: Any = None,
        rows_needed: int | None = None,
        front: Any = None,
        retrying: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.least_tolerance = least_tolerance
        self.group = group
        self.rows_needed = rows_needed
        self.front = front
        self._retrying = retrying

    def retry(self, rows: Any, tolerance: float | None = None, **options: Any) -> Any:
        """Test the same models on new rows, which gives a fresh guarantee. A second test on the old rows has none.

        Args:
            rows: `(X, y, sensitive_features)` or `Rows`, which no model was fitted, chosen or tested on.
            tolerance: A looser tolerance, in the measure that failed: a gap after a gap, and a ratio after a ratio.
                By default, the same one. Leave room beyond `least_tolerance`, which the old rows only just showed.
            options: The other arguments of `Front.with_holdout`.

        Returns:
            The front on the new rows. Its `selected()` is the point that passed.

        Raises:
            ToleranceNotMet: The new rows do not show it either.
        """
        if self._retrying is None:
            raise InputError("Only a failure of select can be retried.")
        return self._retrying(rows, tolerance, **options)


class DecisionsDiffer(Exception):
    """What is served is not the point that was certified. `Point.verify` raises it.

    Attributes:
        rows: The positions of the rows whose decisions differ.

    Example:
        >>> try:
        ...     front[-1].verify(front[0].predict, X)
        ... except ff.DecisionsDiffer as failure:
        ...     len(failure.rows) > 0
        True
    """

    def __init__(self, message: str, rows: Collection[int] = ()) -> None:
        super().__init__(message)
        self.rows = rows


def listing(values: Iterable[Any], most: int = 8) -> str:
    shown = [repr(value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def suggestion(wanted: Any, choices: Collection[Any]) -> str:
    by_spelling = {str(choice).casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(wanted).casefold(), by_spelling, n=1)
    return f"Did you mean {by_spelling[close[0]]!r}?" if close else f"The choices are {listing(choices, 20)}."


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise InputError(f"Unknown {name} {value!r}. {suggestion(value, choices)}")


def check_between(name: str, value: Any, low: float, high: float, *, closed: bool = False) -> None:
    if not isinstance(value, Real) or not (low <= float(value) <= high if closed else low < float(value) < high):
        bounds = f"{'at least' if closed else 'above'} {low:g}"
        if high != float("inf"):
            bounds += f" and {'at most' if closed else 'below'} {high:g}"
        raise InputError(f"{name} must be a number {bounds}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
