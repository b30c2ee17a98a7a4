"""Decide one model: proofs first, then counterexamples, then sampling."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from ..models.box import Box, RangeLike, parse_range
from ..models.errors import InputError
from ..models.graph import Model
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.progress import Progress, silent
from ..verification.certificate import Certificate, ProofCertificate, StageProof
from ..verification.checker import issue_proof, issue_refutation
from ..verification.evidence import Rejected
from ..verification.invariant import state_box
from ..verification.orbit import Orbit
from ..verification.proofs import ProofChecker
from ..verification.small_gain import SmallGainEvidence
from .advice import advise
from .counterexample.search import OrbitFindings, search_orbits
from .proof_search import ProofSearch
from .published import published_residuals
from .results import Effort, ModelResult
from .statistical import NoConstants, estimate_constants
from .witness import witness_of

WarmStart = SmallGainEvidence | ModelResult | Certificate | None


def input_box(model: Model, input_range: RangeLike | None) -> Box:
    """The range that was given, or else the model's own. It is never guessed."""
    if input_range is None and (input_range := model.info.input_range) is None:
        raise InputError(
            f"{model.info.path or 'The model'}: no input range is known, and stability depends on it. "
            "Pass --input-range LO:HI, in the units that the model takes, such as --input-range -1:1."
        )
    return parse_range(input_range, model.input_size)


def prove(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    state_cover: Box | None = None,
    warm_start: WarmStart = None,
    max_rate: float | None = None,
    progress: Progress = silent,
) -> ModelResult:
    """Search for a proof alone. The verdict is `proved` or `unknown`; see `check_model` for the arguments."""
    case = _Case(source, input_range, effort, options, state_cover, max_rate, 0, progress)
    with threadpool_limits(1):
        earlier = _stage_proofs(warm_start, case.model)
        case.search.try_constant_metrics(earlier)
        case.search.try_varying_metrics(earlier)
        return case.proved(None) or case.undecided()


