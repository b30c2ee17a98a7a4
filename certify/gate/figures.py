"""Numbers for people to read. A bound is rounded outwards, so that what is printed is still true."""

from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import floor, isfinite, log10

from ...models.box import Box


def _rounded(value: float, digits: int, direction: str) -> str:
    if not isfinite(value):
        return str(value).replace("inf", "∞")
    rounded = float(Context(prec=digits, rounding=direction).create_decimal(repr(float(value))))
    return f"{rounded:.{max(digits, 6)}g}"


def at_most(value: float, digits: int = 4) -> str:
    return _rounded(value, digits, ROUND_CEILING)


def at_least(value: float, digits: int = 4) -> str:
    return _rounded(value, digits, ROUND_FLOOR)


def rate_text(rate: float, bound: Callable[[float, int], str] = at_most) -> str:
    """A rate, with enough digits to show how far it is from 1."""
    gap = abs(1 - rate)
    return bound(rate, min(16, max(4, 1 - floor(log10(gap)))) if 0 < gap < 1 else 4)


def percent(value: float) -> str:
    """Rounded down, so that 99.99% is not shown as all."""
    return f"{floor(value * 10 + 1e-9) / 10:g}%"


def box_text(box: Box, limit: int = 6) -> str:
    """A box around the given one, with its first few intervals."""
    ends = [f"[{at_least(low)}, {at_most(high)}]" for low, high in box.pairs()[:limit]]
    return " × ".join(ends) + (" × …" if len(box) > limit else "")


def range_text(box: Box) -> str:
    """Limits that the user chose, as chosen. One interval stands for all if they are the same."""
    pairs = box.pairs()
    return " × ".join(
        f"[{low:.12g}, {high:.12g}]" for low, high in (pairs if len(set(pairs)) > 1 else pairs[:1])
    )
