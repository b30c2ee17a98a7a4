"""Fit a metric and try to prove it, in turn, until a proof is complete or the work is spent."""

from dataclasses import dataclass, replace
from functools import partial
from math import exp, inf

import numpy as np

from ...models.box import Array
from ...models.progress import Progress
from ...verification.metric.bisection import Bisection, prove
from ...verification.metric.checker import MOST_CELLS, MetricEvidence
from ...verification.metric.claims import Metric, contraction_claim
from ...verification.metric.program import Program
from .bounds import proved_bounds
from .fit import Fit
from .plans import Attempt, Plan
from .samples import Domain
from .survey import cell_work, survey

_SHARES = (0.125, 0.25, 0.5, 0.75)
"""How much of the metric's margin goes into the rate. The rest pays for the cells' remainders."""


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
            if self.best is not None and self.best.work > self.plan.proof_work:
                break  # The model's own curvature sets the cost, and a richer metric does not change that.
        if self.best is not None and (work := min(self.work_left, self.plan.trial_work)) > 0:
            self._bisect(self.best, exp(_SHARES[0] * self.best.worst), work)
        return None

    def suspects(self) -> tuple[tuple[Array, Array], ...]:
        return tuple(zip(*self.domain.split(self._hardest), strict=True))

    def _attempt(self, attempt: Attempt) -> MetricEvidence | None:
        fit = Fit(self.domain, attempt, self.generator)
        for done in range(1, attempt.rounds + 1):
            self.progress("Fitting a metric", done / attempt.rounds)
            fit.improve()
            if done >= self.plan.first_rounds:
                self._consider(fit)
            if fit.worst < self.least_growth:
                self.least_growth, self._hardest = fit.worst, fit.peaks[:32:2]
            # The longer the fit has run, the less there is to gain from waiting for a smaller proof.
            worthwhile = self.plan.cheap_work * (self.plan.proof_work / self.plan.cheap_work) ** (
                done / attempt.rounds
            )
            if (
                self.best
                and self.best.work <= min(worthwhile, self.work_left)
                and (evidence := self._prove(self.best, fit))
            ):
                return evidence
        return None

    def _consider(self, fit: Fit) -> None:
        if not fit.worst < -1e-6:
            return
        rate = exp(_SHARES[0] * fit.worst)
        claim = self._claim(fit.metric, rate)
        found = survey(claim, 48, self.generator)
        fit.avoid(found.hardest)
        smaller = found.cells * cell_work(claim) < (self.best.work if self.best else inf)
        if smaller and exp(fit.worst / 2) < rate:
            self.best = Candidate(fit.metric, fit.worst, found.cells, cell_work(claim))

    def _prove(self, candidate: Candidate, fit: Fit) -> MetricEvidence | None:
        """A proof that fails hands its failing cells to the fit."""
        rate = exp(_SHARES[0] * candidate.worst)
        if candidate.work > self.plan.proof_work / 10:
            # The least of many rough predictions is too low, and a long proof deserves a better one.
            found = survey(self._claim(candidate.metric, rate), 1024, self.generator)
            fit.avoid(found.hardest)
            candidate = replace(candidate, cells=found.cells)
            if candidate.work > self.work_left:
                self.best = candidate if found.cells < inf else None
                return None
        affordable = min(max(1.2 * candidate.work, self.plan.cheap_work), self.work_left / 2)
        for share in _SHARES[1:]:
            tighter, limit = exp(share * candidate.worst), affordable / candidate.cell_work
            if survey(self._claim(candidate.metric, tighter), 48, self.generator, limit).cells > limit:
                break
            rate = tighter

        self.best = None
        outcome = self._bisect(candidate, rate, min(self.work_left, 8 * affordable))
        if not outcome.complete:
            if len(outcome.stuck):
                fit.avoid(outcome.stuck[:: len(outcome.stuck) // 64 + 1])
            else:
                self.best = replace(candidate, cells=2.0 * outcome.cells)
            return None
        allowance = int(max(outcome.cells / 20, self.plan.cheap_work / candidate.cell_work / 4))
        bounds = proved_bounds(candidate.metric, self.domain, allowance, self.generator)
        if bounds is None:
            return None
        arrays = {name: array.tolist() for name, array in candidate.metric._asdict().items()}
        # Another machine rounds differently, so its bisection may take a few more cells.
        cells = min(2 * max(outcome.cells, bounds.cells), MOST_CELLS)
        return MetricEvidence(
            **arrays, rate=rate, gain=bounds.gain, lower=bounds.lower, upper=bounds.upper, cells=cells
        )

    def _bisect(self, candidate: Candidate, rate: float, work: float) -> Bisection:
        report = partial(self.progress, "Proving the metric's contraction")
        outcome = prove(self._claim(candidate.metric, rate), int(work / candidate.cell_work), report)
        self.work_left -= outcome.cells * candidate.cell_work
        self.share = max(self.share, outcome.share)
        return outcome

    def _claim(self, metric: Metric, rate: float) -> Program:
        return contraction_claim(
            metric, self.domain.model, self.domain.state_box, self.domain.input_range, rate
        )
