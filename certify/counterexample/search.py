"""The order of the search: cheap and telling attempts first, until the checker accepts a counterexample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...models.box import Array, Box
from ...models.graph import Model
from ...models.progress import Progress, silent
from ...verification.orbit import Counterexample, Orbit, check_counterexample
from . import seeds, swarm, witness
from .crossings import crossings
from .growth import climb, rates, spread_out
from .orbits import Orbits, found
from .replay import describe, is_reached
from .space import SearchEffort, Space

_PERIODS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 20, 26, 32)
_LONGEST_OSCILLATION = 256
_MOST_UNKNOWNS = 1536
"""The period times the states and inputs. The check of an orbit costs the cube of this."""
_LARGEST_FOR_A_FLOOR = 1024


@dataclass(frozen=True)
class OrbitFindings:
    """Evidence that the checkers have accepted once, and that a verdict must have them check again."""

    counterexample: Counterexample | None
    slowest_orbit: Orbit | None
    reachable: bool | None
    """Whether simulations from the model's own initial state showed the counterexample, if there is one."""
    description: str
    """The counterexample in a sentence, or else what was tried."""
    rate_floor: float | None = None
    """What `check_rate_floor` gives for `slowest_orbit`."""


def search_orbits(
    model: Model,
    input_range: Box,
    state_box: Box,
    *,
    effort: SearchEffort = "quick",
    hints: Sequence[tuple[ArrayLike, ArrayLike]] = (),
    seed: int = 0,
    progress: Progress = silent,
) -> OrbitFindings:
    """Look for a counterexample and for the slowest orbit. `hints` are suspect (state, input) points.

    The effort "floor" is for a model that is already proved: it looks only for the slowest equilibrium.
    """
    if effort == "floor" and model.state_size > _LARGEST_FOR_A_FLOOR:
        return OrbitFindings(None, None, None, "No orbit was sought, as the model is proved and very large.")
    space = Space(model, input_range, state_box, effort, np.random.default_rng(seed))
    search = _Search(space, progress)
    # Guesses may overflow or be singular. They become NaN, and then count as not converged.
    with np.errstate(all="ignore"):
        counterexample = next(filter(None, search.attempts(hints)), None)
        orbit, floor = witness.slowest(space, search.batches)
        if counterexample is None:
            return OrbitFindings(None, orbit, None, search.summary(), floor)
        description = describe(
            counterexample, model, check_counterexample(counterexample, model, state_box, input_range)
        )
        return OrbitFindings(counterexample, orbit, is_reached(space, counterexample), description, floor)


