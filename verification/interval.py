"""Interval arithmetic on NumPy arrays, rounded outward.

It assumes only IEEE 754 doubles rounded to nearest, and matrix products that sum their terms in some order.
Ends may be infinite; the numbers enclosed are always real. An undefined end becomes an infinite one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..models.box import Array, Box

EPSILON = 2.0**-52
TINY = 2.0**-500
"""Covers underflow, and is large enough that its square is not a slow subnormal number."""

quietly = np.errstate(all="ignore")


@quietly
def down(value: Any) -> Array:
    """A float below every real that rounds to `value`, since |value|·2⁻⁵² is at least one ulp."""
    return np.fmax(value - (np.abs(value) * EPSILON + TINY), -np.inf)


@quietly
def up(value: Any) -> Array:
    return np.fmin(value + (np.abs(value) * EPSILON + TINY), np.inf)


class Interval:
    """An array of intervals [low, high]. Operators broadcast like NumPy's and accept plain numbers."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low: Array = np.asarray(low, dtype=np.float64)
        self.high: Array = np.asarray(high, dtype=np.float64)

    @staticmethod
    def of(value: Operand) -> Interval:
        if isinstance(value, Interval):
            return value
        if isinstance(value, Box):
            return Interval(value.low, value.high)
        point = np.asarray(value, dtype=np.float64)
        return Interval(point, point)

    @staticmethod
    def concatenate(parts: Sequence[Operand], axis: int = -1) -> Interval:
        intervals = [Interval.of(part) for part in parts]
        return Interval(
            np.concatenate([part.low for part in intervals], axis),
            np.concatenate([part.high for part in intervals], axis),
        )

    def __repr__(self) -> str:
        return f"Interval({self.low!r}, {self.high!r})"

    def __getitem__(self, index: Any) -> Interval:
        return Interval(self.low[index], self.high[index])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def T(self) -> Interval:
        """The last two axes swapped."""
        return Interval(self.low.mT, self.high.mT)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    @property
    def magnitude(self) -> Array:
        """The largest absolute value."""
        return np.maximum(np.abs(self.low), np.abs(self.high))

    @property
    def mignitude(self) -> Array:
        """The smallest absolute value."""
        return np.maximum(np.maximum(self.low, -self.high), 0.0)

    @quietly
    def centre_and_radius(self) -> tuple[Array, Array]:
        """Floats with the interval inside centre ± radius. An unbounded one is 0 ± inf."""
        centre = self.low / 2 + self.high / 2
        centre = np.where(np.isfinite(centre), centre, 0.0)
        return centre, up(np.maximum(self.high - centre, centre - self.low))

    def box(self) -> Box:
        return Box(self.low, self.high)

    def contains(self, other: Operand) -> bool:
        other = Interval.of(other)
        return bool(np.all(self.low <= other.low) and np.all(other.high <= self.high))

    def hull(self, other: Operand) -> Interval:
        other = Interval.of(other)
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def meet(self, other: Operand) -> Interval:
        """The intersection of two enclosures of the same numbers."""
        other = Interval.of(other)
        return Interval(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def clip(self, low: float, high: float) -> Interval:
        return Interval(
            np.minimum(np.maximum(self.low, low), high), np.minimum(np.maximum(self.high, low), high)
        )

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    @quietly
    def __add__(self, other: Operand) -> Interval:
        other = Interval.of(other)
        return Interval(down(self.low + other.low), up(self.high + other.high))

    def __sub__(self, other: Operand) -> Interval:
        return self + -Interval.of(other)

    def __rsub__(self, other: Operand) -> Interval:
        return -self + other

    @quietly
    def __mul__(self, other: Operand) -> Interval:
        other = Interval.of(other)
        a, b, c, d = (
            self.low * other.low,
            self.low * other.high,
            self.high * other.low,
            self.high * other.high,
        )
        # fmin and fmax skip the NaN of 0·inf, whose true value 0 lies between the other products.
        return Interval(
            down(np.fmin(np.fmin(a, b), np.fmin(c, d))), up(np.fmax(np.fmax(a, b), np.fmax(c, d)))
        )

    __radd__ = __add__
    __rmul__ = __mul__

    @quietly
    def __truediv__(self, other: Operand) -> Interval:
        other = Interval.of(other)
        safe = other.mignitude > 0
        inverse = Interval(
            np.where(safe, down(1 / other.high), -np.inf), np.where(safe, up(1 / other.low), np.inf)
        )
        return self * inverse

    def __rtruediv__(self, other: Operand) -> Interval:
        return Interval.of(other) / self

    def __matmul__(self, other: Operand) -> Interval:
        return _matrix_product(self, Interval.of(other))

    def __rmatmul__(self, other: Operand) -> Interval:
        return _matrix_product(Interval.of(other), self)

    def sqrt(self) -> Interval:
        """The roots of the non-negative part."""
        positive = self.clip(0.0, np.inf)
        return Interval(np.maximum(down(np.sqrt(positive.low)), 0.0), up(np.sqrt(positive.high)))

    def sum(self) -> Interval:
        """The sum along the last axis."""
        return self @ np.ones(self.shape[-1])


Operand: TypeAlias = Interval | Box | Array | float


@quietly
def _matrix_product(left: Interval, right: Interval) -> Interval:
    if not (left.bounded and right.bounded):
        return _unbounded_product(left, right)
    # A sum of n products is off by at most γ_n Σ|a||b|, with γ_n < `rounding` (Higham's bound).
    rounding = (left.shape[-1] + 4) * EPSILON
    (a, a_radius), (b, b_radius) = (
        (side.low, None) if side.low is side.high else side.centre_and_radius() for side in (left, right)
    )
    b_size = np.abs(b)
    radius = np.abs(a) @ (up(rounding * b_size) + (0.0 if b_radius is None else b_radius))
    if a_radius is not None:
        radius = radius + a_radius @ (b_size + (0.0 if b_radius is None else b_radius))
    # The radius is a sum of non-negative terms, so its own rounding error is relative.
    radius = up(radius * (1 + rounding))
    centre = a @ b
    return Interval(down(centre - radius), up(centre + radius))


def _unbounded_product(left: Interval, right: Interval) -> Interval:
    """Cut each open side back to a finite point, and open each end of the result that a cut side can move."""
    rest = _matrix_product(_cut_back(left), _cut_back(right))
    falls = rises = np.zeros(rest.shape, dtype=bool)
    for a_sign, a in ((1, left.high), (-1, -left.low)):
        for b_sign, b in ((1, right.high), (-1, -right.low)):
            # A NaN end counts as open.
            a_open, b_open, a_reaches, b_reaches = ~(a < np.inf), ~(b < np.inf), ~(a <= 0), ~(b <= 0)
            moved = (1.0 * a_open) @ b_reaches + (1.0 * a_reaches) @ b_open > 0
            falls, rises = (falls, rises | moved) if a_sign == b_sign else (falls | moved, rises)
    return Interval(np.where(falls, -np.inf, rest.low), np.where(rises, np.inf, rest.high))


def _cut_back(interval: Interval) -> Interval:
    """Open sides end at zero or at the other end, so that beyond the cut a number keeps its sign."""
    low_open, high_open = ~np.isfinite(interval.low), ~np.isfinite(interval.high)
    low, high = np.where(low_open, 0.0, interval.low), np.where(high_open, 0.0, interval.high)
    return Interval(
        np.where(low_open, np.minimum(high, 0.0), low), np.where(high_open, np.maximum(low, 0.0), high)
    )
