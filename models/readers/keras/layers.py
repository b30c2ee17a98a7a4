"""Keras's layers without a state."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .. import operations
from ..operations import Operation, refused, weights
from . import activations
from .files import Config

_UNCHANGED = {
    *("Dropout", "SpatialDropout1D", "GaussianNoise", "GaussianDropout", "AlphaDropout", "Identity"),
    "ActivityRegularization",
}
_MEMORYLESS = {
    *("LayerNormalization", "RMSNormalization", "GroupNormalization", "UnitNormalization", "Softmax"),
    *("ThresholdedReLU", "Embedding", "Maximum", "Minimum", "Dot", "EinsumDense", "BatchNormalization"),
    *("Normalization", "Concatenate"),
}
_OVER_WINDOWS = {
    *("Conv1D", "Conv2D", "SeparableConv1D", "DepthwiseConv1D", "Conv1DTranspose", "Flatten", "Reshape"),
    *("MaxPooling1D", "AveragePooling1D", "MaxPooling2D", "AveragePooling2D", "GlobalAveragePooling1D"),
    *("GlobalMaxPooling1D", "Permute", "RepeatVector", "Cropping1D", "ZeroPadding1D", "UpSampling1D"),
    *("Attention", "AdditiveAttention", "MultiHeadAttention", "GetItem", "Mean", "Sum"),
}
_FUNCTIONS = {"Tanh", "Sigmoid", "Relu", "Relu6", "Silu", "Softsign"}  # Calls of keras.ops.
_SUMS = {"Add": (1.0, 1.0), "Subtract": (1.0, -1.0)}
_KERAS_EPSILON = 1e-7
_RESAMPLES = "works across the steps of a window, so its output is not a signal over sample time."


def plain_layer(
    name: str, layer: Config, arrays: Sequence[np.ndarray], version: int, rank: int, count: int
) -> Operation:
    """`rank` is that of its operands (3 for sequences), and `count` their number."""
    kind, config = layer["class_name"], layer["config"]
    on_features = np.ravel(config.get("axis", -1)).tolist() in ([-1], [rank - 1])
    if not activations.is_keras_class(layer):
        return operations.unknown(kind)
    if kind == "TimeDistributed":
        return plain_layer(name, config["layer"], arrays, version, rank - 1, count)
    if kind in _UNCHANGED or (kind == "Flatten" and rank == 2):
        return operations.unchanged(f"{kind}, which changes nothing here")
    if kind == "Masking":
        return refused(
            kind, "makes later layers hold their state for some inputs, so that they never forget."
        )
    if kind == "Bidirectional":
        return operations.backwards(kind, both=True)
    if kind in ("Lambda", "TFOpLambda", "SlicingOpLambda"):
        return refused(kind, "is stored code, which is never run. Export the model to ONNX.")
    if kind == "Dense" or (kind == "Conv1D" and _is_causal(config)):
        return _with_activation(_linear(name, config, arrays), config["activation"], version)
    if kind == "Activation" or kind in activations.LAYERS:
        setting = config["activation"] if kind == "Activation" else layer
        return _with_activation(operations.unchanged("activation"), setting, version)
    if kind in _FUNCTIONS and ".ops." in layer.get("module", ""):
        return _with_activation(operations.unchanged("activation"), kind.lower(), version)
    if kind == "PReLU":
        return operations.parametric_relu(*arrays)
    if kind == "Rescaling":
        return operations.scaler(kind, _constant(config["scale"]), _constant(config["offset"]))
    if kind == "Normalization" and (on_features or not config["axis"]):
        return _normalisation(config, arrays)
    if kind == "BatchNormalization" and on_features and not config.get("renorm"):
        rest = list(arrays)
        gain, shift = rest.pop(0) if config["scale"] else 1.0, rest.pop(0) if config["center"] else 0.0
        mean, variance = rest
        return operations.batch_norm(mean, variance, config["epsilon"], gain, shift)
    if kind == "Concatenate" and on_features:
        return operations.CONCATENATION
    if kind == "Subtract":
        return operations.weighted_sum(kind, 1.0, -1.0)
    if kind in ("Add", "Average"):
        return operations.weighted_sum(kind, *[1.0 if kind == "Add" else 1 / count] * count)
    if kind == "Multiply":
        return operations.PRODUCT
    if kind in _OVER_WINDOWS:
        return Operation(kind, obstacle=_RESAMPLES)
    return Operation(kind) if kind in _MEMORYLESS else operations.unknown(kind)


def with_number(kind: str, number: float, *, first: bool) -> Operation:
    """Arithmetic between a tensor and a number, such as 2 * x. `first` if the number comes first."""
    if kind in _SUMS:
        of_number, of_tensor = _SUMS[kind] if first else _SUMS[kind][::-1]
        return operations.scaler(kind, of_tensor, of_number * number)
    if kind == "Multiply" or (kind in ("Divide", "TrueDivide") and not first and number):
        return operations.scaler(kind, number if kind == "Multiply" else 1 / number, 0.0)
    return operations.unknown(kind)


def _constant(value: object) -> np.ndarray:
    """An array in a configuration is a list, or a dict that wraps one."""
    return weights(value["config"]["value"] if isinstance(value, dict) else value)  # pyright: ignore


def _is_causal(config: Config) -> bool:
    return (
        (config["padding"] == "causal" or config["kernel_size"] == [1])
        and config["strides"] == [1]
        and config.get("groups", 1) == 1
        and config.get("data_format", "channels_last") == "channels_last"
    )


def _linear(name: str, config: Config, arrays: Sequence[np.ndarray]) -> Operation:
    if len(arrays) != 1 + bool(config["use_bias"]) or arrays[0].dtype.kind != "f":
        return Operation("dense", obstacle="is quantised or lacks its weights. Save it in floating point.")
    kernel, bias = arrays[0], arrays[1] if config["use_bias"] else None
    if "kernel_size" in config:
        return operations.causal_convolution(name, kernel, bias, config["dilation_rate"][0])
    return operations.dense(kernel.T, bias)


def _with_activation(first: Operation, setting: object, version: int) -> Operation:
    name = activations.activation_name(setting)
    if not activations.is_known(setting):
        return refused(first.description, f'has the activation "{name}", whose code is not in the file.')
    if name == "linear":
        return first
    return operations.followed_by(first, name, activations.activation(setting, version))


def _normalisation(config: Config, arrays: Sequence[np.ndarray]) -> Operation:
    mean, variance = arrays[:2] if arrays else (_constant(config["mean"]), _constant(config["variance"]))
    with np.errstate(invalid="ignore"):
        deviation = np.maximum(np.sqrt(weights(variance)), _KERAS_EPSILON)
    if config.get("invert"):
        return operations.scaler("inverse normalisation", deviation, mean)
    return operations.standardiser("normalisation", mean, deviation)
