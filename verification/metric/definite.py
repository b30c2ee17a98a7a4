"""Prove that a symmetric matrix of Taylor models is positive definite on its whole cell.

Matrices are stored by their lower triangle, row by row. The remainders and the parts ε_j² − ½ of
the squares are bounded entry by entry and moved to the diagonal. What is left is affine in each ε_j, so its smallest
eigenvalue is concave in each, and the 2ᵈ vertices of the cell decide.
"""

from .lanes import Lanes, Memory, anywhere, inner, larger, select, spread, sqrt
from .taylor import CONSTANT, HUGE, REMAINDER, ROUNDING, SIZE, SLOPES, TINY, blame_start


@inner
def packed(row: int, column: int) -> int:
    return max(row, column) * (max(row, column) + 1) // 2 + min(row, column)


@inner
def triangle(order: int) -> int:
    return order * (order + 1) // 2


def scratch_length(order: int, axes: int) -> int:
    return order * (order + 1) // 2 * ((axes + 1) * (axes + 2) // 2 + 2) + 3 * order


@inner
def is_definite(matrix: Memory, length: int, order: int, axes: int, blame: Memory, scratch: Memory) -> Lanes:
    """1 where the matrix is proved positive definite, else 0. Sets `blame` to what each axis costs."""
    entries = triangle(order)
    shift, factor, levels = scratch, scratch + 3 * order, scratch + 3 * order + 2 * entries
    _diagonal_shift(matrix, length, order, axes, blame, shift, factor)

    # Level k holds, for every entry, the constant and k slopes that are left once ε_k, ε_k+1, … are fixed.
    top = levels + entries * triangle(axes)
    for entry in range(entries):
        for index in range(axes + 1):
            top[index * entries + entry] = matrix[entry * length + CONSTANT + index]
        for axis in range(axes):
            top[entry] += 0.5 * matrix[entry * length + SLOPES + axes + axis]
    for row in range(order):
        top[packed(row, row)] -= shift[row]

    proved = spread(1.0)
    for vertex in range(1 << axes):
        changed = vertex ^ (vertex - 1)
        for axis in range(axes - 1, -1, -1):
            if changed >> axis & 1:
                sign = 1.0 if vertex >> axis & 1 else -1.0
                source, target = levels + entries * triangle(axis + 1), levels + entries * triangle(axis)
                mixed = matrix + (SLOPES + 2 * axes + triangle(axis - 1))
                for entry in range(entries):
                    target[entry] = source[entry] + sign * source[(axis + 1) * entries + entry]
                    for other in range(axis):
                        index = (other + 1) * entries + entry
                        target[index] = source[index] + sign * mixed[entry * length + other]
        proved *= _has_positive_pivots(levels, order)
        if not anywhere(proved > 0.0):
            break
    return proved


@inner
def _diagonal_shift(
    matrix: Memory, length: int, order: int, axes: int, blame: Memory, shift: Memory, bound: Memory
) -> None:
    """A diagonal D with E ⪰ −D for whatever the vertices leave out, rounding errors included.

    If |E| ≤ bound entry by entry, D_i = Σ_k bound_ik·w_k/w_i will do for any w > 0. The best w is near
    the Perron vector of the bound, scaled by the matrix's diagonal.
    """
    scale, weight = shift + order, shift + 2 * order
    for axis in range(axes):
        blame[axis] = 0.0
    for row in range(order):
        diagonal = matrix + packed(row, row) * length
        scale[row] = 1.0 / sqrt(larger(diagonal[CONSTANT], 1e-3 * diagonal[REMAINDER] + TINY))
        weight[row] = 1e-3
    for row in range(order):
        for column in range(row + 1):
            form = matrix + packed(row, column) * length
            importance = scale[row] * scale[column]
            error = form[REMAINDER] + ROUNDING * form[SIZE]
            for axis in range(axes):
                square = 0.5 * abs(form[SLOPES + axes + axis])
                error += square
                blame[axis] += importance * (square + 1.5 * form[blame_start(axes) + axis])
            bound[packed(row, column)] = error
            weight[row] += importance * error
            if column < row:
                weight[column] += importance * error
    for row in range(order):
        weight[row] = larger(select(weight[row] < HUGE, weight[row] * scale[row], 1.0), TINY)
    for row in range(order):
        total = spread(0.0)
        for column in range(order):
            total += bound[packed(row, column)] * weight[column]
        shift[row] = total / weight[row] * (1.0 + ROUNDING)


@inner
def _has_positive_pivots(matrix: Memory, order: int) -> Lanes:
    """Gaussian elimination in place. Its backward error is far below ROUNDING times the diagonal."""
    positive = spread(1.0)
    for last in range(order - 1, -1, -1):
        row = matrix + triangle(last)
        positive = select(row[last] > TINY, positive, 0.0)
        inverse, index = 1.0 / row[last], 0
        for j in range(last):
            ratio = row[j] * inverse
            for k in range(j + 1):
                matrix[index] -= ratio * row[k]
                index += 1
    return positive
