"""The element-wise instructions, as formulas on vectors. They are accurate to a few ulps and keep NaN."""

from math import comb, log, perm

from .simd import Value

# ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4


def _exponential(a: Value) -> tuple[Value, Value, Value]:
    """(s, e, o) with exp a = s (e + o) / (e − o), where s = 2ᵏ and the rest is a Padé approximant.

    The activations divide anyway, so a quotient comes free and halves the degree.
    """
    mantissa, bias, limit, degree = (52, 1023, 700.0, 6) if a.double else (23, 127, 80.0, 3)
    a = clip(a, -limit, limit)
    # Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    rounder = 1.5 * 2**mantissa + bias
    rounded = a.times_plus(1 / log(2), rounder)
    exponent = rounded - rounder
    rest = exponent.times_plus(-_LN2_LOW, exponent.times_plus(-_LN2_HIGH, a))
    terms = [comb(degree, power) / perm(2 * degree, power) for power in range(degree + 1)]
    even, odd = (_polynomial(terms[first::2], rest * rest) for first in (0, 1))
    return rounded.shifted(mantissa), even, odd * rest


def _polynomial(coefficients: list[float], a: Value) -> Value:
    total = a.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(a, coefficient)
    return total


def multiply_add(left: Value, right: Value, base: Value) -> Value:
    return left.times_plus(right, base)


def blend(gate: Value, kept: Value, fresh: Value) -> Value:
    """Exact where the gate is 0 or 1."""
    return gate.times_plus(kept, (-gate).times_plus(fresh, fresh))


def sigmoid(a: Value) -> Value:
    scale, even, odd = _exponential(-a)
    return (even - odd) / scale.times_plus(even + odd, even - odd)


def tanh(a: Value) -> Value:
    scale, even, odd = _exponential(a + a)
    less, more = scale - 1.0, scale + 1.0
    return less.times_plus(even, more * odd) / more.times_plus(even, less * odd)


def clip(a: Value, low: Value | float, high: Value | float) -> Value:
    raised = a.replaced(a < low, low)
    return raised.replaced(raised > high, high)


def softsign(a: Value) -> Value:
    return a / (abs(a) + 1.0)


def elu(a: Value) -> Value:
    scale, even, odd = _exponential(a)
    return a.replaced(a < 0.0, (scale - 1.0).times_plus(even, (scale + 1.0) * odd) / (even - odd))


# Each slope is written in terms of the function's value. At a kink it is zero.


def sigmoid_slope(value: Value) -> Value:
    return value * (1.0 - value)


def tanh_slope(value: Value) -> Value:
    return (-value).times_plus(value, 1.0)


def clip_slope(value: Value, low: Value, high: Value) -> Value:
    zero = value.like(0.0)
    return zero.replaced(value < high, zero.replaced(value > low, 1.0))


def softsign_slope(value: Value) -> Value:
    gap = 1.0 - abs(value)
    return gap * gap


def elu_slope(value: Value) -> Value:
    return (value + 1.0).replaced(value > 0.0, 1.0)
