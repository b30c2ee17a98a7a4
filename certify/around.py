"""The widest input interval about an operating point on which a model can be proved δISS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from ..models.box import Array, Box
from ..models.errors import InputError
from ..models.graph import Model
from ..models.options import ReadOptions
from ..models.progress import Progress
from ..models.simulation import linearise, rollout
from ..verification.channels import SmallGainForm
from ..verification.checker import issue_local
from ..verification.evidence import Rejected
from ..verification.local import LocalEvidence, Neighbourhood
from ..verification.small_gain import SmallGainEvidence
from .results import Effort, ModelResult
from .small_gain.objectives import Scaling, least_gain, spread_slope
from .small_gain.search import WORK, Budget, Search
from .witness import narrow_claim

_FIRST_SHARE = 3e-3
_ROUNDS = 40


def operating_point(value: str | Sequence[float] | float, input_range: Box) -> Array:
    """One number for all inputs, or one for each."""
    try:
        point = np.array(value.split(",") if isinstance(value, str) else value, dtype=np.float64)
        point = np.broadcast_to(point, len(input_range))
    except (TypeError, ValueError):
        raise InputError(
            f"Cannot read the operating point {value!r}. Give one number, or one for each of the "
            f"{len(input_range)} inputs, such as --around 0.5."
        ) from None
    if not input_range.contains(point):
        raise InputError(f"The operating point {value!r} lies outside the input range {input_range}.")
    return point


def prove_around(
    result: ModelResult, held: Array, options: ReadOptions, effort: Effort, progress: Progress
) -> ModelResult:
    """The result with the narrower claim added, or with the reason why there is none."""
    model, reason = result.model, "the model settles at no stable equilibrium there"
    if (state := _stable_equilibrium(model, held)) is not None:
        reason = "no invariant set about its equilibrium was found"
        budget = Budget(WORK * (20 if effort == "thorough" else 2))
        if claim := _Growth(model, state, held, result.input_range, budget).widest(progress):
            try:
                certificate = issue_local(model, *claim, options)
                return replace(result, around=narrow_claim(certificate, model, result.input_range))
            except Rejected as error:
                reason = f"the checker refused the evidence, as {error}"
    where = ",".join(f"{value:g}" for value in held)
    return replace(result, attempts=(*result.attempts, f"Nothing is proved around {where}: {reason}."))


@np.errstate(all="ignore")
def _stable_equilibrium(model: Model, held: Array) -> Array | None:
    """The one at which the model comes to rest from its initial state."""
    state = rollout(model, np.broadcast_to(held, (3000, len(held)))).states[-1]
    for _ in range(20):
        at = linearise(model, state, held)
        if not (np.isfinite(at.a).all() and np.isfinite(at.next_state).all()):
            return None
        change = np.linalg.lstsq(np.eye(len(state)) - at.a, at.next_state - state)[0]
        state = state + change
        if np.abs(change).max() <= 1e-11 * (1 + np.abs(state).max()):
            return state if np.abs(np.linalg.eigvals(at.a)).max() < 1 else None
    return None


class _Ellipsoid(NamedTuple):
    """‖L (x − state)‖ ≤ radius, for inputs within `share` of the full range."""

    share: float
    scaling: Scaling
    radius: float


@dataclass(eq=False)
class _Growth:
    """Widen the interval step by step, since the set's shape and the slopes on it depend on each other."""

    model: Model
    state: Array
    held: Array
    full_range: Box
    budget: Budget

    def widest(self, progress: Progress) -> tuple[Box, LocalEvidence] | None:
        last = self._reshaped(_Ellipsoid(1e-6, Scaling(np.eye(len(self.state)), np.empty(0)), 1e-6))
        best, metric = None, None
        share, factor = _FIRST_SHARE, 3.0
        for done in range(_ROUNDS):
            if last is None or factor < 1.03 or share < 1e-9 or self.budget.spent:
                break
            progress("Widening the proved interval", done / _ROUNDS)
            found = self._invariant(_Ellipsoid(share, last.scaling, last.radius * share / last.share))
            contracting = found and self._contracting(found[0], metric)
            if found and contracting:
                (last, invariance), metric = found, contracting
                best = last, invariance, contracting
                if self._interval(share) == self.full_range:
                    break
                factor = min(factor, 1.6 if share > 0.02 else 3.0)
            elif best is not None:
                factor = sqrt(factor)
            share = last.share * factor if best else share / 10
        return best and self._claim(*best)

    def _invariant(self, guess: _Ellipsoid) -> tuple[_Ellipsoid, SmallGainEvidence] | None:
        """Reshape the set for its slopes and bound the slopes again, until it holds its own image."""
        previous = np.inf
        for attempt in range(6):
            if (found := self._reshaped(guess)) is None:
                return None
            guess = found._replace(radius=found.radius * (1.03 + 0.02 * attempt))
            search = self._search(guess, Neighbourhood.secant_form)
            excess = self._radius(search, guess.scaling) / guess.radius if search else np.inf
            if search and excess < 0.998 and (evidence := search.evidence(guess.scaling)):
                return guess, evidence
            if attempt > 1 and excess >= previous:
                return None
            previous = excess
        return None

    def _reshaped(self, guess: _Ellipsoid) -> _Ellipsoid | None:
        """The narrowest invariant set, if the slopes stayed those of the guess."""
        if (search := self._search(guess, Neighbourhood.secant_form)) is None:
            return None
        scaling = guess.scaling
        if scaling.rate >= 1 or self._radius(search, scaling) == np.inf:
            if (feasible := _below_one(search, scaling)) is None:
                return None
            scaling = replace(feasible, rate=(1 + feasible.rate) / 2)
        scaling = search.descend(spread_slope, scaling, 30, 0.5, 80, 1e-2)
        radius = self._radius(search, scaling)
        return _Ellipsoid(guess.share, scaling, radius) if radius < np.inf else None

    def _contracting(self, ellipsoid: _Ellipsoid, last: Scaling | None) -> Scaling | None:
        search = self._search(ellipsoid, Neighbourhood.derivative_form)
        return search and _below_one(search, last or Scaling(ellipsoid.scaling.metric, np.empty(0)))

    def _claim(
        self, ellipsoid: _Ellipsoid, invariance: SmallGainEvidence, contracting: Scaling
    ) -> tuple[Box, LocalEvidence] | None:
        search = self._search(ellipsoid, Neighbourhood.derivative_form)
        if not (search and (contraction := search.evidence(search.gentlest(search.fastest(contracting))))):
            return None
        rescaling = np.linalg.norm(invariance.metric) / np.linalg.norm(ellipsoid.scaling.metric)
        return self._interval(ellipsoid.share), LocalEvidence(
            state=self.state.tolist(),
            input=self.held.tolist(),
            radius=float(ellipsoid.radius * rescaling),
            invariance=invariance,
            contraction=contraction,
        )

    def _radius(self, search: Search, scaling: Scaling) -> float:
        return least_gain(search.matrix, scaling) * sqrt(len(self.held) / (1 - scaling.rate**2))

    def _interval(self, share: float) -> Box:
        full, reach = self.full_range, share * self.full_range.radius
        return Box(np.maximum(self.held - reach, full.low), np.minimum(self.held + reach, full.high))

    def _search(
        self, ellipsoid: _Ellipsoid, form_of: Callable[[Neighbourhood], SmallGainForm]
    ) -> Search | None:
        share, scaling, radius = ellipsoid
        try:
            near = Neighbourhood(
                self.model, self.state, self.held, scaling.metric, radius, self._interval(share)
            )
        except Rejected:
            return None
        form = form_of(near)
        return Search.on(form, self.budget) if form.matrix.magnitude.max() < 1e100 else None


def _below_one(search: Search, guess: Scaling) -> Scaling | None:
    """A scaling with a rate below 1, as near the guess as may be."""
    if search.rate_floor() >= 1 or (start := search.resume(guess)) is None:
        return None
    found = search.fastest(start, good_enough=0.995 if start.rate >= 0.995 else 1.0)
    return found if found.rate < 1 else None
