"""The small-gain inequality as a differentiable function of the weights, the metric and the multipliers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm  # pyright: ignore[reportAttributeAccessIssue]
from scipy.linalg.lapack import dpotrf, dsyevd, dtrtri  # pyright: ignore[reportAttributeAccessIssue]

from ..models.box import Array, Box
from ..models.errors import InputError
from ..models.graph import Model
from ..models.weights import weight_vector
from ..verification.channels import small_gain_form
from ..verification.small_gain import SmallGainEvidence
from .conditions import CLEARANCE, Residuals
from .traced_intervals import TRACED, Span, traced_state_box, with_traced_weights
from .tracing import Recording, Traced

SLOWEST_RATE = 0.99999
FLOOR = 0.03
"""P = FLOOR²·I + RᵀR, so that σ_min(L) has a smooth lower bound. R and D can grow together at no cost."""
PRICE = 1e-3
"""The share of the MSE that is given up to shrink μ, γ or 1/(1 − λ) by a factor of e."""
MODERATE_MU = 10.0


class _Scaling(NamedTuple):
    root: Array
    metric: Array
    inverse: Array
    multipliers: Array
    rate: float
    gain: float


class SmallGainCondition:
    """‖diag(L, D) · form · diag(λL, D, g)⁻¹‖₂ < 1, with one residual σ² − 1 for each singular value.

    The variables are the upper triangle of R, with the logarithm of each row's scale on the diagonal; log D;
    log log(max_rate/λ); and log γ. `state_cover` is a box that X must hold.
    """

    def __init__(
        self,
        model: Model,
        input_range: Box,
        *,
        max_rate: float | None = None,
        max_gain: float | None = None,
        state_cover: Box | None = None,
    ) -> None:
        require_limits(max_rate, max_gain)
        self.max_rate, self.max_gain = max_rate or SLOWEST_RATE, max_gain
        self.states = model.state_size

        def form(weights: Traced) -> Traced:
            traced = with_traced_weights(model, weights)
            box = traced_state_box(traced, input_range, state_cover)
            return small_gain_form(traced, box, Span.of(input_range), TRACED).matrix

        self.form = Recording(form, weight_vector(model))
        if not np.isfinite(self.form(weight_vector(model))[0]).all():
            raise InputError(
                "The model's derivative has no bound that training can work on, as its gates or products see "
                "an unbounded state. Use another cell, such as --cell gru."
            )
        self.size = self.form.shape[0]
        self._upper = np.triu(np.ones((self.states, self.states), bool))
        self._split = int(self._upper.sum())
        self.start = np.zeros(self._split + self.size - self.states + 2)
        self.start[-2:] = np.log(0.01), np.log(1000 / input_range.radius.min())

    def variables_of(self, evidence: SmallGainEvidence) -> Array:
        """The variables that stand for a certificate of a model with this structure."""
        metric = np.array(evidence.metric)
        scale = 1.05 * FLOOR / np.linalg.svd(metric, compute_uv=False)[-1]
        root = np.linalg.cholesky(scale**2 * metric.T @ metric - FLOOR**2 * np.eye(self.states)).T
        rows = root / root.diagonal()[:, None]
        np.fill_diagonal(rows, np.log(root.diagonal()))
        slack = max(np.log(self.max_rate / evidence.rate), 1e-6)
        bound = scale * evidence.gain / (FLOOR * np.sqrt(1 - (self.max_rate * np.exp(-slack)) ** 2))
        return np.r_[rows[self._upper], np.log([*(scale * np.array(evidence.multipliers)), slack, bound])]

    def evidence(self, variables: Array) -> SmallGainEvidence:
        """A warm start for the certifier."""
        scaling = self._scaling(variables)
        return SmallGainEvidence(
            metric=scaling.metric.tolist(),
            multipliers=scaling.multipliers.tolist(),
            rate=scaling.rate,
            gain=scaling.gain,
        )

    def _scaling(self, variables: Array) -> _Scaling:
        root = np.zeros((self.states, self.states))
        root[self._upper] = variables[: self._split]
        scales = np.exp(root.diagonal())
        np.fill_diagonal(root, 1.0)
        root *= scales[:, None]
        metric = dpotrf(root.T @ root + FLOOR**2 * np.eye(self.states))[0]
        rate = float(self.max_rate * np.exp(-np.exp(variables[-2])))
        gain = float(np.exp(variables[-1]) * FLOOR * np.sqrt(1 - rate**2))
        return _Scaling(root, metric, dtrtri(metric)[0], np.exp(variables[self._split : -2]), rate, gain)

    def residuals(self, weights: Array, variables: Array, knee: float = np.inf) -> Residuals:
        n, size = self.states, self.size
        form, through_form = self.form(weights)
        root, metric, inverse, multipliers, rate, gain = self._scaling(variables)
        left = np.concatenate([np.ones(n), multipliers])
        right = np.concatenate([np.full(n, rate), multipliers, np.full(form.shape[1] - size, gain)])
        diagonals = left[:, None] / right
        matrix = form * diagonals
        matrix[:n] = metric @ matrix[:n]
        matrix[:, :n] = matrix[:, :n] @ inverse
        if not np.isfinite(np.vdot(matrix, matrix)):
            return Residuals(np.full(size, np.inf), 0.0, lambda *_: (0 * weights, 0 * variables))
        values, through_values = _norm_residuals(matrix, knee)
        # ‖L‖_F / FLOOR bounds μ, whose price rises once it is no longer moderate.
        trace = np.vdot(metric, metric)
        spread = np.sqrt(trace / n) / (FLOOR * MODERATE_MU)
        cost = PRICE * (np.log(spread) + spread + variables[-1] - np.log(1 - rate))
        excess = [variables[-1] - np.log(self.max_gain)] if self.max_gain else []

        def pull_back(by_residual: Array) -> tuple[Array, Array]:
            by_matrix = through_values(by_residual[:size])
            # A factor S on the left has the gradient G Mᵀ S⁻ᵀ, and S⁻¹ on the right −Mᵀ G S⁻ᵀ.
            terms = by_matrix * matrix
            by_left, by_right = terms.sum(axis=1), -terms.sum(axis=0)
            inner = (by_matrix[:n] @ matrix[:n].T - matrix[:, :n].T @ by_matrix[:, :n]) / 2
            by_root = 2 * root @ inverse @ inner @ inverse.T + PRICE * (1 + spread) / trace * root
            by_rows = by_root * root.diagonal()[:, None]
            np.fill_diagonal(by_rows, (by_root * root).sum(axis=1))
            by_gain = by_right[size:].sum()
            by_rate = by_right[:n].sum() - by_gain * rate**2 / (1 - rate**2) + PRICE * rate / (1 - rate)
            by_limits = [-by_rate * np.exp(variables[-2]), by_gain + PRICE + by_residual[size:].sum()]
            by_matrix[:n] = metric.T @ by_matrix[:n]
            by_matrix[:, :n] = by_matrix[:, :n] @ inverse.T
            by_variables = [by_rows[self._upper], by_left[n:] + by_right[n:size], by_limits]
            return through_form(by_matrix * diagonals), np.concatenate(by_variables)

        return Residuals(np.concatenate([values, excess]), float(cost), pull_back)


def _norm_residuals(matrix: Array, knee: float) -> tuple[Array, Callable[[Array], Array]]:
    """Residuals for ‖matrix‖₂ < 1, and the map from a gradient by them to that by the matrix.

    The gaps are the eigenvalues of (1 − CLEARANCE) I − M Mᵀ. Its Cholesky pivots have the same product, are
    no smaller than the least of them, and take a fraction of the time.
    """
    identity = np.eye(len(matrix), order="F")
    room = dsyrk(-1.0, matrix.T, 1 - CLEARANCE, identity, trans=1, lower=1)
    if knee == np.inf or dpotrf(room - knee * identity, lower=1, overwrite_a=1, clean=0)[1]:
        gaps, vectors, _ = dsyevd(room, lower=1, overwrite_a=1)
        return -CLEARANCE - gaps, lambda by_value: (vectors * (2 * by_value)) @ vectors.T @ matrix
    factor = dpotrf(room, lower=1, overwrite_a=1, clean=0)[0]
    gaps = factor.diagonal() ** 2

    def pull_back(by_value: Array) -> Array:
        halfway = dtrsm(2.0, factor, matrix.T, side=1, lower=1, trans_a=1)
        halfway *= by_value * gaps
        return dtrsm(1.0, factor, halfway, side=1, lower=1, overwrite_b=1).T

    return -CLEARANCE - gaps, pull_back


def require_limits(max_rate: float | None, max_gain: float | None) -> None:
    if max_rate is not None and not 0 < max_rate < 1:
        raise InputError(f"The rate {max_rate:g} is no contraction rate. Give --max-rate between 0 and 1.")
    if max_gain is not None and not 0 < max_gain < np.inf:
        raise InputError(f"The gain {max_gain:g} cannot be met. Give a finite --max-gain above 0.")
