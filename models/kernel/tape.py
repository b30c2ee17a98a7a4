"""The tape: a model as instructions over one workspace.

The workspace is a table with a row for each element of each signal. A wide tape has one vector a row, and
its lanes are independent samples. A narrow tape has one number a row, so that the lanes are the units of a
single sample. Both do the same arithmetic in the same order.
"""

from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .simd import VECTOR_BYTES

Floats: TypeAlias = NDArray[Any]
"""An array of float32 or of float64."""
Indices: TypeAlias = NDArray[np.int64]

BLOCK = VECTOR_BYTES // 16
"""The rows of a matrix product that a wide tape holds in registers. They take half of all registers."""


class Op(IntEnum):
    """An instruction is (op, out, size, a, b, c, columns); addresses and `size` count workspace elements."""

    WIDE_PRODUCT = 0  # out = c + (the matrix at b) @ a
    NARROW_PRODUCT = 1
    OUTER_PRODUCT = 2  # out += a bᵀ, in half as many lanes
    MULTIPLY_ADD = 3  # the rest are out = formula(a, b, c)
    BLEND = 4
    SIGMOID = 5
    TANH = 6
    CLIP = 7
    SOFTSIGN = 8
    ELU = 9
    SIGMOID_SLOPE = 10
    TANH_SLOPE = 11
    CLIP_SLOPE = 12
    SOFTSIGN_SLOPE = 13
    ELU_SLOPE = 14


class Tape(NamedTuple):
    """What the interpreter runs. It writes to `work`, so a tape serves one thread at a time."""

    code: Indices
    slopes_start: int
    """The instructions before this one compute a step; those from it, the step's local derivatives."""
    adjoint_start: int
    """The instructions from this one on carry `seeds` back to `gradients`."""
    matrices: Floats
    work: Floats
    width: int
    state_size: int
    arguments: Indices
    """The address of each element of (x, u)."""
    results: Indices
    """The address of each element of (x⁺, y)."""
    seeds: Indices
    """The address of the cotangent of each result."""
    gradients: Indices
    """The address of the cotangent of each argument."""


def lane_count(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """An array whose vectors do not straddle cache lines."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    memory = np.empty(size + VECTOR_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % VECTOR_BYTES)
