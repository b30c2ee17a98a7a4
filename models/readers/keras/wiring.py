"""Follow the connections of a Sequential or Functional model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import InputError
from .. import operations
from ..network import Network
from ..operations import Operation, refused
from .activations import is_keras_class
from .files import Config, KerasFile, Store
from .layers import plain_layer, with_number
from .recurrent import GATES, recurrent_layer

_MODELS = ("Sequential", "Functional", "Model")
_FLATTENING = ("Flatten", "GlobalAveragePooling1D", "GlobalMaxPooling1D")


@dataclass(frozen=True)
class _Tensor:
    layer: int | None
    """Its position in the network. None for a state that the caller passes in."""
    shape: tuple[int | None, ...] = (None, None, None)
    """Only its rank and the length of a window are kept up to date."""
    is_state: bool = False


def keras_network(file: KerasFile) -> Network:
    if not _is_model(file.model):
        raise InputError(
            f'The model is of the class "{file.model["class_name"]}", whose code is not in the file. '
            "Export it to ONNX, or build it from read_arrays."
        )
    wiring = _Wiring(file.version)
    outputs = wiring.model(file.model, file.store, None, "")
    if not all(state in outputs for state in wiring.carried):
        wiring.network.refusal = (
            "It takes a state but does not return it unchanged, so the recurrence is unclear. "
            "Export the model to ONNX."
        )
    # States that are handed back for the next call are no outputs of the plant.
    signals = [tensor for tensor in outputs if not tensor.is_state] or outputs[:1]
    wiring.network.outputs = [tensor.layer for tensor in signals if tensor.layer is not None]
    return wiring.network


def _is_model(layer: Config) -> bool:
    return layer["class_name"] in _MODELS and is_keras_class(layer)


def _references(tree: Any) -> Iterator[tuple[str, int]]:
    """(layer, which of its outputs) for each tensor in a nest. Both versions write [layer, call, output]."""
    if isinstance(tree, list) and len(tree) in (3, 4) and isinstance(tree[0], str):
        yield tree[0], tree[2]
        yield from _references(tree[3:])
    elif isinstance(tree, list | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _references(item)


def _keywords(call: Any) -> Config:
    if isinstance(call, dict):
        return call["kwargs"]
    return next((item[3] for item in call if isinstance(item, list) and len(item) == 4), {})


def _is_recurrent(layer: Config) -> bool:
    return layer["class_name"] in (*GATES, "RNN") and is_keras_class(layer)


class _Wiring:
    def __init__(self, version: int) -> None:
        self.version = version
        self.network = Network()
        self.carried: list[_Tensor] = []
        """The final states of layers that take theirs from the caller."""

    def model(
        self, model: Config, store: Store, given: Sequence[_Tensor] | None, prefix: str
    ) -> list[_Tensor]:
        """Add a model's layers. `given` are the operands of a nested model."""
        # Before Keras 2.2.3 a Sequential's configuration is the bare list.
        config: Config = {"layers": model["config"]} if isinstance(model["config"], list) else model["config"]
        layers = config["layers"]
        shares = store.children(layers, "layers")
        if model["class_name"] == "Sequential":
            tensors = list(given or [self._input(layers[0]["config"])])
            for layer, share in zip(layers, shares, strict=True):
                if layer["class_name"] != "InputLayer":
                    tensors = self._layer(prefix + layer["config"]["name"], layer, share, tensors[:1], [])
            return tensors

        values = self._inputs(config, given)
        for layer, share in zip(layers, shares, strict=True):
            name, calls = layer["name"], layer["inbound_nodes"]
            if name in values:
                continue
            if len(calls) != 1:
                self.network.refusal = (
                    f'The layer "{name}" is called {len(calls)} times. Export the model to ONNX.'
                )
            # Layers are listed from the inputs on, so only a shared layer can name a later one.
            operands = [values[source][index] for source, index in _references(calls[:1])]
            values[name] = self._layer(prefix + name, layer, share, operands, calls[0])
        return [values[name][index] for name, index in _references(config["output_layers"])]

    def _inputs(self, config: Config, given: Sequence[_Tensor] | None) -> dict[str, list[_Tensor]]:
        names = [name for name, _ in _references(config["input_layers"])]
        if given is not None:
            return {name: [tensor] for name, tensor in zip(names, given, strict=True)}
        signals = {
            source
            for layer in config["layers"]
            for call in layer["inbound_nodes"]
            for source, _ in list(_references(call))[: 1 if _is_recurrent(layer) else None]
        }
        settings = {layer["name"]: layer["config"] for layer in config["layers"]}
        if len(inputs := [name for name in names if name in signals]) > 1:
            self.network.assumptions.append(f"The inputs are those of {', '.join(inputs)}, in this order.")
        return {name: [self._input(settings[name]) if name in signals else _Tensor(None)] for name in names}

    def _input(self, config: Config) -> _Tensor:
        shape = tuple(config.get("batch_shape") or config.get("batch_input_shape") or (None, None, None))
        return _Tensor(self.network.input(shape[-1]), shape)

    def _layer(
        self, name: str, layer: Config, store: Store, operands: list[_Tensor], call: Any
    ) -> list[_Tensor]:
        kind, keywords = layer["class_name"], _keywords(call)
        if _is_model(layer):
            return self.model(layer, store, operands, name + ".")
        if keywords.get("training") or keywords.get("mask"):
            self.network.refusal = (
                f'The layer "{name}" is called with a mask or in training mode, so it is no fixed system. '
                "Save the model without these."
            )
        if _is_recurrent(layer):
            return self._recurrent(name, layer, store, operands)
        shape, arguments = operands[0].shape, call.get("args", ()) if isinstance(call, dict) else ()
        numbers = [argument for argument in arguments if isinstance(argument, int | float)]
        if len(arguments) == 2 and len(numbers) == 1:
            operation = with_number(kind, numbers[0], first=arguments[0] is numbers[0])
        else:
            operation = plain_layer(name, layer, store.arrays, self.version, len(shape), len(operands))
        merges = operation.write and kind in ("Add", "Subtract", "Multiply", "Average", "Concatenate")
        if merges and len(operands) + len(numbers) < 2:
            operation = Operation(kind, obstacle="has a constant operand. Export the model to ONNX.")
        elif merges and len({len(tensor.shape) for tensor in operands}) > 1:
            operation = Operation(kind, obstacle="joins one time step with a whole sequence.")
        if operation.write is None:
            shape = (None, None) if kind in _FLATTENING else (None, None, None)
        position = self.network.add(name, operation, *(tensor.layer or 0 for tensor in operands))
        # A layer that we cannot read may have further outputs, such as states.
        return [_Tensor(position, shape)] * (1 if operation.write else 8)

    def _recurrent(self, name: str, layer: Config, store: Store, operands: list[_Tensor]) -> list[_Tensor]:
        config, (source, *states) = layer["config"], operands
        operation = recurrent_layer(name, layer["class_name"], config, store, self.version)
        carried = bool(states and config.get("return_state"))
        upstream = self.network.layers[: (source.layer or 0) + 1]
        windowed = [earlier.name for earlier in upstream if earlier.operation.obstacle]
        operation = replace(operation, notes=_notes(name, config, source, windowed, carried))
        position = self.network.add(name, operation, source.layer or 0)
        if any(state.layer is not None for state in states):
            reason = (
                "is set by another layer, as in an encoder and decoder, so the model is no single recurrence."
            )
            self.network.add(f"{name} initial state", refused("state", reason), position)
        output = _Tensor(position, source.shape if config["return_sequences"] else (None, None))
        if not config.get("return_state"):
            return [output]
        inner = Operation("final state", obstacle="is a part of the state that is not the layer's output.")
        blocks = [operations.unchanged("final output") if not operation.parts else inner]
        blocks += [inner] * (2 * max(1, len(operation.parts)) - 1)  # No cell has more than two blocks.
        finals = [_Tensor(self.network.add(f"{name} state", b, position), (None, None), True) for b in blocks]
        self.carried += finals[: len(states)]
        return [output, *finals]


def _notes(
    name: str, config: Config, source: _Tensor, windowed: Sequence[str], passed: bool
) -> tuple[str, ...]:
    notes = []
    if windowed:
        notes.append(
            f'The steps of "{name}" are the positions that "{windowed[-1]}" puts out, so its recurrence '
            "need not run over sample time."
        )
    if not (config.get("stateful") or passed):
        length = source.shape[1] if len(source.shape) == 3 and not config.get("time_major") else None
        window = f"window of {length} steps" if length else "call"
        last = "" if config["return_sequences"] else ", and uses only the last step's output"
        notes.append(
            f'Keras resets the state of "{name}" at every {window}{last}. '
            "What is checked is the recurrence left running, with an output at every step."
        )
    return tuple(notes)
