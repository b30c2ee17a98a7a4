"""SimpleRNN, GRU and LSTM, as layers or as cells inside an RNN layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import cells
from ...box import Array
from ...builder import GraphBuilder
from ...graph import Signal
from ..operations import Operation, Reference, backwards, refused, split_gates, stack, unknown, weights
from .activations import activation, activation_name, is_keras_class
from .files import Config, Store

GATES = {"SimpleRNN": 1, "GRU": 3, "LSTM": 4}


@dataclass(frozen=True)
class _Cell:
    name: str
    kind: str
    config: Config
    arrays: Sequence[np.ndarray]
    version: int

    @property
    def reset_after(self) -> bool:
        """Files from before the option existed reset before."""
        return self.kind == "GRU" and bool(self.config.get("reset_after", False))

    @property
    def activations(self) -> dict[str, Any]:
        keys = ["activation"] if self.kind == "SimpleRNN" else ["activation", "recurrent_activation"]
        return {key: self.config[key] for key in keys}

    @property
    def has_stock_shapes(self) -> bool:
        units, shapes = self.config["units"], [array.shape for array in self.arrays]
        columns = GATES[self.kind] * units
        bias = [(2, columns) if self.reset_after else (columns,)] if self.config["use_bias"] else []
        return bool(shapes and shapes[0]) and shapes == [(shapes[0][0], columns), (units, columns), *bias]

    def write(self, graph: GraphBuilder, source: Signal) -> Signal:
        kernel, recurrent_kernel, *rest = map(weights, self.arrays)
        biases = np.atleast_2d(rest[0] if rest else np.zeros(kernel.shape[1]))
        with np.errstate(invalid="ignore"):
            gates = split_gates(kernel.T, recurrent_kernel.T, biases.sum(axis=0), GATES[self.kind])
        functions: list[Any] = [activation(setting, self.version) for setting in self.activations.values()]
        shared: dict[str, Any] = {"name": self.name, "activation": functions[0]}
        if self.kind == "SimpleRNN":
            return cells.elman(graph, source, *gates, **shared).after
        shared["gate_activation"] = functions[1]
        if self.kind == "LSTM":
            return cells.lstm(graph, source, *gates, cell_activation=functions[0], **shared).after
        update, reset, candidate = gates
        outer, *inner = biases[:, -candidate.units :]
        shared |= {"reset_after": self.reset_after, "inner_bias": inner[0] if inner else None}
        return cells.gru(graph, source, update, reset, candidate._replace(bias=outer), **shared).after

    def run_in_keras(self, inputs: Array, states: Array) -> Array:
        import keras

        settings = {"use_bias": bool(self.config["use_bias"]), "return_sequences": True, **self.activations}
        settings |= {"kernel_initializer": "zeros", "recurrent_initializer": "zeros", "seed": 0}
        if self.kind == "GRU":
            settings["reset_after"] = self.reset_after
        layer = getattr(keras.layers, self.kind)(
            self.config["units"], name="replay", dtype="float32", **settings
        )
        layer.build(inputs.shape)
        layer.set_weights(self.arrays)
        start = np.split(states.astype(np.float32), 2 if self.kind == "LSTM" else 1, axis=1)
        outputs = layer(
            inputs.astype(np.float32), initial_state=list(map(keras.ops.convert_to_tensor, start))
        )
        return np.array(outputs.tolist() if hasattr(outputs, "tolist") else outputs)

    def operation(self) -> Operation:
        if not self.has_stock_shapes:
            return refused(self.kind, "has weights that do not fit its settings. Load it and save it again.")
        inputs, units = len(self.arrays[0]), self.config["units"]
        names = [activation_name(setting) for setting in self.activations.values()]
        description = f"{self.kind}, {inputs} to {units} units, {' and '.join(names)}"
        if "hard_sigmoid" in names:
            description += " of slope " + ("0.2" if self.version < 3 else "1/6")
        if self.kind == "GRU":
            description += ", reset " + ("after" if self.reset_after else "before")
        if not all(activation(setting, self.version) for setting in self.activations.values()):
            return refused(
                description, "has an activation that cannot be bounded. Use tanh, sigmoid or ReLU."
            )
        # Keras 3 has another hard sigmoid, and an activation given as a layer would have to be deserialised.
        comparable = all(isinstance(setting, str) for setting in self.activations.values())
        comparable = comparable and not (self.version < 3 and "hard_sigmoid" in names)
        reference = Reference("keras", self.run_in_keras, 1e-3, since=3) if comparable else None
        return Operation(description, self.write, inputs, units, recurrent=True, reference=reference)


def stock_cell(name: str, kind: str, config: Config, arrays: Sequence[np.ndarray], version: int) -> Operation:
    return _Cell(name, kind, config, arrays, version).operation()


def recurrent_layer(name: str, kind: str, config: Config, store: Store, version: int) -> Operation:
    if config.get("go_backwards"):
        return backwards(kind, both=False)
    if kind != "RNN":
        return stock_cell(name, kind, config, store.arrays, version)
    members, shares, names = [config["cell"]], [store], [name]
    if members[0]["class_name"] == "StackedRNNCells" and is_keras_class(members[0]):
        members = members[0]["config"]["cells"]
        shares = store.children(members, "cell", "cells")
        names = [f"{name}.l{index}" for index in range(len(members))]
    layers = {}
    for inner_name, member, share in zip(names, members, shares, strict=True):
        kind = member["class_name"].removesuffix("Cell")
        if kind not in GATES or not is_keras_class(member):
            return unknown(f"RNN of a {member['class_name']}")
        layers[inner_name] = stock_cell(inner_name, kind, member["config"], share.arrays, version)
    return layers.get(name) or stack(f"{len(layers)} stacked cells", layers)
