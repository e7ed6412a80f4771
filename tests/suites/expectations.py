"""What the oracle expects of a figure, and the comparison of printed JSON with a tree of such expectations."""

import math
from dataclasses import dataclass

# Models score in single precision at worst, and figures are summed in double precision.
TOLERANCE = 2e-6


@dataclass(frozen=True)
class Between:
    """A number that the documents fix only to a range."""

    low: float
    high: float


@dataclass(frozen=True)
class OneOf:
    """A value for which the documents allow several readings."""

    choices: tuple


class Exactly(dict):
    """Expectations by name, where no other name may be printed."""


@dataclass(frozen=True)
class IfPrinted:
    """An expectation of a figure that may be left out."""

    expected: object


def differences(printed, expected, path=""):
    """Return a sentence for each figure that is not as expected."""
    if isinstance(expected, IfPrinted):
        if printed is None:
            return []
        return differences(printed, expected.expected, path)
    if not isinstance(expected, dict):
        if _agrees(printed, expected):
            return []
        return [f"{path} is {printed}, and the oracle has {expected}"]

    printed = printed or {}
    if isinstance(expected, Exactly) and set(printed) != set(expected):
        return [f"{path} has {sorted(printed)}, and the oracle has {sorted(expected)}"]
    found = []
    for name, each in expected.items():
        found += differences(printed.get(name), each, f"{path}/{name}")
    return found


def _agrees(printed, expected):
    if isinstance(expected, OneOf):
        return any(_agrees(printed, choice) for choice in expected.choices)
    if isinstance(expected, Between):
        return printed is not None and expected.low - TOLERANCE <= printed <= expected.high + TOLERANCE
    if expected is None or isinstance(expected, str | bool):
        return printed == expected
    # JSON has None for what is undefined or unbounded.
    if not math.isfinite(expected):
        return printed is None
    return printed is not None and math.isclose(printed, expected, rel_tol=1e-9, abs_tol=TOLERANCE)


def estimates_outside_intervals(printed, path=""):
    """Return a sentence for each interval, anywhere in the JSON, that does not hold its own estimate."""
    if isinstance(printed, list):
        printed = dict(enumerate(printed))
    if not isinstance(printed, dict):
        return []
    found = []
    for name, value in printed.items():
        found += estimates_outside_intervals(value, f"{path}/{name}")
        low, high = printed.get(f"{name}_low"), printed.get(f"{name}_high")
        if name in ("value", "ratio") and "low" in printed:
            low, high = printed["low"], printed["high"]
        if value is None:
            continue
        is_under = low is not None and value < low - TOLERANCE
        is_over = high is not None and value > high + TOLERANCE
        if is_under or is_over:
            found.append(f"{path}/{name} is {value}, outside its interval from {low} to {high}")
    return found
