"""From numerical orbits to evidence that the checker accepts."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ...models.box import Array
from ...models.simulation import linearise
from ...verification.evidence import Rejected
from ...verification.orbit import Counterexample, Orbit, OrbitPair, check_counterexample, check_rate_floor
from ...verification.persistence import PersistentDifference
from .growth import rates
from .orbits import Orbits, closed, found
from .seeds import attractors, constant_inputs
from .space import Space

_DISTINCT = 1e-5


def refutation(space: Space, orbit: Orbits, rate: float) -> Counterexample | None:
    """Evidence under the input of this one orbit. Two attractors come first, as users can see them."""
    starts = space.count(16, "newton", 4)
    nearby = orbit.states[0, 0] + 1e-2 * space.scale * space.generator.normal(size=space.scale.shape) * [
        [1],
        [-1],
    ]
    states = np.concatenate(
        [space.model.initial_state[None], space.inside(nearby), space.random_states(starts)]
    )
    others = attractors(space, np.repeat(orbit.inputs, len(states), axis=0), states)
    if orbit.period > 1:
        # A subharmonic response is an orbit in each of its phases.
        shifts = [shift for shift in range(1, orbit.period) if orbit.period % shift == 0][:starts]
        shifted = np.concatenate([np.roll(orbit.states, shift, axis=1) for shift in shifts])
        others += found(space, Orbits(shifted, np.repeat(orbit.inputs, len(shifts), axis=0)), free=False)
    witness = two_orbits(space, others)
    if witness is None and rate > 1 - 1e-6:
        witness = _accepted(space, _evidence(orbit))
    return witness or two_orbits(space, others + orbit)


def two_orbits(space: Space, orbits: Orbits) -> Counterexample | None:
    """The two that lie farthest apart, among orbits under one input."""
    if len(orbits) < 2:
        return None
    gaps = space.distance(orbits.states[:, None], orbits.states).max(axis=-1)
    first, second = np.unravel_index(gaps.argmax(), gaps.shape)
    if not gaps[first, second] > _DISTINCT:
        return None
    states, other_states = (orbits.states[index].tolist() for index in (first, second))
    return _accepted(
        space, OrbitPair(inputs=orbits.inputs[0].tolist(), states=states, other_states=other_states)
    )


def lasting_pair(space: Space, pairs: Orbits) -> Counterexample | None:
    """Evidence from guesses that come in pairs under one input, if a pair stays apart once it is closed."""
    orbits, converged = closed(space, pairs, free=False)
    gaps = space.distance(orbits.states[::2], orbits.states[1::2]).max(axis=1)
    apart = np.flatnonzero(converged[::2] & converged[1::2] & (gaps > _DISTINCT))
    return next(filter(None, (two_orbits(space, orbits[2 * i : 2 * i + 2]) for i in apart[:3])), None)


def slowest(space: Space, batches: list[tuple[Orbits, Array]]) -> tuple[Orbit | None, float | None]:
    """The orbit with the highest verified rate. The best may lie on a kink, so a few are tried."""
    # The handicap keeps a short orbit, which is cheaper to check, ahead of its own repetitions.
    candidates = [
        (rate - 1e-4 * (orbits.period - 1), orbits, index)
        for orbits, scores in batches
        for index, rate in enumerate(scores)
    ]
    best, floor, tried = None, None, np.inf
    attempts = iter(range(space.count(8, "eigenvalues", 2) + 2))
    for rate, orbits, index in sorted(candidates, key=lambda candidate: -candidate[0]):
        if rate > tried - 1e-9 and index % 4:
            continue  # Most likely the orbit that has just failed.
        if (floor is not None and floor > rate - 1e-3) or next(attempts, None) is None:
            break
        evidence, tried = _evidence(orbits[[index]]), rate
        try:
            verified = check_rate_floor(evidence, space.model, space.state_box, space.input_range)
        except Rejected:
            continue
        if floor is None or verified > floor:
            best, floor = evidence, verified
    return best, floor


def persistent_difference(space: Space) -> Counterexample | None:
    """Evidence for an integrator or a frozen gate, which the search for isolated orbits cannot give."""
    proposals = (
        evidence for held in _inputs_without_decay(space) for evidence in _neutral_modes(space, held)
    )
    return next(filter(None, (_accepted(space, evidence) for evidence in islice(proposals, 12))), None)


def _inputs_without_decay(space: Space) -> Array:
    """Constant inputs under which the Jacobian has a radius of 1 or more at every sampled state."""
    inputs = constant_inputs(space, space.count(16, "newton"))
    for _ in range(4):
        if len(inputs):
            inputs = inputs[rates(space, Orbits(space.random_states(len(inputs), 1), inputs)) > 1 - 1e-3]
    return inputs[:, 0]


def _neutral_modes(space: Space, held: Array) -> Iterator[PersistentDifference]:
    """Single states and eigenvectors whose factor does not depend on where it is taken."""
    jacobian, other = np.nan_to_num(linearise(space.model, space.random_states(2), held).a)
    diagonal = jacobian.diagonal()
    steady = np.flatnonzero((np.abs(diagonal) >= 1) & (diagonal == other.diagonal()))
    modes = [(np.eye(len(diagonal))[index], diagonal[index]) for index in steady[:2]]
    (values, vectors), elsewhere = np.linalg.eig(jacobian), np.linalg.eigvals(other)
    for value, vector in zip(values.round(6), vectors.T, strict=True):
        if abs(value.real) >= 1 and not value.imag and np.abs(elsewhere - value).min() < 1e-6:
            size = np.abs(vector.real)
            # Dividing by the smallest entry tends to give whole numbers, which floats hold exactly.
            modes.append(((vector.real / size[size > 1e-6].min()).round(5), value.real))
            break
    for direction, factor in modes:
        yield PersistentDifference(input=held.tolist(), direction=direction.tolist(), factor=float(factor))


def _evidence(orbit: Orbits) -> Orbit:
    return Orbit(inputs=orbit.inputs[0].tolist(), states=orbit.states[0].tolist())


def _accepted(space: Space, evidence: Counterexample) -> Counterexample | None:
    try:
        check_counterexample(evidence, space.model, space.state_box, space.input_range)
    except Rejected:
        return None
    return evidence
