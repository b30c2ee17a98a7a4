"""Models of the ssnet library, from its export_to_matlab (.mat) and save_model (torch) files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import cells
from ..box import Array
from ..builder import GraphBuilder
from ..errors import InputError
from ..graph import Signal
from ..limits import MAX_STATES, require_at_most
from ..nonlinearities import Nonlinearity
from . import operations
from .network import Network, chain
from .nnarx import lagged
from .operations import Operation, split_gates
from .torch.stock import Module, activation, stock_operation


@dataclass(frozen=True)
class _Layer:
    """Its kernels multiply from the right, as in u @ W, except in the vanilla RNN."""

    name: str
    settings: Mapping[str, Any]
    tensors: Mapping[str, Any]

    def number(self, key: str) -> int:
        return int(np.ravel(self.settings[key])[0])

    def matrix(self, key: str) -> Array:
        return operations.weights(self.tensors[key]).T

    def vector(self, key: str) -> Array:
        return self.matrix(key).ravel()

    def gates(self, letters: str, count: int) -> list[cells.Gate]:
        return split_gates(
            self.matrix("W" + letters), self.matrix("U" + letters), self.vector("b" + letters), count
        )

    def function(self, key: str) -> Nonlinearity:
        return _function(self.settings[key])

    def output(self, hidden: cells.Hidden) -> Signal:
        return hidden.before if self.number("io_delay") else hidden.after

    def vanilla(self, graph: GraphBuilder, source: Signal) -> Signal:
        (gate,) = split_gates(self.matrix("W").T, self.matrix("U").T, self.vector("b"), 1)
        function = self.function("state_activation")
        return self.output(cells.elman(graph, source, gate, activation=function, name=self.name))

    def gru(self, graph: GraphBuilder, source: Signal) -> Signal:
        (candidate,) = self.gates("r", 1)
        opening, squashing = self.function("gate_activation"), self.function("input_activation")
        if self.number("minimal"):  # There is no reset gate.
            (update,) = self.gates("zf", 1)
            state = graph.state(self.name, "h", candidate.units)
            fresh = squashing(graph, candidate.apply(graph, source, state))
            after = graph.blend(opening(graph, update.apply(graph, source, state)), state, fresh)
            graph.update(state, after)
            return self.output(cells.Hidden(state, after))
        update, reset = self.gates("zf", 2)
        after = bool(self.number("forget_bias"))
        hidden = cells.gru(
            *(graph, source, update, reset, candidate),
            reset_after=after,
            inner_bias=self.vector("brx") if after else None,
            gate_activation=opening,
            activation=squashing,
            name=self.name,
        )
        return self.output(hidden)

    def lstm(self, graph: GraphBuilder, source: Signal) -> Signal:
        forget_gate, input_gate, output_gate = self.gates("fio", 3)
        hidden = cells.lstm(
            *(graph, source, input_gate, forget_gate, self.gates("c", 1)[0], output_gate),
            gate_activation=self.function("gate_activation"),
            activation=self.function("input_activation"),
            cell_activation=self.function("state_activation"),
            name=self.name,
        )
        return self.output(hidden)

    def nnarx(self, graph: GraphBuilder, source: Signal) -> Signal:
        """Its state is the pairs (y_{k−i}, u_{k−i−1}), oldest first, and its output is y_{k+1}."""
        horizon, outputs, names = (
            self.number("horizon"),
            self.number("out_features"),
            self.settings["activations"],
        )
        require_at_most(horizon * (outputs + graph.size(source)), MAX_STATES, "states")
        lags = lagged(graph, self.name, source, outputs, horizon, horizon + 1)
        pairs = zip(lags.outputs[::-1], lags.inputs[:0:-1], strict=True)
        signal = graph.concatenate(*(block for pair in pairs for block in pair))
        for index, name in enumerate([names] if isinstance(names, str) else names):
            terms = [(self.matrix(f"U.{index}"), signal)]
            if index == 0 or self.number("input_feedthrough"):
                terms.append((self.matrix(f"W.{index}"), source))
            signal = _function(name)(graph, graph.affine(*terms, bias=self.vector(f"b.{index}")))
        after = graph.affine((self.matrix("U0"), signal), bias=self.vector("b0"))
        graph.update(lags.outputs[0], after)
        return after


def _function(name: str) -> Nonlinearity:
    function = activation(name)
    if function is None:
        raise InputError(f'The activation "{name}" cannot be bounded. Use tanh, sigmoid or ReLU.')
    return function


_CELLS = {
    "ssnet.nn.StateSpaceVanillaRNN": _Layer.vanilla,
    "ssnet.nn.StateSpaceGRU": _Layer.gru,
    "ssnet.nn.StateSpaceLSTM": _Layer.lstm,
    "ssnet.nn.StateSpaceNNARX": _Layer.nnarx,
}


def _operation(name: str, origin: str, settings: Mapping[str, Any], tensors: Mapping[str, Any]) -> Operation:
    kind, layer = origin.rpartition(".")[2], _Layer(name, settings, tensors)
    if write := _CELLS.get(origin):
        inputs = layer.number("in_features")
        return Operation(kind, lambda graph, source: write(layer, graph, source), inputs, recurrent=True)
    if not origin.startswith("torch.nn.modules."):
        return operations.unknown(kind)
    # MATLAB has no scalars or vectors, only matrices.
    numbers = {
        key: np.ravel(value)[0]
        for key, value in settings.items()
        if isinstance(value, np.ndarray) and value.size
    }
    arrays = {key: a if (kind, key) == ("Linear", "weight") else np.ravel(a) for key, a in tensors.items()}
    return stock_operation(name, Module(kind, True, {**settings, **numbers}, arrays, {}))


def _network(layers: Sequence[tuple[str, Mapping, Mapping]], scalers: Mapping[str, Any], key: str) -> Network:
    steps = [(f"layers.{i}", _operation(f"layers.{i}", *layer)) for i, layer in enumerate(layers)]
    before, after = (scalers.get(key.format(side)) for side in ("input", "output"))
    if before is not None:
        steps.insert(0, ("input_scaler", operations.standardiser("scaler", before["bias"], before["scale"])))
    if after is not None:
        steps.append(("output_scaler", operations.scaler("scaler", after["scale"], after["bias"])))
    network = chain(*steps)
    network.assumptions.append("The initial state is zero, where ssnet draws one at random.")
    if before is not None or after is not None:
        network.assumptions.append("The file's scalers are applied, so signals are in the plant's units.")
    return network


def ssnet_network(tree: Any) -> Network | None:
    """None if the contents are not ssnet's."""
    if not isinstance(tree, Mapping) or not isinstance(config := tree.get("configuration"), Mapping):
        return None
    if "layers_class" in config and "state_dict" in tree:
        layers = [
            (origin, settings, _share(tree["state_dict"], f"layers.{index}."))
            for index, (origin, settings) in enumerate(
                zip(config["layers_class"], config["layers_configuration"], strict=True)
            )
        ]
        return _network(layers, config, "{}_scaler_configuration")
    stored = tree.get("layers")
    stored = [stored] if isinstance(stored, Mapping) else stored
    if not (isinstance(stored, list) and all(isinstance(s, Mapping) and "shortclass" in s for s in stored)):
        return None
    layers = [(s["class"], s, s["weights"] if isinstance(s["weights"], Mapping) else {}) for s in stored]
    return _network(layers, tree, "{}_scaler")


def _share(tensors: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
