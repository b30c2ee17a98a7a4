"""Gather evidence for each stage of a model, cheapest method first."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..models.progress import Progress, silent
from ..verification.certificate import Proof, StageEvidence, StageProof
from ..verification.constants import settling_time
from ..verification.contraction import Contraction
from ..verification.evidence import Rejected
from ..verification.metric.checker import MetricEvidence
from ..verification.proofs import ProofChecker
from ..verification.small_gain import SmallGainEvidence
from ..verification.stages import cascade
from .metric.search import MetricOutcome, search_metric
from .norm_search import propose_norms
from .results import Effort
from .small_gain.search import WORK, Budget, Search

_LARGEST_JOINT_STATE = 96
"""A stack of up to this many states also gets one metric for all its layers, which gives better constants."""
_LARGEST_SEARCHED_STATE = 1024
_BEYOND_VARYING_METRICS = 32
"""If a larger stage has no constant metric, the model has no proof, and later stages need none."""
_POLISHED_STATES = {"quick": 96, "thorough": 256}
_SOON_ENOUGH = 50
"""If a norm bound shows a larger stage to forget in this many steps, a search gains too little."""


class Shown(NamedTuple):
    proof: StageProof
    contraction: Contraction


@dataclass(eq=False)
class ProofSearch:
    """Evidence that the checker has passed, by group of state blocks, and what was tried in vain."""

    checker: ProofChecker
    effort: Effort = "quick"
    progress: Progress = silent
    max_rate: float = 1.0
    gain_matters: bool = False
    shown: dict[tuple[int, ...], list[Shown]] = field(default_factory=dict)
    attempts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.groups = cascade(self.checker.model)
        self.whole = tuple(range(len(self.checker.model.states)))
        try:
            for group in self.groups:
                self.checker.stage(group)
        except Rejected:
            # Cutting costs a rounding error, which huge weights can amplify until a layer's box is lost.
            self.groups = [self.whole]

    def open_groups(self) -> list[tuple[int, ...]]:
        """The stages that still lack a proof."""
        return (
            []
            if self.shown.get(self.whole)
            else [group for group in self.groups if not self.shown.get(group)]
        )

    def offer(self, blocks: tuple[int, ...], evidence: StageEvidence | None) -> bool:
        if evidence is None:
            return False
        proof = StageProof(blocks=list(blocks), evidence=evidence)
        try:
            self.shown.setdefault(blocks, []).append(Shown(proof, self.checker.contraction(proof)))
        except Rejected as error:
            self.attempts.append(
                f"The checker refused {evidence.method} evidence{self.where(blocks)}: {error}."
            )
            return False
        return True

    def try_constant_metrics(self, earlier: Sequence[StageProof] = ()) -> None:
        """Norm bounds and the small-gain test, starting from the evidence for a similar model if it fits."""
        starts = {
            tuple(p.blocks): p.evidence
            for p in reversed(earlier)
            if isinstance(p.evidence, SmallGainEvidence)
        }
        stacked, joint = len(self.groups) > 1, self.checker.model.state_size <= _LARGEST_JOINT_STATE
        if stacked and self.whole in starts:
            self._try_small_gain(self.whole, starts[self.whole])
            if self.shown.get(self.whole):
                return
        for done, group in enumerate(self.groups):
            self.progress("Searching for a proof", done / len(self.groups))
            self._try_norms(group)
            if not self._is_settled(group, earlier):
                self._try_small_gain(group, starts.get(group))
            if not (joint or self.shown.get(group)) and self._size(group) > _BEYOND_VARYING_METRICS:
                return
        if stacked and joint:
            self._try_norms(self.whole)
            if not self.open_groups():
                self._try_small_gain(self.whole, None)

    def try_varying_metrics(
        self, earlier: Sequence[StageProof] = (), rate_floor: float | None = None, seed: int = 0
    ) -> MetricOutcome | None:
        """Returns the outcome on the first stage that stays open, if there is one."""
        for group in self.open_groups():
            if self._reuse(group, earlier, MetricEvidence):
                continue
            stage = self.checker.stage(group)
            outcome = search_metric(
                stage.model,
                stage.input_range,
                stage.state_box,
                effort=self.effort,
                rate_floor=rate_floor if group == self.whole else None,
                seed=seed,
                progress=self.progress,
            )
            if not self.offer(group, outcome.evidence):
                self.attempts += filter(None, [outcome.description])
                return outcome if group == self.whole else replace(outcome, suspects=())
        return None

    def proofs(self) -> list[Proof]:
        """The proofs of the whole model: the joint ones, and for a stack the best stages for each purpose."""
        found = [Proof(stages=[shown.proof]) for shown in self.shown.get(self.whole, [])]
        if len(self.groups) > 1 and all(self.shown.get(group) for group in self.groups):
            for cost in (_settling, lambda stage: stage.rate, _steady_gain):
                best = (
                    min(self.shown[group], key=lambda shown: cost(shown.contraction)) for group in self.groups
                )
                found.append(Proof(stages=[shown.proof for shown in best]))
        return found

    def where(self, blocks: tuple[int, ...]) -> str:
        """Names the layer in a sentence, if the model has several."""
        layers = dict.fromkeys(self.checker.model.states[block].layer for block in blocks)
        return f" for {', '.join(layers)}" if len(layers) < len(self.checker.model.layers) else ""

    def _size(self, blocks: tuple[int, ...]) -> int:
        return self.checker.stage(blocks).model.state_size

    def _is_settled(self, blocks: tuple[int, ...], earlier: Sequence[StageProof]) -> bool:
        """Whether a large stage can do without a search: by a norm bound, or as earlier evidence holds."""
        polished = _POLISHED_STATES[self.effort]
        reused = self.checker.model.state_size > polished and self._reuse(blocks, earlier, SmallGainEvidence)
        spared = self._size(blocks) > polished and not self.gain_matters
        return any(
            found.rate < self.max_rate and (reused or (spared and _settling(found) <= _SOON_ENOUGH))
            for _, found in self.shown.get(blocks, [])
        )

    def _reuse(self, blocks: tuple[int, ...], earlier: Sequence[StageProof], kind: type) -> bool:
        """Whether there is earlier evidence of this kind for the stage, and all of it still holds."""
        fitting = [p.evidence for p in earlier if tuple(p.blocks) == blocks and isinstance(p.evidence, kind)]
        return bool(fitting) and all(self.offer(blocks, evidence) for evidence in fitting)

    def _try_norms(self, blocks: tuple[int, ...]) -> None:
        stage = self.checker.stage(blocks)
        for evidence in propose_norms(stage.model, stage.input_range, stage.state_box):
            self.offer(blocks, evidence)

    def _try_small_gain(self, blocks: tuple[int, ...], warm_start: SmallGainEvidence | None) -> None:
        if failure := self._small_gain_failure(blocks, warm_start):
            self.attempts.append(f"The small-gain test fails{self.where(blocks)}: {failure}.")

    def _small_gain_failure(
        self, blocks: tuple[int, ...], warm_start: SmallGainEvidence | None
    ) -> str | None:
        if self._size(blocks) > _LARGEST_SEARCHED_STATE:
            return f"it takes at most {_LARGEST_SEARCHED_STATE} states in a layer"
        form = self.checker.form(blocks)
        if not form.matrix.magnitude.max() < 1e100:
            return "the model's derivative has no useful bound on the state set"
        search = Search.on(form, Budget(WORK * (10 if self.effort == "thorough" else 1) / len(self.groups)))
        if (floor := search.rate_floor()) >= 1:
            return f"the slopes that it must allow give a rate of {floor:.4g}, so no such certificate exists"
        start = search.resume(warm_start) if warm_start else search.start()
        if start is None:
            return "the weights are too large for its search"
        if warm_start is not None and start.rate < 1:
            self.offer(blocks, search.evidence(start, at_least=warm_start.rate))
            self.offer(blocks, search.evidence(start))
        fastest = search.fastest(start)
        if fastest.rate >= 1:
            return f"the best rate found is {fastest.rate:.6g}"
        soonest = search.soonest(fastest)
        # On a large model each check takes seconds, so leave out one that adds nothing.
        distinct = [fastest] if fastest.rate < soonest.rate else []
        for scaling in (soonest, *distinct, search.gentlest(soonest)):
            self.offer(blocks, search.evidence(scaling))
        return None


def _settling(stage: Contraction) -> float:
    return settling_time(stage.upper / stage.lower, stage.rate)


def _steady_gain(stage: Contraction) -> float:
    return stage.gain / stage.lower / (1 - stage.rate if stage.metric is None else (1 - stage.rate**2) ** 0.5)
