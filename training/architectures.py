"""Untrained networks, with weights small enough to start inside the provable set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from ..models import cells
from ..models.box import Array, Box
from ..models.builder import GraphBuilder
from ..models.errors import InputError
from ..models.graph import Model, Signal
from ..models.nonlinearities import tanh

Cell: TypeAlias = Literal["gru", "lstm", "rnn", "nnarx", "lure"]
Units: TypeAlias = int | str | Sequence[int]
"""One number for each layer, in a list or in text with commas."""

MAX_UNITS = 256
MAX_LAGS = 64


@dataclass(frozen=True)
class Architecture:
    """The shape of a network."""

    cell: Cell = "gru"
    units: tuple[int, ...] = (8,)
    """One number for each layer of a stack, or for each hidden layer of an NNARX."""
    lags: int = 4
    """An NNARX's past outputs and inputs, or the states of a Lur'e layer."""
    head_units: int = 0
    """The width of a tanh layer between the state and the outputs. With 0 the head is linear."""
    feedthrough: bool = False
    """Whether u_k acts on y_k."""

    def __post_init__(self) -> None:
        if self.cell not in get_args(Cell):
            raise InputError(f"There is no cell {self.cell!r}. Choose one of {', '.join(get_args(Cell))}.")
        if not self.units or min(self.units) < 1 or sum(self.units) > MAX_UNITS:
            raise InputError(
                f"Cannot train layers of {','.join(map(str, self.units)) or 'no'} units. "
                f"Give each layer at least 1, and all together at most {MAX_UNITS}."
            )
        if not 1 <= self.lags <= MAX_LAGS:
            raise InputError(f"Cannot train with {self.lags} lags. Choose 1 to {MAX_LAGS}.")
        if not 0 <= self.head_units <= MAX_UNITS:
            raise InputError(f"Cannot train a head of {self.head_units} units. Choose 0 to {MAX_UNITS}.")
        if self.cell == "nnarx" and self.head_units:
            raise InputError(
                "An NNARX's state holds its outputs, so it takes no head. Leave out --head-units."
            )

    @staticmethod
    def of(cell: Cell, units: Units, **others: Any) -> "Architecture":
        parts = units.split(",") if isinstance(units, str) else np.atleast_1d(units)
        try:
            sizes = tuple(int(str(part)) for part in parts)
        except ValueError as error:
            raise InputError(f"Cannot read the units {units!r}. Write 8, or 8,4 for two layers.") from error
        return Architecture(cell, sizes, **others)

    def __str__(self) -> str:
        name = {"rnn": "Elman", "lure": "Lur'e"}.get(self.cell, self.cell.upper())
        lags = {"nnarx": f" and {self.lags} lags", "lure": f" and {self.lags} states"}.get(self.cell, "")
        head = f", head of {self.head_units}" if self.head_units else ""
        return f"{name} of {'+'.join(map(str, self.units))} units{lags}{head}"


def chosen_lags(cell: str | None, lags: int | None) -> int:
    """The user's lags or the default. They are refused for a cell that would ignore them."""
    if lags is not None and cell not in ("nnarx", "lure"):
        raise InputError("Only an nnarx or a lure layer has lags. Give --cell lure, or leave out --lags.")
    return Architecture.lags if lags is None else lags


def output_box(outputs: Sequence[Array]) -> Box:
    """The range of measured outputs, each (T, p). One that never moves gets a width too."""
    joined = np.concatenate(outputs)
    margin = 1.0 * (np.ptp(joined, axis=0) == 0)
    return Box(joined.min(axis=0) - margin, joined.max(axis=0) + margin)


def untrained(architecture: Architecture, input_range: Box, output_range: Box, seed: int = 0) -> Model:
    """A network in the user's units: fixed scalers map both ranges to [-1, 1]."""
    graph = GraphBuilder(len(input_range))
    scaled = graph.scale(graph.input, 1 / input_range.radius, -input_range.centre / input_range.radius)
    output = add_network(graph, scaled, architecture, len(output_range), np.random.default_rng(seed))
    model = graph.build(graph.scale(output, output_range.radius, output_range.centre))
    return model.with_info(input_range=input_range)


