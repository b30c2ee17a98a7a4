"""A counterexample in words and in simulations: what happens, and whether the model gets there by itself."""

from typing import NamedTuple

import numpy as np

from ...models.box import Array, Box
from ...models.graph import Model
from ...models.simulation import respond, rollout
from ...verification.orbit import Counterexample, Orbit, OrbitPair
from ...verification.persistence import PersistentDifference
from .space import Space

_LONG_RUN = 1500


class Replay(NamedTuple):
    """Two trajectories under one input that do not merge."""

    inputs: Array
    """(T, m)."""
    states: Array
    """(2, T + 1, n)."""
    outputs: Array
    """(2, T, p)."""


def replay(model: Model, counterexample: Counterexample, state_box: Box, steps: int = 200) -> Replay:
    """Simulate the two orbits, or an unstable orbit and a neighbour, or a difference that persists."""
    cycle = _cycle(counterexample)
    inputs = np.resize(cycle, (steps, cycle.shape[1]))
    size = np.minimum(state_box.radius, 1.0)
    match counterexample:
        case OrbitPair():
            starts = [counterexample.states[0], counterexample.other_states[0]]
        case Orbit():
            nudge = 1e-2 * size * np.random.default_rng(0).choice([-1, 1], len(size))
            starts = [counterexample.states[0], counterexample.states[0] + nudge]
        case PersistentDifference():
            direction = np.array(counterexample.direction)
            change = direction / np.abs(direction / size).max() / 2
            start = np.clip(model.initial_state, state_box.low + size / 2, state_box.high - size / 2)
            starts = [start, start + change]
    return Replay(inputs, *rollout(model, inputs, np.clip(starts, state_box.low, state_box.high)))


def is_reached(space: Space, counterexample: Counterexample) -> bool:
    """Whether runs from the model's own initial state, with different pasts, fail to merge under the input.

    This is a simulation: False means that none of them did, and proves nothing.
    """
    cycle, runs = _cycle(counterexample), space.count(64, "step", 8)
    holds = space.generator.choice([1, 5, 25, 100, 300], (runs, 1))
    levels = space.random_inputs(runs, 300)
    pasts = levels[np.arange(runs)[:, None], np.arange(300) // holds]
    starts = np.concatenate([space.model.initial_state[None], respond(space.model, pasts)[0]])
    cycles = np.broadcast_to(cycle, (len(starts), *cycle.shape))
    halfway = space.settled(cycles, starts, _LONG_RUN)
    ends = space.settled(cycles, halfway, _LONG_RUN)
    before, after = (space.distance(states, states[0]).max() for states in (halfway, ends))
    # A spread that overflowed is NaN, and has not merged either.
    return not (after < 1e-6 or after < 0.5 * before)


def describe(counterexample: Counterexample, model: Model, floor: float) -> str:
    """One sentence for the user. `floor` is what the checker returned."""
    cycle = _cycle(counterexample)
    if len(cycle) == 1:
        under, one, two = f"With the input held at {_point(cycle[0])}", "equilibrium", "equilibria"
    else:
        shown = ", ".join(map(_point, cycle[:4])) + (", …" if len(cycle) > 4 else "")
        under, one, two = (
            f"Under an input of period {len(cycle)} ({shown})",
            "periodic orbit",
            "periodic orbits",
        )
    match counterexample:
        case OrbitPair():
            gaps = np.abs(np.subtract(counterexample.states, counterexample.other_states)).max(axis=0)
            apart = f"{gaps.max():.3g} apart in {model.state_names[gaps.argmax()]}"
            return f"{under}, the model has two {two}, {apart}, so it never forgets where it started."
        case Orbit():
            growth = f"small differences grow by {100 * (floor - 1):.3g}% a step"
            return f"{under}, the model has an unstable {one}, near which {growth}."
        case PersistentDifference():
            state = model.state_names[np.flatnonzero(counterexample.direction)[0]]
            fate = "is kept for ever" if floor == 1 else f"grows by {100 * (floor - 1):.3g}% a step"
            return f"{under}, a difference in {state} {fate}."


def _cycle(counterexample: Counterexample) -> Array:
    constant = isinstance(counterexample, PersistentDifference)
    return np.array([counterexample.input] if constant else counterexample.inputs)


def _point(values: Array) -> str:
    text = ", ".join(f"{value:.6g}" for value in values[:6]) + (", …" if len(values) > 6 else "")
    return text if len(values) == 1 else f"({text})"
