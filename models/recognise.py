"""Find the plain cells in a model graph from its structure, however they were written.

Nothing here can grant a verdict. The published residual and the exporters use it to name cells.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Literal, TypeAlias

import numpy as np

from .box import Array
from .cells import Gate
from .forms import Factor, Form, Forms, Polynomial
from .functions import RELU, SIGMOID, TANH, Function
from .graph import Activation, Affine, Model, Product, Signal, StateBlock, operands

CellKind: TypeAlias = Literal["elman", "gru_before", "gru_after", "lstm", "nnarx"]


@dataclass(frozen=True, eq=False)
class PlainLayer:
    """One plain cell. Each gate's `input_weight` acts on the concatenation of `inputs`, which may be empty.

    The gates are "candidate" (Elman); "update", "reset", "candidate" (GRU, as in `cells.gru`); "input",
    "forget", "candidate", "output" (LSTM); or "layer0", "layer1", ... (NNARX), where the first reads the
    concatenation of `blocks` and each later one the activation before it.
    """

    kind: CellKind
    blocks: tuple[StateBlock, ...]
    """The cell's state: (h,), (h, c), or an NNARX's lags."""
    inputs: tuple[Signal, ...]
    gates: Mapping[str, Gate]
    activations: tuple[Function, ...] = ()
    """An Elman cell's one activation, or those between an NNARX's layers."""
    inner_bias: Array | None = None
    """The bias under the reset gate of a reset-after GRU."""
    lags: int = 1

    @property
    def name(self) -> str:
        return self.blocks[0].layer

    @property
    def before(self) -> Signal:
        return self.blocks[0].signal

    @property
    def after(self) -> Signal:
        return self.blocks[0].next


def recognise(model: Model) -> tuple[PlainLayer, ...]:
    """The plain cells, in the order of their states. A state that belongs to none is left out."""
    found = [cell for block in model.states if (cell := _Matcher(model, (block,)).gated_or_elman())]
    taken = {block.signal for cell in found for block in cell.blocks}
    for layer in model.layers:
        blocks = tuple(b for b in model.states if b.layer == layer and b.signal not in taken)
        if blocks and (cell := _Matcher(model, blocks).nnarx()):
            found.append(cell)
    return tuple(sorted(found, key=lambda cell: cell.before))


def _influenced(model: Model, blocks: tuple[StateBlock, ...]) -> set[Signal]:
    """The signals that these states act on, at once or through other states."""
    reached = {block.signal for block in blocks}
    while True:
        for signal, node in enumerate(model.nodes):
            if not reached.isdisjoint(operands(node)):
                reached.add(signal)
        later = {block.signal for block in model.states if block.next in reached}
        if later <= reached:
            return reached
        reached |= later


def _is_diagonal(matrix: Array) -> bool:
    return len(matrix) == matrix.shape[1] and np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())


def _input_scalers(model: Model) -> set[Signal]:
    """These stay outside the cell: folding a large offset into float32 weights would lose digits."""
    scalers = {0}
    for signal, node in enumerate(model.nodes):
        if not isinstance(node, Affine) or node.trainable or len(node.sources) != 1:
            continue
        if node.sources[0] in scalers and _is_diagonal(node.weights[0]):
            scalers.add(signal)
    return scalers


class _Matcher:
    """Tries to read the update of some state blocks as a cell whose inputs they do not influence."""

    def __init__(self, model: Model, blocks: tuple[StateBlock, ...]) -> None:
        self.model, self.blocks, self.hidden = model, blocks, blocks[0]
        self.inside = _influenced(model, blocks)
        whole = (_input_scalers(model) | {block.next for block in model.states}) - self.inside
        self.forms = Forms(model, whole.__contains__)

    def gated_or_elman(self) -> PlainLayer | None:
        update = self._polynomial(self.hidden.next)
        if update is None:
            return None
        return self._elman(update) or self._gru(update) or self._lstm(update)

    def _elman(self, update: Polynomial) -> PlainLayer | None:
        for function in (TANH, RELU):
            for value, argument in self._activations(update, function):
                if update == value:
                    return self._layer("elman", {"candidate": argument}, activations=(function,))
        return None

    def _gru(self, update: Polynomial) -> PlainLayer | None:
        hidden = _whole_block(self.hidden)
        for (z, gate), (r, candidate) in product(self._gates(update), self._activations(update, TANH)):
            if update == z * hidden + z.complement * r:
                return self._reset(gate, candidate)
        return None

    def _reset(self, update: Form, candidate: Form) -> PlainLayer | None:
        """Finish a GRU by finding the product of its reset gate inside the candidate's argument."""
        state, units = self.hidden.signal, len(candidate.bias)
        own = [signal for signal in candidate.weights if signal in self.inside]
        if not own:
            gates = {"update": update, "reset": Form({}, np.zeros(units)), "candidate": candidate}
            return self._layer("gru_before", gates)
        node, outer = self.model.nodes[own[0]], candidate.weights[own[0]]
        if len(own) > 1 or not isinstance(node, Product) or node.size != units:
            return None
        outside = {signal: weight for signal, weight in candidate.weights.items() if signal != own[0]}
        for gate_arm, other_arm in ((node.left, node.right), (node.right, node.left)):
            opening, recalled = self._polynomial(gate_arm), self.forms.affine(other_arm)
            resets = [form for value, form in self._gates(opening) if value == opening]
            if not resets or set(recalled.weights) - {state}:
                continue
            inner = recalled.weights.get(state, np.zeros((units, units)))
            argument = Form({**outside, state: outer @ inner}, candidate.bias)
            gates = {"update": update, "reset": resets[0], "candidate": argument}
            if np.array_equal(inner, np.eye(units)) and not recalled.bias.any():
                return self._layer("gru_before", gates)
            if _is_diagonal(outer):
                return self._layer("gru_after", gates, inner_bias=outer @ recalled.bias)
        return None

    def _lstm(self, update: Polynomial) -> PlainLayer | None:
        for (o, output), (t, squashed) in product(self._gates(update), self._activations(update, TANH)):
            written = self.forms.polynomial(squashed)
            if update != o * t or written is None:
                continue
            read = {factor.signal for factor in written.factors}
            for cell in self.model.states:
                if cell is self.hidden or cell.signal not in read:
                    continue
                if self._polynomial(cell.next) != written:
                    continue
                both = _Matcher(self.model, (self.hidden, cell))
                gates, candidates = list(self._gates(written)), self._activations(written, TANH)
                for (i, opening), (f, forget), (g, candidate) in product(gates, gates, candidates):
                    if written == f * _whole_block(cell) + i * g:
                        forms = {"input": opening, "forget": forget, "candidate": candidate, "output": output}
                        return both._layer("lstm", forms)
        return None

    def nnarx(self) -> PlainLayer | None:
        """States that only delay, and a chain of dense layers from all states to the others."""
        updates = [self.forms.affine(block.next) for block in self.blocks]
        signals = {signal for form in updates for signal in form.weights}
        update = Form(
            {s: np.vstack([self._weight(form, s) for form in updates]) for s in signals},
            np.concatenate([form.bias for form in updates]),
        )
        states = [block.signal for block in self.blocks]
        shift = self._weight(update, *states)
        deeper = self._weight(update, *(signals & self.inside) - set(states)).any(axis=1)
        outside = self._weight(update, *signals - self.inside).any(axis=1)
        copies = (np.count_nonzero(shift, axis=1) == 1) & (shift.sum(axis=1) == 1) & ~deeper & ~outside
        computed = ~copies & (deeper | shift.any(axis=1))
        lags = _longest_delay(shift * copies[:, None])
        if lags is None or not computed.any():
            return None
        layers, activations = [update.rows(np.flatnonzero(computed).tolist())], []
        reads: list[list[Signal]] = []
        while own := [s for s in layers[0].weights if s in self.inside and s not in states]:
            node = self.model.nodes[own[0]]
            if not isinstance(node, Activation):
                return None
            layers.insert(0, self.forms.affine(node.source))
            activations.insert(0, node.function)
            reads.insert(0, own[:1])
        last = self.model.nodes[self.hidden.next]
        dense = isinstance(last, Affine) and last.trainable
        if computed.all() and not (reads and (dense or not _is_diagonal(self._weight(update, *reads[-1])))):
            return None  # Without a delay or an output layer, this is an Elman cell that is not plain.
        gates = {f"layer{index}": form for index, form in enumerate(layers)}
        return self._layer("nnarx", gates, [states, *reads], activations=tuple(activations), lags=lags)

    def _layer(
        self,
        kind: CellKind,
        forms: dict[str, Form],
        reads: list[list[Signal]] | None = None,
        *,
        activations: tuple[Function, ...] = (),
        inner_bias: Array | None = None,
        lags: int = 1,
    ) -> PlainLayer | None:
        """Split each form into a gate, unless one sees the state by another way than its `reads`."""
        inputs = tuple(sorted({signal for form in forms.values() for signal in form.weights} - self.inside))
        gates = {}
        for (name, form), own in zip(
            forms.items(), reads or [[self.hidden.signal]] * len(forms), strict=True
        ):
            if set(form.weights) - {*inputs, *own}:
                return None
            gates[name] = Gate(self._weight(form, *inputs), self._weight(form, *own), form.bias)
        return PlainLayer(kind, self.blocks, inputs, gates, activations, inner_bias, lags)

    def _weight(self, form: Form, *signals: Signal) -> Array:
        rows = len(form.bias)
        parts = [form.weights.get(s, np.zeros((rows, self.model.nodes[s].size))) for s in signals]
        return np.hstack([np.zeros((rows, 0)), *parts])

    def _polynomial(self, signal: Signal) -> Polynomial | None:
        return self.forms.polynomial(self.forms.affine(signal))

    def _activations(
        self, within: Polynomial | None, function: Function
    ) -> Iterator[tuple[Polynomial, Form]]:
        for factor in within.factors if within else ():
            found = self.forms.activation(factor)
            if found and found[0] == function:
                yield Polynomial.of(factor), found[1]

    def _gates(self, within: Polynomial | None) -> Iterator[tuple[Polynomial, Form]]:
        """Each sigmoid, and its mirror image 1 − σ(a) = σ(−a)."""
        for value, argument in self._activations(within, SIGMOID):
            yield value, argument
            yield value.complement, -argument


def _whole_block(block: StateBlock) -> Polynomial:
    return Polynomial.of(Factor(block.signal, tuple(range(len(block.initial)))))


def _longest_delay(shift: Array) -> int | None:
    """The number of taps on the longest delay line, or None if lines branch or close on themselves."""
    if (shift.sum(axis=0) > 1).any():
        return None
    filled = np.ones(len(shift))
    for taps in range(1, len(shift) + 1):
        filled = shift @ filled
        if not filled.any():
            return taps
    return None
