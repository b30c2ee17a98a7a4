"""The model graph: one step x⁺ = f(x, u), y = g(x, u) as a straight-line program."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .box import Array, Box
from .errors import InputError
from .functions import Function

Signal: TypeAlias = int
"""The position of a node in `Model.nodes`. It names the vector that the node computes."""


@dataclass(frozen=True, eq=False)
class Input:
    """The input vector u. It is always node 0."""

    size: int


@dataclass(frozen=True, eq=False)
class State:
    """One block of the state vector, before the update."""

    size: int


@dataclass(frozen=True, eq=False)
class Affine:
    """bias + Σ weights[i] @ sources[i]. Sums, selections and scalers are not `trainable`."""

    size: int
    sources: tuple[Signal, ...]
    weights: tuple[Array, ...]
    bias: Array
    trainable: bool


@dataclass(frozen=True, eq=False)
class Activation:
    """function(source), element by element."""

    size: int
    source: Signal
    function: Function


@dataclass(frozen=True, eq=False)
class Product:
    """left ∘ right."""

    size: int
    left: Signal
    right: Signal


@dataclass(frozen=True, eq=False)
class Blend:
    """z ∘ kept + (1 − z) ∘ fresh, with z = function(gate) in [0, 1]."""

    size: int
    gate: Signal
    function: Function
    kept: Signal
    fresh: Signal


Node: TypeAlias = Input | State | Affine | Activation | Product | Blend


def operands(node: Node) -> tuple[Signal, ...]:
    match node:
        case Affine():
            return node.sources
        case Activation():
            return (node.source,)
        case Product():
            return (node.left, node.right)
        case Blend():
            return (node.gate, node.kept, node.fresh)
        case _:
            return ()


def rewired(node: Node, signals: Mapping[Signal, Signal]) -> Node:
    """The same operation on other signals."""
    match node:
        case Affine():
            return replace(node, sources=tuple(signals[source] for source in node.sources))
        case Activation():
            return replace(node, source=signals[node.source])
        case Product():
            return replace(node, left=signals[node.left], right=signals[node.right])
        case Blend():
            return replace(node, gate=signals[node.gate], kept=signals[node.kept], fresh=signals[node.fresh])
        case _:
            return node


def ancestors(nodes: tuple[Node, ...] | list[Node], signals: Iterable[Signal]) -> list[Signal]:
    """The given signals and all that they are computed from within one step, in program order."""
    needed = set(signals)
    for signal in range(max(needed, default=0), -1, -1):
        if signal in needed:
            needed.update(operands(nodes[signal]))
    return sorted(needed)


@dataclass(frozen=True, eq=False)
class StateBlock:
    """A named part of the state: its signal before the update, after it, and its initial value."""

    layer: str
    name: str
    signal: Signal
    next: Signal
    initial: Array


@dataclass(frozen=True)
class ModelInfo:
    """What is known about a model beside its mathematics."""

    path: str | None = None
    file_sha256: str | None = None
    file_format: str | None = None
    part: str | None = None
    """The part of the file that the user named, if the model is not the whole file."""
    assumptions: tuple[str, ...] = ()
    """Sentences on what the file does not say, or on how the source runs the recurrence."""
    replay: str | None = None
    """The outcome of the comparison with the source runtime, if one was made."""
    no_output_reason: str | None = None
    input_names: tuple[str, ...] | None = None
    output_names: tuple[str, ...] | None = None
    input_range: Box | None = None
    sample_time: float | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """A discrete-time system. The state x is the concatenation of `states`, in order.

    Build one with `GraphBuilder`. `output` is None if the head cannot be written in the four operations.
    """

    nodes: tuple[Node, ...]
    states: tuple[StateBlock, ...]
    output: Signal | None
    info: ModelInfo = field(default_factory=ModelInfo)

    @property
    def input_size(self) -> int:
        return self.nodes[0].size

    @cached_property
    def state_size(self) -> int:
        return sum(len(block.initial) for block in self.states)

    @property
    def output_size(self) -> int:
        return 0 if self.output is None else self.nodes[self.output].size

    @property
    def initial_state(self) -> Array:
        return np.concatenate([block.initial for block in self.states])

    @cached_property
    def state_slices(self) -> tuple[slice, ...]:
        """Where each block lies in x."""
        ends = np.cumsum([len(block.initial) for block in self.states]).tolist()
        return tuple(map(slice, [0, *ends], ends))

    @property
    def state_names(self) -> tuple[str, ...]:
        return tuple(f"{b.layer}.{b.name}[{i}]" for b in self.states for i in range(len(b.initial)))

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.info.input_names or tuple(f"u{i + 1}" for i in range(self.input_size))

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.info.output_names or tuple(f"y{i + 1}" for i in range(self.output_size))

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(block.layer for block in self.states))

    @cached_property
    def update_signals(self) -> tuple[Signal, ...]:
        """The signals that the next state is computed from, in program order."""
        return tuple(ancestors(self.nodes, (block.next for block in self.states)))

    @cached_property
    def feedthrough(self) -> bool:
        """Whether u_k acts on y_k, as it does in torch, Keras and ONNX layers."""
        return self.output is not None and 0 in ancestors(self.nodes, [self.output])

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the operations, weights and initial state. Names and file layout do not count."""
        digest = hashlib.sha256()
        for node in self.nodes:
            digest.update(f"{type(node).__name__} {node.size} {list(map(int, operands(node)))};".encode())
            if isinstance(node, Activation | Blend):
                digest.update(f"{node.function.kind} {node.function.low} {node.function.high};".encode())
            if isinstance(node, Affine):
                for array in (*node.weights, node.bias):
                    digest.update((array + 0.0).astype("<f8").tobytes())
        for block in self.states:
            digest.update(f"{block.signal} {block.next};".encode() + block.initial.astype("<f8").tobytes())
        digest.update(f"{self.output}".encode())
        return digest.hexdigest()

    def require_output(self) -> Signal:
        if self.output is None:
            raise InputError(
                f"{self.info.path or 'The model'}: its outputs cannot be computed. "
                f"{self.info.no_output_reason or 'It has no output head.'} "
                "To use a recurrent layer's own output, pass --layer NAME."
            )
        return self.output

    def with_info(self, **changes: object) -> Model:
        return replace(self, info=replace(self.info, **changes))
