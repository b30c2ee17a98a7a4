"""Find and prove the bounds on a metric that give μ and γ."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...models.simulation import linearise
from ...verification.metric.arrays import Metric
from ...verification.metric.bisection import prove
from ...verification.metric.claims import gain_claim, lower_claim, upper_claim
from ...verification.metric.program import Program
from .samples import Domain, climb, squeezed

_SLACKS = (1.05, 1.1, 1.3, 2.0, 4.0, 16.0, 256.0)


class Bounds(NamedTuple):
    lower: float
    upper: float
    gain: float
    cells: int
    """The most that one of the three proofs took."""


def metric_at(metric: Metric, states: Array) -> Array:
    """L(x) for a batch of states."""
    shrinks = 1 / np.hypot(1, metric.squeeze * states)
    states = squeezed(states, metric.squeeze)
    features = np.tanh(states @ metric.directions.T + metric.offsets)
    levels = features @ metric.weights + ((states @ metric.bowl + metric.slope) * states).sum(axis=1)
    levels -= np.log(shrinks) @ metric.powers
    shapes = metric.base + np.tensordot(features[:, : len(metric.shapes)], metric.shapes, 1)
    return np.exp(levels)[:, None, None] * shapes * shrinks[:, None]


def proved_bounds(
    metric: Metric, domain: Domain, budget: int, generator: np.random.Generator
) -> Bounds | None:
    """Each constant is the sampled extreme, loosened until it can be proved within `budget` cells."""
    box, inputs, cells = domain.state_box, domain.model.input_size, []

    def singular_values(points: Array) -> Array:
        return np.asarray(np.linalg.svdvals(metric_at(metric, domain.split(points)[0])), np.float64)

    def input_gains(points: Array) -> Array:
        linear = linearise(domain.model, *domain.split(points))
        return np.linalg.norm(metric_at(metric, linear.next_state) @ linear.b, 2, axis=(1, 2))

    def settled(
        score: Callable[[Array], Array], claim: Callable[[float], Program], power: int
    ) -> float | None:
        pool, peak = domain.draw(1024, generator), 0.0
        starts = pool[np.argsort(-score(pool))[:64:2]]
        for slack in _SLACKS:
            peak = max(peak, score(climb(score, starts, generator, 40)).max())
            constant = float(slack * peak + 1e-4 * slack) ** power
            outcome = prove(claim(constant), budget)
            if outcome.complete:
                cells.append(outcome.cells)
                return constant
            if len(outcome.stuck):
                starts = domain.from_cells(outcome.stuck[:32])
        return None

    def smallest_inverse(points: Array) -> Array:
        return 1 / singular_values(points)[:, -1]

    def largest(points: Array) -> Array:
        return singular_values(points)[:, 0]

    lower = settled(smallest_inverse, partial(lower_claim, metric, box, inputs), -1)
    upper = lower and settled(largest, partial(upper_claim, metric, box, inputs), 1)
    gain_at = partial(gain_claim, metric, domain.model, box, domain.input_range)
    gain = upper and settled(input_gains, gain_at, 1)
    return Bounds(lower, upper, gain, max(cells)) if lower and upper and gain else None
