"""Parabolas that enclose the element-wise functions on an interval, with proved errors.

Each of `CURVES` takes a centre and a positive reach, and returns (p0, p1, p2, error) with

    |function(centre + δ) − (p0 + p1·δ + p2·δ²)| ≤ error     for all |δ| ≤ reach.

A smooth function is interpolated at δ = 0 and ±0.866·reach, nearly Chebyshev's nodes. The error is then
f‴(ξ)·δ(δ² − 0.866²reach²)/6, at most 0.0417·reach³·sup|f‴|. Where a constant does better, it is used.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import factorial, inf
from typing import TypeAlias

from .lanes import Lanes, Value, larger, select, smaller

Parabola: TypeAlias = tuple[Value, ...]

_NODE, _NODE_ERROR = 0.866, 0.0417
"""The error's factor is below 0.04168, so it has room for the rounding of a bound on f‴."""
_LIMIT = 40.0
_SLACK = 1e-9
"""Covers the errors of `exp` and `_log`, which interpolation amplifies by less than 2."""


def exp(argument: Lanes) -> Lanes:
    """e to the argument held to ±40, with a relative error below 5e-11.

    For |y| ≤ 40/64, the Taylor polynomial of degree 12 misses e^y by a share of e^|y|·|y|¹³/13! < 6.7e-13,
    and Horner's rule on its even and odd parts adds less than 2e-14. Six squarings multiply that share by 64.
    """
    reduced = smaller(larger(argument, -_LIMIT), _LIMIT) * (1 / 64)
    square, parts = reduced * reduced, [0, 0]
    for power in range(12, -1, -1):
        parts[power % 2] = parts[power % 2] * square + 1 / factorial(power)
    value = parts[0] + reduced * parts[1]
    for _ in range(6):
        value = value * value
    return value


def _log(argument: Lanes) -> Lanes:
    """The logarithm of a number from 1 to 1e19, with an error below 1e-11.

    Seven square roots leave y < 1.41. Then z = (y − 1)/(y + 1) < 0.17, and the series of log y = 2·artanh z
    up to z¹⁵ misses less than 1.1e-14. Rounding adds less than 1e-15, and both are multiplied by 128.
    """
    for _ in range(7):
        argument = argument.sqrt()
    ratio, series = (argument - 1.0) / (argument + 1.0), 0
    for power in range(15, 0, -2):
        series = series * (ratio * ratio) + 1 / power
    return 256.0 * ratio * series


def _sampled(function: Callable[[Lanes], Lanes], centre: Lanes, reach: Lanes) -> list[Lanes]:
    """The function at the lower end, at the three nodes and at the upper end."""
    return [function(centre + share * reach) for share in (-1.0, -_NODE, 0, _NODE, 1.0)]


def _interpolated(
    nodes: Sequence[Lanes], reach: Lanes, third: Lanes, least: Lanes, most: Lanes, slack: Value = _SLACK
) -> Parabola:
    """From the values at the nodes, a bound on the third derivative, and the function's range."""
    (left, middle, right), per_step = nodes, 1.0 / (_NODE * reach)
    error = _NODE_ERROR * third * reach * reach * reach
    curved = error < 0.5 * (most - least)
    return (
        select(curved, middle, 0.5 * (most + least)),
        select(curved, 0.5 * (right - left) * per_step, 0.0),
        select(curved, (0.5 * (right + left) - middle) * per_step * per_step, 0.0),
        select(curved, error, 0.5 * (most - least)) + slack,
    )


def _tanh(centre: Lanes, reach: Lanes, *, slope: bool = False) -> Parabola:
    """With t = tanh and s = 1 − t², the derivatives are s, −2ts, 2s(2 − 3s) and 8ts(3s − 1) ≤ 4.09."""
    least, *nodes, most = _sampled(lambda a: 1.0 - 2.0 / (exp(2.0 * a) + 1.0), centre, reach)
    near, far = larger(larger(least, -most), 0.0), larger(-least, most)
    steepest, flattest = 1.0 - near * near, 1.0 - far * far
    if not slope:
        third = 2.0 * steepest * larger(abs(3.0 * steepest - 2.0), abs(3.0 * flattest - 2.0))
        return _interpolated(nodes, reach, third + 10 * _SLACK, least, most)
    fourth = 8.0 * far * steepest * larger(abs(3.0 * steepest - 1.0), abs(3.0 * flattest - 1.0))
    fourth = smaller(fourth, 4.09) + 10 * _SLACK
    return _interpolated([1.0 - t * t for t in nodes], reach, fourth, flattest, steepest)


