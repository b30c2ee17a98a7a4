"""The running NMPC that learns."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...certify.results import ModelResult
from ...models.box import Array
from ...models.errors import InputError, NotCertified
from ...models.graph import Model
from ...models.options import ReadOptions
from ...verification.certificate import Proof, StageProof
from ...verification.checker import issue_proof
from ...verification.evidence import Rejected, require
from ...verification.invariant import state_box
from ...verification.proofs import ProofChecker
from ...verification.small_gain import SmallGainEvidence
from ...verification.switching import Mode, check_mode, check_switch
from ..conditions import Conditions
from ..controller import Nmpc
from ..observer import Observer
from .adaptation import adapt
from .history import History
from .memory import Drift


@dataclass(frozen=True)
class Learning:
    """How often and how hard the weights are adapted. docs/lifelong.md describes each field."""

    window: int
    interval: int
    pull: float
    drift: Drift
    evaluations: int
    max_rate: float
    seed: int


class Update(NamedTuple):
    sample: int
    refusal: str | None
    jump: float | None = None
    """The factor by which the switch may have stretched the distance between two states."""

    @property
    def adopted(self) -> bool:
        return self.refusal is None


class LifelongNmpc:
    """An NMPC that adapts its model as it runs. `lifelong_nmpc` builds one.

    `nmpc` is the controller of the last good model, and `updates` lists what was adopted and refused.
    """

    def __init__(
        self,
        first: Nmpc,
        proof: SmallGainEvidence,
        redesign: Callable[[ModelResult], Nmpc],
        learning: Learning,
    ) -> None:
        self.nmpc, self.learning = first, learning
        self.updates: list[Update] = []
        self._proof, self._redesign, self._mode = proof, redesign, mode_of(first)
        # Below ρ, so that waiting makes up for a jump.
        self._trained_rate = (proof.rate + learning.max_rate) / 2
        # The first step only starts the observer, so it is no part of a dwell time.
        self._sample, self._switched_at = 0, 1
        self._measurement: Array | None = None
        self.history = History(first.model, learning.window, first.equilibria.output_span)

    @property
    def model(self) -> Model:
        return self.nmpc.model

    @property
    def conditions(self) -> Conditions:
        switches = (
            "Every adopted model passed these checks. Through all switches, the model and the estimate of "
            f"its state forget at ρ = {self.learning.max_rate:.6g}, while no measurement is missing."
        )
        cost = "The optimal cost falls between switches. A switch moves the equilibrium, and may raise it."
        return self.nmpc.conditions + Conditions((switches,), (cost,))

    def step(self, measurement: ArrayLike | None, setpoint: ArrayLike) -> Array:
        """As `Nmpc.step`. Every `interval` samples, it then tries one update, which takes far longer."""
        inputs = self.nmpc.step(measurement, setpoint)
        assert self.nmpc.estimate is not None
        self._measurement = self.nmpc.plausible(measurement)
        self.history.add(self.model, self.nmpc.estimate, self._measurement, inputs)
        self._sample += 1
        if self._sample % self.learning.interval == 0 and len(self.history) >= self.learning.window // 2:
            try:
                proposal = self._proposal()
            except (ValueError, ArithmeticError) as error:
                # The plant still needs its input, and the last good model gives it.
                self.updates.append(Update(self._sample, f"the fit broke down ({type(error).__name__})"))
            else:
                self.offer(*proposal)
        return inputs

    def offer(self, model: Model, proof: SmallGainEvidence) -> Update:
        """Adopt a model if it passes every check with this evidence. Otherwise nothing changes."""
        running = self.nmpc
        if running.observer is None or running.estimate is None:
            raise InputError("The controller has not run yet. Build it on the new model instead.")
        try:
            # Only a whole pause of one model makes up for a gap.
            require(not running.observer.paused, "the observer is pausing after a missing measurement")
            successor = self._redesign(_proved(model, proof, running.design.result))
            mode, dwell = mode_of(successor), self._sample - self._switched_at
            jump = check_switch(self._mode, mode, dwell, self.learning.max_rate, running.estimate)
        except (Rejected, NotCertified, InputError) as error:
            self.updates.append(Update(self._sample, str(error).rstrip(".")))
        else:
            successor.observer = Observer(
                successor.design.detector, running.observer.estimate, self._measurement
            )
            successor.plan = running.plan
            self.nmpc, self._proof, self._mode, self._switched_at = successor, proof, mode, self._sample
            self.updates.append(Update(self._sample, None, jump))
        return self.updates[-1]

    def _proposal(self) -> tuple[Model, SmallGainEvidence]:
        """The longest move that the checker proves, or else the whole one."""
        learning, last = self.learning, self.nmpc.design.result
        proposals = adapt(
            last,
            self._proof,
            self.history.window(self.model),
            pull=learning.pull,
            drift=learning.drift,
            evaluations=learning.evaluations,
            max_rate=self._trained_rate,
            generator=np.random.default_rng([learning.seed, self._sample]),
        )
        for proposal in proposals:
            with suppress(Rejected):
                _proved(*proposal, last)
                return proposal
        return proposals[0]


def mode_of(controller: Nmpc) -> Mode:
    design = controller.design
    assert design.result.accepted is not None
    return check_mode(design.model, design.result.accepted, design.blueprint.observer)


def _proved(model: Model, evidence: SmallGainEvidence, last: ModelResult) -> ModelResult:
    """The checker's verdict on a box that holds the last one. There is no search."""
    sizes = [
        (each.input_size, each.state_size, each.output_size, each.feedthrough) for each in (model, last.model)
    ]
    if sizes[0] != sizes[1]:
        raise Rejected("the new model has other sizes or another timing")
    model = replace(model, info=replace(last.model.info, path=None, file_sha256=None, replay=None))
    box = state_box(model, last.input_range, last.state_box)
    proof = Proof(stages=[StageProof(blocks=list(range(len(model.states))), evidence=evidence)])
    accepted = issue_proof(ProofChecker(model, last.input_range, box), [proof], ReadOptions())
    return ModelResult(model, last.input_range, box, accepted=accepted)
