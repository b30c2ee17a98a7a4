"""Moving-horizon estimation of a model's weights. It only proposes: `LifelongNmpc.offer` decides."""

import numpy as np

from ...certify.results import ModelResult
from ...models.box import Array
from ...models.graph import Model
from ...models.weights import weight_vector, with_weights
from ...training.conditions import Residuals
from ...training.fitting import Schedule, fit, pull_toward
from ...training.records import Record
from ...training.small_gain_condition import SmallGainCondition
from ...verification.small_gain import SmallGainEvidence
from .memory import Drift, memory

_BARRIER = 1e-3
_SHARES = (1.0, 0.5, 0.25, 0.125)
_WEIGHT_PULL, _RESPONSE_PULL = 30.0, 2e4


def adapt(
    last: ModelResult,
    proof: SmallGainEvidence,
    window: Record,
    *,
    pull: float,
    drift: Drift,
    evaluations: int,
    max_rate: float,
    generator: np.random.Generator,
) -> list[tuple[Model, SmallGainEvidence]]:
    """Weights that fit the window better, with evidence for them in the metric of the last `proof`.

    Shorter moves follow, since a short fit may end past the barrier and a part of it is better than none.
    """
    condition = SmallGainCondition(
        last.model, last.input_range, max_rate=max_rate, state_cover=last.state_box
    )
    common = _InOneMetric(condition, proof)
    schedule = Schedule(
        1,
        evaluations,
        strength=(_BARRIER, _BARRIER),
        decay=(0.0, 0.0),
        random_epochs=0,
        window=len(window.inputs),
    )
    before = weight_vector(last.model)
    terms = [
        pull_toward(before, pull * _WEIGHT_PULL),
        memory(last.model, last.input_range, window, pull * _RESPONSE_PULL, drift, generator),
    ]
    found = fit(
        last.model,
        [window],
        condition=common,
        variables=common.start,
        terms=terms if pull else (),
        schedule=schedule,
    )
    if found.interrupted:
        raise KeyboardInterrupt
    move, shift = weight_vector(found.model) - before, found.variables - common.start
    return [
        (
            with_weights(last.model, before + share * move),
            condition.evidence(np.r_[common.metric, common.start + share * shift]),
        )
        for share in _SHARES
    ]


class _InOneMetric:
    """The small-gain condition with its metric held fixed, so that a switch needs no dwell time."""

    def __init__(self, condition: SmallGainCondition, proof: SmallGainEvidence) -> None:
        self.condition, size = condition, len(proof.metric)
        self.metric, self.start = np.split(condition.variables_of(proof), [size * (size + 1) // 2])

    def residuals(self, weights: Array, variables: Array, knee: float = np.inf) -> Residuals:
        found = self.condition.residuals(weights, np.r_[self.metric, variables], knee)

        def pull_back(by_residual: Array) -> tuple[Array, Array]:
            by_weights, by_variables = found.pull_back(by_residual)
            return by_weights, by_variables[len(self.metric) :]

        return found._replace(pull_back=pull_back)
