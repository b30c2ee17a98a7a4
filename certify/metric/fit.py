"""Fit a metric on samples, in rounds that each add the points where it does worst."""

import numpy as np

from ...models.box import Array
from ...verification.metric.arrays import Metric
from ..descent import QuasiNewton
from .family import Family, Parameters
from .objective import Objective, growth, soft_margin
from .plans import Attempt
from .samples import Domain, Samples, climb

_POOL = 12
"""How many points are watched for each one that a round descends on."""
_CLIMBERS = 256
_PATIENCE = 4
"""Rounds after which a metric that still fails is allowed to bend more."""
_PULL, _MOST_PULL = 0.06, 1.0
"""Each round is held closer to where it starts. A free descent opens new faults between its samples."""


class Fit:
    def __init__(self, domain: Domain, attempt: Attempt, generator: np.random.Generator) -> None:
        self.domain, self.attempt, self.generator = domain, attempt, generator
        features = attempt.features + int(np.count_nonzero(domain.squeeze))
        self.family = Family(len(domain.state_box), attempt.shaping, features)
        self.worst = np.inf
        """The largest growth of the present metric that has been found on X × U."""
        self.peaks = np.empty((0, len(domain.box)))
        """The local maxima of the growth that were found last, worst first."""
        self._pool = domain.samples(domain.draw(_POOL * attempt.samples, generator))
        self._growths = np.zeros(len(self._pool.points))
        self._feared = np.zeros(len(self._pool.points))
        """The largest growth that each point has shown lately."""
        self._descent = QuasiNewton(self.family.start(self._pool.states, generator), first_step=0.1)
        self._softness, self._caution, self._rounds = 0.015, attempt.caution, 0
        self._exponent = len(domain.box) / 3

    @property
    def metric(self) -> Metric:
        return self._parameters.metric(*self.domain.frame)

    @property
    def _parameters(self) -> Parameters:
        return self.family.unpack(self._descent.point)

    def improve(self) -> None:
        """One round: descend, look for where the new metric does worst, and adapt the objective."""
        self._descend()
        samples = self._descend()
        self.worst, self._rounds = -np.inf, self._rounds + 1
        self.avoid(self._suspicious_points())

        # Failures among the chosen samples call for a bolder metric. Others only call for more rounds.
        seen = growth(self._parameters, samples).max()
        if seen > -0.5 * self._softness:
            self._softness = max(0.8 * self._softness, 3e-4)
        if self._rounds >= _PATIENCE and seen >= 0:
            self._caution *= 0.85

    def avoid(self, starts: Array) -> None:
        """Climb from these points to where the metric does worst, and watch those places from now on."""
        parameters = self._parameters

        def score(points: Array) -> Array:
            return growth(parameters, self.domain.samples(points))[: len(points)]

        peaks = self.domain.samples(climb(score, starts, self.generator, 24))
        growths = growth(parameters, peaks)
        self.worst, self.peaks = max(self.worst, float(growths.max())), peaks.points[np.argsort(-growths)]
        self._pool, self._growths = self._pool.joined(peaks), np.concatenate([self._growths, growths])
        self._feared = np.concatenate([self._feared, growths.clip(max=0.0)])

    def _descend(self) -> Samples:
        """Spend half of a round's evaluations on a new choice of samples, and return those."""
        start, (samples, weights) = self._descent.point, self._chosen_samples()
        objective = Objective(self.family, samples, weights, self._exponent, self._softness, self._caution)
        pull = min(_PULL * self._rounds, _MOST_PULL)

        def held(point: Array) -> tuple[float, Array]:
            (value, gradient), stride = objective(point), point - start
            return value + pull * float(stride @ stride), gradient + 2 * pull * stride

        self._descent.run(held, self.attempt.evaluations // 2)
        self._temper(start)
        return samples

    def _chosen_samples(self) -> tuple[Samples, Array]:
        """Priority sampling: costly points are sure to be taken, and each other one stands for many."""
        costs = soft_margin(self._feared, max(self._softness, 0.01)) ** -self._exponent
        costs += costs.mean()
        priorities = costs / self.generator.random(len(costs))
        chosen = np.argpartition(-priorities, self.attempt.samples)[: self.attempt.samples]
        weights = np.maximum(1.0, priorities[chosen].min() / costs[chosen])
        return self._pool.take(chosen), weights / weights.sum()

    def _temper(self, start: Array) -> None:
        """Go back toward `start` while that lowers the cost on the whole pool, not just on the chosen."""
        self._feared -= 0.1 * (self._feared - self._growths)
        stride, least = self._descent.point - start, np.inf
        for share in (1.0, 0.5, 0.25):
            growths = growth(self.family.unpack(start + share * stride), self._pool)
            self._feared = np.maximum(self._feared, growths.clip(max=0.0))
            cost = (soft_margin(growths, self._softness) ** -self._exponent).sum()
            if cost > 0.7 * least:
                return
            self._descent.point, self._growths, least = start + share * stride, growths, cost

    def _suspicious_points(self) -> Array:
        """Points of every rank, since the very worst share one peak; and fresh, unfitted ones."""
        ranks = np.geomspace(1, len(self._growths) - _CLIMBERS, _CLIMBERS).astype(int) - 1
        watched = np.argsort(-self._growths)[ranks + np.arange(_CLIMBERS)]
        fresh = self.domain.samples(self.domain.draw(4 * self.attempt.samples, self.generator))
        suspicious = np.argsort(-growth(self._parameters, fresh))[:_CLIMBERS:2]
        return np.vstack([self._pool.points[watched], fresh.points[suspicious]])
