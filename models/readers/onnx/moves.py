"""Operators that only move elements or work on shapes. The same code serves constant and traced tensors.

Parameters carry ONNX's names, so that one function takes the attribute of an old opset or the input of a
new one, and an attribute without a parameter is refused.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .tensors import Tensor, require_small


def _integers(values: Any) -> list[int]:
    return [int(value) for value in np.ravel(values)]


def _reshape(data: Tensor, shape: Any, allowzero: int = 0) -> Tensor:
    sizes = _integers(shape)
    return data.reshape(
        [data.shape[i] if size == 0 and not allowzero else size for i, size in enumerate(sizes)]
    )


def _flatten(data: Tensor, axis: int = 1) -> Tensor:
    return data.reshape(int(np.prod(data.shape[:axis])), -1)


def _slice(data: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    firsts = _integers(starts)
    axes = range(len(firsts)) if axes is None else _integers(axes)
    steps = [1] * len(firsts) if steps is None else _integers(steps)
    index = [slice(None)] * data.ndim
    for axis, start, end, step in zip(axes, firsts, _integers(ends), steps, strict=True):
        index[axis] = slice(max(start, -data.shape[axis]), end, step)
    return data[tuple(index)]


def _gather(data: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    require_small([indices.size, data.size // max(data.shape[axis], 1)])
    return np.take(data, indices, axis)


def _split(data: Tensor, split: Any = None, axis: int = 0, *, num_outputs: int) -> tuple[Tensor, ...]:
    sizes = [-(-data.shape[axis] // num_outputs)] * num_outputs if split is None else _integers(split)
    return tuple(np.split(data, np.cumsum(sizes)[:-1], axis))


def _split_to_sequence(data: Tensor, split: Any = None, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    if split is None and not keepdims:
        return list(np.moveaxis(data, axis, 0))
    step = 1 if split is None else split
    cuts = np.cumsum(step)[:-1] if np.ndim(step) else np.arange(step, data.shape[axis], step)
    return np.split(data, cuts, axis)


def concat(*parts: Tensor, axis: int) -> Tensor:
    require_small([sum(part.size for part in parts)])
    return np.concatenate(parts, axis)


def _concat_from_sequence(parts: list[Tensor], axis: int, new_axis: int = 0) -> Tensor:
    return concat(*(np.expand_dims(part, axis) if new_axis else part for part in parts), axis=axis)


def _insert(parts: list[Tensor], tensor: Tensor, position: Any = None) -> list[Tensor]:
    cut = len(parts) if position is None else int(position)
    return [*parts[:cut], tensor, *parts[cut:]]


def _expand(data: Tensor, shape: Any) -> Tensor:
    return np.broadcast_to(data, require_small(np.broadcast_shapes(data.shape, tuple(_integers(shape)))))


def _tile(data: Tensor, repeats: Any) -> Tensor:
    require_small([data.size, *_integers(repeats)])
    return np.tile(data, _integers(repeats))


def _where(condition: Tensor, first: Tensor, second: Tensor) -> Tensor:
    require_small(np.broadcast_shapes(condition.shape, first.shape, second.shape))
    return np.where(condition, first, second)


def _scatter(data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    result = data.copy()
    result[tuple(np.moveaxis(indices, -1, 0))] = updates
    return result


def _filled(shape: Any, value: Tensor | None = None) -> Tensor:
    fill = np.float32(0) if value is None else value.reshape(())
    return np.broadcast_to(fill, require_small(_integers(shape)))


def _range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    require_small([(limit.item() - start.item()) // delta.item()])
    return np.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype)


def _constant(
    value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Tensor:
    if value is not None:
        return value
    if value_int is None and value_ints is None:
        return np.array(value_floats if value_float is None else value_float, np.float32)
    return np.array(value_ints if value_int is None else value_int, np.int64)


_FIRST, _NONE, _ALL = slice(0, 1), slice(0, 0), slice(None)

MOVES: dict[str, tuple[Callable[..., Any], slice]] = {
    "Identity": (lambda data: data, _FIRST),
    "Reshape": (_reshape, _FIRST),
    "Flatten": (_flatten, _FIRST),
    "Squeeze": (
        lambda data, axes=None: np.squeeze(data, None if axes is None else tuple(_integers(axes))),
        _FIRST,
    ),
    "Unsqueeze": (lambda data, axes: np.expand_dims(data, _integers(axes)), _FIRST),
    "Transpose": (lambda data, perm=None: np.transpose(data, perm), _FIRST),
    "Slice": (_slice, _FIRST),
    "Gather": (_gather, _FIRST),
    "Split": (_split, _FIRST),
    "Expand": (_expand, _FIRST),
    "Tile": (_tile, _FIRST),
    "Concat": (concat, _ALL),
    "Where": (_where, slice(1, 3)),
    "ScatterND": (_scatter, slice(0, 3, 2)),
    "SplitToSequence": (_split_to_sequence, _FIRST),
    "ConcatFromSequence": (_concat_from_sequence, _FIRST),
    "SequenceConstruct": (lambda *parts: list(parts), _ALL),
    "SequenceInsert": (_insert, slice(0, 2)),
    "SequenceAt": (lambda parts, position: parts[int(position)], _FIRST),
    "SequenceEmpty": (lambda dtype=None: [], _NONE),
    "Constant": (_constant, _NONE),
    "ConstantOfShape": (_filled, _NONE),
    "Range": (_range, _NONE),
}
"""Each operator's function, and the inputs that it moves. Its other inputs must be constant."""

MEASURES: dict[str, Callable[..., Tensor]] = {
    "Shape": lambda data, start=0, end=None: np.array(data.shape[start:end], np.int64),
    "Size": lambda data: np.array(data.size, np.int64),
    "SequenceLength": lambda parts: np.array(len(parts), np.int64),
}
