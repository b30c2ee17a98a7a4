"""Verified lower bounds on a spectral radius. A norm would bound it from above, and so is of no use here."""

import numpy as np

from ..models.box import Array
from .interval import Interval, quietly
from .krawczyk import enclose_zero

_SQUARINGS = 24


def ordered_product(matrices: Interval) -> Interval:
    """M_{p−1} ⋯ M_0 of a stack (p, n, n). Multiplying halves keeps the enclosure far tighter than a chain."""
    half = matrices.shape[0] // 2
    return ordered_product(matrices[half:]) @ ordered_product(matrices[:half]) if half else matrices[0]


def integer_power(base: float, exponent: int) -> Interval:
    if exponent == 0:
        return Interval.of(1.0)
    root = integer_power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def root_lower(value: float, degree: int) -> float:
    """At most value^(1/degree)."""
    guess = value ** (1 / degree) * (1 - 1e-13)
    return guess if integer_power(guess, degree).high <= value else 0.0


@quietly
def spectral_radius_lower(matrix: Interval) -> float:
    """At most the spectral radius of every matrix in the interval."""
    if not matrix.magnitude.max() < 1e150:
        return 0.0
    values, vectors = np.linalg.eig(matrix.centre_and_radius()[0])
    top = int(np.argmax(np.abs(values)))
    estimate, bound = float(abs(values[top])), _by_eigenpair(matrix, values[top], vectors[:, top])
    # A repeated eigenvalue has no isolated eigenpair.
    return bound if bound >= estimate * (1 - 1e-6) else max(bound, _by_traces(matrix, estimate))


def _by_eigenpair(matrix: Interval, value: complex, vector: Array) -> float:
    """Enclose a zero of M v − λ v, with a complex vector as its real part and then its imaginary part.

    The largest entry of v stays fixed, so v ≠ 0, and its place among the unknowns holds the change in λ.
    """
    size, pivot = len(vector), int(np.argmax(np.abs(vector)))
    identity, times_i = np.eye(2 * size), np.eye(2 * size, k=-size) - np.eye(2 * size, k=size)
    doubled = Interval(np.kron(np.eye(2), matrix.low), np.kron(np.eye(2), matrix.high))
    places = [pivot, size + pivot]
    free: Array = np.ones(2 * size) - identity[places].sum(axis=0)
    near_value, near_vector = np.array([value.real, value.imag]), np.concatenate([vector.real, vector.imag])

    def shifted(eigenvalue: Interval) -> Interval:
        return doubled - eigenvalue[0] * identity - eigenvalue[1] * times_i

    def slopes(change: Interval) -> Interval:
        moved = (change * free + near_vector)[:, None]
        by_value = Interval.concatenate([moved, times_i @ moved]) @ identity[places]
        return shifted(change[places] + near_value) * free - by_value

    change = enclose_zero(shifted(Interval.of(near_value)) @ near_vector, slopes)
    if change is None or not near_vector[places].any():
        return 0.0
    parts = Interval.of((change[places] + near_value).mignitude)
    return float((parts * parts).sum().sqrt().low)


def _by_traces(matrix: Interval, scale: float) -> float:
    """ρ(M) ≥ (|tr Mᵏ| / n)^(1/k), for k = 1, 2, 4, ... Any `scale` is valid; ρ keeps the powers in range."""
    size, best, power = matrix.shape[0], 0.0, matrix / scale
    for squarings in range(_SQUARINGS):
        mean = Interval(power.low.diagonal(), power.high.diagonal()).sum() / size
        root = Interval.of(mean.mignitude)
        for _ in range(squarings):
            root = root.sqrt()
        best = max(best, float((root * scale).low))
        if not power.magnitude.max() < 1e100:
            break
        power = power @ power
    return best
