"""Prove that a symmetric matrix of Taylor models is positive definite on its whole cell.

The remainders, and the parts ε_j² − ½ of the squares, are bounded entry by entry and moved to the diagonal.
What is left is affine in each ε_j, so its smallest eigenvalue is concave in each, and the vertices decide.
"""

from collections.abc import Sequence

import numpy as np

from .lanes import Lanes, Value, anywhere, choose, larger, repeat, select
from .taylor import HUGE, ROUNDING, TINY, Form


def symmetric(triangle: Sequence[Value]) -> Value:
    """The matrix with this lower triangle, given row by row."""
    order = int((2 * len(triangle)) ** 0.5)
    matrix, (rows, columns) = np.empty((order, order), dtype=object), np.tril_indices(order)
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return matrix


def prove_definite(entries: Sequence[Form]) -> tuple[Lanes, Value]:
    """1 where the matrix with this lower triangle is proved definite, else 0; and each axis's cost."""
    squares = [0.5 * abs(form.squares) for form in entries]
    bound = symmetric(
        [f.remainder + ROUNDING * f.size + s.sum() for f, s in zip(entries, squares, strict=True)]
    )
    matrix = symmetric([form.constant + 0.5 * form.squares.sum() for form in entries])

    # If |E| ≤ bound entry by entry, then E ⪰ −diag(bound·w / w) for any w > 0.
    # The best w is near the Perron vector of the bound, once the matrix has a unit diagonal.
    pairs = zip(matrix.diagonal(), bound.diagonal(), strict=True)
    scale = np.array([1.0 / larger(value, 1e-3 * error + TINY).sqrt() for value, error in pairs])
    guesses = scale * scale * (bound @ scale) + 1e-3 * scale
    weights = np.array([larger(select(guess < HUGE, guess, 1.0), 1e-30) for guess in guesses])
    matrix[np.diag_indices(len(matrix))] -= (1.0 + ROUNDING) * (bound @ weights) / weights

    rows, columns = np.tril_indices(len(matrix))
    costs = np.array([square + 1.5 * form.blame for form, square in zip(entries, squares, strict=True)])
    slopes, mixed = (
        np.array([form.slopes for form in entries]).T,
        np.array([form.mixed for form in entries]).T,
    )
    return _at_vertices(matrix[rows, columns], slopes, mixed, 1.0), (scale[rows] * scale[columns]) @ costs


def _at_vertices(constant: Value, slopes: Value, mixed: Value, proved: Value) -> Lanes:
    """Set the last ε to 1 and to −1. `proved` becomes 0 in the lanes where a vertex fails."""
    if not len(slopes):
        return _positive_pivots(symmetric(constant), proved)
    earlier = len(mixed) - (len(slopes) - 1)

    def vertex(_: Lanes, state: Sequence[Lanes]) -> tuple[Lanes, Lanes]:
        sign, so_far = state

        def descend() -> list[Lanes]:
            fixed = constant + sign * slopes[-1], slopes[:-1] + sign * mixed[earlier:], mixed[:earlier]
            return [_at_vertices(*fixed, so_far)]

        return -sign, choose(anywhere(so_far > 0.0), [lambda: [so_far], descend])[0]

    return repeat(0, constant[0].integer(2), vertex, [1.0, proved])[1]


def _positive_pivots(matrix: Value, proved: Value) -> Lanes:
    """Symmetric Gaussian elimination. Its backward error is far below ROUNDING times the diagonal."""
    for last in reversed(range(len(matrix))):
        proved = select(matrix[last, last] > TINY, proved, 0.0)
        ratios, (j, k) = matrix[last, :last] * (1.0 / matrix[last, last]), np.tril_indices(last)
        matrix[j, k] -= ratios[j] * matrix[last, k]
    return proved
