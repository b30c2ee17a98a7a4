"""Choose the basis in which a cell's halves are examined. No proof depends on the choice.

If TᵀMT is positive definite then so is M, whatever T is. But remainders are bounded entry by entry,
so they are smallest when the direction with the least margin has a column of T to itself.
"""

from .definite import packed, triangle
from .lanes import Lanes, Memory, inner, larger, select, smaller, sqrt
from .taylor import SIZE, TINY, centre


@inner
def improve_basis(basis: Memory, forms: Memory, length: int, order: int, scratch: Memory) -> None:
    """One Jacobi sweep toward a basis in which both matrices in `forms` are diagonal at the cell's centre."""
    entries, square = triangle(order), order * order
    first, second = scratch, scratch + square
    for i in range(order):
        for k in range(order):
            first[i * order + k] = centre(forms + packed(i, k) * length)
            second[i * order + k] = centre(forms + (entries + packed(i, k)) * length)
        # On a large cell, the centre of a Gram matrix need not be positive.
        first[i * order + i] = larger(first[i * order + i], 0.01 * forms[packed(i, i) * length + SIZE])
    for i in range(order):
        for k in range(i):
            ii, ik, kk = i * order + i, i * order + k, k * order + k
            # Columns a·t_i and b·t_i + c·t_k are orthonormal in the first matrix.
            a, c = 1.0 / sqrt(larger(first[ii], TINY)), 1.0 / sqrt(larger(first[kk], TINY))
            cosine = smaller(larger(first[ik] * a * c, -0.999), 0.999)
            stretch = 1.0 / sqrt(1.0 - cosine * cosine)
            b, c = -cosine * a * stretch, c * stretch
            coupling = a * (b * second[ii] + c * second[ik])
            gap = 0.5 * (
                a * a * second[ii] - b * b * second[ii] - c * (2.0 * b * second[ik] + c * second[kk])
            )
            tangent = coupling / (abs(gap) + sqrt(gap * gap + coupling * coupling) + TINY)
            tangent = select(abs(tangent) < 2.0, select(gap < 0.0, -tangent, tangent), 0.0)
            cos = 1.0 / sqrt(1.0 + tangent * tangent)
            sin = cos * tangent
            mixing = (cos * a + sin * b, sin * c, cos * b - sin * a, cos * c)
            _mix(basis + i, basis + k, order, order, mixing)
            _mix(scratch + i, scratch + k, order, 2 * order, mixing)
            for matrix in range(2):
                rows = scratch + matrix * square
                _mix(rows + i * order, rows + k * order, 1, order, mixing)


@inner
def _mix(one: Memory, other: Memory, stride: int, count: int, mixing: tuple[Lanes, ...]) -> None:
    for position in range(count):
        index = position * stride
        x, y = one[index], other[index]
        one[index], other[index] = mixing[0] * x + mixing[1] * y, mixing[2] * x + mixing[3] * y