def _sigmoid(centre: Lanes, reach: Lanes, *, slope: bool = False) -> Parabola:
    """σ(a) = ½ + ½·tanh(a/2)"""
    value, rise, bend, error = _tanh(0.5 * centre, 0.5 * reach, slope=slope)
    offset, scale = (0, 0.25) if slope else (0.5, 0.5)
    return offset + scale * value, 0.5 * scale * rise, 0.25 * scale * bend, scale * error


def _exp(centre: Lanes, reach: Lanes) -> Parabola:
    least, *nodes, most = _sampled(exp, centre, reach)
    slack = select(centre + reach < _LIMIT, _SLACK * (1.0 + most), inf)
    return _interpolated(nodes, reach, most + slack, least, most, slack)


def _below_exp(centre: Lanes, reach: Lanes) -> Parabola:
    """Encloses not exp, but some function that is nowhere above it.

    On a wide interval that is the tangent near the lower end, where a claim is most likely to fail.
    """
    shift = 0.9 * reach
    slope = select(centre - shift > -_LIMIT, (1.0 - _SLACK) * exp(centre - shift), 0.0)
    tangent = slope * (1.0 + shift), slope, 0.0, 0.0
    return tuple(select(reach > 0.15, *pair) for pair in zip(tangent, _exp(centre, reach), strict=True))


def _reciprocal(centre: Lanes, reach: Lanes) -> Parabola:
    """1/a, valid where a ≥ 1."""
    most, *nodes, least = _sampled(lambda a: 1.0 / a, centre, reach)
    third = select(centre - reach > 0.5, 6.0 * (most * most) * (most * most), inf)
    return _interpolated(nodes, reach, third, least, select(centre - reach > 1.0, most, 1.0))


def _asinh(centre: Lanes, reach: Lanes) -> Parabola:
    def asinh(a: Lanes) -> Lanes:
        size = _log(abs(a) + (1.0 + a * a).sqrt())
        return select(a < 0.0, -size, size)

    least, *nodes, most = _sampled(asinh, centre, reach)
    return _logarithmic(nodes, centre, reach, least, most)


def _log_hypot(centre: Lanes, reach: Lanes) -> Parabola:
    """log √(1 + a²)"""

    def log_hypot(a: Lanes) -> Lanes:
        return 0.5 * _log(1.0 + a * a)

    left, *nodes, right = _sampled(log_hypot, centre, reach)
    least = select(abs(centre) > reach, smaller(left, right), 0.0)
    return _logarithmic(nodes, centre, reach, least, larger(left, right))


def _logarithmic(nodes: Sequence[Lanes], centre: Lanes, reach: Lanes, least: Lanes, most: Lanes) -> Parabola:
    """The third derivatives of asinh a and of log √(1 + a²) are both at most 2/(1 + a²)^(3/2) in size."""
    near = larger(abs(centre) - reach, 0.0)
    square = 1.0 + near * near
    third, slack = 2.0 / (square * square.sqrt()), select(abs(centre) + reach < 1e6, _SLACK, inf)
    return _interpolated(nodes, reach, third, least, most, slack)


def _relu(centre: Lanes, reach: Lanes) -> Parabola:
    """The chord, lowered by half of its largest distance from the function."""
    slope = smaller(larger(0.5 + 0.5 * centre / reach, 0.0), 1.0)
    error = 0.5 * slope * larger(reach - centre, 0.0)
    return slope * centre + error, slope, 0.0, error + _SLACK * (abs(centre) + reach)


def _relu_slope(centre: Lanes, reach: Lanes) -> Parabola:
    """Any number of [0, 1] at the kink."""
    least, most = select(centre - reach > 0.0, 1.0, 0.0), select(centre + reach < 0.0, 0.0, 1.0)
    return 0.5 * (most + least), 0.0, 0.0, 0.5 * (most - least)


TANH, TANH_SLOPE, SIGMOID, SIGMOID_SLOPE, EXP, RECIPROCAL, RELU, RELU_SLOPE, ASINH, LOG_HYPOT, BELOW_EXP = (
    range(11)
)
CURVES: tuple[Callable[[Lanes, Lanes], Parabola], ...] = (
    _tanh,
    partial(_tanh, slope=True),
    _sigmoid,
    partial(_sigmoid, slope=True),
    _exp,
    _reciprocal,
    _relu,
    _relu_slope,
    _asinh,
    _log_hypot,
    _below_exp,
)