def add_network(
    graph: GraphBuilder,
    source: Signal,
    architecture: Architecture,
    outputs: int,
    generator: np.random.Generator,
    prefix: str = "",
) -> Signal:
    """Add an untrained network to a larger graph. Its inputs and outputs should be of order one."""
    draw = _Draw(graph, generator)
    if architecture.cell == "nnarx":
        lags = architecture.lags
        layers = draw.layers([lags * (outputs + graph.size(source)), *architecture.units, outputs], 0.3)
        hidden = cells.nnarx(graph, source, layers, output_lags=lags, input_lags=lags, name=f"{prefix}nnarx")
        return hidden.after if architecture.feedthrough else hidden.before
    hidden = cells.Hidden(source, source)
    for index, units in enumerate(architecture.units):
        name = f"{prefix}{architecture.cell}{index + 1 if len(architecture.units) > 1 else ''}"
        hidden = _LAYERS[architecture.cell](draw, hidden.after, units, architecture.lags, name)
    read = hidden.after if architecture.feedthrough else hidden.before
    widths = [graph.size(read), *filter(None, [architecture.head_units]), outputs]
    return cells.mlp(graph, read, draw.layers(widths, 0.5))


@dataclass(frozen=True)
class _Draw:
    graph: GraphBuilder
    generator: np.random.Generator

    def matrix(self, rows: int, columns: int, size: float) -> Array:
        return size * self.generator.normal(size=(rows, columns)) / np.sqrt(columns)

    def layers(self, widths: Sequence[int], size: float) -> list[cells.Dense]:
        return [
            cells.Dense(self.matrix(rows, columns, size), self.matrix(rows, 1, 0.1)[:, 0])
            for columns, rows in pairwise(widths)
        ]

    def gate(self, source: Signal, units: int, drive: float = 0.1, bias: Array | float = 0.0) -> cells.Gate:
        return cells.Gate(
            self.matrix(units, self.graph.size(source), drive),
            self.matrix(units, units, 0.03),
            bias + self.matrix(units, 1, 0.1)[:, 0],
        )


def _memories(units: int) -> Array:
    """Gate biases that spread the units' time constants from about 2 to 20 samples."""
    return 3 * (np.arange(units) + 0.5) / units


def _gru(draw: _Draw, source: Signal, units: int, _: int, name: str) -> cells.Hidden:
    gates = draw.gate(source, units, bias=_memories(units)), draw.gate(source, units)
    return cells.gru(draw.graph, source, *gates, draw.gate(source, units, 0.5), reset_after=True, name=name)


def _lstm(draw: _Draw, source: Signal, units: int, _: int, name: str) -> cells.Hidden:
    write, forget = (draw.gate(source, units, bias=sign * _memories(units)) for sign in (-1, 1))
    candidate, output = draw.gate(source, units, 0.5), draw.gate(source, units)
    return cells.lstm(draw.graph, source, write, forget, candidate, output, name=name)


def _elman(draw: _Draw, source: Signal, units: int, _: int, name: str) -> cells.Hidden:
    gate = draw.gate(source, units, 0.2)
    kept = np.diag(0.9 / (1 + np.exp(-_memories(units))))
    return cells.elman(
        draw.graph, source, gate._replace(state_weight=np.add(kept, gate.state_weight)), name=name
    )


def _lure(draw: _Draw, source: Signal, units: int, states: int, name: str) -> cells.Hidden:
    """x⁺ = A x + B u + W tanh(C x + D u + b): a linear block with a static nonlinearity in its loop."""
    graph, inputs = draw.graph, draw.graph.size(source)
    state = graph.state(name, "x", states)
    inner = cells.Gate(
        draw.matrix(units, inputs, 0.5), draw.matrix(units, states, 0.5), draw.matrix(units, 1, 0.5)[:, 0]
    )
    after = graph.affine(
        (np.diag(0.9 / (1 + np.exp(-_memories(states)))) + draw.matrix(states, states, 0.03), state),
        (draw.matrix(states, inputs, 0.2), source),
        (draw.matrix(states, units, 0.02), tanh(graph, inner.apply(graph, source, state))),
    )
    graph.update(state, after)
    return cells.Hidden(state, after)


_LAYERS: dict[str, Callable[[_Draw, Signal, int, int, str], cells.Hidden]] = {
    "gru": _gru,
    "lstm": _lstm,
    "rnn": _elman,
    "lure": _lure,
}
