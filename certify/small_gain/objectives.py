"""What the gradient search minimises over the metric L and the multipliers D.

Split the scaled form into the columns K, to be weighted by 1/t, and the rest, J. By a Schur complement,
‖[K/t, J]‖ ≤ 1 exactly when ‖J‖ < 1 and t² ≥ λ_max(Kᵀ(I − JJᵀ)⁻¹K). So the best rate or gain of a pair
(L, D) has a closed form, and no bisection is needed.
"""

from dataclasses import dataclass
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri  # pyright: ignore[reportAttributeAccessIssue]

from ...models.box import Array

_SMALLEST_SQUARE = 1e-8
"""Added to t², so that the metric of a deadbeat model does not run off to infinity."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """L and the diagonal of D, with the rate at which the gain is sought."""

    metric: Array
    multipliers: Array
    rate: float = 1.0

    def apply(self, form: Array) -> Array:
        """diag(L, D) · form · diag(L⁻¹, D⁻¹, I)."""
        states, rows = len(self.metric), len(form)
        scaled = np.vstack([self.metric @ form[:states], form[states:] * self.multipliers[:, None]])
        scaled[:, :states] = scaled[:, :states] @ np.linalg.inv(self.metric)
        scaled[:, states:rows] /= self.multipliers
        return scaled


class Slope(NamedTuple):
    """A value, with its gradient in G for L → (I + G) L, in log D, and in log λ."""

    value: float
    metric: Array
    multipliers: Array
    rate: float = 0.0


def soft_maximum(values: Array, sharpness: float) -> tuple[float, Array]:
    """A smooth upper bound on log max(values), and its gradient in log values."""
    weights = (values / values.max()) ** sharpness
    return log(values.max()) + log(weights.sum()) / sharpness, weights / weights.sum()


def least_weight(
    scaled: Array, states: int, free: slice, bound: slice, sharpness: float, barrier: float
) -> Slope | None:
    """Soft log t² for the columns `free`, plus a barrier that keeps the columns `bound` off norm 1."""
    k, j = scaled[:, free], scaled[:, bound]
    left, right = np.zeros((len(scaled), 0)), np.zeros((scaled.shape[1], 0))
    value, excess = 0.0, np.zeros(scaled.shape[1])
    worst = np.zeros((0, k.shape[1]))
    if j.size:
        factor, failed = dpotrf((np.eye(j.shape[1]) - j.T @ j).T, lower=1, overwrite_a=1)
        if failed or not np.isfinite(factor.diagonal()).all():
            return None
        worst = dpotrs(factor, j.T @ k, lower=1)[0]
        if weight := barrier / j.shape[1]:
            value = -2 * weight * np.log(factor.diagonal()).sum()
            inverse = sqrt(weight) * dtrtri(factor, lower=1)[0].T
            left, right = j @ inverse, np.zeros((scaled.shape[1], j.shape[1]))
            right[bound], excess[bound] = inverse, weight
    response = k + j @ worst
    gram = k.T @ response
    if not np.isfinite(gram).all():
        return None
    squares, vectors = np.linalg.eigh(gram)
    squares = np.maximum(squares, 0.0)
    top, shares = soft_maximum(squares + _SMALLEST_SQUARE, sharpness)
    vectors = vectors * np.sqrt(shares / (squares + _SMALLEST_SQUARE))
    directions = np.zeros((scaled.shape[1], len(squares)))
    directions[free], directions[bound] = vectors * np.sqrt(squares), worst @ vectors
    # The gradient is the energy that the worst directions carry out of each signal, less what they carry in.
    left, right = np.hstack([left, response @ vectors]), np.hstack([right, directions])
    channels = slice(states, len(scaled))
    state_energy = right[:states] @ right[:states].T - np.diag(excess[:states])
    return Slope(
        value + top,
        2 * (left[:states] @ left[:states].T - state_energy),
        2 * (_row_squares(left[channels]) - _row_squares(right[channels]) + excess[channels]),
        -2 * state_energy.trace(),
    )


def rate_slope(form: Array, scaling: Scaling, sharpness: float, barrier: float) -> Slope | None:
    """log λ²."""
    states, rows = len(scaling.metric), len(form)
    scaled = scaling.apply(form[:, :rows])
    found = least_weight(scaled, states, slice(0, states), slice(states, rows), sharpness, barrier)
    return found and found._replace(rate=0.0)


def settling_slope(form: Array, scaling: Scaling, sharpness: float, barrier: float) -> Slope | None:
    """The logarithm of the steps until μλᵏ = 0.01, with μ = cond(L)."""
    rate = rate_slope(form, scaling, sharpness, barrier)
    if rate is None or rate.value >= 0:
        return None
    (largest, grow), (smallest, shrink) = _extreme_stretches(scaling.metric)
    span = log(100**2) + largest - smallest
    return Slope(
        log(span / -rate.value),
        (grow - shrink) / span - rate.metric / rate.value,
        -rate.multipliers / rate.value,
    )


def gain_slope(form: Array, scaling: Scaling, sharpness: float, barrier: float) -> Slope | None:
    """log γ², with γ = g / (σ_min(L) √(1 − λ²))."""
    if (radius := _radius_slope(form, scaling, sharpness, barrier)) is None:
        return None
    _, (smallest, shrink) = _extreme_stretches(scaling.metric)
    return radius._replace(value=radius.value - smallest, metric=radius.metric - shrink)


def spread_slope(form: Array, scaling: Scaling, sharpness: float, barrier: float) -> Slope | None:
    """log Σ v², over the channel inputs v at their largest on the ellipsoid that unit inputs cannot leave."""
    if (radius := _radius_slope(form, scaling, sharpness, barrier)) is None:
        return None
    states = len(scaling.metric)
    seen = np.vstack([form[states:, :states], 1e-3 * np.eye(states)]) @ np.linalg.inv(scaling.metric)
    gram = seen.T @ seen
    return radius._replace(
        value=radius.value + log(gram.trace()), metric=radius.metric - 2 * gram / gram.trace()
    )


def _radius_slope(form: Array, scaling: Scaling, sharpness: float, barrier: float) -> Slope | None:
    """log (g² / (1 − λ²))."""
    damping = 1 - scaling.rate**2
    if damping <= 0 or (gain := _input_weight(form, scaling, sharpness, barrier)) is None:
        return None
    return gain._replace(value=gain.value - log(damping), rate=gain.rate + 2 * scaling.rate**2 / damping)


def least_rate(form: Array, scaling: Scaling) -> float:
    """The smallest λ that this scaling shows with a large enough gain, or infinity."""
    found = rate_slope(form, scaling, np.inf, 0.0)
    return np.inf if found is None else exp(found.value / 2)


def least_gain(form: Array, scaling: Scaling) -> float:
    """The smallest g that this scaling shows at its rate, or infinity."""
    found = _input_weight(form, scaling, np.inf, 0.0)
    return np.inf if found is None else exp(found.value / 2)


def _input_weight(form: Array, scaling: Scaling, sharpness: float, barrier: float) -> Slope | None:
    states, rows = len(scaling.metric), len(form)
    scaled = scaling.apply(form)
    scaled[:, :states] /= scaling.rate
    # The inputs' units are the user's, so measure them against their own size.
    unit = np.abs(scaled[:, rows:]).max() + 1e-100
    scaled[:, rows:] /= unit
    found = least_weight(scaled, states, slice(rows, None), slice(0, rows), sharpness, barrier)
    return found and found._replace(value=found.value + 2 * log(unit))


def _extreme_stretches(metric: Array) -> tuple[tuple[float, Array], tuple[float, Array]]:
    """Soft log σ_max(L)² and log σ_min(L)², each with its gradient."""
    squares, vectors = np.linalg.eigh(metric @ metric.T)
    squares = np.maximum(squares, 1e-18 * squares[-1])
    (largest, top), (smallest, bottom) = soft_maximum(squares, 30), soft_maximum(1 / squares, 30)
    return (largest, 2 * (vectors * top) @ vectors.T), (-smallest, 2 * (vectors * bottom) @ vectors.T)


def _row_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->i", matrix, matrix)
