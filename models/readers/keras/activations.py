"""Keras's activations, by name or as layers."""

from math import inf

from ... import nonlinearities as functions
from ...functions import clip
from ...nonlinearities import Nonlinearity
from .files import Config

_NAMED = {
    "linear": functions.identity,
    "tanh": functions.tanh,
    "sigmoid": functions.sigmoid,
    "relu": functions.relu,
    "relu6": functions.plain(clip(0, 6)),
    "hard_tanh": functions.plain(clip(-1, 1)),
    "softsign": functions.softsign,
    "elu": functions.elu(),
    "silu": functions.silu,
    "swish": functions.silu,
    "leaky_relu": functions.leaky_relu(0.2),
}
_UNBOUNDED = {
    *("softmax", "log_softmax", "softplus", "gelu", "selu", "celu", "mish", "exponential", "hard_silu"),
    *("hard_swish", "log_sigmoid", "glu", "tanh_shrink", "soft_shrink", "hard_shrink", "squareplus"),
}
LAYERS = ("ReLU", "LeakyReLU", "ELU")


def is_keras_class(layer: Config) -> bool:
    """A user's class may share a name with one of Keras. Only HDF5 files leave the module out."""
    return str(layer.get("module", "keras")).partition(".")[0] in ("keras", "tf_keras", "tensorflow")


def activation_name(setting: object) -> str:
    if isinstance(setting, dict):
        inner = setting.get("config")
        return inner if isinstance(inner, str) else str(setting.get("class_name"))
    return str(setting or "linear")


def is_known(setting: object) -> bool:
    """Whether it is one of Keras's own functions, rather than the user's code."""
    if isinstance(setting, dict):
        return is_keras_class(setting) and setting.get("class_name") in LAYERS
    return activation_name(setting) in {*_NAMED, *_UNBOUNDED, "hard_sigmoid"}


def activation(setting: object, version: int) -> Nonlinearity | None:
    """None if the graph cannot express it."""
    if not is_known(setting):
        return None
    if isinstance(setting, dict):
        return _layer(setting["class_name"], setting["config"])
    if setting == "hard_sigmoid":
        return functions.hard_sigmoid(0.2 if version < 3 else 1 / 6)
    return _NAMED.get(activation_name(setting))


def _layer(kind: str, config: Config) -> Nonlinearity | None:
    slope = float(config["alpha"] if "alpha" in config else config["negative_slope"])
    if kind != "ReLU":
        return functions.elu(slope) if kind == "ELU" else functions.leaky_relu(slope)
    if config["threshold"]:
        return None
    top = inf if config["max_value"] is None else float(config["max_value"])
    positive, negative = functions.plain(clip(0, top)), functions.plain(clip(-inf, 0))
    if not slope:
        return positive
    return lambda graph, a: graph.add(positive(graph, a), graph.scale(negative(graph, a), slope))
