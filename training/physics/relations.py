"""Known relations between a model's signals, as a penalty and as a sampled test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...certify.excitation import Steps
from ...models.box import Array, Box
from ...models.graph import Model
from ..fitting import Term
from ..windows import LANES

NUDGE = 0.05
"""A static gain is the change of an output at rest when an input moves by this share of its range."""
_CLEARANCE = 0.005
"""Training aims this far inside an inequality, as a quadratic penalty always leaves some excess."""
_TEST_PROBES = 256


@dataclass(frozen=True, eq=False)
class Relation:
    """low ≤ Σ_v by_output[v]·y_v + by_input·u ≤ high, scaled so that the signals' ranges count as 1.

    At rest, y_0 is the output under u and y_j that with input j nudged. Otherwise y_0 is any output of a run.
    """

    text: str
    at_rest: bool
    by_output: Array
    by_input: Array
    low: float
    high: float


@dataclass(frozen=True)
class RelationTest:
    """The outcome on random inputs. It is no proof."""

    text: str
    missed_share: float
    worst_miss: float
    """As a share of the signals' ranges."""

    def __str__(self) -> str:
        outcome = f"missed by up to {100 * self.worst_miss:.2g}% of the range"
        return f"Sampled, not proved: {self.text}: {outcome if self.missed_share else 'never missed'}."


class _Probes:
    """The input sequences on which relations of one kind are read."""

    def __init__(
        self, relations: Sequence[Relation], limits: Box, count: int, horizon: int, seed: int
    ) -> None:
        generator, self.relations = np.random.default_rng(seed), relations
        if relations[0].at_rest:
            # Stretching the draw puts points on the faces of the range, where data are scarcest.
            shares = generator.uniform(-0.15, 1.15, (count, len(limits))).clip(0, 1 - NUDGE)
            nudges = NUDGE * np.eye(len(relations[0].by_output), len(limits), -1)[:, None]
            held = limits.low + 2 * limits.radius * (shares + nudges)
            self.inputs, self.times = np.repeat(held[:, :, None], horizon, axis=2), slice(-1, None)
        else:
            self.inputs, self.times = Steps().draw(generator, count, horizon, limits)[None], slice(None)
        self.by_output = np.array([relation.by_output for relation in relations])
        self.offsets = self.inputs[0, :, self.times] @ np.transpose([r.by_input for r in relations])
        self.low, self.high = np.transpose([(relation.low, relation.high) for relation in relations])

    def excess(self, outputs: Array, clearance: float = 0.0) -> Array:
        """How far each relation lies outside its limits, with shape (probes, times, relations)."""
        values = np.einsum("vbtp,rvp->btr", outputs[:, :, self.times], self.by_output) + self.offsets
        inward = np.minimum(clearance, (self.high - self.low) / 2)
        return values - np.clip(values, self.low + inward, self.high - inward)


def _probes(relations: Sequence[Relation], limits: Box, count: int, horizon: int, seed: int) -> list[_Probes]:
    kinds = ([relation for relation in relations if relation.at_rest == kind] for kind in (True, False))
    return [_Probes(group, limits, count, horizon, seed) for group in kinds if group]


def penalties(
    model: Model, relations: Sequence[Relation], input_range: Box, weight: float, settling: int, seed: int
) -> list[Term]:
    """weight × the mean squared excess of each relation, on runs of `settling` samples across the range."""
    from ...models.kernel.batches import Run

    def penalty(probes: _Probes) -> Term:
        def term(weights: Array) -> tuple[float, Array]:
            run = Run(model, probes.inputs, weights=weights)
            outputs = np.asarray(run.outputs, dtype=np.float64)
            excess = probes.excess(outputs, _CLEARANCE)
            if not excess.any():
                return 0.0, np.zeros_like(weights)
            weighted, by_outputs = excess * (weight / excess[..., 0].size), np.zeros_like(outputs)
            by_outputs[:, :, probes.times] = np.einsum("btr,rvp->vbtp", 2 * weighted, probes.by_output)
            return float(np.vdot(excess, weighted)), np.asarray(run.gradient(None, by_outputs)[2])

        return term

    return [penalty(probes) for probes in _probes(relations, input_range, LANES, settling, seed)]


def sample_relations(
    model: Model, relations: Sequence[Relation], input_range: Box, settling: int, seed: int
) -> tuple[RelationTest, ...]:
    """Read the relations on other inputs than `penalties` uses for this seed."""
    from ...models.kernel.batches import Run

    tests = []
    for probes in _probes(relations, input_range, _TEST_PROBES, settling, seed + 1):
        misses = abs(probes.excess(np.asarray(Run(model, probes.inputs, history=False).outputs)))
        for relation, miss in zip(probes.relations, np.moveaxis(misses, -1, 0), strict=True):
            tests.append(RelationTest(relation.text, float(np.mean(miss != 0)), float(miss.max())))
    return tuple(tests)
