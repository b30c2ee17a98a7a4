"""Alternate between fitting a metric and trying to prove it, until a proof is complete or the work is spent."""

from dataclasses import dataclass
from math import exp

import numpy as np

from ...models.box import Array
from ...models.progress import Progress
from ...verification.metric.bisection import bisect
from ...verification.metric.checker import MOST_CELLS, Unfinished, check_metric
from ...verification.metric.claims import Metric, contraction_claim
from ...verification.metric.program import Program
from ...verification.metric.taylor import register_length
from .bounds import bounded
from .fit import Fit
from .objective import Family
from .plans import Attempt, Plan
from .samples import Domain
from .survey import survey

_SHARES = (0.125, 0.25, 0.5, 0.75)
"""How much of the metric's margin goes into the rate. The rest pays for the cells' remainders."""
_FIRST_ROUNDS = 6
"""A metric that contracts sooner than this still gains a much better rate from the next rounds."""


def cell_work(program: Program) -> int:
    """About the number of arithmetic operations that one cell takes."""
    return len(program.weights) * register_length(program.axes)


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
        self.share, self.closest_rate = 0.0, np.inf
        self._hardest = np.empty((0, len(domain.box)))

    def run(self):
        for attempt in self.plan.attempts:
            if evidence := self._attempt(attempt):
                return evidence
        if self.plan.partial and self.best is not None and self.work_left > 0:
            budget = int(min(self.work_left, self.plan.proof_work / 10) / self.best.cell_work)
            claim = self._claim(self.best.metric, exp(_SHARES[0] * self.best.worst))
            outcome = bisect(
                claim, budget, lambda share: self.progress("Proving the metric's contraction", share)
            )
            self.share = max(self.share, outcome.share)
        return None

    def suspects(self) -> tuple[tuple[Array, Array], ...]:
        return tuple(zip(*self.domain.split(self._hardest), strict=True))

    def _attempt(self, attempt: Attempt):
        family = Family(len(self.domain.state_box), attempt.shaping, attempt.features)
        fit = Fit(self.domain, family, attempt.samples, self.generator)
        for done in range(1, attempt.rounds + 1):
            self.progress("Fitting a metric", done / attempt.rounds)
            fit.improve(attempt.evaluations)
            if done >= _FIRST_ROUNDS:
                self._consider(fit)
            if fit.worst < np.log(self.closest_rate):
                self.closest_rate, self._hardest = exp(min(fit.worst, 50)), fit.hard[:16]
            share = done / attempt.rounds
            worthwhile = min(
                self.work_left, self.plan.cheap_work ** (1 - share) * self.plan.proof_work**share
            )
            if self.best and self.best.work <= worthwhile and (evidence := self._prove(self.best, fit)):
                return evidence
        return None

    def _consider(self, fit: Fit) -> None:
        if not fit.worst < -1e-6:
            return
        claim = self._claim(fit.metric, exp(_SHARES[0] * fit.worst))
        found = survey(claim, 64, self.generator)
        if len(found.stuck):
            fit.avoid(found.stuck)
        elif self.best is None or found.cells * cell_work(claim) < self.best.work:
            self.best = Candidate(fit.metric, fit.worst, found.cells, cell_work(claim))

    def _prove(self, candidate: Candidate, fit: Fit):
        """A proof that fails hands its failing cells to the fit."""
        self.best, domain = None, self.domain
        rate = exp(_SHARES[0] * candidate.worst)
        affordable = (
            min(max(1.3 * candidate.work, self.plan.cheap_work), self.work_left) / candidate.cell_work
        )
        for share in _SHARES[1:]:
            tighter = exp(share * candidate.worst)
            if (
                survey(self._claim(candidate.metric, tighter), 64, self.generator, affordable).cells
                > affordable
            ):
                break
            rate = tighter
        budget = int(min(self.work_left / candidate.cell_work, 4 * affordable, MOST_CELLS / 2)) + 1
        evidence = bounded(candidate.metric, domain, rate, budget, affordable / 10, self.generator)
        if evidence is None:
            return None
        try:
            check_metric(evidence, domain.model, domain.state_box, domain.input_range, self.progress)
        except Unfinished as failure:
            self.work_left -= failure.cells * candidate.cell_work
            if failure.claim == "contraction":
                self.share = max(self.share, failure.share)
                fit.avoid(failure.stuck[:256])
            return None
        # Another machine rounds differently, so its bisection may take a few more cells.
        return evidence.model_copy(update={"cells": 2 * budget})

    def _claim(self, metric: Metric, rate: float) -> Program:
        return contraction_claim(
            metric, self.domain.model, self.domain.state_box, self.domain.input_range, rate
        )
