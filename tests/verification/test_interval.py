"""Each enclosure against exact rational or 60-digit arithmetic."""

import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rnncert.models.functions import ELU, RELU, SIGMOID, SOFTSIGN, TANH, clip
from rnncert.verification.elementary import enclose, enclose_slope
from rnncert.verification.interval import Interval
from rnncert.verification.matrices import eigenvalue_upper, norm_upper, singular_lower

numbers = st.floats(-1e300, 1e300) | st.floats(-40, 40) | st.floats(-1e-3, 1e-3)
seeds = st.integers(0, 2**31)
exact = np.frompyfunc(Fraction, 1, 1)
INF = float("inf")


def holds(interval, values):
    ends = zip(
        np.ravel(interval.low).tolist(), np.ravel(values), np.ravel(interval.high).tolist(), strict=True
    )
    return all(low <= value <= high for low, value, high in ends)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
@settings(max_examples=150)
@given(numbers, numbers, numbers, numbers)
@example(0.1, 0.1, 0.7, 0.7)
@example(1e-200, 1e-200, 1e-200, 1e-200)
def test_operations_hold_the_exact_results(operation, a, b, c, d):
    found = operation(Interval(min(a, b), max(a, b)), Interval(min(c, d), max(c, d)))
    for left in (a, b):
        for right in filter(None, (c, d)):
            assert holds(found, [operation(Fraction(left), Fraction(right))])


@given(st.floats(0, 1e300))
@example(2.0)
@example(3.0)
def test_square_roots(value):
    root = Interval.of(value).sqrt()
    assert Fraction(float(root.low)) ** 2 <= value <= Fraction(float(root.high)) ** 2


def test_division_by_an_interval_through_zero_is_unbounded():
    found = 1.0 / Interval(-1.0, 2.0)
    assert (found.low, found.high) == (-INF, INF)


@given(
    seeds,
    st.sampled_from([0.0, 1e-12, 0.5]),
    st.sampled_from([0.0, 0.5]),
    st.sampled_from([1e-170, 1.0, 1e30]),
)
def test_matrix_products_hold_the_exact_ones(seed, left_width, right_width, scale):
    rng = np.random.default_rng(seed)
    a, b = scale * rng.normal(size=(3, 40)), scale * rng.normal(size=(40, 2))
    # The first entry cancels almost completely, and takes its extreme at a corner.
    b[-1, 0] = -(a[0, :-1] @ b[:-1, 0]) / a[0, -1]
    left, right = (
        Interval(m - width * abs(m), m + width * abs(m)) if width else Interval.of(m)
        for m, width in ((a, left_width), (b, right_width))
    )
    rising = a[0] * b[:, 0] > 0
    corner_a = np.where(rising == (a > 0), left.high, left.low)
    corner_b = np.where(rising[:, None] == (b > 0), right.high, right.low)
    for first, second in ((a, b), (corner_a, corner_b)):
        assert holds(left @ right, exact(first) @ exact(second))


@settings(max_examples=200)
@given(seeds)
def test_products_with_open_sides(seed):
    rng = np.random.default_rng(seed)
    ends = [
        np.sort(rng.choice([-INF, -2.0, 0.0, 3.0, INF], (2, *shape)), axis=0) for shape in ((2, 2), (2, 1))
    ]
    left, right = (Interval(np.minimum(low, 3), np.maximum(high, -2)) for low, high in ends)
    found = left @ right
    for _ in range(20):
        a, b = (
            np.clip(rng.choice([-1e9, -7.0, 0.0, 7.0, 1e9], s.shape), s.low, s.high) for s in (left, right)
        )
        assert found.contains(a @ b)


def test_a_half_line_keeps_its_finite_end():
    found = Interval([0.0, 1.0], [INF, INF]) @ np.array([[2.0, -1.0], [3.0, 0.0]])
    assert found.low[0] == pytest.approx(3) and found.high[1] == pytest.approx(0)


