"""Collects instructions, and lays out the workspace and the matrices that they use."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..box import Array
from .tape import BLOCK, Indices, Op


@dataclass
class Sum:
    """A sum being built. Its `address` is that of a constant or another signal until it needs a `slot`."""

    size: int
    address: int
    slot: int | None = None


class Assembler:
    """Numbers are known by their place in a pool that starts with the trainable weights.

    The workspace and the matrices are tables of such places, so new weights need no new instructions.
    """

    def __init__(self, weights: Array, width: int, lanes: int, largest: int) -> None:
        self.width, self.block = width, BLOCK if width > 1 else lanes
        self.code: list[tuple[int, ...]] = []
        self.pool: list[Array] = [weights]
        self.rows: list[Indices] = []
        self.matrices: list[Indices] = [np.empty(0, np.int64)]
        self._pool_end, self._work_end, self._matrices_end = len(weights), 0, 0
        self._nothing = int(self.numbers(0.0))
        self.zeros = self.slot(largest)
        self.ones = self.filled(1.0, largest)

    def numbers(self, values: ArrayLike) -> Indices:
        """Add fixed numbers to the pool, and return their places."""
        values = np.asarray(values, np.float64)
        self.pool.append(values.ravel())
        self._pool_end += values.size
        return np.arange(self._pool_end - values.size, self._pool_end).reshape(values.shape)

    def constant(self, places: Indices) -> int:
        """The address of new rows that start as these numbers."""
        self.rows.append(self._padded(places))
        address = self._work_end
        self._work_end += len(self.rows[-1]) * self.width
        return address

    def filled(self, value: float, size: int) -> int:
        return self.constant(np.full(size, self.numbers(value)))

    def slot(self, size: int) -> int:
        return self.constant(np.full(size, self._nothing))

    def emit(self, op: Op, out: int, size: int, a: int, b: int = 0, c: int = 0, columns: int = 0) -> int:
        self.code.append((op, out, size * self.width, a, b, c, columns))
        return out

    def compute(self, op: Op, size: int, *operands: int) -> int:
        return self.emit(op, self.slot(size), size, *operands)

    def add_product(self, total: Sum, left: int, right: int) -> None:
        if total.address == self.zeros and left == self.ones:
            total.address = right
        else:
            self._accumulate(total, Op.MULTIPLY_ADD, left, right)

    def add_matrix(self, total: Sum, places: Indices, source: int) -> None:
        columns = places.shape[1]
        packed = self._padded(places).reshape(-1, self.block, columns).transpose(0, 2, 1).ravel()
        op = Op.WIDE_PRODUCT if self.width > 1 else Op.NARROW_PRODUCT
        self._accumulate(total, op, source, self._matrices_end, columns)
        self.matrices.append(packed)
        self._matrices_end += len(packed)

    def add_fixed_matrix(self, total: Sum, matrix: Array, source: int) -> None:
        """Sums, scalers, slices and concatenations have one diagonal, and need no matrix product."""
        rows, columns = np.nonzero(matrix)
        if not len(rows):
            return
        top, left, size = int(rows[0]), int(columns[0]), int(rows[-1] - rows[0]) + 1
        # A narrow tape works on whole vectors, which would run over the end of a part of a signal.
        fits = self.width > 1 or matrix.shape == (size, size)
        if not fits or np.any(rows - columns != top - left):
            self.add_matrix(total, self.numbers(matrix), source)
            return
        diagonal = matrix[top:, left:].diagonal()[:size]
        factor = self.ones if np.all(diagonal == 1) else self.constant(self.numbers(diagonal))
        source += left * self.width
        if size == total.size:
            self.add_product(total, factor, source)
            return
        if total.address != total.slot:
            self._accumulate(total, Op.MULTIPLY_ADD, self.zeros, self.zeros)
        part = total.address + top * self.width
        self.emit(Op.MULTIPLY_ADD, part, size, factor, source, part)

    def _accumulate(self, total: Sum, op: Op, a: int, b: int, columns: int = 0) -> None:
        if total.slot is None:
            total.slot = self.slot(total.size)
        total.address = self.emit(op, total.slot, total.size, a, b, total.address, columns)

    def _padded(self, places: Indices) -> Indices:
        padding = np.full((-len(places) % self.block, *places.shape[1:]), self._nothing)
        return np.concatenate([places, padding])
