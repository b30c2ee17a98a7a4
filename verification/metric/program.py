"""Straight-line programs over scalars, written in Python and run on Taylor models by `kernel`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...models.box import Array
from ..evidence import require
from .taylor import HUGE, MOST_TERMS, register_length

Scalar: TypeAlias = int | None
"""A value of the program, by number. None is an exact zero."""
Term: TypeAlias = tuple[float, Scalar, Scalar]
"""weight · left · right"""
ONE = 0
SUM = -1
OPERATION_LENGTH = 8


class _Operation(NamedTuple):
    kind: int
    """SUM, or one of the functions of `curves`."""
    terms: list[tuple[float, int, int]]


@dataclass(frozen=True, eq=False)
class Program:
    """The claim that a matrix is positive definite on a cell, ready for the kernel.

    The registers are: 1, the cell's coordinates, the basis T row by row, then the lower triangles of
    the claim's larger side and of the matrix, and then temporaries. Tables give a register's first row.
    """

    axes: int
    order: int
    registers: int
    operations: NDArray[np.int64]
    """Rows of: the degree of a sum, or 3 for a function; the target register; the function; and the five
    limits of four groups of terms: forms of degree 0, 1 and 2 times a constant, and products of two forms."""
    terms: NDArray[np.int64]
    """Rows of a left and a right register."""
    weights: Array
    live_axes: int
    """No operation reads the later axes. They only let programs share one compiled kernel."""


class Tracer:
    """Records a program. It does no arithmetic on the weights, so it adds no rounding of its own."""

    def __init__(self, axes: int, order: int, idle_axes: int = 0) -> None:
        self.coordinates: list[Scalar] = list(range(1, 1 + axes))
        """The position in the whole box, from −1 to 1."""
        self._axes = axes = axes + idle_axes
        self.basis: list[list[Scalar]] = [
            [1 + axes + row * order + column for row in range(order)] for column in range(order)
        ]
        """The columns of T."""
        self._degrees = [0] + [1] * axes + [0] * order**2
        self._operations: dict[int, _Operation] = {}
        self._known: dict[tuple[int, tuple[Term, ...]], int] = {}

    def sum(self, terms: Iterable[Term]) -> Scalar:
        kept = self._terms(terms)
        if len(kept) == 1 and kept[0][0] == 1 and ONE in kept[0][1:]:
            return kept[0][1] + kept[0][2]
        return self._record(SUM, kept) if kept else None

    def linear(self, weights: Iterable[float], values: Iterable[Scalar], bias: float = 0.0) -> Scalar:
        terms = [(weight, value, ONE) for weight, value in zip(weights, values, strict=True)]
        return self.sum([*terms, (bias, ONE, ONE)])

    def dot(self, left: Iterable[Scalar], right: Iterable[Scalar], weight: float = 1.0) -> Scalar:
        return self.sum((weight, a, b) for a, b in zip(left, right, strict=True))

    def product(self, left: Scalar, right: Scalar, weight: float = 1.0) -> Scalar:
        return self.sum([(weight, left, right)])

    def apply(self, kind: int, argument: Scalar) -> Scalar:
        return self._record(kind, _copy(self._record(SUM, _copy(None)) if argument is None else argument))

    def program(
        self, larger: Sequence[list[Term]], weight: Scalar, smaller: Sequence[list[Term]], lift: Scalar = ONE
    ) -> Program:
        """The claim lift·larger ≻ weight·smaller, for two lower triangles of sums."""
        inputs = len(self._degrees) - len(self._operations)
        results = [self._record(SUM, self._terms(terms) or _copy(None), full=True) for terms in larger]
        for above, below in zip(list(results), smaller, strict=True):
            terms = self._terms([(1.0, above, lift), (-1.0, weight, self.sum(below))])
            results.append(self._record(SUM, terms, full=True))
        register = {value: place for place, value in enumerate([*range(inputs), *results])}
        fixed = count = len(register)
        last_use, length = self._last_uses(results), register_length(self._axes)

        # A register only ever holds values of one degree, so its higher coefficients stay zero.
        operations, terms, free = [], [], ([], [], [])
        for value, operation in self._operations.items():
            if value not in last_use:
                continue
            degree = self._degrees[value]
            if value not in register:
                register[value], count = (free[degree].pop(), count) if free[degree] else (count, count + 1)
            ends = [len(terms)]
            for group in range(4):
                terms += [
                    (factor, register[left] * length, register[right] * length)
                    for factor, left, right in operation.terms
                    if group == (3 if self._degrees[right] else self._degrees[left])
                ]
                ends.append(len(terms))
            shape = degree if operation.kind == SUM else 3
            operations.append((shape, register[value] * length, operation.kind, *ends))
            for operand in sorted({operand for term in operation.terms for operand in term[1:]}):
                if last_use[operand] == value and register[operand] >= fixed:
                    free[self._degrees[operand]].append(register[operand])
        weights, places = [term[0] for term in terms], [term[1:] for term in terms]
        require(all(abs(factor) < HUGE for factor in weights), "a weight is too large to bound its rounding")
        tables = np.array(operations, dtype=np.int64), np.array(places, dtype=np.int64)
        return Program(self._axes, len(self.basis), count, *tables, np.array(weights), len(self.coordinates))

    def _terms(self, terms: Iterable[Term]) -> list[tuple[float, int, int]]:
        """Without zeros, and with the factor of higher degree on the left."""
        return [
            (
                float(weight),
                *((left, right) if self._degrees[left] >= self._degrees[right] else (right, left)),
            )
            for weight, left, right in terms
            if weight != 0 and left is not None and right is not None
        ]

    def _record(self, kind: int, terms: list[tuple[float, int, int]], *, full: bool = False) -> int:
        require(len(terms) <= MOST_TERMS, f"a sum has more than {MOST_TERMS} terms")
        degree = max(self._degrees[left] + self._degrees[right] for _, left, right in terms)
        key = kind, tuple(terms)
        if not full and key in self._known:
            return self._known[key]
        self._known[key] = len(self._degrees)
        self._degrees.append(2 if full or kind != SUM else min(degree, 2))
        self._operations[len(self._degrees) - 1] = _Operation(kind, terms)
        return len(self._degrees) - 1

    def _last_uses(self, results: Sequence[int]) -> dict[int, int]:
        """For each value that the results need, the last value computed from it."""
        last_use = dict.fromkeys(results, -1)
        for value, operation in reversed(self._operations.items()):
            if value in last_use:
                for _, left, right in operation.terms:
                    last_use.setdefault(left, value)
                    last_use.setdefault(right, value)
        return last_use


def _copy(value: Scalar) -> list[tuple[float, int, int]]:
    return [(0.0, ONE, ONE) if value is None else (1.0, value, ONE)]
