"""One constant metric for a whole model, from those of its stages."""

from typing import NamedTuple

import numpy as np

from ..models.box import Array
from ..models.graph import Model
from .certificate import StageProof
from .contraction import Contraction
from .interval import Interval
from .matrices import norm_upper
from .norm_bound import NormEvidence
from .proofs import CheckedProof


class ConstantMetric(NamedTuple):
    """‖L Δx⁺‖₂ ≤ rate·‖L Δx‖₂ under equal inputs."""

    factor: Array
    rate: float


def constant_metrics(model: Model, checked: CheckedProof) -> list[ConstantMetric]:
    """Empty unless every stage has one. A stack gives several, which trade the rate against the conditioning.

    The stages' distances obey d⁺ ≤ C d, so L = diag(w_i L_i) has the rate ‖W C W⁻¹‖.
    """
    cascade, size = checked.cascade, model.state_size
    joined = np.zeros((size, size))
    for proof, stage, places in zip(checked.proof.stages, cascade.stages, checked.state_indices, strict=True):
        if (factor := _stage_metric(model, proof, stage)) is None:
            return []
        joined[np.ix_(places, places)] = factor
    if not cascade.coupling.any():
        return [ConstantMetric(joined, cascade.slowest_rate)]
    rates, gains, lowers = np.array([(stage.rate, stage.gain, stage.lower) for stage in cascade.stages]).T
    driving = Interval.of(cascade.coupling) * gains[:, None] / lowers
    found = []
    for largest in (1 - cascade.slowest_rate) * 2.0 ** np.arange(3, -6, -1):
        weights = _damping_weights(driving.high, largest)
        rate = norm_upper((driving + np.diag(rates)) * weights[:, None] / weights)
        by_state = np.zeros(size)
        for weight, places in zip(weights, checked.state_indices, strict=True):
            by_state[list(places)] = weight
        # The weights are powers of two, so this product is exact unless it underflows.
        factor = by_state[:, None] * joined
        if rate < 1 and np.array_equal(factor / by_state[:, None], joined):
            found.append(ConstantMetric(factor, rate))
    return found


def _stage_metric(model: Model, proof: StageProof, stage: Contraction) -> Array | None:
    if not isinstance(proof.evidence, NormEvidence):
        return stage.metric
    weights, sizes = np.array(proof.evidence.weights), [len(model.states[b].initial) for b in proof.blocks]
    match proof.evidence.norm:
        case "blocks":
            return np.diag(np.repeat(weights, sizes))
        case "delay":
            return np.diag(weights)
        case "max":
            return None


def _damping_weights(driving: Array, largest: float) -> Array:
    """Powers of two, as near 1 as can be, that scale each stage's drive to at most `largest`."""
    weights = np.ones(len(driving))
    for index in range(1, len(driving)):
        excess = np.sum(driving[index, :index] / weights[:index]) / largest
        weights[index] = 2.0 ** -np.ceil(np.log2(np.clip(excess, 1.0, 1e100)))
    return weights
