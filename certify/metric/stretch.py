"""The logarithm of ‖N⁺ J N⁻¹‖₂ at many samples, with its derivatives: the inner loop of the fit."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...verification.metric.definite import symmetric
from ...verification.metric.lanes import WIDTH, Lanes, Memory, Value, compile_function, repeat


class Stretch(NamedTuple):
    """Samples run along the last axis. N is lower triangular, and is given row by row."""

    logarithm: Array
    distortion: Array
    """‖N‖² + ‖N⁻¹‖² in the Frobenius norm, which grows as N nears a singular matrix."""
    by_before: Array
    by_after: Array
    by_base: Array
    """The derivative with respect to a triangular E, where J becomes (I + E) J (I + E)⁻¹."""
    distortion_by_before: Array


def stretch(shapes: Array, jacobians: Array, squarings: int) -> Stretch:
    """`shapes` holds N at all samples, and then N⁺. The norm is Schatten's of order 2^(squarings + 1)."""
    order, count = round(len(jacobians) ** 0.5), jacobians.shape[1]
    if count % WIDTH or shapes.shape != (order * (order + 1) // 2, 2 * count):
        raise ValueError("The samples must fill whole vectors.")
    results = np.empty((2 + 4 * len(shapes), count))
    _compiled(order)(shapes, jacobians, results, count // WIDTH, squarings)
    return Stretch(0.5 * np.log(results[0]), results[1], *results[2:].reshape(4, len(shapes), count))


@cache
def _compiled(order: int) -> Callable[..., None]:
    lower = np.tril_indices(order)

    def function(shapes: Memory, jacobians: Memory, results: Memory, blocks: Lanes, squarings: Lanes) -> None:
        def one_block(block: Lanes, _: object) -> None:
            before, after = np.zeros((2, order, order), dtype=object)
            before[lower] = [shapes[2 * entry * blocks + block] for entry in range(len(lower[0]))]
            after[lower] = [shapes[(2 * entry + 1) * blocks + block] for entry in range(len(lower[0]))]
            jacobian = np.array([jacobians[entry * blocks + block] for entry in range(order**2)])
            square, distortion, *gradients = _stretch(
                before, after, jacobian.reshape(order, order), squarings
            )
            for row, value in enumerate([square, distortion, *np.concatenate(gradients)]):
                results[row * blocks + block] = value

        repeat(0, blocks, one_block)

    return compile_function(function, "fffnn")


def _stretch(before: Value, after: Value, jacobian: Value, squarings: Lanes) -> tuple[Value, ...]:
    inverse = _inverse(before)
    carried = jacobian @ inverse
    step = after @ carried
    gram = _lower(step.T, step)

    # Repeated squaring leaves the projector on the leading singular vectors.
    def squared(level: Lanes, state: Sequence[Lanes]) -> list[Lanes]:
        norm, *entries = state
        product = _lower(symmetric(entries), symmetric(entries))
        trace = symmetric(product).trace() + 1e-100
        (root,) = repeat(0, level + 1, lambda _, value: [value[0].sqrt()], [trace])
        return [norm * root, *(product * (1.0 / trace))]

    trace = symmetric(gram).trace() + 1e-100
    norm, *projector = repeat(0, squarings, squared, [trace, *(gram * (1.0 / trace))])
    by_step = step @ symmetric(np.array(projector) * (1.0 / norm))
    pulled = by_step @ inverse.T
    by_jacobian = after.T @ pulled
    return (
        norm,
        (before * before + inverse * inverse).sum(),
        -_lower(step.T, pulled),
        _lower(by_step, carried.T),
        _lower(by_jacobian, jacobian.T) - _lower(jacobian.T, by_jacobian),
        2.0
        * (before[np.tril_indices(len(before))] - _lower(symmetric(_lower(inverse.T, inverse)), inverse.T)),
    )


def _lower(left: Value, right: Value) -> Value:
    """The lower triangle of a product."""
    return np.array([left[i] @ right[:, k] for i, k in zip(*np.tril_indices(len(left)), strict=True)])


def _inverse(triangular: Value) -> Value:
    inverse = np.zeros_like(triangular)
    for i in range(len(triangular)):
        inverse[i, i] = 1.0 / triangular[i, i]
        for k in range(i):
            inverse[i, k] = -(triangular[i, k:i] @ inverse[k:i, k]) * inverse[i, i]
    return inverse
