"""Unrounded, differentiable intervals, on which the certifier's own walks over a graph can be recorded."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from ..models.box import Box
from ..models.functions import Function
from ..models.graph import Model
from ..models.weights import with_weights
from ..verification.arithmetic import Arithmetic
from ..verification.invariant import attracting_range
from .replay import Op
from .tracing import CONSTANT, Traced, operate

minimum, maximum = partial(operate, Op.MINIMUM), partial(operate, Op.MAXIMUM)
sigmoid = partial(operate, Op.SIGMOID)

SOFTNESS = 0.01
"""|w| is widened to √(w² + SOFTNESS²). At the kink of |w| most weights would stick to zero."""
_MOST_WIDENING = 0.2
"""Of a whole row of weights. Otherwise the widening alone would saturate the gates of a large layer."""
SHRINKING_STEPS = 4
_MOST_BOUNDED_STEPS = 12


def tanh(argument: Any) -> Traced:
    return 2.0 * sigmoid(2.0 * argument) - 1.0


def magnitude(weight: Traced, softness: float) -> Traced:
    return operate(Op.HYPOT, weight, softness * (weight.slots != CONSTANT))


@dataclass(frozen=True)
class Span:
    """An array of intervals with the operators of `verification.interval.Interval`."""

    low: Traced
    high: Traced

    __array_ufunc__ = None

    @staticmethod
    def of(value: Any) -> Span:
        if isinstance(value, Span):
            return value
        if isinstance(value, Box):
            return Span(Traced(value.low), Traced(value.high))
        point = Traced.of(value)
        return Span(point, point)

    def __getitem__(self, index: Any) -> Span:
        return Span(self.low[index], self.high[index])

    @property
    def magnitude(self) -> Traced:
        return maximum(-self.low, self.high)

    @property
    def mignitude(self) -> Traced:
        return maximum(maximum(self.low, -self.high), 0.0)

    def centre_and_radius(self) -> tuple[Traced, Traced]:
        return operate(Op.CENTRE, self.low, self.high), (self.high - self.low) * 0.5

    def hull(self, other: Any) -> Span:
        other = Span.of(other)
        return Span(minimum(self.low, other.low), maximum(self.high, other.high))

    def meet(self, other: Span) -> Span:
        return Span(maximum(self.low, other.low), minimum(self.high, other.high))

    def clip(self, low: float, high: float) -> Span:
        return Span(*(minimum(maximum(end, low), high) for end in (self.low, self.high)))

    def __neg__(self) -> Span:
        return Span(-self.high, -self.low)

    def __add__(self, other: Any) -> Span:
        other = Span.of(other)
        return Span(self.low + other.low, self.high + other.high)

    def __sub__(self, other: Any) -> Span:
        other = Span.of(other)
        return Span(self.low - other.high, self.high - other.low)

    def __rsub__(self, other: Any) -> Span:
        return Span.of(other) - self

    def __mul__(self, other: Any) -> Span:
        corners = [a * b for a in self._ends() for b in Span.of(other)._ends()]
        return Span(reduce(minimum, corners), reduce(maximum, corners))

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Span) -> Span:
        """The divisor must not be negative."""
        return self * Span(1.0 / other.high, 1.0 / other.low)

    def __matmul__(self, weight: Any) -> Span:
        centre, radius = self.centre_and_radius()
        weight = Traced.of(weight)
        if (weight.slots[radius.is_always(np.inf)] != CONSTANT).all(axis=1).any():
            return _everything(weight.shape[1])
        softness = min(SOFTNESS, _MOST_WIDENING / weight.shape[0])
        centre, radius = centre @ weight, radius @ magnitude(weight, softness)
        return Span(centre - radius, centre + radius)

    def _ends(self) -> list[Traced]:
        return [self.low] if self.low is self.high else [self.low, self.high]


def _everything(size: int) -> Span:
    return Span(Traced(np.full(size, -np.inf)), Traced(np.full(size, np.inf)))


class TracedArithmetic(Arithmetic):
    def interval(self, low: Any, high: Any) -> Span:
        return Span.of(low) if low is high else Span(Traced.of(low), Traced.of(high))

    def value(self, function: Function, argument: Span) -> Span:
        return Span(_value(function, argument.low), _value(function, argument.high))

    def slope(self, function: Function, argument: Span) -> Span:
        if function.kind == "clip":
            less = partial(operate, Op.LESS)
            inside = 1.0 - less(argument.low, function.low), 1.0 - less(function.high, argument.high)
            touches = 1.0 - less(argument.high, function.low), 1.0 - less(function.high, argument.low)
            return Span(inside[0] * inside[1], touches[0] * touches[1])
        if function.kind == "elu":
            return Span(*(operate(Op.EXP, minimum(end, 0.0)) for end in (argument.low, argument.high)))
        return Span(_bell(function, argument.magnitude), _bell(function, argument.mignitude))

    def centre_and_root(self, coefficient: Span) -> tuple[Traced, Traced]:
        centre, radius = coefficient.centre_and_radius()
        return centre, operate(Op.SQRT, radius + 1e-12)

    def unit_columns(self, rows: int, start: int, count: int) -> Traced:
        return Traced(np.eye(rows, count, -start))

    def concatenate(self, parts: list[Any]) -> Span | Traced:
        if isinstance(parts[0], Traced):
            return Traced.concatenate(parts)
        return Span(Traced.concatenate([p.low for p in parts]), Traced.concatenate([p.high for p in parts]))


TRACED = TracedArithmetic()


def _value(function: Function, argument: Traced) -> Traced:
    match function.kind:
        case "sigmoid":
            return sigmoid(argument)
        case "tanh":
            return tanh(argument)
        case "clip":
            return minimum(maximum(argument, function.low), function.high)
        case "softsign":
            return 1.0 / (1.0 - minimum(argument, 0.0)) - 1.0 / (1.0 + maximum(argument, 0.0))
        case "elu":
            return maximum(argument, 0.0) + operate(Op.EXP, minimum(argument, 0.0)) - 1.0


def _bell(function: Function, distance: Traced) -> Traced:
    """The slope of a sigmoid, tanh or softsign at this distance from zero."""
    if function.kind == "softsign":
        return 1.0 / ((1.0 + distance) * (1.0 + distance))
    stretch = 2.0 if function.kind == "tanh" else 1.0
    tail = sigmoid(-stretch * distance)
    return stretch**2 * tail * (1.0 - tail)


def with_traced_weights(model: Model, weights: Traced) -> Model:
    return with_weights(model, weights, lambda part: part)


def traced_state_box(model: Model, input_range: Box, include: Box | None = None) -> Span:
    """The first steps of the certifier's shrinking, so a box that holds the certifier's."""
    box, inputs, bounded_steps = _everything(model.state_size), Span.of(input_range), 0
    start = Span.of(model.initial_state).hull(model.initial_state if include is None else include)
    # Bounds spread by one block a step, along a stack or a delay line.
    for _ in range(len(model.states) + SHRINKING_STEPS):
        box = attracting_range(model, box, inputs, TRACED).hull(start)
        bounded_steps += bool(np.isfinite(box.high.values - box.low.values).all())
        if bounded_steps == _MOST_BOUNDED_STEPS:
            break
    return box
