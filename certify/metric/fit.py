"""Fit a metric on samples, in rounds that each add the points where it does worst."""

import numpy as np

from ...models.box import Array
from ...verification.metric.claims import Metric
from .descent import Descent
from .family import Family
from .objective import Objective, growth
from .plans import Attempt
from .samples import Domain, climb, whole_vectors

_HARD_WEIGHT = 0.1
"""Beside a drawn point. Hard points matter when they fail, and stand for no volume."""
_PATIENCE = 4
"""Rounds after which a metric that still fails is allowed to bend more."""


class Fit:
    def __init__(self, domain: Domain, attempt: Attempt, generator: np.random.Generator) -> None:
        self.domain, self.attempt, self.generator = domain, attempt, generator
        self.family = Family(len(domain.state_box), attempt.shaping, attempt.features)
        self.points = domain.draw(attempt.samples, generator)
        self.hard = self.points[:0]
        """Local maxima of the growth, worst first."""
        self.worst = np.inf
        """The largest growth of the present metric that has been found on X × U."""
        self._descent = Descent(self.family.start(domain.samples(self.points).states, generator))
        self._softness, self._caution, self._rounds = 0.05, attempt.caution, 0

    @property
    def metric(self) -> Metric:
        return self.family.unpack(self._descent.point).metric(
            self.domain.state_box.centre, self.domain.lengths
        )

    def growth(self, points: Array) -> Array:
        samples = self.domain.samples(whole_vectors(points))
        return growth(self.family.unpack(self._descent.point), samples)[: len(points)]

    def improve(self) -> None:
        points = whole_vectors(np.concatenate([self.points, self.hard]))
        weights = np.where(np.arange(len(points)) < len(self.points), 1.0, _HARD_WEIGHT)
        samples, exponent = self.domain.samples(points), len(self.domain.box) / 3
        objective = Objective(self.family, samples, weights, exponent, self._softness, self._caution)
        self._descent.run(objective, self.attempt.evaluations)

        pool = np.concatenate([self.domain.draw(2 * len(self.points), self.generator), points])
        # Starts of every rank, since the very worst tend to share one peak.
        ranks = np.unique(np.geomspace(1, len(pool), 384).astype(int) - 1)
        self.worst = -np.inf
        self.avoid(pool[np.argsort(-self.growth(pool))[ranks]])

        self._rounds += 1
        self._softness = max(0.7 * self._softness, -self.worst / 8, 2e-4)
        if self._rounds >= _PATIENCE and self.worst >= 0:
            self._caution *= 0.8

    def avoid(self, starts: Array) -> None:
        """Climb from these points to where the metric does worst, and keep those places for later rounds."""
        points = np.concatenate([climb(self.growth, starts, self.generator, 30), self.hard])
        growths = np.nan_to_num(self.growth(points), nan=np.inf)
        self.worst = max(self.worst, float(growths.max()))
        order = np.argsort(-growths)
        # One point for each place, so that a single peak does not crowd out the rest.
        places = np.round(
            4
            * points[order]
            * np.r_[self.domain.state_box.radius / self.domain.lengths, [1] * len(self.domain.input_range)]
        )
        _, distinct = np.unique(places, axis=0, return_index=True)
        self.hard = points[order[np.sort(distinct)[: len(self.points)]]]
