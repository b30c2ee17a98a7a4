"""What one layer of a file does, in terms that no framework owns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import cells
from ..box import Array
from ..builder import GraphBuilder
from ..errors import InputError
from ..graph import Signal
from ..limits import MAX_STATES, MAX_UNITS, MAX_WIDTH, require_at_most
from ..nonlinearities import Nonlinearity, relu


class Reference(NamedTuple):
    """A recurrent layer in its own framework."""

    package: str
    run: Callable[[Array, Array], ArrayLike]
    """Outputs (batch, T, p) from inputs (batch, T, m) and initial states (batch, n)."""
    tolerance: float
    since: int = 2
    """The oldest major version of the package that `run` works with."""


@dataclass(frozen=True)
class Operation:
    description: str
    write: Callable[..., Signal] | None = None
    """Adds it to a graph, given its operands. None if the graph's operations cannot express it."""
    input_size: int | None = None
    output_size: int | None = None
    recurrent: bool = False
    refusal: str | None = None
    """Why no model that contains it can be checked: it may have dynamics that we cannot see."""
    obstacle: str | None = None
    """Why `write` is None, if there is more to say than `description`."""
    notes: tuple[str, ...] = ()
    reference: Reference | None = None
    parts: Mapping[str, Operation] = field(default_factory=dict)
    """The layers of a stack, by name."""


def weights(values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.kind in "OU":
        raise InputError("It holds text or nulls among its weights. Save them as numbers.")
    if array.dtype.kind not in "fiu":
        raise InputError(f"It holds weights of the type {array.dtype}. Save them as floating point.")
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64, copy=False)


def refused(description: str, reason: str) -> Operation:
    return Operation(description, refusal=reason)


def unknown(description: str) -> Operation:
    return refused(description, "is of a kind that cannot be read, and might have a state of its own.")


def backwards(description: str, *, both: bool) -> Operation:
    fault = "is bidirectional" if both else "runs backwards"
    return refused(
        description,
        f"{fault}, so its output depends on future inputs. Only forward layers are dynamical systems.",
    )


def pointwise(description: str, function: Nonlinearity) -> Operation:
    return Operation(description, function)


def unchanged(description: str) -> Operation:
    return Operation(description, lambda graph, signal: signal)


def scaler(description: str, factor: ArrayLike, offset: ArrayLike) -> Operation:
    factor, offset = weights(factor).squeeze(), weights(offset).squeeze()
    if max(factor.ndim, offset.ndim) > 1:
        return Operation(description, obstacle="scales each time step differently.")
    size = max(factor.size, offset.size)
    return Operation(
        description, lambda graph, signal: graph.scale(signal, factor, offset), size if size > 1 else None
    )


def standardiser(
    description: str, mean: ArrayLike, deviation: ArrayLike, gain: ArrayLike = 1.0, shift: ArrayLike = 0.0
) -> Operation:
    """gain (a − mean) / deviation + shift."""
    with np.errstate(all="ignore"):  # The builder refuses what is not finite.
        factor = weights(gain) / weights(deviation)
        return scaler(description, factor, weights(shift) - factor * weights(mean))


def batch_norm(
    mean: ArrayLike, variance: ArrayLike, epsilon: float, gain: ArrayLike, shift: ArrayLike
) -> Operation:
    with np.errstate(invalid="ignore"):
        return standardiser("batch normalisation", mean, np.sqrt(weights(variance) + epsilon), gain, shift)


def dense(weight: ArrayLike, bias: ArrayLike | None) -> Operation:
    """`weight` has one row for each output."""
    rows, columns = np.shape(weight)

    def write(graph: GraphBuilder, signal: Signal) -> Signal:
        require_at_most(max(rows, columns), MAX_WIDTH, "units in a dense layer")
        return graph.affine((weights(weight), signal), bias=None if bias is None else weights(bias))

    return Operation(f"dense, {columns} to {rows}", write, columns, rows)


