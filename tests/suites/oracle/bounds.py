"""Newcombe's one-sided bounds on the difference and the ratio of two independent shares."""

import math


def difference_low(first, second, error_rate, factor=1.0):
    """Return the lower bound of `first - factor * second`. The two shares' margins add in squares."""
    first_margin = first.value - first.low(error_rate)
    second_margin = second.high(error_rate) - second.value
    return first.value - factor * second.value - math.hypot(first_margin, factor * second_margin)


def difference_high(first, second, error_rate):
    return -difference_low(second, first, error_rate)


def ratio_low(first, second, error_rate):
    """Return the factor at which `difference_low` is zero. It is the root of a quadratic."""
    first_low = first.low(error_rate)
    second_high = second.high(error_rate)
    constant = first_low * (2 * first.value - first_low)
    if constant <= 0:
        return 0.0
    linear = first.value * second.value
    quadratic = second_high * (2 * second.value - second_high)
    return constant / (linear + math.sqrt(max(linear**2 - quadratic * constant, 0)))


def ratio_high(first, second, error_rate):
    inverse = ratio_low(second, first, error_rate)
    if inverse < 1 / 1_000:  # a higher end is given as unbounded
        return math.inf
    return 1 / inverse
