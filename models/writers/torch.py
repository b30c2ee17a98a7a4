"""Write a model as a module of stock torch layers. `certify.export` is the door through which it leaves."""

import io
from itertools import count
from typing import Any

import numpy as np

from ..box import Array
from ..errors import InputError
from ..functions import RELU, Function
from ..graph import Activation, Affine, Blend, Model, Product, Signal, StateBlock
from ..recognise import PlainLayer, recognise
from .stock import stacked_gates

_STOCK = {
    "elman": ("RNN", ["candidate"]),
    "gru_after": ("GRU", ["reset", "update", "candidate"]),
    "lstm": ("LSTM", ["input", "forget", "candidate", "output"]),
}


def to_torch(model: Model) -> Any:
    """A `torch.fx.GraphModule` from u (batch, time, inputs) to y (batch, time, outputs).

    It holds only torch's own layers and operations, so it runs without this package.
    """
    try:
        import torch
    except ImportError:
        raise InputError('This export needs torch. Install it with `pip install ".[torch]"`.') from None
    layers = [layer for layer in recognise(model) if layer.kind in _STOCK and layer.inputs]
    if sum(len(layer.blocks) for layer in layers) != len(model.states):
        raise InputError(
            "torch has stock layers only for Elman, LSTM and reset-after GRU cells, and this model holds "
            "another kind. Export it to onnx, c or casadi."
        )
    writer = _Writer(model, layers, torch)
    writer.graph.output(writer.signal(model.require_output()).node)
    return torch.fx.GraphModule(writer.root, writer.graph).eval()


def torch_file(module: Any) -> bytes:
    import torch

    torch.save(module, stream := io.BytesIO())
    return stream.getvalue()


class _Writer:
    """Each signal is a traced tensor of shape (batch, time, size)."""

    def __init__(self, model: Model, layers: list[PlainLayer], torch: Any) -> None:
        self.model, self.torch = model, torch
        self.root, self.graph = torch.nn.Module(), torch.fx.Graph()
        self.tracer = torch.fx.proxy.GraphAppendingTracer(self.graph)
        self.values: dict[Signal, Any] = {0: self.tracer.create_proxy("placeholder", "u", (), {})}
        self.after = {layer.after: layer for layer in layers}
        self.before = {layer.before: layer for layer in layers}

    def signal(self, signal: Signal) -> Any:
        if signal not in self.values:
            self.values[signal] = self._compute(signal)
        return self.values[signal]

    def _compute(self, signal: Signal) -> Any:
        if layer := self.after.get(signal):
            return self._recurrence(layer)
        if layer := self.before.get(signal):
            first = self._start(layer.blocks[0]).transpose(0, 1)
            return self._call(self.torch.cat, [first, self.signal(layer.after)[:, :-1]], 1)
        match node := self.model.nodes[signal]:
            case Affine():
                weight = np.hstack(node.weights or [np.zeros((node.size, self.model.input_size))])
                linear = self.torch.nn.Linear(weight.shape[1], node.size)
                self._fill(linear, weight=weight, bias=node.bias)
                return self._apply("linear", linear, self._joined(node.sources or (0,)))
            case Activation():
                return self._function(node.function, self.signal(node.source))
            case Product():
                return self.signal(node.left) * self.signal(node.right)
            case Blend():
                gate = self._function(node.function, self.signal(node.gate))
                return self.signal(node.fresh).lerp(self.signal(node.kept), gate)
            case _:
                raise InputError(
                    "This model reads a state that torch's layers keep inside. Export it to onnx."
                )

    def _recurrence(self, layer: PlainLayer) -> Any:
        kind, order = _STOCK[layer.kind]
        weight, recurrent, bias, inner = stacked_gates(layer, order)
        units = recurrent.shape[1]
        options = {"nonlinearity": "relu"} if layer.activations == (RELU,) else {}
        module = getattr(self.torch.nn, kind)(weight.shape[1], units, batch_first=True, **options)
        self._fill(module, weight_ih_l0=weight, weight_hh_l0=recurrent, bias_ih_l0=bias, bias_hh_l0=inner)
        starts = tuple(self._start(block) for block in layer.blocks)
        return self._apply(
            kind.lower(), module, self._joined(layer.inputs), starts if kind == "LSTM" else starts[0]
        )[0]

    def _start(self, block: StateBlock) -> Any:
        """The initial state, of shape (1, batch, size)."""
        name = self._free_name("initial")
        self.root.register_buffer(name, self._tensor(block.initial[None, None]))
        stored = self.tracer.create_proxy("get_attr", name, (), {})
        return stored.repeat(1, self.values[0].size(0), 1)

    def _function(self, function: Function, value: Any) -> Any:
        if function.kind == "clip":
            return value.clamp(function.low, function.high)
        if function.kind in ("sigmoid", "tanh"):
            return getattr(value, function.kind)()
        return self._call(getattr(self.torch.nn.functional, function.kind), value)

    def _joined(self, signals: tuple[Signal, ...]) -> Any:
        parts = [self.signal(signal) for signal in signals]
        return parts[0] if len(parts) == 1 else self._call(self.torch.cat, parts, -1)

    def _call(self, function: Any, *arguments: Any) -> Any:
        return self.tracer.create_proxy("call_function", function, arguments, {})

    def _apply(self, stem: str, module: Any, *arguments: Any) -> Any:
        name = self._free_name(stem)
        self.root.add_module(name, module)
        return self.tracer.create_proxy("call_module", name, arguments, {})

    def _free_name(self, stem: str) -> str:
        return next(name for index in count() if not hasattr(self.root, name := f"{stem}{index}"))

    def _fill(self, module: Any, **arrays: Array) -> None:
        module.load_state_dict({name: self._tensor(array) for name, array in arrays.items()})

    def _tensor(self, array: Array) -> Any:
        # The module must be the very model that was certified.
        if not np.array_equal(array, array.astype(np.float32)):
            raise InputError("torch's layers cannot hold this model's weights exactly. Export it to onnx.")
        return self.torch.tensor(array, dtype=self.torch.float32)
