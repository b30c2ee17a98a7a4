"""nn.RNN, nn.GRU, nn.LSTM and their cells, from their tensors."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ... import cells, nonlinearities
from ...box import Array
from ...builder import GraphBuilder
from ...graph import Signal
from ..faults import listed
from ..operations import Operation, Reference, backwards, refused, split_gates, stack, weights

_TENSOR = re.compile(r"(weight_ih|weight_hh|weight_hr|bias_ih|bias_hh)(?:_l(0|[1-9]\d*))?(_reverse)?")
_KINDS = {1: "RNN", 3: "GRU", 4: "LSTM"}


def is_recurrent(tensors: Mapping[str, object]) -> bool:
    return any(key.startswith(("weight_ih", "weight_hh")) for key in tensors)


@dataclass(frozen=True)
class _Cell:
    """One layer. Its tensors are named as in a cell, without _l0."""

    name: str
    tensors: Mapping[str, np.ndarray]
    nonlinearity: str | None

    @property
    def units(self) -> int:
        return self.tensors.get("weight_hr", self.tensors["weight_hh"]).shape[-1]

    @property
    def gates(self) -> int:
        return len(self.tensors["weight_hh"]) // self.units

    @property
    def is_stock(self) -> bool:
        shapes = {key: array.shape for key, array in self.tensors.items()}
        if not all(len(shapes.get(key, ())) == 2 for key in ("weight_ih", "weight_hh")):
            return False
        if any(not shape or 0 in shape for shape in shapes.values()):
            return False
        rows, outputs = self.gates * self.units, shapes["weight_hh"][1]
        expected = {"weight_ih": (rows, shapes["weight_ih"][1]), "weight_hh": (rows, outputs)}
        if "bias_ih" in shapes:
            expected |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        if self.gates == 4 and "weight_hr" in shapes:
            expected["weight_hr"] = (outputs, self.units)
        return self.gates in _KINDS and shapes == expected

    def write(self, graph: GraphBuilder, source: Signal) -> Signal:
        tensors, zeros = self.tensors, np.zeros(self.gates * self.units)
        outer, inner = weights(tensors.get("bias_ih", zeros)), weights(tensors.get("bias_hh", zeros))
        with np.errstate(invalid="ignore"):
            bias = outer + inner
        gates = split_gates(tensors["weight_ih"], tensors["weight_hh"], bias, self.gates)
        if self.gates == 1:
            activation = nonlinearities.relu if self.nonlinearity == "relu" else nonlinearities.tanh
            return cells.elman(graph, source, *gates, activation=activation, name=self.name).after
        if self.gates == 4:
            projection = weights(tensors["weight_hr"]) if "weight_hr" in tensors else None
            return cells.lstm(graph, source, *gates, projection=projection, name=self.name).after
        reset, update, candidate = gates
        last = slice(-self.units, None)
        candidate = candidate._replace(bias=outer[last])
        return cells.gru(
            graph, source, update, reset, candidate, reset_after=True, inner_bias=inner[last], name=self.name
        ).after

    def run_in_torch(self, inputs: Array, states: Array) -> Array:
        import torch

        outputs = self.tensors["weight_hh"].shape[1]
        settings: dict[str, object] = {"bias": "bias_ih" in self.tensors, "batch_first": True}
        if self.gates == 1:
            settings["nonlinearity"] = self.nonlinearity
        if "weight_hr" in self.tensors:
            settings["proj_size"] = outputs
        # On the meta device nothing is initialised, so the user's random numbers are not consumed.
        layer = getattr(torch.nn, _KINDS[self.gates])(inputs.shape[-1], self.units, device="meta", **settings)
        tensors = {f"{key}_l0": torch.tensor(weights(a), device="cpu") for key, a in self.tensors.items()}
        layer.load_state_dict(tensors, assign=True)
        start = torch.from_numpy(states)[None]
        start = (start[..., :outputs], start[..., outputs:]) if self.gates == 4 else start
        with torch.no_grad():
            return layer(torch.from_numpy(inputs), start)[0].numpy()

    def operation(self) -> Operation:
        kind, inputs, outputs = (
            _KINDS[self.gates],
            *(self.tensors[k].shape[1] for k in ("weight_ih", "weight_hh")),
        )
        description = f"{kind}, {inputs} to {self.units} units"
        if "weight_hr" in self.tensors:
            description += f", projected to {outputs}"
        refusal = None
        if self.gates == 1 and self.nonlinearity in ("tanh", "relu"):
            description += f", {self.nonlinearity}"
        elif self.gates == 1:
            refusal = (
                "may use tanh or ReLU, and the file does not say which. "
                "Pass --nonlinearity tanh (torch's default) or --nonlinearity relu."
            )
        reference = Reference("torch", self.run_in_torch, 1e-9)
        return Operation(description, self.write, inputs, outputs, True, refusal, reference=reference)


def recurrent_layer(name: str, tensors: Mapping[str, object], nonlinearity: str | None) -> Operation:
    """`tensors` are all those of one module, under torch's names."""
    layers: dict[int, dict[str, np.ndarray]] = {}
    foreign = []
    for key, array in tensors.items():
        match = _TENSOR.fullmatch(key)
        if match and match[3]:
            return backwards("recurrent", both=True)
        if match and isinstance(array, np.ndarray) and match[1] not in layers.get(int(match[2] or 0), ()):
            layers.setdefault(int(match[2] or 0), {})[match[1]] = array
        else:
            foreign.append(key)
    if foreign:
        return refused(
            "recurrent",
            f"has tensors that no stock torch layer has: {listed(foreign)}. "
            "Pass the live module in Python, or export it to ONNX.",
        )
    names = [name] if len(layers) == 1 else [f"{name}.l{index}" for index in range(len(layers))]
    members = [_Cell(name, layers.get(index, {}), nonlinearity) for index, name in enumerate(names)]
    if not all(member.is_stock for member in members):
        return refused(
            "recurrent",
            "lacks a tensor, or has shapes that fit no nn.RNN, nn.GRU or nn.LSTM. "
            "Save the whole state_dict(), with any parametrisation removed, or export the model to ONNX.",
        )
    operations = {member.name: member.operation() for member in members}
    first = operations[names[0]]
    if len(members) == 1:
        return first
    return stack(f"{len(members)} layers of {first.description}", operations)


def default_name(tensors: Mapping[str, object]) -> str:
    """For a layer that was saved on its own, and so has no name."""
    return re.split(r"\W", recurrent_layer("", tensors, None).description.split(" of ")[-1])[0].lower()
