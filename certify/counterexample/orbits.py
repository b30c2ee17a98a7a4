"""Batches of periodic orbits, and Newton's method on them. An equilibrium is an orbit of period 1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...models.box import Array
from ...models.simulation import linearise, rollout, step
from .space import Space

_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class Orbits:
    """States (count, period, n), each with the input (count, period, m) that is applied to it."""

    states: Array
    inputs: Array

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, index: Any) -> Orbits:
        return Orbits(self.states[index], self.inputs[index])

    def __setitem__(self, index: Any, value: Orbits) -> None:
        self.states[index], self.inputs[index] = value.states, value.inputs

    def __add__(self, other: Orbits) -> Orbits:
        return Orbits(
            np.concatenate([self.states, other.states]), np.concatenate([self.inputs, other.inputs])
        )

    @property
    def period(self) -> int:
        return self.states.shape[1]


class Linear(NamedTuple):
    """A linearisation around orbits. States count in their scale, and inputs in the radius of their range."""

    jacobians: Array
    """∂f/∂x at each phase."""
    correction: Array
    """The Newton step that closes an orbit under fixed inputs, as (count, period·n)."""
    sensitivity: Array
    """How the closed orbit moves with its inputs, as (count, period·n, period·m)."""


def one_cycle(space: Space, cycles: Array, starts: Array) -> Orbits:
    """The response to one cycle of inputs, as a first guess of an orbit."""
    return Orbits(rollout(space.model, cycles, starts).states[:, :-1].copy(), cycles.copy())


def scaled_jacobians(space: Space, orbits: Orbits) -> Array:
    return linearise(space.model, orbits.states, orbits.inputs).a * (space.scale / space.scale[:, None])


def monodromy(jacobians: Array) -> Array:
    product = jacobians[:, 0]
    for phase in range(1, jacobians.shape[1]):
        product = jacobians[:, phase] @ product
    return np.nan_to_num(product, posinf=0.0, neginf=0.0)


def solve_or_nan(matrices: Array, right: Array) -> np.ndarray:
    """A batched solve in which one singular matrix does not spoil the others."""
    try:
        return np.asarray(np.linalg.solve(matrices, right))
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(right, np.nan)
        half = len(matrices) // 2
        return np.concatenate([solve_or_nan(matrices[s], right[s]) for s in (slice(half), slice(half, None))])


def linear(space: Space, orbits: Orbits) -> Linear:
    """Solve δx_{k+1} = A_k δx_k + B_k δu_k + gap_k around the cycle, with one n × n system for each orbit."""
    (count, period, size), width = orbits.states.shape, space.model.input_size
    local = linearise(space.model, orbits.states, orbits.inputs)
    jacobians = local.a * (space.scale / space.scale[:, None])
    driving = np.zeros((count, period, size, 1 + period * width))
    driving[..., 0] = (local.next_state - np.roll(orbits.states, -1, axis=1)) / space.scale
    for phase in range(period):
        by_input = local.b[:, phase] * (space.input_range.radius / space.scale[:, None])
        driving[:, phase, :, 1 + phase * width : 1 + (phase + 1) * width] = by_input
    around = driving[:, 0]
    for phase in range(1, period):
        around = jacobians[:, phase] @ around + driving[:, phase]
    moves = np.empty_like(driving)
    moves[:, 0] = solve_or_nan((1 + 1e-13) * np.eye(size) - monodromy(jacobians), around)
    for phase in range(period - 1):
        moves[:, phase + 1] = jacobians[:, phase] @ moves[:, phase] + driving[:, phase]
    moves = moves.reshape(count, period * size, -1)
    return Linear(jacobians, moves[..., 0], moves[..., 1:])


def shortest_input_change(sensitivity: Array, pull: Array, input_cost: float = 1.0) -> Array:
    """(cI + SᵀS)⁻¹ pull. Lengths count the states too, so a fold or a thin window is no obstacle."""
    metric = input_cost * np.eye(sensitivity.shape[-1]) + sensitivity.mT @ sensitivity
    return solve_or_nan(metric, pull[..., None])[..., 0]


def moved(space: Space, orbits: Orbits, sensitivity: Array, by_input: Array, by_state: Any = 0.0) -> Orbits:
    """Change the inputs within their range, and the states with them, by at most about one unit."""
    radius = space.input_range.radius
    inputs = space.admissible(orbits.inputs + by_input.reshape(orbits.inputs.shape) * radius)
    taken = ((inputs - orbits.inputs) / radius).reshape(by_input.shape)
    change = (by_state + (sensitivity @ taken[..., None])[..., 0]).reshape(orbits.states.shape)
    # Far from the visited states a longer step is safe, and needed to reach a distant orbit.
    limit = 0.7 + 0.5 * np.maximum(space.distance(orbits.states, space.visited.centre).max(axis=1) - 1, 0)
    share = np.minimum(1.0, limit / np.abs(change).max(axis=(1, 2)))[:, None, None]
    return Orbits(
        space.inside(orbits.states + share * change * space.scale),
        space.admissible(inputs - (1 - share) * (inputs - orbits.inputs)),
    )


def closed(
    space: Space, guesses: Orbits, *, free: bool, iterations: int = 10, input_cost: float = 1.0
) -> tuple[Orbits, np.ndarray]:
    """Newton's method, and whether it converged for each guess. If `free`, the inputs may move too."""
    orbits, gaps = guesses[np.arange(len(guesses))], np.full(len(guesses), np.inf)
    active = np.arange(len(guesses))
    for iteration in range(iterations + 1):
        if not len(active):
            break
        states = orbits.states[active]
        gap = step(space.model, states, orbits.inputs[active])[0] - np.roll(states, -1, axis=1)
        gaps[active] = np.abs(gap / (space.scale + np.abs(states))).max(axis=(1, 2))
        active = active[gaps[active] > _TOLERANCE]
        if iteration < iterations and len(active):
            _, correction, sensitivity = linear(space, orbits[active])
            pull = -(correction[:, None] @ sensitivity)[:, 0]
            by_input = shortest_input_change(sensitivity, pull, input_cost) if free else np.zeros_like(pull)
            orbits[active] = moved(space, orbits[active], sensitivity, by_input, correction)
    return orbits, gaps <= 100 * _TOLERANCE


def found(space: Space, guesses: Orbits, *, free: bool, input_cost: float = 1.0) -> Orbits:
    """The orbits that Newton's method reaches."""
    orbits, converged = closed(space, guesses, free=free, input_cost=input_cost)
    return orbits[converged]
