"""Verified bounds on singular values and eigenvalues. LAPACK only proposes; intervals decide."""

import numpy as np

from ..models.box import Array
from .interval import Interval, quietly


def row_sum_upper(matrix: Interval | Array) -> float:
    """At least the ∞-norm of every matrix in the interval."""
    return float(Interval.of(Interval.of(matrix).magnitude).sum().high.max())


@quietly
def eigenvalue_upper(matrix: Interval | Array) -> float:
    """At least the largest eigenvalue of every symmetric matrix S in the interval.

    For any F and c, S = cI − FFᵀ + R gives λ_max(S) ≤ c + ‖R‖∞, as FFᵀ ⪰ 0 and R is symmetric.
    """
    matrix = Interval.of(matrix)
    if not matrix.magnitude.max() < 1e300:
        return np.inf
    values, vectors = np.linalg.eigh(matrix.centre_and_radius()[0])
    top = values[-1]
    factor = vectors * np.sqrt(top - values)
    residual = matrix + Interval.of(factor) @ factor.T - top * np.eye(len(values))
    return float((Interval.of(top) + row_sum_upper(residual)).high)


def norm_upper(matrix: Interval | Array) -> float:
    """At least the 2-norm of every matrix in the interval."""
    matrix = Interval.of(matrix)
    centre, radius = matrix.centre_and_radius()
    tall = Interval.of(centre if centre.shape[0] >= centre.shape[1] else centre.T)
    spread = (Interval.of(row_sum_upper(radius)) * row_sum_upper(radius.T)).sqrt()
    return float((Interval.of(eigenvalue_upper(tall.T @ tall)).sqrt() + spread).high)


def approximate_inverse(matrix: Array) -> tuple[Array, float]:
    """R ≈ M⁻¹ and s ≤ 1 with ‖M R ξ‖ ≥ s‖ξ‖ for all ξ. M is invertible if s > 0."""
    try:
        inverse = np.asarray(np.linalg.inv(matrix), dtype=np.float64)
    except np.linalg.LinAlgError:
        return np.eye(len(matrix)), 0.0
    defect = Interval.of(matrix) @ inverse - np.eye(len(matrix))
    error = (Interval.of(row_sum_upper(defect)) * row_sum_upper(defect.T)).sqrt()
    return inverse, max(float((1.0 - error).low), 0.0)


def singular_lower(matrix: Array) -> float:
    """At most the smallest singular value of a square matrix, since σ_min(M)‖R‖ ≥ σ_min(MR)."""
    inverse, stretch = approximate_inverse(matrix)
    return max(float((Interval.of(stretch) / norm_upper(inverse)).low), 0.0)