def true_value_and_slope(function, a):
    a = mpmath.mpf(a)
    far = mpmath.exp(-min(abs(a), 5000))
    match function.kind:
        case "sigmoid":
            return (1 if a >= 0 else far) / (1 + far), mpmath.sech(min(abs(a), 5000) / 2) ** 2 / 4
        case "tanh":
            return mpmath.tanh(a), mpmath.sech(min(abs(a), 5000)) ** 2
        case "softsign":
            return a / (1 + abs(a)), 1 / (1 + abs(a)) ** 2
        case "elu":
            return (a, 1) if a > 0 else (far - 1, far)
    return min(max(a, function.low), function.high), int(function.low < a < function.high)


FUNCTIONS = [SIGMOID, TANH, SOFTSIGN, ELU, RELU, clip(0, 1), clip(-INF, 0)]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.kind)
@settings(max_examples=100)
@given(numbers, numbers)
def test_activations_and_slopes_on_intervals(function, a, b):
    argument = Interval(min(a, b), max(a, b))
    with mpmath.workdps(60):
        for point in (a, b, a / 2 + b / 2, float(np.clip(0, argument.low, argument.high))):
            value, slope = true_value_and_slope(function, float(np.clip(point, argument.low, argument.high)))
            assert holds(enclose(function, argument), [value])
            assert holds(enclose_slope(function, argument), [slope])


@pytest.mark.parametrize("function", FUNCTIONS[:4], ids=lambda f: f.kind)
def test_enclosures_of_points_are_right_and_tight(function):
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.uniform(-size, size, 300) for size in (1e-6, 1, 20, 400)])
    with mpmath.workdps(60):
        values, slopes = zip(*(true_value_and_slope(function, point) for point in points), strict=True)
        for bound, truth in ((enclose, values), (enclose_slope, slopes)):
            found = bound(function, Interval.of(points))
            assert holds(found, truth)
            assert (found.high - found.low).max() < 1e-12


def test_a_touched_kink_has_both_slopes():
    for argument in (Interval(0.0, 1.0), Interval(-1.0, 0.0)):
        slope = enclose_slope(RELU, argument)
        assert (slope.low, slope.high) == (0, 1)


@given(seeds, st.integers(1, 5), st.sampled_from([1e-30, 1.0, 1e30]), st.sampled_from([0, 4, 9]))
def test_singular_value_bounds(seed, size, scale, decades):
    rng = np.random.default_rng(seed)
    u, _, v = np.linalg.svd(rng.normal(size=(size, size)))
    matrix = scale * (u * np.logspace(0, -decades, size)) @ v
    with mpmath.workdps(60):
        values = mpmath.svd_r(mpmath.matrix(matrix), compute_uv=False)
        assert max(values) <= norm_upper(matrix) <= max(values) * (1 + 1e-12)
        assert min(values) * (1 - 1e-3) <= singular_lower(matrix) <= min(values)
        symmetric = matrix + matrix.T
        assert max(mpmath.eigsy(mpmath.matrix(symmetric), eigvals_only=True)) <= eigenvalue_upper(symmetric)


def test_norms_cover_the_whole_interval_and_give_up_on_overflow():
    assert norm_upper(Interval(np.zeros((2, 3)), np.ones((2, 3)))) >= 6**0.5
    assert norm_upper(Interval(-np.ones((9, 1)), np.ones((9, 1)))) >= 3
    assert eigenvalue_upper(Interval(-np.ones((3, 3)), np.ones((3, 3)))) >= 3
    assert norm_upper(np.full((2, 2), 1e200)) >= 2e200
    assert norm_upper(np.array([[np.nan]])) == INF
    assert singular_lower(np.ones((2, 2))) == 0


def test_a_long_sum_allows_for_the_worst_order():
    """Added from the left, every small term is lost."""
    terms = np.array([1.0] + [2.0**-53] * 999)
    found = Interval.of(terms).sum()
    assert found.high - found.low >= 2 * 999 * 2.0**-53


@pytest.mark.parametrize(("low", "high"), [(-1e-30, 1.0), (-1.0, 1e-30)])
def test_centre_and_radius_cover_both_ends(low, high):
    centre, radius = (Fraction(float(part)) for part in Interval(low, high).centre_and_radius())
    assert centre - radius <= low and high <= centre + radius
