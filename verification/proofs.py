"""Check proofs stage by stage, on one model, input range and state box."""

from dataclasses import dataclass

import numpy as np

from ..models.box import Box
from ..models.graph import Model
from ..models.progress import Progress, silent
from .certificate import Proof, StageProof
from .channels import SmallGainForm, small_gain_form
from .constants import Cascade
from .contraction import Contraction
from .enclosure import signal_ranges
from .evidence import require
from .interval import Interval
from .invariant import require_complete, require_invariant
from .lipschitz import signal_gains, weighted_sum
from .matrices import norm_upper
from .metric.checker import MetricEvidence, check_metric
from .norm_bound import NormEvidence, check_norm
from .small_gain import SmallGainEvidence, check_form
from .stages import Stage, cut_stage, state_indices


@dataclass(frozen=True, eq=False)
class CheckedProof:
    proof: Proof
    cascade: Cascade
    state_indices: tuple[tuple[int, ...], ...]
    """Where each stage's states lie in x."""


class ProofChecker:
    """Exists only for a box that is invariant and complete. It remembers its work, as proofs share stages."""

    def __init__(self, model: Model, input_range: Box, state_box: Box, progress: Progress = silent) -> None:
        require_invariant(model, state_box, input_range)
        require_complete(model, state_box, input_range)
        self.model, self.input_range, self.state_box = model, input_range, state_box
        self.progress = progress
        self._stages: dict[tuple[int, ...], Stage] = {}
        self._forms: dict[tuple[int, ...], SmallGainForm] = {}
        self._contractions: dict[str, Contraction] = {}

    def stage(self, blocks: tuple[int, ...]) -> Stage:
        if blocks not in self._stages:
            stage = cut_stage(self.model, blocks, self.state_box, self.input_range)
            # A path between two trajectories may pass through any input of the stage's box.
            require_invariant(stage.model, stage.state_box, stage.input_range)
            self._stages[blocks] = stage
        return self._stages[blocks]

    def form(self, blocks: tuple[int, ...]) -> SmallGainForm:
        if blocks not in self._forms:
            stage = self.stage(blocks)
            self._forms[blocks] = small_gain_form(
                stage.model, Interval.of(stage.state_box), Interval.of(stage.input_range)
            )
        return self._forms[blocks]

    def contraction(self, proof: StageProof) -> Contraction:
        blocks, key = tuple(proof.blocks), proof.model_dump_json()
        if key not in self._contractions:
            stage = self.stage(blocks)
            match proof.evidence:
                case SmallGainEvidence():
                    found = check_form(proof.evidence, self.form(blocks))
                case NormEvidence():
                    found = check_norm(proof.evidence, stage.model, stage.state_box, stage.input_range)
                case MetricEvidence():
                    boxes = stage.state_box, stage.input_range
                    found = check_metric(proof.evidence, stage.model, *boxes, self.progress)
            require(0 <= found.rate < 1 and found.gain >= 0 and found.lower > 0, "a stage does not contract")
            self._contractions[key] = found
        return self._contractions[key]

    def check(self, proof: Proof) -> CheckedProof:
        groups = [stage.blocks for stage in proof.stages]
        every_block = sorted(block for group in groups for block in group)
        require(
            all(groups) and every_block == list(range(len(self.model.states))),
            "the stages do not hold each state block once",
        )
        contractions = [self.contraction(stage) for stage in proof.stages]
        states = Interval.of(self.state_box)
        ranges = signal_ranges(self.model, states, Interval.of(self.input_range), update_only=True)
        coupling, exposure = np.zeros((len(groups), len(groups))), np.zeros(len(groups))
        for index, group in enumerate(groups):
            drivers = self.stage(tuple(group)).drivers
            gains = signal_gains(self.model, ranges, drivers)
            total = weighted_sum([(1.0, gains[driver]) for driver in drivers], len(self.model.states) + 1)
            coupling[index] = [
                norm_upper(total[None, other]) if total[other].any() else 0.0 for other in groups
            ]
            exposure[index] = total[-1]
        require(not np.triu(coupling).any(), "a stage is driven by a later one")
        require(
            np.isfinite(coupling).all() and np.isfinite(exposure).all(), "a stage's input has no finite gain"
        )
        indices = tuple(state_indices(self.model, group) for group in groups)
        return CheckedProof(proof, Cascade(contractions, coupling, exposure), indices)
