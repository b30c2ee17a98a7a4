"""Second-order Taylor models: a quadratic in the cell's coordinates ε ∈ [−1, 1]ᵈ, plus a remainder.

A register stands for every function within REMAINDER of

    CONSTANT + ℓ(ε) + q(ε),     ℓ = Σ_j a_j ε_j,     q = Σ_j q_jj ε_j² + Σ_{k<j} q_jk ε_j ε_k.

It knows that |ℓ| ≤ LINEAR and |q − MIDDLE| ≤ QUADRATIC. SIZE is the sum of the remainder and of the sizes
of all coefficients. The register ends in d numbers that blame the remainder on the axes, which only guide
the splitting. With the centre a′ = CONSTANT + MIDDLE, products and functions are expanded as

    a·b = b′a + a′b − a′b′ + (a − a′)(b − b′),     f(a) = p0 + p1·(a − a′) + p2·(a − a′)² ± error.

Rounding: an operation gathers in SIZE a bound on the terms that it sums. Each number that it computes takes
fewer than 2¹⁴ roundings of a share 2⁻⁵³, so all errors together stay below ROUNDING·SIZE, which joins the
remainder. A SIZE that is NaN or above HUGE makes the remainder infinite, and an infinite or NaN remainder
reaches every result that is built on it.
"""

from math import inf

import numpy as np
from numpy.typing import NDArray

from .curves import parabola
from .lanes import Lanes, Memory, inner, larger, select, smaller, spread

LINEAR, QUADRATIC, REMAINDER, SIZE, MIDDLE, CONSTANT, SLOPES = range(7)
"""After the d slopes come the d squares, and then the q_jk row by row."""
ROUNDING = 2.0**-35
HUGE, TINY = 1e100, 1e-100
"""No weight exceeds HUGE, so TINY covers every underflow."""
MOST_TERMS = 1024


@inner
def blame_start(axes: int) -> int:
    """Both parts of a register are padded to a multiple of four."""
    return (SLOPES + axes * (axes + 3) // 2 + 3) // 4 * 4


def register_length(axes: int) -> int:
    return blame_start.py_func(axes) + (axes + 3) // 4 * 4


@inner
def centre(form: Memory) -> Lanes:
    return form[CONSTANT] + form[MIDDLE]


@inner
def combine(
    total: Memory, factors: Memory, memory: Memory, sources: NDArray[np.int64], axes: int, degree: int
) -> None:
    """total = Σ factors[i]·register at sources[i]. Coefficients above `degree` are zero, and left alone."""
    blame = blame_start(axes)
    for start in range(0, blame + axes if degree == 2 else SLOPES + degree * axes, 4):
        is_bound = start < MIDDLE or start >= blame
        a = b = c = d = spread(0.0)
        for index in range(len(sources)):
            part = memory + (sources[index] + start)
            factor = abs(factors[index]) if is_bound else factors[index]
            a, b, c, d = (
                a + factor * part[0],
                b + factor * part[1],
                c + factor * part[2],
                d + factor * part[3],
            )
        total[start], total[start + 1], total[start + 2], total[start + 3] = a, b, c, d


@inner
def add_deviations(total: Memory, weight: Lanes, left: Memory, right: Memory, axes: int) -> None:
    """total += weight·(a − a′)(b − b′). The product of the linear parts is kept, and the rest is bounded."""
    left_rest, right_rest = left[QUADRATIC] + left[REMAINDER], right[QUADRATIC] + right[REMAINDER]
    left_rest_weighted, right_rest_weighted = abs(weight) * left_rest, abs(weight) * right_rest
    total[REMAINDER] += (left[LINEAR] + left_rest) * right_rest_weighted + right[LINEAR] * left_rest_weighted

    # 4αβ·ℓ_a·ℓ_b = (α ℓ_a + β ℓ_b)² − (α ℓ_a − β ℓ_b)² bounds the product from both sides.
    alpha, beta = right[LINEAR] + ROUNDING * right[SIZE], left[LINEAR] + ROUNDING * left[SIZE]
    alpha, beta = larger(alpha, 1e-30), larger(beta, 1e-30)
    together = apart = spread(0.0)
    mixed, blame = total + (SLOPES + 2 * axes), total + blame_start(axes)
    for j in range(axes):
        a, b = left[SLOPES + j], right[SLOPES + j]
        together += abs(alpha * a + beta * b)
        apart += abs(alpha * a - beta * b)
        blame[j] += abs(a) * right_rest_weighted + abs(b) * left_rest_weighted
        total[SLOPES + axes + j] += weight * a * b
        a, b = weight * a, weight * b
        for k in range(j):
            mixed[k] = mixed[k] + a * right[SLOPES + k] + b * left[SLOPES + k]
        mixed = mixed + j
    inverse = 0.125 / (alpha * beta)
    together, apart = together * inverse * together, apart * inverse * apart
    total[MIDDLE] += weight * (together - apart)
    total[QUADRATIC] += abs(weight) * (together + apart)


@inner
def finish(total: Memory, axes: int, degree: int) -> None:
    """Bound the parts, and account for the rounding of the operation that computed them."""
    rounding = select(total[SIZE] < HUGE, ROUNDING * total[SIZE] + TINY, inf)
    linear = trace = squares = mixed = spread(0.0)
    for index in range(SLOPES, SLOPES + (axes if degree else 0)):
        linear += abs(total[index])
    if degree == 2:
        for index in range(SLOPES + axes, SLOPES + 2 * axes):
            trace, squares = trace + total[index], squares + abs(total[index])
        for index in range(SLOPES + 2 * axes, SLOPES + axes * (axes + 3) // 2):
            mixed += abs(total[index])
        # The coefficients give a second range for q, which is tighter where terms cancel.
        low = larger(total[MIDDLE] - total[QUADRATIC], 0.5 * (trace - squares) - mixed)
        high = smaller(total[MIDDLE] + total[QUADRATIC], 0.5 * (trace + squares) + mixed)
        total[MIDDLE], total[QUADRATIC] = 0.5 * (high + low), 0.5 * abs(high - low) + rounding
    total[LINEAR] = linear
    total[REMAINDER] += rounding
    total[SIZE] = abs(total[CONSTANT]) + linear + squares + mixed + total[REMAINDER]


@inner
def apply(
    total: Memory,
    kind: int,
    factors: Memory,
    memory: Memory,
    source: NDArray[np.int64],
    axes: int,
    degree: int,
) -> None:
    """total = function(the register at source[0]), ready for `finish`."""
    argument, blame = memory + source[0], blame_start(axes)
    # The margin covers the rounding of centre ± reach, and keeps the nodes apart.
    reach = argument[LINEAR] + argument[QUADRATIC] + argument[REMAINDER] + ROUNDING * (1.0 + argument[SIZE])
    value, slope, bend, error = parabola(kind, centre(argument), reach)
    factors[0] = slope
    combine(total, factors, memory, source, axes, degree)
    add_deviations(total, bend, argument, argument, axes)
    total[CONSTANT] += value - slope * centre(argument)
    total[REMAINDER] += error
    # The nodes are off by a rounding of the argument, which moves the function by its slope times that.
    total[SIZE] += (1.0 + argument[SIZE]) * (1.0 + abs(value) + error + abs(bend) * reach * (1.0 + reach))
    share = smaller(error, 1e6) / reach
    for j in range(axes):
        total[blame + j] += share * (abs(argument[SLOPES + j]) + argument[blame + j])