def followed_by(first: Operation, name: str, function: Nonlinearity | None) -> Operation:
    """A layer with its own activation. `function` is None if the graph cannot express it."""
    description, write = f"{first.description}, {name}", first.write
    if function is None or write is None:
        return Operation(description, input_size=first.input_size)
    return Operation(
        description,
        lambda graph, signal: function(graph, write(graph, signal)),
        first.input_size,
        first.output_size,
    )


def causal_convolution(name: str, kernel: ArrayLike, bias: ArrayLike | None, dilation: int) -> Operation:
    """A finite impulse response. `kernel` is (taps, inputs, outputs), the oldest tap first."""
    taps, inputs, outputs = np.shape(kernel)
    memory = (taps - 1) * dilation

    def write(graph: GraphBuilder, signal: Signal) -> Signal:
        require_at_most(memory * inputs, MAX_STATES, "delayed inputs in a convolution")
        require_at_most(outputs, MAX_WIDTH, "filters in a convolution")
        past = cells.delay_line(graph, name, "u", inputs, memory)
        if past:
            graph.update(past[0], signal)
        matrices = weights(kernel)[::-1].transpose(0, 2, 1)
        terms = zip(matrices, [signal, *past][::dilation], strict=True)
        return graph.affine(*terms, bias=None if bias is None else weights(bias))

    return Operation(f"causal convolution, {taps} taps, {inputs} to {outputs}", write, inputs, outputs)


def parametric_relu(slopes: ArrayLike) -> Operation:
    slope = weights(slopes).squeeze()
    if slope.ndim > 1:
        return Operation("PReLU", obstacle="has another slope at each time step.")
    return Operation(
        "PReLU", lambda graph, a: graph.add(graph.scale(a, slope), graph.scale(relu(graph, a), 1 - slope))
    )


def weighted_sum(description: str, *factors: float) -> Operation:
    """Operands of size one are broadcast."""

    def write(graph: GraphBuilder, *signals: Signal) -> Signal:
        size = max(map(graph.size, signals))
        spread = [np.ones((size, 1)) if graph.size(signal) == 1 else np.eye(size) for signal in signals]
        terms = [(f * matrix, s) for f, matrix, s in zip(factors, spread, signals, strict=True)]
        return graph.affine(*terms, trainable=False)

    return Operation(description, write)


def selection(part: slice) -> Operation:
    return Operation("selection", lambda graph, signal: graph.select(signal, part))


def _product(graph: GraphBuilder, *signals: Signal) -> Signal:
    """Operands of size one are broadcast."""
    size = max(map(graph.size, signals))
    spread = [
        graph.affine((np.ones((size, 1)), signal), trainable=False)
        if graph.size(signal) == 1 < size
        else signal
        for signal in signals
    ]
    return reduce(graph.product, spread)


PRODUCT = Operation("product", _product)
CONCATENATION = Operation("concatenation", lambda graph, *signals: graph.concatenate(*signals))


def split_gates(
    input_weight: ArrayLike, state_weight: ArrayLike, bias: ArrayLike, count: int
) -> list[cells.Gate]:
    """Cut matrices whose rows hold `count` gates, one after the other."""
    require_at_most(np.shape(state_weight)[0] // count, MAX_UNITS, "units in one layer")
    pieces = (np.split(weights(array), count) for array in (input_weight, state_weight, bias))
    return [cells.Gate(*parts) for parts in zip(*pieces, strict=True)]


def stack(description: str, layers: Mapping[str, Operation]) -> Operation:
    """Recurrent layers, each driven by the one before."""
    members = list(layers.values())

    def write(graph: GraphBuilder, signal: Signal) -> Signal:
        for member in members:
            assert member.write is not None
            signal = member.write(graph, signal)
        return signal

    return Operation(
        description,
        write,
        members[0].input_size,
        members[-1].output_size,
        recurrent=True,
        refusal=next((member.refusal for member in members if member.refusal), None),
        parts=layers,
    )