class _Search:
    """Every orbit found so far, with its estimated rate."""

    def __init__(self, space: Space, progress: Progress) -> None:
        self.space, self.refuting = space, space.effort != "floor"
        self.batches: list[tuple[Orbits, Array]] = []
        self.progress = progress
        self.longest = min(
            _MOST_UNKNOWNS // (space.model.state_size + 4 * space.model.input_size), _LONGEST_OSCILLATION
        )

    def attempts(self, hints: Sequence[tuple[ArrayLike, ArrayLike]]) -> Iterator[Counterexample | None]:
        yield from self._equilibria(hints)
        if self.refuting:
            yield witness.persistent_difference(self.space)
            yield from self._periodic_orbits()

    def summary(self) -> str:
        equilibria = sum(len(orbits) for orbits, _ in self.batches if orbits.period == 1)
        periodic = sum(len(orbits) for orbits, _ in self.batches) - equilibria
        longest = max((orbits.period for orbits, _ in self.batches), default=1)
        others = f" and {periodic:,} orbits of periods up to {longest}" if periodic else ""
        return f"No counterexample was found among {equilibria:,} equilibria{others}."

    def _equilibria(self, hints: Sequence[tuple[ArrayLike, ArrayLike]]) -> Iterator[Counterexample | None]:
        space, count = self.space, self.space.count(400, "newton", 4)
        self.progress("Searching equilibria", 0.0)
        inputs, ends = seeds.constant_inputs(space, count), None
        if self.refuting:
            ends = self._unmerged(seeds.constant_inputs(space, space.count(200, "step", 8)), 3)
            yield witness.lasting_pair(space, ends)
        stable = seeds.attractors(space, inputs, space.random_states(len(inputs)))
        yield self._record(stable)
        if self.refuting:
            # Newton's method also reaches unstable equilibria, and branches that no simulation lands on.
            anywhere = Orbits(space.random_states(count // 2, 1), space.random_inputs(count // 2, 1))
            if hints:
                states, held = (np.array(part, float)[:count, None] for part in zip(*hints, strict=True))
                anywhere += Orbits(states, space.admissible(held))
            yield self._record(found(space, anywhere, free=True))
        self.progress("Searching equilibria", 0.3)
        yield self._record(crossings(space, stable, space.count(150, "newton", 2)))
        self.progress("Searching equilibria", 0.6)
        yield self._climb(1, space.count(40, "eigenvalues"))
        if ends is not None:
            yield from self._oscillations(ends, 3)

    def _periodic_orbits(self) -> Iterator[Counterexample | None]:
        space, count = self.space, self.space.count(160, "newton")
        periods = [period for period in _PERIODS if period <= self.longest]
        self.progress("Searching periodic inputs", 0.0)
        histories = swarm.breed(space, space.count(16, "step", 2))
        for done, guesses in enumerate(swarm.repeating_stretches(space, histories, [1, *periods], count)):
            self.progress("Searching periodic inputs", 0.1 + 0.6 * done / (len(periods) + 1))
            yield self._record(found(space, guesses, free=True))
            if (period := guesses.period) > 1:
                cycles = seeds.periodic_inputs(
                    space, period, space.count(320 if period <= 6 else 48, "step", 4)
                )
                ends = self._unmerged(cycles, 1)
                yield witness.lasting_pair(space, ends)
                yield from self._oscillations(ends, 1)
                cycles = cycles[: max(count // period, 1)]
                yield self._record(seeds.attractors(space, cycles, space.random_states(len(cycles))))
        peaks = {
            orbits.period: scores.max() for orbits, scores in sorted(self.batches, key=lambda b: b[1].max())
        }
        promising = sorted(peaks, key=lambda period: -peaks[period])[: min(space.count(5, "eigenvalues"), 12)]
        for done, period in enumerate(promising):
            self.progress("Searching periodic inputs", 0.7 + 0.3 * done / len(promising))
            yield self._climb(period, max(space.count(24, "eigenvalues") // period, 1))

    def _unmerged(self, cycles: Array, count: int) -> Orbits:
        starts, steps = (8, seeds.SETTLING_STEPS) if cycles.shape[1] == 1 else (6, 80)
        return seeds.unmerged(
            self.space, cycles, count * min(self.space.count(3, "newton"), 8), starts, steps
        )

    def _oscillations(self, ends: Orbits, count: int) -> Iterator[Counterexample | None]:
        for orbits in seeds.oscillations(self.space, ends, self.longest, count):
            # A limit cycle's own rate is about 1, so it is its coexistence with other orbits that counts.
            yield self._record(orbits, suspects=3)

    def _climb(self, period: int, count: int) -> Counterexample | None:
        batches = [batch for batch in self.batches if batch[0].period == period]
        if not batches:
            return None
        orbits = sum((orbits for orbits, _ in batches[1:]), batches[0][0])
        starts = spread_out(self.space, orbits, np.concatenate([scores for _, scores in batches]), count)
        steps = 60 if self.space.effort == "thorough" else 25
        return self._record(climb(self.space, starts, steps), suspects=1)

    def _record(self, orbits: Orbits, *, suspects: int = 0) -> Counterexample | None:
        """Keep the orbits, and try to refute with those that seem unstable, and the slowest `suspects`."""
        if not len(orbits):
            return None
        scores = np.nan_to_num(rates(self.space, orbits))
        self.batches.append((orbits, scores))
        for rank, index in enumerate(np.argsort(-scores)[:3] if self.refuting else ()):
            worth_trying = scores[index] > 1 or rank < suspects
            if worth_trying and (
                evidence := witness.refutation(self.space, orbits[[index]], float(scores[index]))
            ):
                return evidence
        return None
