"""A model as it is once its numbers are stored in single precision."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..box import Array, frozen_array
from ..errors import InputError
from ..graph import Activation, Affine, Blend, Model, Node


def single_precision(model: Model) -> Model:
    return replace(
        model,
        nodes=tuple(map(_rounded_node, model.nodes)),
        states=tuple(replace(block, initial=_rounded(block.initial)) for block in model.states),
    )


def _rounded_node(node: Node) -> Node:
    if isinstance(node, Affine):
        return replace(node, weights=tuple(map(_rounded, node.weights)), bias=_rounded(node.bias))
    if isinstance(node, Activation | Blend):
        low, high = _rounded([node.function.low, node.function.high]).tolist()
        return replace(node, function=replace(node.function, low=low, high=high))
    return node


def _rounded(values: ArrayLike) -> Array:
    return frozen_array(single(values))


def single(values: ArrayLike) -> np.ndarray:
    with np.errstate(over="ignore"):
        rounded = np.asarray(values, np.float32)
    if (np.isfinite(rounded) != np.isfinite(values)).any():
        raise InputError("A weight is too large for float32. Rescale the model's signals.")
    return rounded
