"""Propose terminal weights S. Each is built on a shape P in which the state's distance shrinks."""

from math import ceil, log
from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...verification.constant_metric import ConstantMetric, constant_metrics
from ...verification.constants import Constants
from ...verification.terminal_cost import difference_test, metric_test
from ..results import ModelResult

_CLEARANCE = 1.05
"""A proposed weight is this much above the least that passes."""
_LONGEST_DEFAULT_TAIL = 1000


class _Decay(NamedTuple):
    """‖Δx_k‖_P ≤ μ λᵏ ‖Δx_0‖_P for P = `shape`."""

    shape: Array
    mu: float
    rate: float

    def shrinkage(self, m: int) -> float:
        """What is left of the cost after the tail: ρ = μ² λ^(2M+2)."""
        return self.mu**2 * self.rate ** (2 * m + 2)

    def tail_for(self, shrinkage: float) -> int:
        return max(1, ceil(log(shrinkage / self.mu**2) / log(max(self.rate, 1e-300)) / 2 - 1))

    def cover(self, q: Array) -> Array:
        """The least multiple of P above Q."""
        return np.linalg.eigvals(np.linalg.solve(self.shape, q)).real.max() * self.shape


def metrics_of(result: ModelResult) -> list[ConstantMetric]:
    proofs = result.accepted.proofs if result.accepted else ()
    return [metric for proof in proofs for metric in constant_metrics(result.model, proof)]


def _in_metric(metric: ConstantMetric) -> _Decay:
    shape = metric.factor.T @ metric.factor
    return _Decay((shape + shape.T) / 2, 1.0, metric.rate)


def one_step_weight(constants: Constants, metrics: list[ConstantMetric], q: Array) -> Array | None:
    """The smallest S = αP that passes at M = 1, as α(1 − ρ)P ≻ Q does. Without a metric, P = I may serve."""
    candidates: list[tuple[Array, ConstantMetric | None]] = []
    for metric in (*metrics, None):
        decay = _in_metric(metric) if metric else _Decay(np.eye(len(q)), constants.mu, constants.rate)
        if decay.shrinkage(1) < 1:
            candidates.append((_CLEARANCE * decay.cover(q) / (1 - decay.shrinkage(1)), metric))
    for s, metric in sorted(candidates, key=lambda candidate: np.trace(candidate[0])):
        test = metric_test(*metric, q, s) if metric else difference_test(constants.mu, constants.rate, q, s)
        if test.factor > 0 and test.tail(1) < test.allowance:
            return s
    return None


def gentle_weight(
    constants: Constants, metrics: list[ConstantMetric], q: Array, m: int | None
) -> tuple[Array, int]:
    """S = Q + αP, which passes if αP ≻ σP ρ/(1 − ρ) where Q ⪯ σP, and its M.

    The default M is the least at which αP is no heavier than Q.
    """
    decay = _in_metric(metrics[0]) if metrics else _Decay(np.eye(len(q)), constants.mu, constants.rate)
    cover = decay.cover(q)
    gentle = 1 / (1 + max(1.0, np.trace(cover) / (np.trace(q) or 1.0)))
    if m is None:
        # In a metric any M will do. Without one, the tail must outlast the overshoot μ.
        longest = max(_LONGEST_DEFAULT_TAIL, 1 if decay.mu == 1 else decay.tail_for(0.5))
        m = min(decay.tail_for(gentle), longest)
    # Where no S will do for this M, any S shows the user the M that would.
    shrinkage = max(decay.shrinkage(m), gentle / 10) if decay.shrinkage(m) < 1 else 0.5
    return q + _CLEARANCE * shrinkage / (1 - shrinkage) * cover, m
