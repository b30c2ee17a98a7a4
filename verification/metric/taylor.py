"""Second-order Taylor models: a quadratic in the cell's coordinates ε ∈ [−1, 1]ᵈ, plus a remainder.

A register stands for every function within REMAINDER of

    c + Σ_j a_j ε_j + Σ_{k<j} q_jk ε_j ε_k + Σ_j q_jj (2ε_j² − 1).

No basis function exceeds 1 in size, so LINEAR = Σ|a| and QUADRATIC = Σ|q| bound the two parts. After its
coefficients, a register has d numbers that blame the remainder on the axes. They only guide the splitting.

Rounding: every number that an operation computes is a sum of fewer than 2¹⁵ rounded products, whose
sizes add up to at most twice the operation's `magnitude`. All their errors together, with those of the
bounds themselves, stay below ROUNDING·magnitude, which joins the remainder. A magnitude that is NaN or
above HUGE makes the remainder infinite, and an infinite or NaN remainder reaches every result built on it.
"""

from math import inf

from .curves import parabola
from .lanes import Lanes, Memory, inner, select, smaller, spread

LINEAR, QUADRATIC, REMAINDER, CONSTANT, SLOPES = range(5)
ROUNDING = 2.0**-34
HUGE, TINY = 1e100, 1e-100
"""No weight exceeds HUGE, so TINY covers every underflow."""
MOST_TERMS, MOST_AXES = 1024, 12


def register_length(axes: int) -> int:
    return SLOPES + axes + axes * (axes + 1) // 2 + axes


@inner
def blame_start(axes: int) -> int:
    return SLOPES + axes + axes * (axes + 1) // 2


@inner
def size(form: Memory) -> Lanes:
    """A bound on the size of the function."""
    return abs(form[CONSTANT]) + form[LINEAR] + form[QUADRATIC] + form[REMAINDER]


@inner
def clear(form: Memory, end: int) -> None:
    for index in range(end):
        form[index] = 0.0


@inner
def add_scaled(total: Memory, weight: Lanes, form: Memory, end: int, axes: int) -> None:
    """total += weight·form, for a form with no coefficient from position `end` on."""
    total[REMAINDER] += abs(weight) * form[REMAINDER]
    for index in range(CONSTANT, end):
        total[index] += weight * form[index]
    if end == blame_start(axes):
        for index in range(end, end + axes):
            total[index] += abs(weight) * form[index]


@inner
def add_product(total: Memory, weight: Lanes, left: Memory, right: Memory, axes: int) -> None:
    """total += weight·left·right. Terms of third and fourth order join the remainder."""
    left_constant, right_constant = weight * left[CONSTANT], weight * right[CONSTANT]
    left_rest, right_rest = left[QUADRATIC] + left[REMAINDER], right[QUADRATIC] + right[REMAINDER]
    total[REMAINDER] += (
        abs(left_constant) * right[REMAINDER]
        + abs(right_constant) * left[REMAINDER]
        + abs(weight) * (left[LINEAR] * right_rest + right[LINEAR] * left_rest + left_rest * right_rest)
    )
    constant = left_constant * right[CONSTANT]
    left_size, right_size = abs(weight) * size(left), abs(weight) * size(right)
    index, blame = SLOPES + axes, blame_start(axes)
    for j in range(axes):
        left_slope, right_slope = weight * left[SLOPES + j], weight * right[SLOPES + j]
        total[SLOPES + j] += left_constant * right[SLOPES + j] + right_constant * left[SLOPES + j]
        for k in range(j):
            total[index] = (
                total[index]
                + left_constant * right[index]
                + right_constant * left[index]
                + left_slope * right[SLOPES + k]
                + right_slope * left[SLOPES + k]
            )
            index += 1
        # ε² = ½ + ½(2ε² − 1)
        half = 0.5 * left_slope * right[SLOPES + j]
        constant += half
        total[index] += half + left_constant * right[index] + right_constant * left[index]
        index += 1
        total[blame + j] += (
            abs(left_slope) * right_rest
            + abs(right_slope) * left_rest
            + left_size * right[blame + j]
            + right_size * left[blame + j]
        )
    total[CONSTANT] += constant


@inner
def finish(total: Memory, magnitude: Lanes, axes: int) -> None:
    """Bound the parts, and account for the rounding of the operation that computed them."""
    linear = quadratic = spread(0.0)
    for index in range(SLOPES, SLOPES + axes):
        linear += abs(total[index])
    for index in range(SLOPES + axes, blame_start(axes)):
        quadratic += abs(total[index])
    total[LINEAR], total[QUADRATIC] = linear, quadratic
    total[REMAINDER] += select(magnitude < HUGE, ROUNDING * magnitude + TINY, inf)


@inner
def apply(total: Memory, kind: int, argument: Memory, axes: int) -> None:
    """total = function(argument), for a cleared total."""
    centre, magnitude = argument[CONSTANT], size(argument)
    # The margin covers the rounding of centre ± reach, and keeps the nodes apart.
    reach = argument[LINEAR] + argument[QUADRATIC] + argument[REMAINDER] + ROUNDING * (1.0 + magnitude)
    value, slope, bend, error = parabola(kind, centre, reach)
    blame = blame_start(axes)
    argument[CONSTANT] = 0.0
    add_scaled(total, slope, argument, blame, axes)
    add_product(total, bend, argument, argument, axes)
    argument[CONSTANT] = centre
    total[CONSTANT] += value
    total[REMAINDER] += error
    share = smaller(error, 1e6) / reach
    for j in range(axes):
        total[blame + j] += share * (abs(argument[SLOPES + j]) + argument[blame + j])
    # The nodes are off by a rounding of the argument, which moves the function by its slope times that.
    parts = abs(value) + (abs(slope) + abs(bend) * reach) * reach + error
    finish(total, parts + magnitude * (1.0 + parts), axes)
