"""Weights that torch's pruning, weight normalisation and spectral normalisation store in parts."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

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


def _spectral(weight: Array, left: Array, right: Array) -> Array | None:
    """As in evaluation mode, with the stored singular vectors."""
    return weight / (left @ weight @ right) if weight.shape == left.shape + right.shape else None


class _Scheme(NamedTuple):
    name: str
    combine: Callable[..., Array | None]
    first: str
    """The pattern of the first tensor's name. Groups 1 and 2 are the module and the weight."""
    others: tuple[str, ...]


_OLD, _NEW = r"(.*\.|)((?:weight|bias)\w*)", r"(.*\.|)parametrizations\.(weight\w*)\."
_SAME = r"\1parametrizations.\2."
_SCHEMES = [
    _Scheme("pruning", _pruned, _OLD + "_orig", (r"\1\2_mask",)),
    _Scheme("weight normalisation", _normalised, _OLD + "_v", (r"\1\2_g",)),
    _Scheme("weight normalisation", _normalised, _NEW + "original1", (_SAME + "original0",)),
    _Scheme("spectral normalisation", _spectral, _OLD + "_orig", (r"\1\2_u", r"\1\2_v")),
    _Scheme("spectral normalisation", _spectral, _NEW + "original", (_SAME + "0._u", _SAME + "0._v")),
]


def effective_weights(tensors: Mapping[str, object]) -> tuple[dict[str, object], dict[str, str]]:
    """The tensors with each such group replaced by its weight, and the assumption made for that weight."""
    result, notes, used = {}, {}, set()
    for key, value in tensors.items():
        name = key
        for scheme in _SCHEMES:
            match = re.fullmatch(scheme.first, key)
            if not match or match[1] + match[2] in tensors or match[1] + match[2] in result:
                continue
            others = [match.expand(other) for other in scheme.others]
            if (weight := _combined(scheme, [tensors.get(part) for part in (key, *others)])) is not None:
                name, value = match[1] + match[2], weight
                notes[name] = f'"{name}" is computed from its stored parts, as by torch\'s {scheme.name}.'
                used.update(others)
                break
        result[name] = value
    return {key: value for key, value in result.items() if key not in used}, notes


def _combined(scheme: _Scheme, parts: Sequence[Any]) -> Array | None:
    if not all(isinstance(part, np.ndarray) for part in parts):
        return None
    with np.errstate(all="ignore"):  # The builder refuses what is not finite.
        return scheme.combine(*map(weights, parts))
