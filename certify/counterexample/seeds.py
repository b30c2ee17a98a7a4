"""Orbits found by simulation and Newton's method from many inputs and states."""

from collections.abc import Iterator

import numpy as np

from ...models.box import Array
from ...models.simulation import rollout
from .orbits import Orbits, found, one_cycle
from .space import Space

SETTLING_STEPS = 200


def constant_inputs(space: Space, count: int) -> Array:
    """The middle of the range, its corners (or some of them) and random points, as (count, 1, m)."""
    box, width = space.input_range, space.model.input_size
    bits = (
        np.arange(min(2 ** min(width, 16), max(count // 2, 2)))[:, None] >> np.arange(width).clip(0, 32) & 1
    )
    if len(bits) < 2**width:
        bits = space.generator.integers(2, size=bits.shape)
    fixed = np.concatenate([box.centre[None], np.where(bits, box.high, box.low)])
    # One draw from each stratum of each input leaves no wide gap.
    strata = space.generator.permuted(np.tile(np.arange(count)[:, None], width), axis=0)
    shares = (strata + space.generator.random(strata.shape)) / count
    spread = space.admissible(box.centre + box.radius * (2 * shares - 1))
    return np.concatenate([fixed, spread, space.random_inputs(count // 4 if width > 1 else 0)])[:, None]


def periodic_inputs(space: Space, period: int, count: int) -> Array:
    """Sine and square waves between random levels, random cycles, and random tours of the corners."""
    generator, width = space.generator, space.model.input_size
    angles = 2 * np.pi * (np.arange(period)[:, None] / period + generator.random((count, 1, width)))
    wave = np.sin(angles) + generator.uniform(-0.7, 0.7, (count, 1, 1)) * generator.integers(
        2, size=(count, 1, 1)
    )
    share = 0.5 + 0.5 * np.clip(wave * generator.choice([1.0, 1e3], (count, 1, 1)), -1, 1)
    low, high = space.random_inputs(2, count, 1)
    cycles = space.admissible(low + share * (high - low))
    cycles[1::4] = space.random_inputs(len(cycles[1::4]), period)
    box, at_top = space.input_range, generator.random(cycles[2::2].shape) < 0.5
    cycles[2::2] = np.where(at_top, box.high, box.low)
    return cycles


def attractors(space: Space, cycles: Array, starts: Array) -> Orbits:
    """The orbits near which simulations under these cycles end."""
    return found(space, one_cycle(space, cycles, space.settled(cycles, starts, SETTLING_STEPS)), free=False)


def unmerged(space: Space, cycles: Array, count: int, starts: int, steps: int) -> Orbits:
    """For the `count` cycles under which simulations end farthest apart, the two farthest, in turn."""
    repeated = np.repeat(cycles, starts, axis=0)
    ends = space.settled(repeated, space.random_states(len(repeated)), steps)
    ends, rows = ends.reshape(len(cycles), starts, -1), np.arange(len(cycles))
    first = ends[rows, space.distance(ends, ends.mean(axis=1, keepdims=True)).argmax(axis=1)]
    gaps = np.nan_to_num(space.distance(ends, first[:, None]))
    widest = np.argsort(-gaps.max(axis=1), kind="stable")[:count]
    pairs = np.stack([first, ends[rows, gaps.argmax(axis=1)]], axis=1)[widest]
    return one_cycle(space, np.repeat(cycles[widest], 2, axis=0), pairs.reshape(2 * len(widest), -1))


def oscillations(space: Space, ends: Orbits, longest: int, count: int) -> Iterator[Orbits]:
    """Where a simulation keeps moving, one turn of its oscillation: a limit cycle or a subharmonic.

    A limit cycle seldom closes after a whole number of steps, but a small periodic input entrains it.
    """
    turns = longest // ends.period
    if turns < 2:
        return
    starts = space.settled(ends.inputs, ends.states[:, 0], 5 * SETTLING_STEPS)
    inputs = np.tile(ends.inputs, (1, turns, 1))
    states = rollout(space.model, inputs, starts).states
    gaps = space.distance(states[:, ends.period :: ends.period], states[:, :1])
    excursions = np.maximum.accumulate(gaps, axis=1)
    misses = np.where(excursions > 1e-3, gaps / excursions, np.inf)
    # Short periods are cheap and easy to entrain, and long ones close better.
    for index, patience in zip(np.argsort(misses.min(axis=1))[:count], (50, 400, 4000), strict=False):
        turn = (misses[index] + np.arange(turns) / patience).argmin()
        if misses[index, turn] < 0.5:
            period = (turn + 1) * ends.period
            yield _entrained(space, Orbits(states[index, None, :period], inputs[index, None, :period]))


def _entrained(space: Space, turn: Orbits) -> Orbits:
    """Close one turn as it is, by a change of input, and under inputs that swing along with it."""
    swings = (turn.states[0] - turn.states[0].mean(axis=0)) / space.scale
    wave = swings[:, np.ptp(swings, axis=0).argmax(), None]
    signs = space.generator.choice([-1, 1], (3, 1, space.model.input_size))
    forcing = (
        np.reshape([0.02, 0.2, 1.0], (3, 1, 1)) * signs * space.input_range.radius * wave / np.abs(wave).max()
    )
    cycles = space.admissible(turn.inputs + forcing)
    locked = one_cycle(space, cycles, space.settled(cycles, turn.states[:, 0], 10 * SETTLING_STEPS))
    # With cheap inputs, Newton's method bends them instead of sliding far along the cycle.
    return found(space, turn + locked, free=False) + found(space, turn, free=True, input_cost=1e-4)
