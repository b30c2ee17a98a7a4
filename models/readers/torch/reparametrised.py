"""Weights that torch's pruning and weight normalisation store as two tensors."""

import re
from collections.abc import Mapping

import numpy as np

from ...box import Array
from ..operations import weights


def _pruned(weight: Array, mask: Array) -> Array | None:
    return weight * mask if mask.shape == weight.shape else None


def _normalised(direction: Array, length: Array) -> Array | None:
    """The lengths keep the axis that the norm does not run over."""
    if direction.ndim != 2 or length.shape not in ((), (len(direction), 1), (1, direction.shape[1])):
        return None
    axes = tuple(axis for axis, size in enumerate(length.shape or (1, 1)) if size == 1)
    return direction * length / np.sqrt(np.sum(direction**2, axes, keepdims=True))


# The first tensor's name, the second's, and what they give. Groups 1 and 2 are the module and the weight.
_SCHEMES = [
    (r"(.*\.|)((?:weight|bias)\w*)_orig", r"\1\2_mask", _pruned, "pruning"),
    (r"(.*\.|)(weight\w*)_v", r"\1\2_g", _normalised, "weight normalisation"),
    (
        r"(.*\.|)parametrizations\.(weight\w*)\.original1",
        r"\1parametrizations.\2.original0",
        _normalised,
        "weight normalisation",
    ),
]


def effective_weights(tensors: Mapping[str, object]) -> tuple[dict[str, object], dict[str, str]]:
    """The tensors with each such pair replaced by its weight, and the assumption made for that weight."""
    result, notes, used = {}, {}, set()
    for key, value in tensors.items():
        name = key
        for pattern, partner, combine, scheme in _SCHEMES:
            match = re.fullmatch(pattern, key)
            if not match or match[1] + match[2] in {*tensors, *result}:
                continue
            other = tensors.get(match.expand(partner))
            if isinstance(value, np.ndarray) and isinstance(other, np.ndarray):
                with np.errstate(all="ignore"):  # The builder refuses what is not finite.
                    weight = combine(weights(value), weights(other))
                if weight is not None:
                    name, value = match[1] + match[2], weight
                    notes[name] = f'"{name}" is computed from its two tensors, as by torch\'s {scheme}.'
                    used.add(match.expand(partner))
        result[name] = value
    return {key: value for key, value in result.items() if key not in used}, notes