def check_model(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    state_cover: Box | None = None,
    warm_start: WarmStart = None,
    max_rate: float | None = None,
    max_gain: float | None = None,
    around: str | Sequence[float] | None = None,
    cross_check: Literal["clarabel", "mosek"] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ModelResult:
    """The verdict on one model, for all input sequences in `input_range`.

    `state_cover` is a box of further initial states that the claim must cover. `warm_start` is evidence for a
    similar model. With `max_rate`, the reported λ is at most that if any proof allows; with `max_gain`,
    even a large layer is searched for its smallest γ. `around` is an operating point for a narrower claim
    beside the verdict, and `cross_check` a semidefinite solver.
    """
    case = _Case(source, input_range, effort, options, state_cover, max_rate, seed, progress)
    case.search.gain_matters = max_gain is not None
    # One BLAS thread is fastest on matrices of this size, and gives the same bits on every runner.
    with threadpool_limits(1):
        if around is not None:
            from .around import operating_point

            around = operating_point(around, case.input_range).tolist()
        result = case.decide(_stage_proofs(warm_start, case.model))
        if around is not None and result.verdict != "proved":
            from .around import prove_around

            result = prove_around(result, np.array(around), case.options, effort, progress)
        if cross_check is not None:
            from .small_gain.semidefinite import cross_check_search

            result = replace(result, cross_check=cross_check_search(case.search, cross_check))
    return replace(result, advice=(*result.advice, *advise(result, effort)))


class _Case:
    """One model on one range, and what has been tried on it."""

    def __init__(
        self,
        source: ModelSource,
        input_range: RangeLike | None,
        effort: Effort,
        options: ReadOptions | None,
        state_cover: Box | None,
        max_rate: float | None,
        seed: int,
        progress: Progress,
    ) -> None:
        if effort not in get_args(Effort):
            raise InputError(f"The effort cannot be {effort!r}. Use quick or thorough.")
        self.options = options or ReadOptions()
        self.model = load(source, self.options)
        self.input_range = input_box(self.model, input_range)
        self.box = state_box(self.model, self.input_range, state_cover)
        self.effort: Effort = effort
        self.max_rate, self.seed, self.progress = max_rate or 1.0, seed, progress
        checker = ProofChecker(self.model, self.input_range, self.box, progress)
        self.search = ProofSearch(checker, effort, progress, self.max_rate)
        layers = published_residuals(self.model, self.input_range, self.box)
        self.known = ModelResult(self.model, self.input_range, self.box, layers, seed=seed)

    def decide(self, earlier: Sequence[StageProof]) -> ModelResult:
        self.search.try_constant_metrics(earlier)
        if not self.search.open_groups() and (result := self.proved(self._orbits("floor").slowest_orbit)):
            return result
        found = self._orbits(self.effort)
        if result := self._refuted(found):
            return result
        self.known = replace(self.known, lambda_lower=found.rate_floor)
        self.search.attempts.append(found.description)
        if (unfinished := self.search.try_varying_metrics(earlier, found.rate_floor, self.seed)) is None:
            return self.proved(found.slowest_orbit) or self._sampled()
        advice = () if unfinished.advice is None else (unfinished.advice,)
        self.known = replace(self.known, proved_share=unfinished.proved_share or None, advice=advice)
        return self._refuted_near(unfinished.suspects) or self._sampled()

    def _sampled(self) -> ModelResult:
        sampled = estimate_constants(
            self.model,
            self.input_range,
            self.box,
            rate_floor=self.known.lambda_lower,
            seed=self.seed,
            effort=self.effort,
            progress=self.progress,
        )
        if not isinstance(sampled, NoConstants):
            return replace(self.undecided(), statistics=sampled)
        self.search.attempts.append(sampled.reason)
        hints = [(state, sampled.inputs[-1]) for state in sampled.states if np.isfinite(state).all()]
        return self._refuted_near(hints) or self.undecided()

    def _refuted_near(self, hints: Sequence[tuple]) -> ModelResult | None:
        return self._refuted(self._orbits(self.effort, hints)) if hints else None

    def proved(self, slowest_orbit: Orbit | None) -> ModelResult | None:
        if self.search.open_groups():
            return None
        try:
            accepted = issue_proof(
                self.search.checker, self.search.proofs(), self.options, slowest_orbit, self.max_rate
            )
        except Rejected as error:
            self.search.attempts.append(f"Every layer contracts, but {error}.")
            return None
        return replace(self.known, accepted=accepted, lambda_lower=accepted.rate_floor)

    def undecided(self) -> ModelResult:
        return replace(self.known, attempts=tuple(self.search.attempts))

    def _orbits(self, effort: Effort | Literal["floor"], hints: Sequence[tuple] = ()) -> OrbitFindings:
        seed = self.seed + len(hints)
        return search_orbits(
            self.model,
            self.input_range,
            self.box,
            effort=effort,
            hints=hints,
            seed=seed,
            progress=self.progress,
        )

    def _refuted(self, found: OrbitFindings) -> ModelResult | None:
        if found.counterexample is None:
            return None
        try:
            accepted = issue_refutation(self.model, self.input_range, found.counterexample, self.options)
        except Rejected as error:
            self.search.attempts.append(f"The checker refused a counterexample: {error}.")
            return None
        return replace(
            self.known,
            accepted=accepted,
            proved_share=None,
            advice=(),
            lambda_lower=max(accepted.rate_floor or 1.0, found.rate_floor or 0.0),
            witness=witness_of(accepted, self.model, found.reachable),
        )


def _stage_proofs(warm_start: WarmStart, model: Model) -> list[StageProof]:
    if isinstance(warm_start, SmallGainEvidence):
        return [StageProof(blocks=list(range(len(model.states))), evidence=warm_start)]
    certificate = warm_start.certificate if isinstance(warm_start, ModelResult) else warm_start
    proofs = certificate.proofs if isinstance(certificate, ProofCertificate) else []
    return [stage for proof in proofs for stage in proof.stages]
