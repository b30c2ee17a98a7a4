"""A model's trainable weights as one flat vector.

The order is that of the trainable affine nodes: each of a node's matrices row by row, then its bias.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .box import Array, frozen_array
from .graph import Affine, Model, Signal


def weight_positions(model: Model) -> dict[Signal, tuple[slice, ...]]:
    """For each trainable node, where its matrices and then its bias lie in the vector."""
    positions, end = {}, 0
    for signal, node in enumerate(model.nodes):
        if isinstance(node, Affine) and node.trainable:
            ends = (end + np.cumsum([array.size for array in (*node.weights, node.bias)])).tolist()
            positions[signal] = tuple(map(slice, [end, *ends], ends))
            end = ends[-1]
    return positions


def weight_vector(model: Model) -> Array:
    nodes = [node for node in model.nodes if isinstance(node, Affine) and node.trainable]
    return np.concatenate([[], *(array.ravel() for node in nodes for array in (*node.weights, node.bias))])


def with_weights(model: Model, vector: Any, convert: Callable[[Any], Any] = frozen_array) -> Model:
    """The same graph with other trainable weights. `convert` lets training put recorded arrays in."""
    nodes = list(model.nodes)
    for signal, parts in weight_positions(model).items():
        node = nodes[signal]
        assert isinstance(node, Affine)
        *weights, bias = (convert(vector[np.r_[part].reshape(node.size, -1)]) for part in parts)
        nodes[signal] = replace(node, weights=tuple(weights), bias=bias[:, 0])
    return replace(model, nodes=tuple(nodes))


def frozen(model: Model) -> Model:
    """The same graph with no trainable weights, as a fixed part of a larger one."""
    nodes = (replace(node, trainable=False) if isinstance(node, Affine) else node for node in model.nodes)
    return replace(model, nodes=tuple(nodes))
