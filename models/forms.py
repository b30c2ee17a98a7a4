"""Normal forms of signals, in which the many ways to write one cell look alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .box import Array
from .functions import Function
from .graph import Activation, Affine, Blend, Model, Product, Signal


@dataclass(frozen=True)
class Form:
    """bias + Σ weights[s] @ s, with every chain of affine nodes multiplied out."""

    weights: dict[Signal, Array]
    bias: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", {s: w for s, w in self.weights.items() if w.any()})

    def rows(self, rows: tuple[int, ...] | list[int]) -> Form:
        return Form({s: w[list(rows)] for s, w in self.weights.items()}, self.bias[list(rows)])

    def __neg__(self) -> Form:
        return Form({s: -w for s, w in self.weights.items()}, -self.bias)


class Factor(NamedTuple):
    """Some rows of an input, a state or an activation. For a blend, the rows of its gate."""

    signal: Signal
    rows: tuple[int, ...]


@dataclass(frozen=True)
class Polynomial:
    """Σ coefficient · (element-wise product of factors)."""

    terms: dict[tuple[Factor, ...], float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", {term: c for term, c in self.terms.items() if c})

    @staticmethod
    def of(factor: Factor) -> Polynomial:
        return Polynomial({(factor,): 1.0})

    @property
    def factors(self) -> list[Factor]:
        return sorted({factor for term in self.terms for factor in term})

    @property
    def complement(self) -> Polynomial:
        return Polynomial({(): 1.0}) + Polynomial({(): -1.0}) * self

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial(
            {t: self.terms.get(t, 0.0) + other.terms.get(t, 0.0) for t in self.terms | other.terms}
        )

    def __mul__(self, other: Polynomial) -> Polynomial:
        terms: dict[tuple[Factor, ...], float] = defaultdict(float)
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                terms[tuple(sorted(left + right))] += a * b
        return Polynomial(terms)


_MOST_TERMS = 16
"""No plain cell needs more, and the limit keeps a deep product from growing without end."""


class Forms:
    """The forms of one model's signals. Signals for which `whole` holds are not looked into."""

    def __init__(self, model: Model, whole: Callable[[Signal], bool]) -> None:
        self.nodes = model.nodes
        self.whole = whole

    def affine(self, signal: Signal) -> Form:
        size = self.nodes[signal].size
        pending, weights, bias = {signal: np.eye(size)}, {}, np.zeros(size)
        while pending:
            latest = max(pending)
            weight, node = pending.pop(latest), self.nodes[latest]
            if not isinstance(node, Affine) or self.whole(latest):
                weights[latest] = weight
            elif weight.any():
                bias = bias + weight @ node.bias
                for source, inner in zip(node.sources, node.weights, strict=True):
                    pending[source] = pending.get(source, 0.0) + (
                        inner if latest == signal else weight @ inner
                    )
        return Form(weights, bias)

    def polynomial(self, form: Form, depth: int = 4) -> Polynomial | None:
        """The form as one polynomial that all its rows share, if there is one."""
        if depth == 0 or np.ptp(form.bias):
            return None
        total = Polynomial({(): float(form.bias[0])})
        for signal, weight in form.weights.items():
            counts = np.count_nonzero(weight, axis=1)
            if np.ptp(counts) or counts[0] > _MOST_TERMS:
                return None
            for rows in np.nonzero(weight)[1].reshape(len(weight), -1).T:
                coefficients = weight[np.arange(len(weight)), rows]
                part = self._expanded(Factor(signal, tuple(rows.tolist())), depth)
                if part is None or np.ptp(coefficients):
                    return None
                total += Polynomial({(): float(coefficients[0])}) * part
        return total if len(total.terms) <= _MOST_TERMS else None

    def activation(self, factor: Factor) -> tuple[Function, Form] | None:
        """The function and the argument of a factor that is an activation."""
        node = self.nodes[factor.signal]
        if not isinstance(node, Activation | Blend):
            return None
        argument = node.gate if isinstance(node, Blend) else node.source
        return node.function, self.affine(argument).rows(factor.rows)

    def _expanded(self, factor: Factor, depth: int) -> Polynomial | None:
        node = self.nodes[factor.signal]
        if not isinstance(node, Product | Blend):
            return Polynomial.of(factor)
        arms = (node.left, node.right) if isinstance(node, Product) else (node.kept, node.fresh)
        first, second = (self.polynomial(self.affine(arm).rows(factor.rows), depth - 1) for arm in arms)
        if first is None or second is None:
            return None
        if isinstance(node, Product):
            return first * second
        gate = Polynomial.of(factor)
        return gate * first + gate.complement * second
