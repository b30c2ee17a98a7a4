"""The weights of a plain cell, as the stock layers of ONNX and torch hold them."""

from collections.abc import Sequence

import numpy as np

from ..box import Array
from ..recognise import PlainLayer


def stacked_gates(layer: PlainLayer, order: Sequence[str]) -> tuple[Array, Array, Array, Array]:
    """The weights on the input and on the state, then the bias of each. The candidate of a GRU comes last."""
    weights, recurrent, bias = map(np.concatenate, zip(*(layer.gates[name] for name in order), strict=True))
    inner_bias = np.zeros_like(bias)
    if layer.inner_bias is not None:
        inner_bias[-len(layer.inner_bias) :] = layer.inner_bias
    return weights, recurrent, bias, inner_bias
