"""Models as JSON: RTNeural's format, and torch state dicts written with tolist()."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..options import ReadOptions
from . import operations
from .keras.activations import activation
from .keras.recurrent import stock_cell
from .network import Network, chain
from .operations import Operation
from .torch.state_dict import read_state_dict


def with_arrays(value: Any) -> Any:
    """Parsed JSON with every rectangular nest of numbers as an array."""
    if isinstance(value, dict):
        return {key: with_arrays(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if value and all(type(item) in (int, float) for item in value):
        return np.array(value, dtype=np.float64)
    items = [with_arrays(item) for item in value]
    if len({item.shape if isinstance(item, np.ndarray) else None for item in items} - {None}) == 1 and all(
        isinstance(item, np.ndarray) for item in items
    ):
        return np.stack(items)
    return items


def is_rtneural(document: Any) -> bool:
    return isinstance(document, dict) and {"in_shape", "layers"} <= set(document)


def rtneural_network(document: Mapping[str, Any]) -> Network:
    layers = [(f"{layer['type']}_{index}", layer) for index, layer in enumerate(document["layers"])]
    size = int(document["in_shape"][-1])
    network = chain(*((name, _rtneural_layer(name, layer)) for name, layer in layers), input_size=size)
    # Amplifier plug-ins add these keys to the format.
    if document.get("in_skip"):
        _add_skip(network, int(document["in_skip"]))
    if document.get("out_gain"):
        network.extend("out_gain", Operation("gain", obstacle="is applied by a plug-in, not by RTNeural."))
    if document.get("in_gain"):
        network.assumptions.append(
            "The input is that of the first layer: a plug-in's in_gain is not applied."
        )
    return network


def _rtneural_layer(name: str, layer: Mapping[str, Any]) -> Operation:
    """The weights are those of Keras, and the cells are fixed to its defaults."""
    kind, function = layer["type"], layer.get("activation") or ""
    arrays = [operations.weights(array) for array in layer.get("weights", ())]
    if kind in ("gru", "lstm"):
        if function not in ("", "tanh"):
            return operations.refused(kind, f"names the activation {function}, but RTNeural would run tanh.")
        config = {
            "activation": "tanh",
            "recurrent_activation": "sigmoid",
            "reset_after": True,
            "use_bias": True,
        }
        cell = stock_cell(name, kind.upper(), config | {"units": int(layer["shape"][-1])}, arrays, 3)
        return replace(cell, reference=None)
    if kind in ("dense", "time-distributed-dense"):
        linear = operations.dense(arrays[0].T, arrays[1] if len(arrays) > 1 else None)
    elif kind == "conv1d" and layer.get("groups", 1) == 1:
        linear = operations.causal_convolution(name, arrays[0], arrays[1], int(layer["dilation"][-1]))
    elif kind == "activation":
        linear = operations.unchanged(kind)
    elif kind == "prelu":
        return operations.parametric_relu(arrays[0])
    elif kind == "batchnorm":
        gain, shift = arrays[:2] if len(arrays) == 4 else (1.0, 0.0)
        return operations.batch_norm(arrays[-2], arrays[-1], layer["epsilon"], gain, shift)
    else:
        return operations.unknown(str(kind))
    return operations.followed_by(linear, function, activation(function, 3)) if function else linear


def json_state_dict(document: Any, options: ReadOptions) -> Network:
    if isinstance(document, dict) and {"class_name", "config"} <= set(document):
        raise InputError("It is a Keras architecture without weights. Save the model with model.save(path).")
    described = document.get("model_data") if isinstance(document, dict) else None
    kind = described.get("model") if isinstance(described, dict) else None
    if not isinstance(described, dict) or kind not in ("SimpleRNN", "RecNet"):
        return read_state_dict(document, options)
    # The amplifier models of CoreAudioML: whatever its name, the cell is torch's `unit_type`, with defaults.
    network = read_state_dict(document, replace(options, nonlinearity="tanh"))
    if kind == "RecNet":
        network.refusal = (
            "It is a RecNet of CoreAudioML, which has skip connections and does not save them all. "
            "Export the model to ONNX."
        )
    if network.refusal is None and network.outputs:
        skip = int(described.get("skip", 0))
        network.assumptions = [
            f"As its model_data says, forward is torch's {described.get('unit_type')} and a dense layer"
            + (f", plus the first {skip} input(s)." if skip else ".")
        ]
        if skip:
            _add_skip(network, skip)
    return network


def _add_skip(network: Network, count: int) -> None:
    skipped = network.add("skipped inputs", operations.selection(slice(count)), 0)
    network.outputs = [network.add("skip", operations.weighted_sum("sum", 1, 1), network.outputs[0], skipped)]
