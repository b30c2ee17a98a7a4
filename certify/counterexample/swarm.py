"""Input sequences under which small differences grow, bred by selection.

Each particle is a state with a tangent vector. At each step it draws an input, and those whose tangent grew
most get more copies. The survivors' histories hold stretches that nearly repeat, which seed periodic orbits.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...models.simulation import step
from .orbits import Orbits, solve_or_nan
from .space import Space

_PARTICLES = 32
_STEPS = 120
_MEMORY = 12
_NUDGE = 1e-6


class Histories(NamedTuple):
    """One lineage for each island, as (island, time, ...)."""

    states: Array
    inputs: Array
    tangents: Array
    growth: Array
    """The logarithm of the factor by which the tangent grew in that step."""


def breed(space: Space, islands: int) -> Histories:
    """Islands never mix. Each has its own strength of selection and watches its own subset of the states."""
    generator, shape = space.generator, (islands, _PARTICLES)
    island = np.arange(islands)[:, None]
    pressure = generator.choice([3.0, 10.0, 40.0], (islands, 1))
    watched = _watched(space, islands)[:, None]
    states, recent = space.random_states(*shape), space.random_inputs(*shape, _MEMORY)
    tangents, log = _unit(generator.normal(size=states.shape) * watched), []
    restlessness = np.resize([0.0, 0.05, 0.3], (islands, 1))
    for _ in range(_STEPS):
        # Saturation can be a trap that no input leads out of, so some particles start afresh.
        fresh = generator.random(shape) < restlessness
        states[fresh] = _fresh_states(space, int(fresh.sum()))
        inputs = _proposals(space, states, recent)
        after, images = _pushed(space, states, inputs, tangents)
        growth = np.nan_to_num(np.log(np.linalg.norm(images * watched, axis=-1) + 1e-9), nan=-99, posinf=-99)
        draws = (pressure * growth)[:, None, :] + generator.gumbel(size=(*shape, _PARTICLES))
        parents = draws.argmax(axis=-1)
        log.append([part[island, parents] for part in (states, inputs, tangents, growth)] + [parents])
        states = after[island, parents]
        recent = np.concatenate([inputs[:, :, None], recent[:, :, :-1]], axis=2)[island, parents]
        # A little noise lets a mode come back after saturation has wiped it out.
        noise = 0.03 * _unit(generator.normal(size=states.shape) * watched)
        tangents = _unit(_unit(images * watched)[island, parents] + noise)
    lineage, survivor = [], np.zeros(islands, int)
    for entry in reversed(log):
        *parts, survivor = (part[island[:, 0], survivor] for part in entry)
        lineage.append(parts)
    return Histories(*(np.stack(part[::-1], axis=1) for part in zip(*lineage, strict=True)))


def repeating_stretches(
    space: Space, histories: Histories, periods: Iterable[int], count: int
) -> Iterator[Orbits]:
    """For each period, the stretches that grow most and end nearest their start, from all islands."""
    states, inputs, tangents, growth = histories
    total = np.cumsum(growth, axis=1) - growth
    for period in periods:
        turned = np.abs((tangents[:, period:] * tangents[:, :-period]).sum(axis=-1))
        scores = total[:, period:] - total[:, :-period] + np.log(turned + 0.01)
        scores -= 3 * space.distance(states[:, period:], states[:, :-period])
        order = np.argsort(-scores, axis=1)
        islands = np.argsort(-np.take_along_axis(scores, order[:, :1], axis=1)[:, 0])
        ranks, places = np.divmod(np.arange(min(max(count // period, 1), scores.size)), len(islands))
        chosen = islands[places]
        times = order[chosen, ranks, None] + np.arange(period)
        yield Orbits(states[chosen[:, None], times], inputs[chosen[:, None], times])


def _fresh_states(space: Space, count: int) -> Array:
    start = space.model.initial_state
    return start + space.generator.random((count, 1)) ** 3 * (space.random_states(count) - start)


def _proposals(space: Space, states: Array, recent: Array) -> Array:
    """Hold the input, repeat an earlier one or jump; then perhaps perturb it, and perhaps steer it."""
    generator, shape = space.generator, states.shape[:-1]
    lags = generator.integers(_MEMORY, size=shape) * (generator.random(shape) < 0.5)
    inputs = np.take_along_axis(recent, lags[..., None, None], axis=2)[:, :, 0]
    noise = generator.choice([0.0, 0.02, 0.2], (*shape, 1)) * generator.normal(size=inputs.shape)
    inputs = space.admissible(inputs + noise * space.input_range.radius)
    jump, steer = generator.random(shape) < 0.35, generator.random(shape) < 0.5
    inputs[jump] = space.random_inputs(int(jump.sum()))
    inputs[steer] = _steered(space, states[steer], inputs[steer])
    return inputs


def _steered(space: Space, states: Array, inputs: Array) -> Array:
    """Move the inputs so that a few activations, drawn by steepness, come out of saturation."""
    generator, (count, width) = space.generator, inputs.shape
    axes = np.eye(width) if width <= 4 else generator.choice([-0.5, 0.5], (4, width))
    axes = axes * space.input_range.radius
    nudged = inputs + _NUDGE * np.concatenate([np.zeros((1, width)), axes])[:, None]
    arguments = space.arguments(np.broadcast_to(states, (len(nudged), *states.shape)), nudged)
    slopes = np.moveaxis(arguments[1:] - arguments[0], 0, -1) / _NUDGE
    steepness = np.abs(slopes).sum(axis=-1)
    weights = np.log1p(steepness) ** 3 * (np.abs(arguments[0]) < 2 * steepness + 1)
    draws = np.log(weights) + generator.gumbel(size=weights.shape)
    picked = np.arange(count)[:, None], np.argsort(-draws, axis=1)[:, : len(axes)]
    used = np.arange(picked[1].shape[1]) <= generator.integers(len(axes), size=(count, 1))
    rows = slopes[picked] * (used & (weights[picked] > 0))[..., None]
    wanted = (space.targets(*used.shape) - arguments[0][picked])[..., None]
    change = solve_or_nan(rows.mT @ rows + 1e-3 * np.eye(len(axes)), rows.mT @ wanted)
    return space.admissible(inputs + np.nan_to_num(change[..., 0]) @ axes)


def _watched(space: Space, islands: int) -> np.ndarray:
    """Half the islands watch only the states whose slopes vary most, which a steady slow mode would hide."""
    size, states = space.model.state_size, space.random_states(8 * _PARTICLES)
    inputs = _steered(space, states, space.random_inputs(len(states)))
    probes = space.generator.normal(size=(4, 1, size))
    images = _pushed(space, np.broadcast_to(states, (4, *states.shape)), inputs, probes)[1]
    ranks = np.argsort(np.argsort(-np.ptp(images, axis=1).sum(axis=0)))
    sizes = np.where(np.arange(islands) % 2, np.ceil(size ** space.generator.random(islands)), size)
    return ranks < sizes[:, None]


def _pushed(space: Space, states: Array, inputs: Array, tangents: Array) -> tuple[Array, Array]:
    """The next states, and the Jacobian times the tangents."""
    after, beside = step(space.model, np.stack([states, states + _NUDGE * space.scale * tangents]), inputs)[0]
    return after, (beside - after) / (_NUDGE * space.scale)


def _unit(vectors: Array) -> Array:
    return np.nan_to_num(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
