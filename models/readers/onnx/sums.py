"""Flatten nested sums, and find the gated blends in them however they are spelled."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...box import Array
from .terms import Term, Terms


class Sum(NamedTuple):
    """offset + Σ factor ∘ term."""

    factors: dict[Term, Array]
    offset: Array

    def plus(self, other: Sum, factor: Array | float = 1.0) -> Sum:
        factors = dict(self.factors)
        for term, own in other.factors.items():
            factors[term] = factors.get(term, 0.0) + factor * own
        return Sum({t: f for t, f in factors.items() if f.any()}, self.offset + factor * other.offset)

    @property
    def is_zero(self) -> bool:
        return not self.factors and not self.offset.any()

    def among(self, terms: set[Term]) -> Sum:
        return Sum({t: f for t, f in self.factors.items() if t in terms}, np.zeros_like(self.offset))


class FoundBlend(NamedTuple):
    gate: Term
    kept: Term
    fresh: Term
    rest: Sum


class Sums:
    """Terms in `whole` are signals in their own right, such as an LSTM's next cell, and are not opened."""

    def __init__(self, terms: Terms, whole: set[Term]) -> None:
        self.terms = terms
        self.whole = whole
        self.flat: dict[Term, Sum] = {}

    def flatten(self, term: Term) -> Sum:
        if term not in self.flat:
            total = Sum({}, term.data[0])
            for operand, factor in zip(term.operands, term.data[1:], strict=True):
                inner = self.opened(operand)
                # A scaler around a layer stays a step of its own.
                scales_layer = (abs(factor) != 1).any() and any(t.kind == "linear" for t in inner.factors)
                total = total.plus(_alone(operand) if scales_layer else inner, factor)
            self.flat[term] = total
        return self.flat[term]

    def find_blend(self, total: Sum) -> FoundBlend | None:
        """Write the sum as z∘P + Q for a gate z. That is z∘(P + Q) + (1 − z)∘Q: a blend if P + Q cancels."""
        for gate in dict.fromkeys(gate for term in total.factors for gate, _, _ in self._gated(term)):
            slope, rest = Sum({}, np.zeros_like(total.offset)), Sum({}, total.offset)
            for term, factor in total.factors.items():
                match = next((found for found in self._gated(term) if found[0] is gate), None)
                if match is None:
                    rest = rest.plus(_alone(term), factor)
                else:
                    _, opening, other = match
                    slope = slope.plus(other, factor * opening.factors[gate])
                    rest = rest.plus(other, factor * opening.offset)
            fresh = rest.among(set(slope.factors))._replace(offset=np.where(slope.offset, rest.offset, 0))
            kept = slope.plus(fresh)
            if kept.factors and fresh.factors and kept.factors.keys() != fresh.factors.keys():
                return FoundBlend(gate, self._term(kept), self._term(fresh), rest.plus(fresh, -1.0))
        return None

    def _gated(self, term: Term) -> Iterator[tuple[Term, Sum, Sum]]:
        """Each way to read a term as (α z + β) ∘ other, as (z, α z + β, other)."""
        if term.kind == "product" and term not in self.whole:
            for first, second in (term.operands, term.operands[::-1]):
                opening = self.opened(first)
                gate = next(iter(opening.factors), None)
                if gate and len(opening.factors) == 1 and _is_gate(gate):
                    yield gate, opening, self.opened(second)

    def opened(self, term: Term) -> Sum:
        return self.flatten(term) if term.kind == "sum" and term not in self.whole else _alone(term)

    def _term(self, total: Sum) -> Term:
        return self.terms.sum(
            *((factor, term) for term, factor in total.factors.items()), offset=total.offset
        )


def _is_gate(term: Term) -> bool:
    return _is_gate(term.operands[0]) if term.kind == "pick" else term.kind == "apply" and term.data.is_gate


def _alone(term: Term) -> Sum:
    return Sum({term: np.ones(term.size)}, np.zeros(term.size))
