"""Choose the basis in which a cell's halves are examined. No proof depends on the choice.

If TᵀMT is positive definite then so is M, whatever T is. But remainders are bounded entry by entry,
so they are smallest when the direction with the least margin has a column of T to itself.
"""

from .lanes import Lanes, Memory, Value, larger, repeat, select, smaller
from .taylor import TINY


def improve_basis(stack: Memory, order: Lanes) -> None:
    """One Jacobi sweep on T and two symmetric matrices, stored in a row, toward making both diagonal."""
    square = order * order
    first, second = stack + square, stack + 2 * square

    def rotate(i: Lanes, k: Lanes) -> None:
        places = (i * order + i, i * order + k, k * order + k)
        mixing = _mixing([first[place] for place in places], [second[place] for place in places])

        def mix(one: Memory, other: Memory) -> None:
            x, y = one[0], other[0]
            one[0], other[0] = mixing[0] * x + mixing[1] * y, mixing[2] * x + mixing[3] * y

        repeat(0, 3 * order, lambda row, _: mix(stack + (row * order + i), stack + (row * order + k)))
        for matrix in (first, second):
            repeat(0, order, lambda j, _, rows=matrix: mix(rows + (i * order + j), rows + (k * order + j)))

    repeat(1, order, lambda i, _: repeat(0, i, lambda k, _: rotate(i, k)))


def _mixing(first: list[Lanes], second: list[Lanes]) -> tuple[Value, ...]:
    """The two new columns in terms of the old, from the entries (ii, ik, kk) of each matrix."""
    # The columns a·t_i and b·t_i + c·t_k are orthonormal in the first matrix.
    a, c = 1.0 / larger(first[0], TINY).sqrt(), 1.0 / larger(first[2], TINY).sqrt()
    cosine = smaller(larger(first[1] * a * c, -0.999), 0.999)
    stretch = 1.0 / (1.0 - cosine * cosine).sqrt()
    b, c = -cosine * a * stretch, c * stretch
    coupling = a * (b * second[0] + c * second[1])
    gap = 0.5 * ((a * a - b * b) * second[0] - c * (2.0 * b * second[1] + c * second[2]))
    tangent = coupling / (abs(gap) + (gap * gap + coupling * coupling).sqrt() + TINY)
    tangent = select(abs(tangent) < 2.0, select(gap < 0.0, -tangent, tangent), 0.0)
    cos = 1.0 / (1.0 + tangent * tangent).sqrt()
    sin = cos * tangent
    return cos * a + sin * b, sin * c, cos * b - sin * a, cos * c
