"""Moving-horizon estimation of a model's weights. It only proposes: `LifelongNmpc.offer` decides."""

import numpy as np

from ...certify.excitation import Steps
from ...certify.results import ModelResult
from ...models.box import Array
from ...models.graph import Model
from ...models.weights import weight_vector
from ...training.conditions import Residuals
from ...training.fitting import Schedule, Term, fit, pull_toward
from ...training.records import Record
from ...training.small_gain_condition import SmallGainCondition
from ...training.windows import LANES
from ...verification.small_gain import SmallGainEvidence

_BARRIER = 1e-3
_WEIGHT_PULL, _RESPONSE_PULL = 300.0, 3000.0
_OFFSET_SHARE = 0.01
"""A window at one operating point shows only an offset, so that is the cheap way to explain it."""


def adapt(
    last: ModelResult,
    proof: SmallGainEvidence,
    window: Record,
    *,
    pull: float,
    evaluations: int,
    max_rate: float,
    generator: np.random.Generator,
) -> tuple[Model, SmallGainEvidence]:
    """Weights that fit the window better, and evidence for them in the metric of the last `proof`."""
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
    terms = [
        pull_toward(weight_vector(last.model), pull * _WEIGHT_PULL),
        _memory(last, window, pull * _RESPONSE_PULL, generator),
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
    return found.model, condition.evidence(np.r_[common.metric, found.variables])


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


def _memory(last: ModelResult, window: Record, strength: float, generator: np.random.Generator) -> Term:
    """strength × the mean square of how far the responses move, on steps across the whole input range.

    A small move of the weights can reverse a gain that the window does not show.
    """
    from ...models.kernel.batches import Run

    model, length = last.model, len(window.inputs)
    probes = Steps((length // 10, length // 2)).draw(generator, LANES, length, last.input_range)
    remembered = np.asarray(Run(model, probes, window.initial).outputs)
    scale = strength / (np.ptp(remembered, axis=(0, 1)) ** 2 * remembered.size)

    def term(weights: Array) -> tuple[float, Array]:
        run = Run(model, probes, window.initial, weights=weights)
        moved = run.outputs - remembered
        weighted = scale * (moved - (1 - _OFFSET_SHARE) * moved.mean(axis=(0, 1)))
        return float(np.vdot(moved, weighted)), 2 * np.asarray(run.gradient(None, weighted)[2])

    return term
