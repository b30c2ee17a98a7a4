"""The element-wise instructions, as formulas on vectors. They are accurate to a few ulps and keep NaN."""

from math import factorial, log

from .simd import Value

# ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4


def _reduced(a: Value) -> tuple[Value, Value]:
    """(s, e) with exp a = s (1 + e): s = 2ᵏ, and e = expm1(a − k ln 2) by its Taylor series."""
    mantissa, bias, limit, degree = (52, 1023, 700.0, 13) if a.double else (23, 127, 80.0, 6)
    a = clip(a, -limit, limit)
    # Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    rounder = 1.5 * 2**mantissa + bias
    rounded = a.times_plus(1 / log(2), rounder)
    exponent = rounded - rounder
    rest = exponent.times_plus(-_LN2_LOW, exponent.times_plus(-_LN2_HIGH, a))
    series = a.like(1 / factorial(degree))
    for power in range(degree - 1, 0, -1):
        series = series.times_plus(rest, 1 / factorial(power))
    return rounded.shifted(mantissa), series * rest


def _expm1(a: Value) -> Value:
    scale, excess = _reduced(a)
    return scale.times_plus(excess, scale - 1.0)


def multiply_add(left: Value, right: Value, base: Value) -> Value:
    return left.times_plus(right, base)


def blend(gate: Value, kept: Value, fresh: Value) -> Value:
    """Exact where the gate is 0 or 1."""
    return gate.times_plus(kept, (-gate).times_plus(fresh, fresh))


def sigmoid(a: Value) -> Value:
    scale, excess = _reduced(-a)
    return 1.0 / scale.times_plus(excess, scale + 1.0)


def tanh(a: Value) -> Value:
    grown = _expm1(a + a)
    return grown / (grown + 2.0)


def clip(a: Value, low: Value | float, high: Value | float) -> Value:
    raised = a.replaced(a < low, low)
    return raised.replaced(raised > high, high)


def softsign(a: Value) -> Value:
    return a / (abs(a) + 1.0)


def elu(a: Value) -> Value:
    return a.replaced(a < 0.0, _expm1(a))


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
