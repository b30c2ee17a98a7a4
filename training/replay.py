"""The compiled interpreter of recordings. An instruction is an op and the slots (result, a, b)."""

from enum import IntEnum
from math import exp, isfinite, sqrt
from typing import Any

import numpy as np

from ..models.box import Array
from ..models.kernel.compiling import compiled


class Op(IntEnum):
    ADD = 0
    MULTIPLY = 1  # 0 · inf is 0, as between the ends of intervals
    SUBTRACT = 2
    MINIMUM = 3
    MAXIMUM = 4
    DIVIDE = 5
    HYPOT = 6
    CENTRE = 7  # of [a, b], or 0 if that is unbounded
    SIGMOID = 8
    EXP = 9
    SQRT = 10
    LESS = 11


@compiled
def _value(op: Any, a: Any, b: Any) -> float:
    if op == Op.ADD:
        return a + b
    if op == Op.MULTIPLY:
        return 0.0 if a == 0 or b == 0 else a * b
    if op == Op.SUBTRACT:
        return a - b
    if op == Op.MINIMUM:
        return min(a, b)
    if op == Op.MAXIMUM:
        return max(a, b)
    if op == Op.DIVIDE:
        return a / b
    if op == Op.HYPOT:
        return sqrt(a * a + b * b)
    if op == Op.CENTRE:
        return (a + b) / 2 if isfinite(a + b) else 0.0
    if op == Op.SIGMOID:
        return 1 / (1 + exp(-a))
    if op == Op.EXP:
        return exp(a)
    if op == Op.SQRT:
        return sqrt(a)
    return 1.0 if a < b else 0.0


@compiled
def _slopes(op: Any, a: Any, b: Any, value: Any) -> tuple[float, float]:
    if op == Op.ADD:
        return 1.0, 1.0
    if op == Op.MULTIPLY:
        return b, a
    if op == Op.SUBTRACT:
        return 1.0, -1.0
    if op == Op.MINIMUM or op == Op.MAXIMUM:
        return (1.0, 0.0) if value == a else (0.0, 1.0)
    if op == Op.DIVIDE:
        return 1 / b, -value / b
    if op == Op.HYPOT and value > 0:
        return a / value, b / value
    if op == Op.CENTRE and isfinite(a + b):
        return 0.5, 0.5
    if op == Op.SIGMOID:
        return value * (1 - value), 0.0
    if op == Op.EXP:
        return value, 0.0
    if op == Op.SQRT:
        return 0.5 / value, 0.0
    return 0.0, 0.0


@compiled
def apply(op: int, left: Array, right: Array) -> Array:
    results = np.empty_like(left)
    for index in range(len(left)):
        results[index] = _value(op, left[index], right[index])
    return results


@compiled
def forward(code: Any, memory: Array) -> None:
    for line in range(len(code)):
        memory[code[line, 1]] = _value(np.int64(code[line, 0]), memory[code[line, 2]], memory[code[line, 3]])


@compiled
def backward(code: Any, memory: Array, adjoints: Array) -> None:
    for line in range(len(code) - 1, -1, -1):
        result, a, b = code[line, 1], code[line, 2], code[line, 3]
        # Skipping zeros also keeps the infinite ends of intervals out of the gradient.
        adjoint = adjoints[result]
        if adjoint != 0 and isfinite(memory[result]):
            by_a, by_b = _slopes(np.int64(code[line, 0]), memory[a], memory[b], memory[result])
            adjoints[a] += adjoint * by_a
            adjoints[b] += adjoint * by_b
