"""Vector expressions of one time step, as a file spells them.

Terms are lighter than the model graph's nodes: a slice or a sum holds no matrix. Equal terms are one
object, so "every time step does the same" is a test of identity.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...box import Array
from ...builder import GraphBuilder
from ...errors import InputError
from ...functions import Function
from ...graph import Activation, Affine, Blend, Model, Product, Signal
from ...nonlinearities import Nonlinearity

MAX_TERMS = 300_000

Kind: TypeAlias = Literal["source", "linear", "sum", "apply", "product", "pick", "join", "delay", "opaque"]


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """One operation. By kind, `data` is:

    source: a label.  linear: the matrix.  sum: an offset, then one row of factors for each operand.
    apply: the function.  pick: the indices.  delay: the number of steps.  opaque: what it stands for.
    """

    kind: Kind
    size: int
    operands: tuple[Term, ...]
    data: Any
    number: int
    fault: str | None
    """The first thing on the way to this term that the model graph cannot express."""

    @property
    def parts(self) -> tuple[Term, ...]:
        """The terms that lie side by side in this one."""
        return self.operands if self.kind == "join" else (self,)


@dataclass(frozen=True, eq=False)
class Carried:
    """A vector that is carried from one step to the next."""

    layer: str
    name: str
    before: Term
    after: Term
    initial: Array
    blocks: tuple[int, ...] = ()
    """The sizes of the blocks that are packed into it, if the file states them."""


def subterms(roots: Iterable[Term], *, through_delays: bool = True) -> list[Term]:
    """The roots and all that they are made from, operands first."""
    found: set[Term] = set()
    pending = list(roots)
    while pending:
        term = pending.pop()
        if term not in found:
            found.add(term)
            if through_delays or term.kind != "delay":
                pending.extend(term.operands)
    return sorted(found, key=lambda term: term.number)


class Terms:
    """Makes terms, and returns the same object for the same expression."""

    def __init__(self) -> None:
        self.known: dict[tuple[object, ...], Term] = {}
        self.matrices: dict[tuple[object, ...], list[Array]] = {}
        """One copy of each matrix, however many steps use it, filed by its shape and first row."""
        self.spoiled = False
        """Whether any term is opaque."""

    def make(self, kind: Kind, size: int, operands: Sequence[Term] = (), data: Any = None) -> Term:
        identity = id(data) if kind == "linear" else data.tobytes() if kind in ("sum", "pick") else data
        key = (kind, size, tuple(operands), identity)
        if key not in self.known:
            if len(self.known) >= MAX_TERMS:
                raise InputError(
                    f"Its graph unfolds into more than {MAX_TERMS:,} operations. "
                    "Export one step, or a shorter sequence."
                )
            fault = data if kind == "opaque" else next((o.fault for o in operands if o.fault), None)
            self.known[key] = Term(kind, size, tuple(operands), data, len(self.known), fault)
        return self.known[key]

    def source(self, label: str, size: int) -> Term:
        """A vector that equals no other."""
        return self.make("source", size, (), (label, len(self.known)))

    def opaque(self, reason: str, size: int) -> Term:
        self.spoiled = True
        return self.make("opaque", size, (), reason)

    def linear(self, matrix: np.ndarray, term: Term) -> Term:
        if matrix.shape[1:] != (term.size,):
            raise ValueError(f"a matrix of shape {matrix.shape} meets a vector of {term.size}")
        alike = self.matrices.setdefault((matrix.shape, matrix[:1].astype(np.float64).tobytes()), [])
        weights = next((known for known in alike if np.array_equal(known, matrix, equal_nan=True)), None)
        if weights is None:
            alike.append(weights := np.asarray(matrix, np.float64))
        return self.make("linear", len(weights), [term], weights)

    def sum(self, *parts: tuple[ArrayLike, Term], offset: ArrayLike = 0.0) -> Term:
        """offset + Σ factor ∘ term."""
        size = parts[0][1].size if parts else np.size(offset)
        if any(term.size != size for _, term in parts):
            raise ValueError("vectors of different sizes are added")
        data = np.empty((len(parts) + 1, size))
        for row, values in enumerate([offset, *(factor for factor, _ in parts)]):
            data[row] = values
        if len(parts) == 1 and not data[0].any() and (data[1] == 1).all():
            return parts[0][1]
        return self.make("sum", size, [term for _, term in parts], data + 0.0)

    def constant(self, values: ArrayLike) -> Term:
        return self.sum(offset=values)

    def apply(self, function: Function, term: Term) -> Term:
        return self.make("apply", term.size, [term], function)

    def product(self, left: Term, right: Term) -> Term:
        return self.make("product", left.size, [left, right])

    def pick(self, term: Term, indices: ArrayLike) -> Term:
        rows = np.asarray(indices, np.int64)
        if len(rows) == term.size and (rows == np.arange(term.size)).all():
            return term
        if term.kind == "pick":
            return self.pick(term.operands[0], term.data[rows])
        if term.kind == "join":
            sizes = [part.size for part in term.operands]
            return self.gather(term.operands, np.cumsum([0, *sizes]), rows)
        return self.make("pick", len(rows), [term], rows)

    def cut(self, term: Term, sizes: Sequence[int]) -> list[Term]:
        return [self.pick(term, np.arange(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]

    def gather(
        self, parts: Sequence[Term], starts: Sequence[int] | np.ndarray, positions: np.ndarray
    ) -> Term:
        """The entries at `positions` of the parts laid end to end, each from its start."""
        owners = np.searchsorted(starts, positions, side="right") - 1
        cuts = [0, *(np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist(), len(positions)]
        return self.join(
            [self.pick(parts[owners[a]], positions[a:b] - starts[owners[a]]) for a, b in pairwise(cuts)]
        )

    def join(self, terms: Sequence[Term]) -> Term:
        parts = [part for term in terms for part in term.parts]
        return parts[0] if len(parts) == 1 else self.make("join", sum(p.size for p in parts), parts)

    def rebuilt(self, term: Term, operands: Sequence[Term]) -> Term:
        """The same operation on other operands."""
        if tuple(operands) == term.operands:
            return term
        if term.kind == "pick":
            return self.pick(operands[0], term.data)
        if term.kind == "join":
            return self.join(operands)
        return self.make(term.kind, term.size, operands, term.data)

    def substitute(self, roots: Sequence[Term], changes: Mapping[Term, Term]) -> list[Term]:
        images = dict(changes)
        for term in subterms(roots, through_delays=False):
            if term not in images:
                images[term] = self.rebuilt(term, [images.get(o, o) for o in term.operands])
        return [images[root] for root in roots]

    def inline(self, model: Model, source: Term, states: Sequence[Term] = ()) -> dict[Signal, Term]:
        """The term of each signal of a model. A model of one unit is applied to every entry of `source`."""
        terms = {0: source} | {block.signal: term for block, term in zip(model.states, states, strict=True)}
        for signal, node in enumerate(model.nodes):
            match node:
                case Affine():
                    parts = [
                        (1.0, self.linear(weight, terms[operand]))
                        if node.trainable or not _is_diagonal(weight)
                        else (np.diagonal(weight), terms[operand])
                        for weight, operand in zip(node.weights, node.sources, strict=True)
                    ]
                    terms[signal] = self.sum(*parts, offset=node.bias)
                case Activation():
                    terms[signal] = self.apply(node.function, terms[node.source])
                case Product():
                    terms[signal] = self.product(terms[node.left], terms[node.right])
                case Blend():
                    gate = self.apply(node.function, terms[node.gate])
                    fresh = self.product(self.sum((-1.0, gate), offset=1.0), terms[node.fresh])
                    terms[signal] = self.sum((1.0, self.product(gate, terms[node.kept])), (1.0, fresh))
        return terms

    def activate(self, nonlinearity: Nonlinearity, term: Term) -> Term:
        graph = GraphBuilder(1)
        result = nonlinearity(graph, graph.input)
        return self.inline(Model(tuple(graph.nodes), (), result), term)[result]


def _is_diagonal(matrix: Array) -> bool:
    return len(matrix) == len(matrix.T) and np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())
