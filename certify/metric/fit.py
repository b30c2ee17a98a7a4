"""Fit a metric on samples, in rounds that each add the points where it does worst."""

import numpy as np

from ...models.box import Array
from ...verification.metric.claims import Metric
from .descent import Descent
from .objective import P, Family, Objective, growth, unscaled
from .samples import Domain, climb, whole_vectors
from .survey import Survey

_CLIMBERS = 256


class Fit:
    def __init__(self, domain: Domain, family: Family, count: int, generator: np.random.Generator) -> None:
        self.domain, self.family, self.count, self.generator = domain, family, count, generator
        self.points, self.weights = domain.draw(count, generator), np.full(count, 1 / count)
        self.hard = self.points[:0]
        self.descent = Descent(family.start(domain.samples(self.points).states, generator))
        self.softness, self.worst = 0.05, np.inf

    @property
    def metric(self) -> Metric:
        return unscaled(
            self.family.unpack(self.descent.point), self.domain.state_box.centre, self.domain.lengths
        )

    def growth(self, points: Array) -> Array:
        samples = self.domain.samples(whole_vectors(points))
        return growth(self.family.unpack(self.descent.point), samples)[: len(points)]

    def improve(self, evaluations: int) -> None:
        """One round. Afterwards `worst` is the largest growth that a search of X × U can find."""
        points = whole_vectors(np.concatenate([self.points, self.hard]))
        weights = np.full(len(points), P.get("hw", 0.2) * np.median(self.weights))
        weights[: len(self.weights)] = self.weights
        exponent = len(self.domain.box) / P.get("q", 3)
        objective = Objective(self.family, self.domain.samples(points), weights, exponent, self.softness)
        self.descent.run(objective, evaluations)
        self.softness = max(P.get("sd", 0.7) * self.softness, 3e-4)

        pool = np.concatenate([self.domain.draw(2 * self.count, self.generator), points])
        # Starts of every rank, since the very worst tend to share one peak.
        ranks = np.unique(np.geomspace(1, len(pool), _CLIMBERS * 3 // 2).astype(int) - 1)
        peaks = climb(self.growth, pool[np.argsort(-self.growth(pool))[ranks]], self.generator, 30)
        self.worst = -np.inf
        self.avoid(peaks)

    def avoid(self, points: Array) -> None:
        """Keep the points for later rounds, in place of the easiest of those kept so far."""
        points = np.concatenate([points, self.hard])
        growths = self.growth(points)
        self.worst = max(self.worst, float(growths.max()))
        order = np.argsort(-growths)
        # One point for each place, so that a single peak does not crowd out the rest.
        _, distinct = np.unique(np.round(points[order] * P.get("grid", 4)), axis=0, return_index=True)
        self.hard = points[order[np.sort(distinct)[: self.count]]]

    def follow(self, found: Survey) -> None:
        """Move the samples to where the bisection's cells are, weighted by what they cost at equal margin."""
        axes = len(self.domain.box)
        chances = found.multiplicity ** P.get("pw", 0.7)
        chosen = self.generator.choice(len(chances), self.count, p=chances / chances.sum())
        cells = found.leaves[chosen]
        points = cells[:, :axes] + cells[:, axes:] * self.generator.uniform(-1, 1, (self.count, axes))
        weights = (found.multiplicity / chances)[chosen]
        weights *= np.maximum(-self.growth(points), self.softness) ** (axes / P.get("q", 3))
        self.points, self.weights = points, weights / weights.sum()
