"""Record array code once as scalar instructions, then replay and differentiate it in compiled code.

The certifier's walks take hundreds of operations on tiny arrays. An array library spends milliseconds on
their overhead; the recording, from which constants and structural zeros have dropped out, takes microseconds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..models.box import Array
from .replay import Op, apply, backward, forward

CONSTANT = -1
_MOST_SCALAR_PRODUCTS = 5000
"""A larger product of matrices is recorded as one call to BLAS, or a stack would take cubic memory."""


class Traced:
    """An array of numbers. Each has the value it had when recorded, and a slot unless it is `CONSTANT`."""

    __array_ufunc__ = None
    __hash__ = None  # pyright: ignore[reportAssignmentType]

    def __init__(self, values: Any, slots: Any = None, recorder: _Recorder | None = None) -> None:
        self.values: Array = np.asarray(values, dtype=np.float64)
        self.slots: NDArray[np.int64] = np.full(self.shape, CONSTANT) if slots is None else np.asarray(slots)
        self.recorder = recorder

    @staticmethod
    def of(value: Any) -> Traced:
        return value if isinstance(value, Traced) else Traced(value)

    @staticmethod
    def concatenate(parts: Sequence[Any], axis: int = -1) -> Traced:
        arrays = [Traced.of(part) for part in parts]
        return Traced(
            np.concatenate([array.values for array in arrays], axis),
            np.concatenate([array.slots for array in arrays], axis),
            next((array.recorder for array in arrays if array.recorder), None),
        )

    def rearranged(self, rearrange: Callable[[Any], Any]) -> Traced:
        return Traced(rearrange(self.values), rearrange(self.slots), self.recorder)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def T(self) -> Traced:
        return self.rearranged(np.transpose)

    def diagonal(self) -> Traced:
        return self.rearranged(np.diagonal)

    def __getitem__(self, index: Any) -> Traced:
        return self.rearranged(lambda array: array[index])

    def __setitem__(self, index: Any, part: Traced) -> None:
        self.values[index], self.slots[index] = part.values, part.slots

    def is_always(self, number: float) -> NDArray[np.bool_]:
        return (self.slots == CONSTANT) & (self.values == number)

    # The walks compare only to find structure: a weight that may change is neither zero nor known to be
    # positive, and the range of a gate keeps its sign.
    def __ne__(self, number: float) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return ~self.is_always(number)

    def __gt__(self, number: float) -> Any:
        return (self.slots == CONSTANT) & (self.values > number)

    def __ge__(self, number: float) -> Any:
        return self.values >= number

    def __add__(self, other: Any) -> Traced:
        return operate(Op.ADD, self, other)

    def __sub__(self, other: Any) -> Traced:
        return operate(Op.SUBTRACT, self, other)

    def __rsub__(self, other: Any) -> Traced:
        return operate(Op.SUBTRACT, other, self)

    def __mul__(self, other: Any) -> Traced:
        return operate(Op.MULTIPLY, self, other)

    def __truediv__(self, other: Any) -> Traced:
        return operate(Op.DIVIDE, self, other)

    def __rtruediv__(self, other: Any) -> Traced:
        return operate(Op.DIVIDE, other, self)

    def __neg__(self) -> Traced:
        return self * -1.0

    def __abs__(self) -> Traced:
        return operate(Op.HYPOT, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __matmul__(self, other: Any) -> Traced:
        """A vector or a matrix, times a matrix."""
        left, right = self.rearranged(np.atleast_2d), Traced.of(other)
        total = Traced(np.zeros((left.shape[0], right.shape[1])), None, self.recorder or right.recorder)
        pending = left != 0
        dense = pending.sum(axis=1) > 1
        trainable = right.recorder if (right.slots != CONSTANT).all() else None
        if trainable and dense.sum() > 1 and pending[dense].sum() * right.shape[1] > _MOST_SCALAR_PRODUCTS:
            total[dense], pending[dense] = trainable.multiply(left[dense], right), False
        for inner in np.flatnonzero(pending.any(axis=0)):
            rows = np.flatnonzero(pending[:, inner])
            total[rows] = total[rows] + left[rows, inner, None] * right[inner]
        return total if len(self.shape) == 2 else total[0]


def operate(op: Op, left: Any, right: Any = 0.0) -> Traced:
    """One instruction for each element whose result is neither a constant nor one of its operands."""
    left, right = Traced.of(left), Traced.of(right)
    shape, recorder = np.broadcast_shapes(left.shape, right.shape), left.recorder or right.recorder
    a, b = (side.rearranged(lambda array: np.broadcast_to(array, shape).flatten()) for side in (left, right))
    values, slots = apply(int(op), a.values, b.values), np.full(a.shape, CONSTANT)
    varying = (a.slots != CONSTANT) | (b.slots != CONSTANT)
    if op == Op.MULTIPLY:
        varying &= (a != 0) & (b != 0)
    if op in _NEUTRAL:
        for kept, other in ((a, b), (b, a)):
            same = varying & other.is_always(_NEUTRAL[op])
            slots[same] = kept.slots[same]
            varying &= ~same
    if recorder and varying.any():
        slots[varying] = recorder.append(op, a[varying], b[varying], values[varying])
    return Traced(values.reshape(shape), slots.reshape(shape), recorder)


_NEUTRAL = {Op.ADD: 0.0, Op.MULTIPLY: 1.0, Op.MINIMUM: np.inf, Op.MAXIMUM: -np.inf}


class _Product(NamedTuple):
    """result = left @ right, as matrices of slots."""

    result: NDArray[np.int64]
    left: NDArray[np.int64]
    right: NDArray[np.int64]


class _Recorder:
    def __init__(self) -> None:
        self.memory: list[Array] = []
        self.steps: list[Any] = []
        self.size = 0

    def allocate(self, values: Array) -> NDArray[np.int64]:
        self.memory.append(values)
        self.size += len(values)
        return np.arange(self.size - len(values), self.size)

    def stored(self, array: Traced) -> NDArray[np.int64]:
        """Slots for every element, the constants included."""
        slots, constant = array.slots.copy(), array.slots == CONSTANT
        distinct, which = np.unique(array.values[constant], return_inverse=True)
        slots[constant] = self.allocate(distinct)[which]
        return slots

    def append(self, op: Op, left: Traced, right: Traced, values: Array) -> NDArray[np.int64]:
        operands, results = (self.stored(left), self.stored(right)), self.allocate(values)
        self.steps.append(np.column_stack([np.full(len(values), op), results, *operands]).astype(np.uint32))
        return results

    def multiply(self, left: Traced, right: Traced) -> Traced:
        values = left.values @ right.values
        results = self.allocate(values.ravel()).reshape(values.shape)
        self.steps.append(_Product(results, self.stored(left), right.slots))
        return Traced(values, results, self)


class Recording:
    """A function from a vector to an array, as it ran at `point`."""

    def __init__(self, function: Callable[[Traced], Traced], point: Array) -> None:
        recorder = _Recorder()
        result = function(Traced(point, recorder.allocate(point), recorder))
        self._results = recorder.stored(result)
        self._steps: list[Any] = []
        for kind, group in groupby(recorder.steps, type):
            steps = list(group)
            self._steps += steps if kind is _Product else [np.concatenate(steps)]
        self._memory = np.concatenate(recorder.memory)
        self.shape = result.shape

    def __call__(self, point: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The value, and the map from a gradient by the value to the gradient by the point."""
        memory = self._memory.copy()
        memory[: len(point)] = point
        for step in self._steps:
            if isinstance(step, _Product):
                memory[step.result] = memory[step.left] @ memory[step.right]
            else:
                forward(step, memory)

        def pull_back(gradient: Array) -> Array:
            adjoints = np.asarray(np.bincount(self._results.ravel(), gradient.ravel(), len(memory)), float)
            for step in reversed(self._steps):
                if isinstance(step, _Product):
                    by_result = adjoints[step.result]
                    np.add.at(adjoints, step.left.ravel(), (by_result @ memory[step.right].T).ravel())
                    np.add.at(adjoints, step.right.ravel(), (memory[step.left].T @ by_result).ravel())
                else:
                    backward(step, memory, adjoints)
            return adjoints[: len(point)]

        return memory[self._results], pull_back
