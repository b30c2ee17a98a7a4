"""The growth rate of an orbit for each step, and gradient ascent on it along the family of orbits."""

from collections.abc import Iterator

import numpy as np

from ...models.box import Array
from ...models.simulation import rollout_gradient
from .orbits import (
    Orbits,
    closed,
    linear,
    monodromy,
    moved,
    scaled_jacobians,
    shortest_input_change,
    solve_or_nan,
)
from .space import Space

_SQUARINGS = 12
_NUDGE = 1e-6
_CLEARLY_UNSTABLE = 1.02


def rates(space: Space, orbits: Orbits) -> Array:
    """An estimate of each orbit's growth for one step, to rank orbits by."""
    radii = [_spectral_radii(matrices) for matrices in _stage_monodromies(space, orbits)]
    return np.max(radii, axis=0) ** (1 / orbits.period)


def _stage_monodromies(space: Space, orbits: Orbits) -> Iterator[Array]:
    """A stack's Jacobian is block triangular, so its eigenvalues are those of these far smaller matrices."""
    jacobians = scaled_jacobians(space, orbits)
    return (monodromy(jacobians[..., places[:, None], places]) for places in space.stages)


def _spectral_radii(matrices: Array) -> Array:
    """‖Mᵏ‖^(1/k) for a large k. It is far cheaper than eigenvalues, and slightly above."""
    power, logarithm = matrices, np.zeros(len(matrices))
    for squarings in range(_SQUARINGS + 1):
        if squarings:
            # Subnormal numbers would make the product crawl.
            power[np.abs(power) < 1e-18] = 0.0
            power = power @ power
        size = np.abs(power).max(axis=(1, 2), initial=1e-37)
        logarithm += np.log(size, dtype=np.float64) / 2**squarings
        power = (power / size[:, None, None]).astype(np.float32, copy=False)
    return np.exp(logarithm)


def spread_out(space: Space, orbits: Orbits, scores: Array, count: int) -> Orbits:
    """The best orbits that are not close to a better one, so that each climbs another hill."""
    inputs = orbits.inputs / space.input_range.radius
    points = np.concatenate([orbits.states / space.scale, inputs], axis=2).reshape(len(orbits), -1)
    chosen, remaining = [], np.argsort(-scores, kind="stable")
    while len(remaining) and len(chosen) < count:
        chosen.append(remaining[0])
        remaining = remaining[np.abs(points[remaining] - points[remaining[0]]).max(axis=1) > 0.2]
    return orbits[chosen]


def climb(space: Space, starts: Orbits, steps: int) -> Orbits:
    """Move each orbit uphill in its growth rate. A step is halved until the orbit closes and is slower."""
    orbits = starts[np.arange(len(starts))]
    values = _dominant(space, orbits)
    direction, sensitivity = _uphill(space, orbits, values)
    length = np.full(len(orbits), 0.1 * np.sqrt(orbits.period))
    for _ in range(steps):
        active = np.flatnonzero((length > 3e-4) & direction.any(axis=1))
        if not len(active) or np.abs(values).max() > _CLEARLY_UNSTABLE**orbits.period:
            break
        guesses = moved(space, orbits[active], sensitivity[active], length[active, None] * direction[active])
        trials, converged = closed(space, guesses, free=True, iterations=5)
        reached = np.zeros(len(active), complex)
        if converged.any():
            reached[converged] = _dominant(space, trials[converged])
        better = np.abs(reached) > np.abs(values[active])
        length[active] *= np.where(better, 1.6, 0.4)
        if better.any():
            risen = active[better]
            orbits[risen], values[risen] = trials[better], reached[better]
            direction[risen], sensitivity[risen] = _uphill(space, orbits[risen], values[risen])
    return orbits


def _dominant(space: Space, orbits: Orbits) -> Array:
    values = np.hstack([np.linalg.eigvals(each) for each in _stage_monodromies(space, orbits)], dtype=complex)
    return values[np.arange(len(values)), np.abs(values).argmax(axis=1)]


def _uphill(space: Space, orbits: Orbits, values: Array) -> tuple[Array, Array]:
    """The change of inputs along which log|eigenvalue| rises fastest for unit length, and the sensitivity."""
    jacobians, _, sensitivity = linear(space, orbits)
    by_state, by_input = _partial_gradients(space, orbits, *_modes(space, jacobians, values))
    gradient = by_input + (by_state[:, None] @ sensitivity)[:, 0]
    inputs, box = orbits.inputs, space.input_range
    outward = np.where(
        gradient > 0, *(m.reshape(gradient.shape) for m in (inputs >= box.high, inputs <= box.low))
    )
    gradient = np.where(outward, 0.0, gradient)
    direction = shortest_input_change(sensitivity * ~outward[:, None], gradient)
    direction /= np.sqrt((direction * gradient).sum(axis=1, keepdims=True))
    return np.nan_to_num(direction, posinf=0.0, neginf=0.0), sensitivity


def _modes(space: Space, jacobians: Array, values: Array) -> tuple[Array, Array]:
    """Vectors with d log(eigenvalue) = Σ_k left_kᵀ dA_k right_k, by one step of inverse iteration."""
    count, period, size, _ = jacobians.shape
    shift = values * (1 + 1e-9) if values.imag.any() else values.real * (1 + 1e-9)
    shifted = monodromy(jacobians) - shift[:, None, None] * np.eye(size)
    start = space.generator.normal(size=(count, size, 1))
    rights, lefts = [solve_or_nan(shifted, start)], [solve_or_nan(shifted.mT, start)]
    for phase in range(1, period):
        rights.append(jacobians[:, phase - 1] @ rights[-1])
        lefts.insert(0, jacobians[:, -phase].mT @ lefts[0])
    right, left = np.stack(rights, axis=1), np.stack(lefts, axis=1)
    right /= np.abs(right).max(axis=2, keepdims=True)
    left /= left.mT @ (jacobians @ right)
    return left[..., 0], right[..., 0]


def _partial_gradients(space: Space, orbits: Orbits, left: Array, right: Array) -> tuple[Array, Array]:
    """The gradients of Re(leftᵀ A right) in the states and the inputs: differences of those of leftᵀf."""
    nudges = _NUDGE * space.scale * np.stack([right.real, -right.real, -right.imag, right.imag])
    pulls = np.stack([left.real, -left.real, left.imag, -left.imag]) / (2 * _NUDGE * space.scale)
    gradient = rollout_gradient(
        space.model,
        orbits.inputs[..., None, :],
        orbits.states + nudges,
        state_cotangent=np.stack([np.zeros_like(pulls), pulls], axis=-2),
    )
    return (
        (gradient.initial.sum(axis=0) * space.scale).reshape(len(orbits), -1),
        (gradient.inputs.sum(axis=0) * space.input_range.radius).reshape(len(orbits), -1),
    )
