"""How numbers and lists are written."""

from collections.abc import Callable, Sequence
from math import isfinite, isnan
from typing import TypeAlias

Style: TypeAlias = Callable[[float], str]
"""Writes one number."""

UNDEFINED = "undefined"
_MOST_DECIMALS = 7
"""A figure that needs more to differ from its tolerance is as good as equal to it."""


def _formatted(value: float, pattern: str) -> str:
    return format(value, pattern) if isfinite(value) else UNDEFINED


def percent(value: float) -> str:
    return _formatted(value, ".1%")


def whole_percent(value: float) -> str:
    return _formatted(value, ".0%")


def fine_percent(value: float) -> str:
    """Write four digits, from which a ratio can be recomputed to three."""
    return f"{100 * value:#.4g}%" if isfinite(value) else UNDEFINED


def decimal(value: float) -> str:
    return _formatted(value, ".3f")


def count(value: float) -> str:
    return _formatted(value, ",.0f")


def number(value: float) -> str:
    """Write a number of any scale, with at least four significant digits."""
    if value == 0 or abs(value) >= 999.95:
        return count(value)
    return _formatted(value, "#.4g")


def p_value(value: float) -> str:
    return "under 0.001" if value < 0.001 else decimal(value)


def share_of(part: int, whole: int) -> str:
    """Write a share of some rows. Only all of them are 100%, and only none are 0%."""
    if part == whole:
        return "100%"
    if part == 0:
        return "0%"
    if part / whole < 0.001:
        return "under 0.1%"
    return percent(min(part / whole, 0.999))


def beside(tolerance: float | None, style: Style) -> Style:
    """Return `style`, with digits enough to tell on which side of the tolerance a figure lies."""

    def written(value: float) -> str:
        text = style(value)
        if tolerance is None or not isfinite(value) or value == tolerance:
            return text
        for decimals in range(4, _MOST_DECIMALS + 1):
            if (float(text.replace(",", "")) - tolerance) * (value - tolerance) <= 0:
                text = f"{value:.{decimals}f}"
        return text

    return written


def interval(style: Style, low: float, high: float) -> str:
    """Write an interval, either end of which may be unbounded. One that is undefined is blank."""
    if isnan(low) or isnan(high):
        return ""
    if isfinite(low) and isfinite(high):
        return f"{style(low)} to {style(high)}"
    if isfinite(low):
        return f"{style(low)} or more"
    if isfinite(high):
        return f"{style(high)} or less"
    return "unbounded"


def with_interval(style: Style, value: float, low: float, high: float) -> str:
    if isnan(value):
        return UNDEFINED
    return f"{style(value)} ({interval(style, low, high)})"


def level(confidence: float, is_approximate: bool = False) -> str:
    """Write a confidence level."""
    exact = f"{100 * confidence:g}%"
    return f"approximately {exact}" if is_approximate else exact


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def series(words: Sequence[str]) -> str:
    """Join words as "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def plural(noun: str, how_many: int) -> str:
    return noun if how_many == 1 else f"{noun}s"
