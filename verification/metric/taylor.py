"""Second-order Taylor models: a quadratic in the cell's coordinates ε ∈ [−1, 1]ᵈ, plus a remainder.

An operation starts from a form of zeros, adds its terms, and ends in `finished`. With the centres a′ and b′,

    a·b = b′a + a′b − a′b′ + (a − a′)(b − b′),     f(a) = p0 + p1·(a − a′) + p2·(a − a′)² ± error.

Rounding: while an operation runs, `size` gathers a bound on the terms that it sums. Each number takes fewer
than 2¹⁴ roundings of a share 2⁻⁵³, so all errors together stay below ROUNDING·size, which joins the
remainder. A size that is NaN or above HUGE makes the remainder infinite, and an infinite or NaN remainder
reaches every result that is built on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from .curves import CURVES
from .lanes import Lanes, Memory, Value, choose, larger, select, smaller

ROUNDING = 2.0**-35
HUGE, TINY = 1e100, 1e-100
"""No weight exceeds HUGE, so TINY covers every underflow."""
MOST_TERMS = 1024


def register_length(axes: int, degree: int = 2) -> int:
    """How many leading numbers of a `Form` of that degree can differ from zero."""
    return (3, 4 + axes, 6 + axes * (axes + 5) // 2)[degree]


class Form(NamedTuple):
    """Every function within `remainder` of constant + ℓ(ε) + q(ε)."""

    constant: Value
    remainder: Value
    size: Value
    """At least the remainder plus the sizes of all coefficients."""
    linear: Value
    """|ℓ| ≤ linear"""
    slopes: Value
    """ℓ = Σ slopes_j·ε_j"""
    middle: Value
    quadratic: Value
    """|q − middle| ≤ quadratic"""
    squares: Value
    mixed: Value
    """q = Σ squares_j·ε_j² + Σ mixed_jk·ε_j·ε_k, over k < j and row by row."""
    blame: Value
    """Shares the remainder out among the axes. It only guides the splitting."""

    @staticmethod
    def of(numbers: Sequence[Value], axes: int) -> Form:
        """The inverse of `flat`. Missing numbers are zero."""
        padded = np.array([*numbers, *[0] * (register_length(axes) - len(numbers))], dtype=object)
        head, slopes, ranges, squares, mixed, blame = np.split(
            padded, [4, 4 + axes, 6 + axes, 6 + 2 * axes, -axes]
        )
        return Form._make([*head, slopes, *ranges, squares, mixed, blame])

    @staticmethod
    def load(register: Memory, axes: int, degree: int = 2) -> Form:
        return Form.of([register[index] for index in range(register_length(axes, degree))], axes)

    def flat(self, degree: int = 2) -> list[Value]:
        numbers = [
            number for field in self for number in (field if isinstance(field, np.ndarray) else [field])
        ]
        return numbers[: register_length(len(self.slopes), degree)]

    def store(self, register: Memory, degree: int = 2) -> None:
        for index, number in enumerate(self.flat(degree)):
            register[index] = number

    @property
    def centre(self) -> Lanes:
        return self.constant + self.middle


def add_scaled(total: Form, weight: Lanes, form: Form, factor: Form) -> Form:
    """total + weight·form·factor, for a factor that has only a constant and a remainder."""
    total, scale = _add_multiple(total, weight * factor.constant, form), abs(weight) * form.size
    return total._replace(
        remainder=total.remainder + scale * factor.remainder, size=total.size + scale * factor.size
    )


def add_product(total: Form, weight: Lanes, left: Form, right: Form) -> Form:
    """total + weight·left·right"""
    by_left, by_right = weight * right.centre, weight * left.centre
    total = _add_multiple(_add_multiple(total, by_left, left), by_right, right)
    return _add_deviations(total, weight, left, right)._replace(
        constant=total.constant - by_left * left.centre,
        size=total.size + 4.0 * abs(weight) * left.size * right.size,
    )


def applied(curve: Lanes, argument: Form) -> Form:
    """The function `CURVES[curve]` of the argument, ready for `finished`."""
    centre = argument.centre
    # The margin covers the rounding of centre ± reach, and keeps the nodes apart.
    reach = argument.linear + argument.quadratic + argument.remainder + ROUNDING * (1.0 + argument.size)
    value, slope, bend, error = choose(curve, [partial(parabola, centre, reach) for parabola in CURVES])
    total = _add_multiple(Form.of([], len(argument.slopes)), slope, argument)
    total = _add_deviations(total, bend, argument, argument)
    # The size also covers the nodes, which are off by a rounding of the argument.
    parts = 1.0 + abs(value) + abs(slope) + abs(bend) * reach * (1.0 + reach) + error
    return total._replace(
        constant=total.constant - slope * centre + value,
        remainder=total.remainder + error,
        size=(1.0 + argument.size) * parts,
        blame=total.blame + smaller(error, 1e6) / reach * (abs(argument.slopes) + argument.blame),
    )


def finished(total: Form, degree: int) -> Form:
    """Bound the parts, and account for the rounding of the operation that computed them."""
    rounding = select(total.size < HUGE, ROUNDING * total.size + TINY, inf)
    linear, squares, mixed = (abs(part).sum() for part in (total.slopes, total.squares, total.mixed))
    remainder = total.remainder + rounding
    total = total._replace(
        remainder=remainder, linear=linear, size=abs(total.constant) + linear + squares + mixed + remainder
    )
    if degree < 2:
        return total
    # The coefficients give a second range for q, which is the tighter one where terms cancel.
    middle, radius = 0.5 * total.squares.sum(), 0.5 * squares + mixed
    low = larger(total.middle - total.quadratic, middle - radius)
    high = smaller(total.middle + total.quadratic, middle + radius)
    return total._replace(middle=0.5 * (high + low), quadratic=0.5 * abs(high - low) + rounding)


def _add_multiple(total: Form, factor: Lanes, form: Form) -> Form:
    signed = dict.fromkeys(("constant", "slopes", "middle", "squares", "mixed"), factor)
    unsigned = dict.fromkeys(("remainder", "quadratic", "blame"), abs(factor))
    return total._replace(
        **{
            name: getattr(total, name) + scale * getattr(form, name)
            for name, scale in (signed | unsigned).items()
        }
    )


def _add_deviations(total: Form, weight: Lanes, left: Form, right: Form) -> Form:
    """total + weight·(a − a′)(b − b′). The product of the linear parts is kept, and the rest is bounded."""
    size = abs(weight)
    left_rest, right_rest = left.quadratic + left.remainder, right.quadratic + right.remainder
    left_cost, right_cost = size * left_rest, size * right_rest
    a, b = left.slopes, right.slopes
    weighted_a, (j, k) = weight * a, np.tril_indices(len(a), -1)
    # 4αβ·ℓ_a·ℓ_b = (α·ℓ_a + β·ℓ_b)² − (α·ℓ_a − β·ℓ_b)² bounds the product from both sides.
    alpha, beta = (form.linear + ROUNDING * form.size + 1e-30 for form in (right, left))
    scaled_a, inverse = alpha * a, 0.125 / (alpha * beta)
    together, apart = abs(scaled_a + beta * b).sum(), abs(scaled_a - beta * b).sum()
    above, below = together * inverse * together, apart * inverse * apart
    return total._replace(
        remainder=total.remainder + (left.linear + left_rest) * right_cost + right.linear * left_cost,
        middle=total.middle + weight * (above - below),
        quadratic=total.quadratic + size * (above + below),
        squares=total.squares + weighted_a * b,
        mixed=total.mixed + weighted_a[j] * b[k] + weighted_a[k] * b[j],
        blame=total.blame + abs(a) * right_cost + abs(b) * left_cost,
    )
