"""Fit a metric and try to prove it, in turn, until a proof is complete or the work is spent."""

from dataclasses import dataclass, replace
from functools import partial
from math import exp, inf, sqrt

import numpy as np

from ...models.box import Array
from ...models.progress import Progress
from ...verification.metric.arrays import Metric
from ...verification.metric.bisection import Bisection, prove
from ...verification.metric.checker import MOST_CELLS, MetricEvidence
from ...verification.metric.claims import contraction_claim
from ...verification.metric.program import Program
from .bounds import proved_bounds
from .fit import Fit
from .plans import Attempt, Plan
from .samples import Domain
from .survey import Survey, cell_work, survey

_LEAST_SHARE, _BETTER_SHARES = 0.125, (0.8, 0.6, 0.35)
"""How much of the metric's margin goes into the rate. The rest pays for the cells' remainders."""
_NARROW = 64
"""The width of a rough survey."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A metric that contracts wherever it was sampled, and the predicted size of its proof."""

    metric: Metric
    worst: float
    cells: float
    cell_work: int

    @property
    def work(self) -> float:
        return self.cells * self.cell_work

    @property
    def drawback(self) -> float:
        """A thin margin gives poor constants, and often hides a point that fails."""
        return self.work / sqrt(-self.worst)

    def rate(self, share: float = _LEAST_SHARE) -> float:
        return exp(share * self.worst)


class Campaign:
    def __init__(self, domain: Domain, plan: Plan, seed: int, progress: Progress) -> None:
        self.domain, self.plan, self.progress = domain, plan, progress
        self.generator, self.work_left = np.random.default_rng(seed), plan.proof_work
        self.best: Candidate | None = None
        self.share = 0.0
        """The largest share of the volume that any proof has covered."""
        self.least_growth = inf
        self._hardest = np.empty((0, len(domain.box)))

    def run(self) -> MetricEvidence | None:
        for attempt in self.plan.attempts:
            if evidence := self._attempt(attempt):
                return evidence
            if self.best is not None and self.best.work > 3 * self.plan.proof_work:
                break  # The model's own curvature sets the cost, and a richer metric does not change that.
        if self.best is not None and (work := min(self.work_left, self.plan.trial_work)) > 0:
            self._bisect(self.best, self.best.rate(), work)
        return None

    def suspects(self) -> tuple[tuple[Array, Array], ...]:
        return tuple(zip(*self.domain.split(self._hardest), strict=True))

    def _attempt(self, attempt: Attempt) -> MetricEvidence | None:
        fit, plan = Fit(self.domain, attempt, self.generator), self.plan
        for done in range(1, attempt.rounds + 1):
            self.progress("Fitting a metric", done / attempt.rounds)
            fit.improve()
            if done >= plan.first_rounds:
                self._consider(fit)
            if fit.worst < self.least_growth:
                self.least_growth, self._hardest = fit.worst, fit.peaks[:32:2]
            if self.best is None:
                continue
            if self.best.work > 10 * plan.proof_work and done >= 2 * plan.first_rounds:
                break
            # The longer the fit has run, the less there is to gain from waiting for a smaller proof.
            impatience = 1.3 * (done / attempt.rounds) ** 2
            worthwhile = plan.cheap_work * (plan.proof_work / plan.cheap_work) ** impatience
            if self.best.work <= min(worthwhile, self.work_left) and (
                evidence := self._prove(self.best, fit)
            ):
                return evidence
        return None

    def _consider(self, fit: Fit) -> None:
        if not fit.worst < -1e-6:
            return
        hoped = fit.worst
        claim = self._claim(fit.metric, exp(_LEAST_SHARE * hoped))
        found = survey(claim, _NARROW, self.generator)
        self._avoid(fit, found.hardest)
        if fit.worst < hoped / 2:
            candidate = Candidate(fit.metric, fit.worst, found.cells, cell_work(claim))
            if candidate.drawback < (self.best.drawback if self.best else inf):
                self.best = candidate

    def _prove(self, candidate: Candidate, fit: Fit) -> MetricEvidence | None:
        """A proof that fails hands its failing cells to the fit."""
        # The least of many rough predictions is too low.
        found = self._survey(candidate, candidate.rate())
        self._avoid(fit, found.hardest)
        candidate = replace(candidate, cells=found.cells)
        if candidate.work > self.work_left:
            self.best = candidate if found.cells < inf else None
            return None

        self.best, rate = None, self._best_rate(candidate)
        outcome = self._bisect(
            candidate, rate, min(self.work_left, 8 * max(candidate.work, self.plan.cheap_work))
        )
        if outcome.complete:
            return self._evidence(candidate, rate, outcome.cells)
        if len(outcome.stuck):
            self._avoid(fit, outcome.stuck[:: len(outcome.stuck) // _NARROW + 1])
        else:
            self.best = replace(candidate, cells=2.0 * outcome.cells)
        return None

    def _best_rate(self, candidate: Candidate) -> float:
        """The smallest rate whose proof costs little more than that of the largest."""
        affordable = min(max(1.5 * candidate.work, self.plan.cheap_work), self.work_left / 2)
        limit = affordable / candidate.cell_work
        for rate in map(candidate.rate, _BETTER_SHARES):
            if self._survey(candidate, rate, limit).cells <= limit:
                return rate
        return candidate.rate()

    def _survey(self, candidate: Candidate, rate: float, limit: float = inf) -> Survey:
        """A careful prediction, for a few percent of the proof's work."""
        width = max(2 * _NARROW, int(candidate.cells / 3000))
        return survey(self._claim(candidate.metric, rate), width, self.generator, limit)

    def _evidence(self, candidate: Candidate, rate: float, cells: int) -> MetricEvidence | None:
        allowance = int(max(cells / 20, self.plan.cheap_work / candidate.cell_work / 4))
        bounds = proved_bounds(candidate.metric, self.domain, allowance, self.generator)
        if bounds is None:
            return None
        arrays = {name: array.tolist() for name, array in candidate.metric._asdict().items()}
        # Another machine rounds differently, so its bisection may take a few more cells.
        cells = min(2 * max(cells, bounds.cells), MOST_CELLS)
        return MetricEvidence(
            **arrays, rate=rate, gain=bounds.gain, lower=bounds.lower, upper=bounds.upper, cells=cells
        )

    def _bisect(self, candidate: Candidate, rate: float, work: float) -> Bisection:
        report = partial(self.progress, "Proving the metric's contraction")
        outcome = prove(self._claim(candidate.metric, rate), int(work / candidate.cell_work), report)
        self.work_left -= outcome.cells * candidate.cell_work
        self.share = max(self.share, outcome.share)
        return outcome

    def _avoid(self, fit: Fit, centres: Array) -> None:
        fit.avoid(self.domain.from_cells(centres))

    def _claim(self, metric: Metric, rate: float) -> Program:
        return contraction_claim(
            metric, self.domain.model, self.domain.state_box, self.domain.input_range, rate
        )
