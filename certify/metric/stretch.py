"""The logarithm of ‖N⁺ J N⁻¹‖₂ at many samples, with its derivatives: the inner loop of the fit."""

from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...models.kernel.compiling import compiled
from ...verification.metric.lanes import WIDTH, Lanes, Memory, inner, memory_of, new_rows, spread, sqrt


class Stretch(NamedTuple):
    """Matrices are flattened along the first axis, and samples run along the second."""

    logarithm: Array
    distortion: Array
    """‖N‖² + ‖N⁻¹‖² in the Frobenius norm, which grows as N nears a singular matrix."""
    by_before: Array
    by_after: Array
    by_frame: Array
    """The derivative with respect to E, where J becomes (I + E) J (I + E)⁻¹."""
    distortion_by_before: Array


def stretch(before: Array, after: Array, jacobians: Array, squarings: int) -> Stretch:
    """The norm is smoothed into the Schatten norm of order 2^(squarings + 1). Samples come in sixteens."""
    entries, count = jacobians.shape
    if count % WIDTH or not before.shape == after.shape == jacobians.shape:
        raise ValueError("The samples must fill whole vectors.")
    results = np.empty((2 + 4 * entries, count))
    arrays = (array.reshape(-1, WIDTH) for array in (before, after, jacobians, results))
    _stretch(*arrays, new_rows(10 * entries), round(entries**0.5), squarings)
    return Stretch(0.5 * np.log(results[0] + 1e-300), results[1], *results[2:].reshape(4, entries, count))


@compiled
def _stretch(
    befores: Array, afters: Array, jacobians: Array, results: Array, rows: Array, n: int, squarings: int
) -> None:
    size = n * n
    blocks = len(jacobians) // size
    before = memory_of(rows)
    after, jacobian, inverse, carried = before + size, before + 2 * size, before + 3 * size, before + 4 * size
    step, gram, power = before + 5 * size, before + 6 * size, before + 7 * size
    one, other = before + 8 * size, before + 9 * size
    # Typed values, since Numba would compile a function once for each literal argument.
    plain, turned, unit = n, n // n, n // n
    for block in range(blocks):
        out = memory_of(results) + block
        gradients, stride = out + 2 * blocks, size * blocks
        _copy(before, unit, memory_of(befores) + block, blocks, size)
        _copy(after, unit, memory_of(afters) + block, blocks, size)
        _copy(jacobian, unit, memory_of(jacobians) + block, blocks, size)
        _invert(inverse, before, n)
        _multiply(carried, jacobian, plain, inverse, plain, n)
        _multiply(step, after, plain, carried, plain, n)
        _multiply(gram, step, turned, step, plain, n)

        # Repeated squaring leaves the projector on the leading singular vectors in `power`.
        _copy(power, unit, gram, unit, size)
        norm = _normalise(power, n)
        for level in range(squarings):
            _multiply(one, power, plain, power, plain, n)
            factor = _normalise(one, n)
            _copy(power, unit, one, unit, size)
            for _ in range(level + 1):
                factor = sqrt(factor)
            norm *= factor
        out[0], out[blocks] = (
            norm,
            _inner_product(before, before, size) + _inner_product(inverse, inverse, size),
        )
        scale = 1.0 / (_inner_product(power, gram, size) + 1e-300)
        for index in range(size):
            power[index] *= scale

        _multiply(one, step, plain, power, plain, n)
        _multiply(other, one, plain, carried, turned, n)
        _copy(gradients + stride, blocks, other, unit, size)
        _multiply(other, one, plain, inverse, turned, n)
        _multiply(one, step, turned, other, plain, n)
        _multiply(power, after, turned, other, plain, n)
        _multiply(other, power, plain, jacobian, turned, n)
        _multiply(gram, jacobian, turned, power, plain, n)
        _multiply(step, inverse, turned, inverse, plain, n)
        _multiply(power, step, plain, inverse, turned, n)
        for index in range(size):
            gradients[index * blocks] = -one[index]
            gradients[2 * stride + index * blocks] = other[index] - gram[index]
            gradients[3 * stride + index * blocks] = 2.0 * (before[index] - power[index])


@inner
def _copy(target: Memory, target_stride: int, source: Memory, source_stride: int, count: int) -> None:
    for index in range(count):
        target[index * target_stride] = source[index * source_stride]


@inner
def _multiply(product: Memory, left: Memory, left_row: int, right: Memory, right_row: int, n: int) -> None:
    """A row stride of n reads a matrix as it is, and one of 1 reads its transpose."""
    left_column, right_column = n + 1 - left_row, n + 1 - right_row
    for i in range(n):
        for k in range(n):
            total = spread(0.0)
            for j in range(n):
                total += left[i * left_row + j * left_column] * right[j * right_row + k * right_column]
            product[i * n + k] = total


@inner
def _inner_product(left: Memory, right: Memory, count: int) -> Lanes:
    total = spread(0.0)
    for index in range(count):
        total += left[index] * right[index]
    return total


@inner
def _normalise(matrix: Memory, n: int) -> Lanes:
    """Divide by the trace, and return it."""
    trace = spread(1e-300)
    for i in range(n):
        trace += matrix[i * n + i]
    scale = 1.0 / trace
    for index in range(n * n):
        matrix[index] *= scale
    return trace


@inner
def _invert(inverse: Memory, matrix: Memory, n: int) -> None:
    """For a lower triangular matrix. The entries above the diagonal are left at zero."""
    for i in range(n):
        pivot = inverse[i * n + i] = 1.0 / matrix[i * n + i]
        for k in range(i):
            total = spread(0.0)
            for j in range(k, i):
                total -= matrix[i * n + j] * inverse[j * n + k]
            inverse[i * n + k] = total * pivot
