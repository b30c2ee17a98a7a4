"""Write a model graph, one operation at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .box import Array, frozen_array
from .errors import InputError
from .functions import SIGMOID, Function
from .graph import (
    Activation,
    Affine,
    Blend,
    Input,
    Model,
    ModelInfo,
    Node,
    Product,
    Signal,
    State,
    StateBlock,
    ancestors,
    rewired,
)


class GraphBuilder:
    """Collects nodes. Each method checks its operands and returns the new node's signal."""

    input: Signal = 0

    def __init__(self, input_size: int) -> None:
        self.nodes: list[Node] = [Input(int(input_size))]
        self.states: dict[Signal, StateBlock] = {}

    def size(self, signal: Signal) -> int:
        return self.nodes[signal].size

    def append(self, node: Node) -> Signal:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def state(self, layer: str, name: str, size: int, initial: ArrayLike | None = None) -> Signal:
        """A new block of the state. It starts at `initial` or zero, and needs one call of `update`."""
        signal = self.append(State(int(size)))
        start = _finite(np.zeros(size) if initial is None else initial, (size,), "initial state")
        self.states[signal] = StateBlock(layer, name, signal, -1, start)
        return signal

    def update(self, state: Signal, value: Signal) -> None:
        """Make `value` the next value of `state`."""
        self._common_size(state, value)
        self.states[state] = replace(self.states[state], next=value)

    def affine(
        self, *terms: tuple[ArrayLike, Signal], bias: ArrayLike | None = None, trainable: bool = True
    ) -> Signal:
        """bias + Σ weight @ signal, for (weight, signal) terms."""
        size = len(np.atleast_1d(terms[0][0] if terms else np.asarray(bias)))
        weights = tuple(_finite(weight, (size, self.size(signal)), "weight") for weight, signal in terms)
        offset = _finite(np.zeros(size) if bias is None else bias, (size,), "bias")
        return self.append(Affine(size, tuple(signal for _, signal in terms), weights, offset, trainable))

    def constant(self, values: ArrayLike) -> Signal:
        return self.affine(bias=values, trainable=False)

    def add(self, *signals: Signal) -> Signal:
        identity = np.eye(self._common_size(*signals))
        return self.affine(*((identity, signal) for signal in signals), trainable=False)

    def scale(self, signal: Signal, factor: ArrayLike, offset: ArrayLike = 0.0) -> Signal:
        """factor ∘ signal + offset, for scalars or vectors: an input or output scaler."""
        ones = np.ones(self.size(signal))
        return self.affine(
            (np.diag(ones * np.asarray(factor)), signal), bias=ones * np.asarray(offset), trainable=False
        )

    def select(self, signal: Signal, indices: Sequence[int] | slice) -> Signal:
        rows = indices if isinstance(indices, slice) else list(indices)
        return self.affine((np.eye(self.size(signal))[rows], signal), trainable=False)

    def concatenate(self, *signals: Signal) -> Signal:
        ends = np.cumsum([self.size(signal) for signal in signals])
        placements = np.split(np.eye(ends[-1]), ends[:-1], axis=1)
        return self.affine(*zip(placements, signals, strict=True), trainable=False)

    def activation(self, function: Function, signal: Signal) -> Signal:
        if not function.low < function.high:
            raise InputError(f"The clip limits {function.low:g}:{function.high:g} are empty or reversed.")
        return self.append(Activation(self.size(signal), signal, function))

    def product(self, left: Signal, right: Signal) -> Signal:
        return self.append(Product(self._common_size(left, right), left, right))

    def blend(self, gate: Signal, kept: Signal, fresh: Signal) -> Signal:
        """gate ∘ kept + (1 − gate) ∘ fresh. It stays one node if `gate` is an activation within [0, 1]."""
        size = self._common_size(gate, kept, fresh)
        node = self.nodes[gate]
        if not (isinstance(node, Activation) and node.function.is_gate):
            return self.add(self.product(gate, kept), self.product(self.scale(gate, -1.0, 1.0), fresh))
        symmetric = (node.function.low, node.function.high) == (0.0, 1.0)
        if symmetric and fresh in self.states and kept not in self.states:
            # Bounds are tight when the state is the kept arm, so mirror the gate.
            mirrored = self.scale(node.source, -1.0, 0.0 if node.function == SIGMOID else 1.0)
            return self.append(Blend(size, mirrored, node.function, fresh, kept))
        return self.append(Blend(size, node.source, node.function, kept, fresh))

    def embed(self, model: Model, source: Signal, prefix: str = "") -> Mapping[Signal, Signal]:
        """Copy a model with its states, driven by `source`. Returns the copy of each of its signals."""
        if self.size(source) != model.input_size:
            raise InputError(f"A model of {model.input_size} inputs cannot take {self.size(source)} signals.")
        copies = {0: source}
        for block in model.states:
            copies[block.signal] = self.state(
                prefix + block.layer, block.name, len(block.initial), block.initial
            )
        for signal, node in enumerate(model.nodes):
            if signal not in copies:
                copies[signal] = self.append(rewired(node, copies))
        for block in model.states:
            self.update(copies[block.signal], copies[block.next])
        return copies

    def build(self, output: Signal | None, info: ModelInfo | None = None) -> Model:
        """The finished model. Every state is kept; nodes that nothing uses are dropped."""
        blocks = list(self.states.values())
        if not blocks:
            raise InputError("The model has no state, so it is not a recurrent network.")
        for block in blocks:
            if block.next < 0:
                raise InputError(
                    f"The state {block.layer}.{block.name} has no next value. Call update on it."
                )
        roots = [0, *self.states, *(block.next for block in blocks), *([] if output is None else [output])]
        numbers = {old: new for new, old in enumerate(ancestors(self.nodes, roots))}
        return Model(
            nodes=tuple(rewired(self.nodes[old], numbers) for old in numbers),
            states=tuple(replace(b, signal=numbers[b.signal], next=numbers[b.next]) for b in blocks),
            output=None if output is None else numbers[output],
            info=info or ModelInfo(),
        )

    def _common_size(self, *signals: Signal) -> int:
        sizes = [self.size(signal) for signal in signals]
        if len(set(sizes)) != 1:
            raise InputError(f"An element-wise operation joins signals of different sizes: {sizes}.")
        return sizes[0]


def _finite(values: ArrayLike, shape: tuple[int, ...], what: str) -> Array:
    array = frozen_array(values)
    if array.shape != shape or 0 in shape:
        raise InputError(f"A {what} has shape {array.shape}, where the model needs a non-empty {shape}.")
    if not np.isfinite(array).all():
        raise InputError(
            f"A {what} of shape {shape} holds NaN or infinite values. "
            "Training probably diverged: save the model from an earlier checkpoint."
        )
    return array
