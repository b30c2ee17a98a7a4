"""Parabolas that enclose the element-wise functions on an interval, with proved errors.

`parabola(kind, centre, reach)` returns (p0, p1, p2, error) with

    |function(centre + δ) − (p0 + p1·δ + p2·δ²)| ≤ error     for all |δ| ≤ reach.

A smooth function is interpolated at δ = 0 and ±0.866·reach, nearly Chebyshev's nodes. The error is then
f‴(ξ)·δ(δ² − 0.866²reach²)/6, at most 0.0417·reach³·sup|f‴|. Where a constant does better, it is used.
"""

from math import factorial, inf

from .lanes import Lanes, inner, larger, select, smaller, spread

TANH, TANH_SLOPE, SIGMOID, SIGMOID_SLOPE, EXP, RECIPROCAL, RELU, RELU_SLOPE = range(8)
"""RECIPROCAL is 1/a for a ≥ 1. RELU_SLOPE is any number of [0, 1] at the kink."""

_NODE, _NODE_ERROR = 0.866, 0.0417
_LIMIT = 40.0
_SLACK = 1e-9
"""Covers the error of `exp` (5e-11, relative), which interpolation amplifies by less than 2."""
_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))


@inner
def exp(argument: Lanes) -> Lanes:
    """e to the argument held to ±40, with a relative error below 5e-11.

    For |y| ≤ 40/64, twelve Taylor terms miss e^y by a share of e^|y|·|y|¹³/13! < 6.7e-13, and Horner's
    rule adds less than 2e-14. Six squarings multiply that share by 64.
    """
    reduced = smaller(larger(argument, -_LIMIT), _LIMIT) * (1 / 64)
    value = spread(0.0)
    for coefficient in _TAYLOR:
        value = value * reduced + coefficient
    for _ in range(6):
        value *= value
    return value


@inner
def _base(kind: int, argument: Lanes) -> Lanes:
    """The increasing or decreasing function behind `kind`."""
    if kind == RECIPROCAL:
        return 1.0 / argument
    power = exp(argument if kind == EXP else 2.0 * argument)
    return power if kind == EXP else 1.0 - 2.0 / (power + 1.0)


@inner
def parabola(kind: int, centre: Lanes, reach: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    if kind == SIGMOID or kind == SIGMOID_SLOPE:
        # σ(a) = ½ + ½·tanh(a/2)
        value, slope, bend, error = _parabola(kind - SIGMOID + TANH, 0.5 * centre, 0.5 * reach)
        offset, scale = (0.5, 0.5) if kind == SIGMOID else (0.0, 0.25)
        return offset + scale * value, 0.5 * scale * slope, 0.25 * scale * bend, scale * error
    return _parabola(kind, centre, reach)


@inner
def _parabola(kind: int, centre: Lanes, reach: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    low, high, zero = centre - reach, centre + reach, spread(0.0)
    if kind == RELU:
        # The chord, lowered by half of its largest distance from the function.
        slope = smaller(larger(high / (high - low), 0.0), 1.0)
        error = 0.5 * slope * larger(-low, 0.0)
        return slope * centre + error, slope, zero, error + _SLACK * (abs(centre) + reach)
    if kind == RELU_SLOPE:
        least, most = select(low > 0.0, 1.0, 0.0), select(high < 0.0, 0.0, 1.0)
        return 0.5 * (most + least), zero, zero, 0.5 * (most - least)

    step = _NODE * reach
    left, middle, right = _base(kind, centre - step), _base(kind, centre), _base(kind, centre + step)
    least, most = _base(kind, low), _base(kind, high)
    slack = spread(_SLACK)
    if kind == EXP:
        third = most
        slack = select(high < _LIMIT, _SLACK * (1.0 + most), inf)
    elif kind == RECIPROCAL:
        third = select(low > 0.5, 6.0 * (least * least) * (least * least), inf)
        least, most = most, select(low > 1.0, least, 1.0)
    else:
        # With t = tanh, the third derivative is 2(1 − t²)(3t² − 1) and the fourth 8t(1 − t²)(2 − 3t²).
        near, far = larger(larger(least, -most), 0.0), larger(-least, most)
        steepest, flattest = 1.0 - near * near, 1.0 - far * far
        if kind == TANH:
            third = 2.0 * steepest * larger(abs(3.0 * steepest - 2.0), abs(3.0 * flattest - 2.0))
        else:
            factor = larger(abs(3.0 * steepest - 1.0), abs(3.0 * flattest - 1.0))
            third = smaller(8.0 * far * steepest * factor, 4.09)
            left, middle, right = 1.0 - left * left, 1.0 - middle * middle, 1.0 - right * right
            least, most = flattest, steepest

    error = _NODE_ERROR * (third + 10.0 * slack) * reach * reach * reach
    curved = error < 0.5 * (most - least)
    return (
        select(curved, middle, 0.5 * (most + least)),
        select(curved, (right - left) / (2.0 * step), 0.0),
        select(curved, (0.5 * (right + left) - middle) / (step * step), 0.0),
        select(curved, error, 0.5 * (most - least)) + slack,
    )
