"""Modules of torch.nn whose forward is known, whether live or pickled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import nonlinearities as functions
from ...functions import clip
from ...nonlinearities import Nonlinearity
from .. import operations
from ..network import Network, chain
from ..operations import Operation
from . import notes
from .pickles import Record
from .recurrent import recurrent_layer

RECURRENT = ("RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell")
_SETTINGS = {
    "LeakyReLU": {"negative_slope": 0.01},
    "ELU": {"alpha": 1.0},
    "Hardtanh": {"min_val": -1.0, "max_val": 1.0},
}
"""In the order of the arguments, with torch's defaults."""
_MEMORYLESS = {
    *("LayerNorm", "RMSNorm", "GroupNorm", "Softmax", "LogSoftmax", "Softplus", "GELU", "Mish", "SELU"),
    *("CELU", "LogSigmoid", "Hardswish", "Tanhshrink", "Softshrink", "Flatten", "Unflatten", "Embedding"),
    "GLU",
}
_ACTIVATIONS = {
    "identity": lambda: functions.identity,
    "tanh": lambda: functions.tanh,
    "sigmoid": lambda: functions.sigmoid,
    "relu": lambda: functions.relu,
    "relu6": lambda: functions.plain(clip(0, 6)),
    "softsign": lambda: functions.softsign,
    "silu": lambda: functions.silu,
    "hardsigmoid": lambda: functions.hard_sigmoid(1 / 6),
    "hardtanh": lambda low=-1.0, high=1.0: functions.plain(clip(low, high)),
    "leakyrelu": lambda slope=0.01: functions.leaky_relu(slope),
    "elu": lambda alpha=1.0: functions.elu(alpha),
}


def activation(name: str, *settings: float) -> Nonlinearity | None:
    """torch's function or module of that name, with torch's defaults."""
    make = _ACTIVATIONS.get(name.replace("_", "").lower())
    return make and make(*settings)


@dataclass(frozen=True)
class Module:
    kind: str
    """The name of its class."""
    stock: bool
    """Whether it runs the forward of torch.nn's class of that name, without hooks."""
    settings: Mapping[str, Any]
    tensors: Mapping[str, object]
    children: Mapping[str, Module]

    def walk(self, name: str = "") -> Iterator[tuple[str, Module]]:
        yield name, self
        for key, child in self.children.items():
            yield from child.walk(joined(name, key))

    @property
    def all_stock(self) -> bool:
        return all(module.stock for _, module in self.walk())


def is_default(module: Module, name: str) -> bool:
    """Whether the module is the activation of that name, with its default settings."""
    defaults = _SETTINGS.get(module.kind, {})
    return module.kind.lower() == name.replace("_", "") and all(
        module.settings[key] == default for key, default in defaults.items()
    )


def joined(*names: str) -> str:
    return ".".join(filter(None, names))


def pickled_module(record: object) -> Module | None:
    """What torch.save(module) stored."""
    if not (isinstance(record, Record) and isinstance(record.state, dict) and "_parameters" in record.state):
        return None
    state, kind = record.state, record.origin.rpartition(".")[2]
    children = {name: pickled_module(child) for name, child in state["_modules"].items()}
    if kind in ("DataParallel", "DistributedDataParallel") and children["module"]:
        return children["module"]
    hooked = state.get("_forward_hooks") or state.get("_forward_pre_hooks") or "forward" in state
    return Module(
        kind,
        record.origin.startswith("torch.nn.modules.")
        and not hooked
        and kind not in ("ModuleList", "ModuleDict", "Module"),
        state,
        {k: v for k, v in (state["_parameters"] | state["_buffers"]).items() if v is not None},
        {name: child for name, child in children.items() if child},
    )


def stock_network(module: Module) -> Network:
    """A stock layer, or a Sequential of them. A recurrent layer passes on its output and keeps its state."""
    network = chain(*_steps("", module))
    layers = [part for _, part in module.walk() if part.kind in RECURRENT and "Cell" not in part.kind]
    if layers:
        network.assumptions += [notes.RESET, notes.time_axis(int(layers[0].settings["batch_first"]))]
    return network


def _steps(name: str, module: Module) -> Iterator[tuple[str, Operation]]:
    if module.kind == "Sequential":
        for key, child in module.children.items():
            yield from _steps(joined(name, key), child)
    else:
        name = name or module.kind.lower()
        yield name, stock_operation(name, module)


def stock_operation(name: str, module: Module) -> Operation:
    kind, settings, tensors = module.kind, module.settings, module.tensors
    arrays = {key: value for key, value in tensors.items() if isinstance(value, np.ndarray)}
    if kind in RECURRENT:
        return recurrent_layer(name, tensors, nonlinearity_of(settings))
    if len(arrays) < len(tensors):
        return operations.unknown(kind)
    if kind == "Linear":
        return operations.dense(arrays["weight"], arrays.get("bias"))
    if "Dropout" in kind:
        return operations.unchanged("dropout, off")
    if kind == "PReLU":
        return operations.parametric_relu(arrays["weight"])
    if kind == "BatchNorm1d" and "running_mean" in arrays:
        gain, shift = arrays.get("weight", 1.0), arrays.get("bias", 0.0)
        return operations.batch_norm(
            arrays["running_mean"], arrays["running_var"], settings["eps"], gain, shift
        )
    if function := activation(kind, *(float(settings[key]) for key in _SETTINGS.get(kind, ()))):
        return operations.pointwise(kind, function)
    return Operation(kind) if kind in _MEMORYLESS else operations.unknown(kind)


def nonlinearity_of(settings: Mapping[str, Any]) -> str | None:
    """nn.RNN acts on its `mode`, and nn.RNNCell on its `nonlinearity`."""
    return {"RNN_TANH": "tanh", "RNN_RELU": "relu"}.get(
        settings.get("mode", ""), settings.get("nonlinearity")
    )
