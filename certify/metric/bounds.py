"""Turn a contracting metric into evidence, by finding the constants that the checker can confirm."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...models.box import Array
from ...models.simulation import linearise
from ...verification.metric.checker import MetricEvidence
from ...verification.metric.claims import Metric, gain_claim, lower_claim, upper_claim
from ...verification.metric.program import Program
from .samples import Domain, climb
from .survey import survey

_SLACKS = (1.05, 1.2, 1.5, 2.0, 4.0, 16.0)


def metric_at(metric: Metric, states: Array) -> Array:
    """L(x) for a batch of states."""
    features = np.tanh(states @ metric.directions.T + metric.offsets)
    levels = features @ metric.weights + ((states @ metric.bowl + metric.slope) * states).sum(axis=1)
    shapes = metric.base + np.tensordot(features[:, : len(metric.shapes)], metric.shapes, 1)
    return np.exp(levels)[:, None, None] * shapes


def bounded(
    metric: Metric, domain: Domain, rate: float, cells: int, allowance: float, generator: np.random.Generator
) -> MetricEvidence | None:
    """Each constant is the tightest that is predicted to take at most `allowance` cells."""

    def singular_values(points: Array) -> Array:
        return np.linalg.svd(metric_at(metric, domain.split(points)[0]), compute_uv=False)

    def input_gains(points: Array) -> Array:
        linear = linearise(domain.model, *domain.split(points))
        return np.linalg.norm(metric_at(metric, linear.next_state) @ linear.b, 2, axis=(1, 2))

    def settled(
        score: Callable[[Array], Array], claim: Callable[[float], Program], power: int
    ) -> float | None:
        pool = domain.draw(1024, generator)
        peak = score(climb(score, pool[np.argsort(-score(pool))[:64:2]], generator, 40)).max()
        for slack in _SLACKS:
            constant = float(slack * peak + 1e-9) ** power
            if survey(claim(constant), 64, generator, allowance).cells < allowance:
                return constant
        return None

    box = domain.state_box
    lower = settled(lambda points: 1 / singular_values(points)[:, -1], partial(lower_claim, metric, box), -1)
    upper = settled(lambda points: singular_values(points)[:, 0], partial(upper_claim, metric, box), 1)
    gain = settled(input_gains, partial(gain_claim, metric, domain.model, box, domain.input_range), 1)
    if lower is None or upper is None or gain is None:
        return None
    arrays = {name: array.tolist() for name, array in metric._asdict().items()}
    return MetricEvidence(**arrays, rate=rate, gain=gain, lower=lower, upper=upper, cells=cells)
