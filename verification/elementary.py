"""Enclosures of the activation functions and their slopes.

NumPy promises no error bound for exp or tanh, so these use only +, −, ×, ÷ and a Taylor polynomial.
Below, u = 2⁻⁵³ is the unit roundoff.
"""

from math import factorial

import numpy as np

from ..models.box import Array
from ..models.functions import Function
from .interval import Interval, quietly

_LN2 = 0.6931471805599453
_TAYLOR = [1 / factorial(power) for power in range(13, -1, -1)]
_CUTOFF = 340.0
_BELOW_CUTOFF = 1e-147  # above exp(-340)


def _decay(distance: Array) -> tuple[Array, Array]:
    """exp(−min(t, 340)) for t ≥ 0, and a relative error bound that leaves 128u for the caller's own rounding.

    exp(−t) = 2⁻ᵏ exp(r) with r = k ln 2 − t and |r| < 0.35. The computed r is off by at most (2t + 2)u. The
    remainder of the polynomial is below u. Horner's rule with rounded coefficients is off by at most
    27u·exp(|r|), which is 55u of exp(r). Together that is under (4t + 128)u.
    """
    distance = np.minimum(distance, _CUTOFF)
    halvings = np.rint(distance / _LN2)
    reduced = halvings * _LN2 - distance
    value = _TAYLOR[0]
    for coefficient in _TAYLOR[1:]:
        value = value * reduced + coefficient
    return np.ldexp(value, -halvings.astype(np.int32)), (distance + 64) * 2.0**-51


def _widened(value: Array, relative_error: Array) -> Interval:
    """From estimates at the two ends, stacked on the first axis, of a positive function."""
    error = value * relative_error + _BELOW_CUTOFF
    return Interval(np.maximum(value[0] - error[0], 0.0), value[1] + error[1])


@quietly
def exp_bounds(argument: Interval) -> Interval:
    """exp(min(argument, 0))."""
    return _widened(*_decay(-np.minimum(np.stack([argument.low, argument.high]), 0.0)))


def _sigmoid(argument: Interval) -> Interval:
    ends = np.stack([argument.low, argument.high])
    decay, error = _decay(np.abs(ends))
    # Neither quotient amplifies the relative error of the exponential.
    return _widened(np.where(ends >= 0, 1.0, decay) / (1 + decay), error)


def _sigmoid_slope(argument: Interval) -> Interval:
    # The slope e/(1 + e)² is even and falls with |a|; its relative sensitivity to e is at most 1.
    decay, error = _decay(np.stack([argument.magnitude, argument.mignitude]))
    return _widened(decay / ((1 + decay) * (1 + decay)), error).clip(0.0, 0.25)


def _doubled(argument: Interval) -> Interval:
    return Interval(2 * argument.low, 2 * argument.high)


@quietly
def enclose(function: Function, argument: Interval) -> Interval:
    """All values of the function on the interval. Every function is non-decreasing."""
    match function.kind:
        case "clip":
            value = argument
        case "sigmoid":
            value = _sigmoid(argument)
        case "tanh":
            value = _doubled(_sigmoid(_doubled(argument))) - 1.0
        case "softsign":
            low, high = (
                Interval.of(end) / (Interval.of(np.abs(end)) + 1.0) for end in (argument.low, argument.high)
            )
            value = Interval(low.low, high.high)
        case "elu":
            value = argument.clip(0.0, np.inf) + (exp_bounds(argument) - 1.0)
    return value.clip(function.low, function.high)


@quietly
def enclose_slope(function: Function, argument: Interval) -> Interval:
    """All slopes on the interval, with both one-sided slopes of any kink that it touches."""
    match function.kind:
        case "clip":
            above = (argument.low > function.low) | (function.low == -np.inf)
            below = (argument.high < function.high) | (function.high == np.inf)
            return Interval(above & below, (argument.high >= function.low) & (argument.low <= function.high))
        case "sigmoid":
            return _sigmoid_slope(argument)
        case "tanh":
            return _doubled(_doubled(_sigmoid_slope(_doubled(argument))))
        case "softsign":
            spread = Interval(argument.mignitude, argument.magnitude) + 1.0
            return (1.0 / (spread * spread)).clip(0.0, 1.0)
        case "elu":
            return exp_bounds(argument).clip(0.0, 1.0)
