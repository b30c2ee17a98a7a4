"""The widest input interval about an operating point on which a model can be proved δISS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from ..models.box import Array, Box
from ..models.errors import InputError
from ..models.graph import Model
from ..models.options import ReadOptions
from ..models.progress import Progress
from ..models.simulation import linearise, rollout
from ..verification.checker import issue_local
from ..verification.evidence import Rejected
from ..verification.local import LocalEvidence, local_form
from .results import Effort, ModelResult
from .small_gain.objectives import Scaling, least_gain, least_rate, spread_slope
from .small_gain.search import WORK, Search
from .witness import narrow_claim

_FIRST_SHARE = 2e-3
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
        growth = _Growth(model, state, held, result.input_range, WORK * (20 if effort == "thorough" else 4))
        for covered, evidence in reversed(growth.run(progress)):
            try:
                certificate = issue_local(model, covered, evidence, options)
            except Rejected:
                continue
            return replace(result, around=narrow_claim(certificate, model, result.input_range))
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


@dataclass(eq=False)
class _Growth:
    """Widen the interval step by step. The set's shape and the slopes on it depend on each other."""

    model: Model
    state: Array
    held: Array
    full_range: Box
    work: float

    def run(self, progress: Progress) -> list[tuple[Box, LocalEvidence]]:
        """Claims from the narrowest to the widest."""
        search = self._search(np.eye(len(self.state)), 1e-5, 1e-5)
        if search is None or (start := search.start()) is None:
            return []
        self.evaluations = search.evaluations
        scaling = search.fastest(start, good_enough=0.9)
        if scaling.rate >= 1:
            return []
        scaling = replace(scaling, rate=(1 + scaling.rate) / 2)
        scaling = search.descend(spread_slope, scaling, 30, 1.0, 100, 2e-2)
        last = scaling, self._radius(search, scaling) / 1e-5
        claims: list[tuple[Box, LocalEvidence]] = []
        share, factor = _FIRST_SHARE / 4, 4.0
        for done in range(_ROUNDS):
            progress("Widening the proved interval", done / _ROUNDS)
            trial = min(share * factor, 2.0)
            if (found := self._settle(trial, *last)) is not None:
                share, last = trial, (found[0], found[1].radius / trial / _size(found[1], found[0]))
                claims.append((self._interval(share), found[1]))
                factor = min(factor, 2.0 if share > 0.02 else 4.0)
            elif claims:
                factor = sqrt(factor)
            else:
                share /= 8
            if (
                factor < 1.03
                or share < 1e-9
                or self.evaluations < 4
                or self._interval(share) == self.full_range
            ):
                break
        return claims

    def _settle(self, share: float, scaling: Scaling, spread: float) -> tuple[Scaling, LocalEvidence] | None:
        """Reshape the set for its slopes and bound the slopes again, until it holds its own image."""
        radius = spread * share
        for attempt in range(8):
            radius *= 1.04
            if (search := self._search(scaling.metric, radius, share)) is None:
                return None
            search.evaluations = self.evaluations
            if (
                attempt
                and self._radius(search, scaling) * 1.002 < radius
                and (proof := search.evidence(scaling))
            ):
                radius *= np.linalg.norm(proof.metric) / np.linalg.norm(scaling.metric)
                return scaling, LocalEvidence(
                    state=self.state.tolist(), input=self.held.tolist(), radius=float(radius), proof=proof
                )
            if not self._radius(search, scaling) < np.inf:
                if least_rate(search.matrix, scaling) == np.inf:
                    if (start := search.start(scaling.metric)) is None:
                        return None
                    scaling = start
                scaling = search.fastest(scaling, good_enough=scaling.rate)
                if scaling.rate >= 1:
                    return None
                scaling = replace(scaling, rate=(1 + scaling.rate) / 2)
            scaling = search.descend(spread_slope, scaling, 30, 1.0, 60, 1e-2)
            radius, self.evaluations = self._radius(search, scaling), search.evaluations
            if not radius < np.inf:
                return None
        return None

    def _radius(self, search: Search, scaling: Scaling) -> float:
        """The smallest invariant one, if the search's form held on it."""
        return least_gain(search.matrix, scaling) * sqrt(len(self.held) / (1 - scaling.rate**2))

    def _interval(self, share: float) -> Box:
        full, reach = self.full_range, share * self.full_range.radius
        return Box(np.maximum(self.held - reach, full.low), np.minimum(self.held + reach, full.high))

    def _search(self, metric: Array, radius: float, share: float) -> Search | None:
        try:
            form = local_form(self.model, self.state, self.held, metric, radius, self._interval(share))
        except Rejected:
            return None
        return Search.on(form, self.work) if form.matrix.magnitude.max() < 1e100 else None


def _size(evidence: LocalEvidence, scaling: Scaling) -> float:
    return float(np.linalg.norm(evidence.proof.metric) / np.linalg.norm(scaling.metric))
