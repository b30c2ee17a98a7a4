"""Write a model as ONNX in float32, for a sequence or for one step. `certify.export` is the door for both."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ..functions import RELU, Function
from ..graph import Activation, Affine, Blend, Model, Product, Signal, StateBlock, operands
from ..metadata import ONNX_KEY, Metadata
from ..readers.onnx.steps import INITIAL_STATE_KEY
from ..recognise import PlainLayer, recognise
from .rounding import single
from .stock import stacked_gates

OPSET, IR_VERSION = 17, 8

_NATIVE = {
    "elman": ("RNN", ["candidate"]),
    "gru_before": ("GRU", ["update", "reset", "candidate"]),
    "gru_after": ("GRU", ["update", "reset", "candidate"]),
    "lstm": ("LSTM", ["input", "output", "forget", "candidate"]),
}


def to_onnx(model: Model) -> bytes:
    """From u (time, batch, inputs) to y (time, batch, outputs), starting from the model's initial state.

    Plain cells become native recurrent nodes, and any other graph a Scan.
    """
    try:
        graph = _Graph(model, "u", count())
        result = _write_layers(graph)
    except _NeedsScan:
        graph = _Graph(model, "u", count())
        result = _write_scan(graph)
    inputs = [_value("u", "time", "batch", model.input_size)]
    return _file(graph, inputs, [graph.output(result, "y", "time", "batch", model.output_size)])


def to_onnx_step(model: Model) -> bytes:
    """From (u, x) to (y, x_next), each with one row for each sample, in operators that any runtime has."""
    graph = _Graph(model, "u", count())
    for block, place in zip(model.states, model.state_slices, strict=True):
        graph.names[block.signal] = graph.cut("x", place.start, place.stop, axis=1)
    next_state = graph.concatenate([graph.signal(block.next) for block in model.states])
    inputs = [_value("u", "batch", model.input_size), _value("x", "batch", model.state_size)]
    outputs = [
        graph.output(graph.signal(model.require_output()), "y", "batch", model.output_size),
        graph.output(next_state, "x_next", "batch", model.state_size),
    ]
    starts = [single(block.initial).tolist() for block in model.states]
    return _file(graph, inputs, outputs, **{INITIAL_STATE_KEY: json.dumps(starts)})


def _file(graph: _Graph, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto], **notes: str) -> bytes:
    file = helper.make_model(
        helper.make_graph(graph.nodes, "rnncert", inputs, outputs, graph.constants),
        producer_name="rnncert",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    helper.set_model_props(file, {ONNX_KEY: Metadata.of(graph.model).model_dump_json(), **notes})
    return file.SerializeToString()


class _NeedsScan(Exception):
    """A state is not one that a native node computes and hands out."""


def _write_layers(graph: _Graph) -> str:
    model = graph.model
    layers = [layer for layer in recognise(model) if layer.kind in _NATIVE and layer.inputs]
    if tuple(block for layer in layers for block in layer.blocks) != model.states:
        raise _NeedsScan
    for layer in layers:
        _write_native(graph, layer)
    result = graph.signal(model.require_output())
    # A reader keeps only the layers that the output depends on.
    needed = {result}
    for node in reversed(graph.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
        elif node.op_type in ("RNN", "GRU", "LSTM"):
            raise _NeedsScan
    return result


def _write_native(graph: _Graph, layer: PlainLayer) -> None:
    operator, order = _NATIVE[layer.kind]
    weights, recurrent, bias, inner_bias = stacked_gates(layer, order)
    attributes: dict[str, Any] = {"hidden_size": recurrent.shape[1]}
    if operator == "GRU":
        attributes["linear_before_reset"] = int(layer.kind == "gru_after")
    if layer.activations == (RELU,):
        attributes["activations"] = ["Relu"]
    source = graph.concatenate([graph.signal(signal) for signal in layer.inputs])
    parameters = [graph.constant(array[None]) for array in (weights, recurrent, np.append(bias, inner_bias))]
    starts = [graph.start(block, leading=[1]) for block in layer.blocks]
    taken = {node.name for node in graph.nodes}
    name = next(n for n in (f"{layer.name}{suffix or ''}" for suffix in count()) if n not in taken)
    history = graph.node(operator, source, *parameters, "", *starts, name=name, **attributes)
    graph.names[layer.after] = graph.node("Squeeze", history, graph.integers(1))
    graph.delayed[layer.before] = (starts[0], graph.names[layer.after])


def _write_scan(graph: _Graph) -> str:
    model = graph.model
    body = _Graph(model, "step_input", graph.numbers)
    body.names.update({block.signal: f"state{index}" for index, block in enumerate(model.states)})
    taken = [*(block.signal for block in model.states), 0]
    given = [*(block.next for block in model.states), model.require_output()]
    inputs = [_value(body.names[signal], "batch", model.nodes[signal].size) for signal in taken]
    outputs = [_value(body.node("Identity", body.signal(s)), "batch", model.nodes[s].size) for s in given]
    step = helper.make_graph(body.nodes, "step", inputs, outputs, initializer=body.constants)
    starts = [graph.start(block, leading=[]) for block in model.states]
    results = [*(f"final{index}" for index in range(len(starts))), "history"]
    graph.nodes.append(
        helper.make_node("Scan", [*starts, "u"], results, "scan", body=step, num_scan_inputs=1)
    )
    return results[-1]


def _value(name: str, *shape: str | int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


class _Graph:
    """An ONNX graph in the making. A signal is a tensor with the signal's entries on its last axis."""

    def __init__(self, model: Model, source: str, numbers: Iterator[int]) -> None:
        self.model, self.numbers = model, numbers
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.names: dict[Signal, str] = {0: source}
        self.delayed: dict[Signal, tuple[str, str]] = {}
        """For a native node's state: its initial value, and its values after each step."""

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        result = f"{operator.lower()}{next(self.numbers)}"
        self.nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def output(self, source: str, name: str, *shape: str | int) -> ValueInfoProto:
        self.nodes.append(helper.make_node("Identity", [source], [name]))
        return _value(name, *shape)

    def constant(self, values: ArrayLike) -> str:
        return self._stored(single(values))

    def integers(self, *values: int) -> str:
        return self._stored(np.array(values, np.int64))

    def _stored(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{next(self.numbers)}"))
        return self.constants[-1].name

    def cut(self, source: str, start: int, stop: int, axis: int) -> str:
        return self.node("Slice", source, *map(self.integers, (start, stop, axis)))

    def concatenate(self, parts: Sequence[str], axis: int = -1) -> str:
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=axis)

    def start(self, block: StateBlock, leading: Sequence[int]) -> str:
        """The initial state, for each sample."""
        batch = self.node("Shape", self.names[0], start=1, end=2)
        shape = self.concatenate([*map(self.integers, leading), batch, self.integers(len(block.initial))])
        return self.node("Expand", self.constant(block.initial), shape)

    def signal(self, wanted: Signal) -> str:
        missing = {wanted}
        for signal in range(wanted, 0, -1):
            if signal in missing and signal not in self.names:
                missing.update(operands(self.model.nodes[signal]))
        for signal in sorted(missing - self.names.keys()):
            self.names[signal] = self._write(signal)
        return self.names[wanted]

    def _write(self, signal: Signal) -> str:
        node, names = self.model.nodes[signal], self.names
        match node:
            case Affine():
                return self._affine(node)
            case Activation():
                return self._activation(node.function, names[node.source])
            case Product():
                return self.node("Mul", names[node.left], names[node.right])
            case Blend():
                gate = self._activation(node.function, names[node.gate])
                fresh = self.node("Mul", self.node("Sub", self.constant(1.0), gate), names[node.fresh])
                return self.node("Add", self.node("Mul", gate, names[node.kept]), fresh)
        if signal not in self.delayed:
            raise _NeedsScan
        return self.cut(self.concatenate(self.delayed[signal], axis=0), 0, -1, axis=0)

    def _activation(self, function: Function, source: str) -> str:
        if function == RELU or function.kind != "clip":
            return self.node("Relu" if function == RELU else function.kind.capitalize(), source)
        limits = [self.constant(end) if np.isfinite(end) else "" for end in (function.low, function.high)]
        return self.node("Clip", source, *limits)

    def _affine(self, node: Affine) -> str:
        """Wiring is written without matrices, so that it is read back as wiring and not as weights."""
        sources = [self.names[source] for source in node.sources]
        if not sources:
            shape = self.concatenate([self.node("Shape", self.names[0], end=-1), self.integers(node.size)])
            return self.node("Expand", self.constant(node.bias), shape)
        whole = np.hstack(node.weights)
        if not node.trainable and np.isin(whole, (0, 1)).all() and (whole.sum(axis=1) == 1).all():
            total, columns = self.concatenate(sources), whole.argmax(axis=1)
            if not np.array_equal(columns, np.arange(whole.shape[1])):
                total = self.node("Gather", total, self.integers(*columns), axis=-1)
        else:
            parts = [self._weighted(w, s, node.trainable) for w, s in zip(node.weights, sources, strict=True)]
            total = reduce(lambda left, right: self.node("Add", left, right), parts)
        return self.node("Add", total, self.constant(node.bias)) if node.bias.any() else total

    def _weighted(self, weight: np.ndarray, source: str, trainable: bool) -> str:
        diagonal = weight.diagonal()
        if trainable or not np.array_equal(weight, np.diag(diagonal)):
            return self.node("MatMul", source, self.constant(weight.T))
        return source if (diagonal == 1).all() else self.node("Mul", source, self.constant(diagonal))
