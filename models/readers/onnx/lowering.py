"""Turn terms into the model graph that `cells` would have built: fused gates split, blends whole."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...box import Array
from ...builder import GraphBuilder
from ...errors import InputError
from ...graph import Model, Signal
from ...limits import MAX_NODES, MAX_STATES, MAX_WIDTH, require_at_most
from .sums import Sum, Sums
from .terms import Carried, Term, Terms, subterms


def lower(terms: Terms, source: Term, states: Sequence[Carried], output: Term | None) -> Model:
    """The model whose input is `source`, or its parts side by side. No term may have a fault."""
    require_at_most(sum(state.before.size for state in states), MAX_STATES, "states")
    blocks, packing = _unpack(terms, states)
    if source.kind == "join":
        parts, source = source.parts, terms.source("input", source.size)
        packing.update(zip(parts, terms.cut(source, [part.size for part in parts]), strict=True))
    roots = [block.after for block in blocks] + ([] if output is None else [output])
    roots = terms.substitute(roots, packing)
    roots = _split(terms, roots, whole=set(roots[: len(blocks)]))

    graph = GraphBuilder(source.size)
    writer = Writer(terms, graph, {source: graph.input}, whole=set(roots[: len(blocks)]))
    for block in blocks:
        writer.signals[block.before] = graph.state(block.layer, block.name, block.before.size, block.initial)
    for block, after in zip(blocks, roots, strict=False):
        graph.update(writer.signals[block.before], writer.signal(after))
    return graph.build(None if output is None else writer.signal(roots[-1]))


def _unpack(terms: Terms, states: Sequence[Carried]) -> tuple[list[Carried], dict[Term, Term]]:
    """Cut a packed state, such as [h, c], into the blocks that are updated apart."""
    blocks, packing = [], {}
    for state in states:
        parts = terms.cut(state.after, state.blocks) or state.after.parts
        if len(parts) == 1:
            blocks.append(state)
            continue
        starts = np.split(state.initial, np.cumsum([part.size for part in parts])[:-1])
        pieces = [
            Carried(state.layer, f"{state.name}{index}", terms.source("state", part.size), part, start)
            for index, (part, start) in enumerate(zip(parts, starts, strict=True))
        ]
        packing[state.before] = terms.join([piece.before for piece in pieces])
        blocks += pieces
    return blocks, packing


def _split(terms: Terms, roots: Sequence[Term], whole: set[Term]) -> list[Term]:
    """Move each slice up to the weights, so σ(W x)[rows] becomes σ(W[rows] x), but not past `whole`."""
    images: dict[Term, Term] = {}
    slices: dict[tuple[Term, bytes], Term] = {}
    uncut: set[Term] = set()

    def sliced(term: Term, rows: np.ndarray) -> Term:
        key = (term, rows.tobytes())
        if key not in slices:
            if term in uncut or term.kind not in ("linear", "sum", "apply", "product"):
                slices[key] = terms.pick(term, rows)
            elif term.kind == "linear":
                slices[key] = terms.linear(term.data[rows], term.operands[0])
            else:
                data = term.data[:, rows] if term.kind == "sum" else term.data
                slices[key] = terms.make(term.kind, len(rows), [sliced(o, rows) for o in term.operands], data)
        return slices[key]

    for term in subterms(roots):
        operands = [images[operand] for operand in term.operands]
        images[term] = (
            sliced(operands[0], term.data) if term.kind == "pick" else terms.rebuilt(term, operands)
        )
        if term in whole:
            uncut.add(images[term])
    return [images[root] for root in roots]


class Writer:
    """Writes each term once. Weights are regrouped and never multiplied together."""

    def __init__(
        self, terms: Terms, graph: GraphBuilder, signals: dict[Term, Signal], whole: set[Term]
    ) -> None:
        self.graph = graph
        self.signals = signals
        self.sums = Sums(terms, whole)

    def signal(self, term: Term) -> Signal:
        if term not in self.signals:
            require_at_most(len(self.graph.nodes), MAX_NODES, "operations")
            require_at_most(term.size, MAX_WIDTH, "values in one signal")
            self.signals[term] = self._write(term)
        return self.signals[term]

    def _write(self, term: Term) -> Signal:
        match term.kind:
            case "apply":
                return self.graph.activation(term.data, self.signal(term.operands[0]))
            case "product":
                return self.graph.product(*map(self.signal, term.operands))
            case "sum":
                return self._write_sum(self.sums.flatten(term))
            case "linear":
                return self._affine(self._weights(term.data, term.operands[0]), None, trainable=True)
            case "pick" | "join":
                return self._affine(self._weights(np.eye(term.size), term), None, trainable=False)
            case _:
                raise InputError(
                    "Its step uses a value that is neither an input nor a state. Export the cell alone."
                )

    def _write_sum(self, total: Sum) -> Signal:
        ones = np.ones(len(total.offset))
        wires: list[tuple[Array, Signal]] = []
        while blend := self.sums.find_blend(total):
            gate, kept, fresh, total = blend
            mixed = self.graph.blend(self.signal(gate), self.signal(kept), self.signal(fresh))
            wires.append((np.diag(ones), mixed))
        weights: list[tuple[Array, Signal]] = []
        for term, factor in total.factors.items():
            if term.kind == "linear" and term not in self.sums.whole and (abs(factor) == 1).all():
                weights += self._weights(factor[:, None] * term.data, term.operands[0])
            else:
                wires += self._weights(np.diag(factor), term)
        offset = total.offset
        if weights:
            learned = self._affine(weights, offset, trainable=True)
            wires, offset = [(np.diag(ones), learned), *wires], 0 * ones
        return self._affine(wires, offset, trainable=False)

    def _weights(self, matrix: Array, term: Term) -> list[tuple[Array, Signal]]:
        """matrix @ term, with the columns handed to the signals that `term` is cut or joined from."""
        if term.kind == "join":
            blocks = np.split(matrix, np.cumsum([part.size for part in term.operands])[:-1], axis=1)
            return [
                w
                for block, part in zip(blocks, term.operands, strict=True)
                for w in self._weights(block, part)
            ]
        if term.kind == "pick":
            require_at_most(term.operands[0].size, MAX_WIDTH, "values in one signal")
            spread = np.zeros((len(matrix), term.operands[0].size))
            np.add.at(spread.T, term.data, matrix.T)
            return [(spread, self.signal(term.operands[0]))]
        return [(matrix, self.signal(term))]

    def _affine(self, weights: list[tuple[Array, Signal]], bias: Array | None, *, trainable: bool) -> Signal:
        merged: dict[Signal, Array] = {}
        for matrix, signal in weights:
            merged[signal] = merged.get(signal, 0.0) + matrix
        if not trainable and len(merged) == 1 and (bias is None or not bias.any()):
            [(signal, matrix)] = merged.items()
            if np.array_equal(matrix, np.eye(len(matrix))):
                return signal
        return self.graph.affine(
            *((m, signal) for signal, m in merged.items()), bias=bias, trainable=trainable
        )
