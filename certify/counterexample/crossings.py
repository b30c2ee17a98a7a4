"""Equilibria at which steep activations switch.

A unit with a large weight is saturated for nearly all inputs, so no grid or gradient sees the window
in which it is not. But its argument changes sign across the window, and bisection finds that at any width.
"""

import numpy as np

from ...models.box import Array
from .orbits import Orbits, closed, one_cycle
from .space import Space

_BISECTIONS = 24


def crossings(space: Space, equilibria: Orbits, count: int) -> Orbits:
    """Points on switching surfaces, then on the intersections of those surfaces if the inputs allow."""
    results, points, surfaces = equilibria[:0], equilibria, np.full(len(equilibria), -1)
    for _ in range(min(space.model.input_size, 3)):
        arguments = space.arguments(points.states[:, 0], points.inputs[:, 0])
        first, second, units, targets = _brackets(space, arguments, surfaces, count)
        if not len(units):
            break
        points = _bisect(space, points[first], points[second], units, targets)
        surfaces = (surfaces[first] + 1) * arguments.shape[1] + units
        results += points
    return results


def _brackets(space: Space, arguments: Array, surfaces: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Pairs on one surface, each with a unit that switches between them. Steep units are drawn more often."""
    if len(arguments) < 2 or not arguments.shape[1]:
        return (np.zeros(0, int),) * 4
    first = space.generator.integers(len(arguments), size=4 * count)
    peers = surfaces[first, None] == surfaces
    second = (peers * space.generator.random(peers.shape)).argmax(axis=1)
    targets = space.targets(len(first), arguments.shape[1])
    before, after = arguments[first] - targets, arguments[second] - targets
    # The logarithm keeps one very steep unit from taking every draw.
    steepness = np.log1p(np.abs(before - after)) ** 3 * (before * after < 0)
    draws = np.log(steepness) + space.generator.gumbel(size=steepness.shape)
    best = np.argsort(-draws, axis=None)[: min(count, np.count_nonzero(steepness))]
    pairs, units = np.unravel_index(best, draws.shape)
    return first[pairs], second[pairs], units, targets[pairs, units]


def _bisect(space: Space, near: Orbits, far: Orbits, units: np.ndarray, targets: Array) -> Orbits:
    def misses(orbits: Orbits, which: np.ndarray) -> Array:
        arguments = space.arguments(orbits.states[:, 0], orbits.inputs[:, 0])
        return arguments[np.arange(len(which)), units[which]] - targets[which]

    active = np.arange(len(units))
    near_miss, far_miss = misses(near, active), misses(far, active)
    for iteration in range(_BISECTIONS):
        # Interpolation is exact for an affine argument, and halving guards against all others.
        share = near_miss[active] / (near_miss[active] - far_miss[active])
        share = (np.full_like(share, 0.5) if iteration % 2 else share)[:, None, None]
        a, b = near[active], far[active]
        inputs = space.admissible(a.inputs + share * (b.inputs - a.inputs))
        middle, converged = _equilibria(space, Orbits(a.states + share * (b.states - a.states), inputs))
        if not converged.any():
            break
        active, middle = active[converged], middle[converged]
        miss = misses(middle, active)
        same = miss * near_miss[active] > 0
        near[active[same]], near_miss[active[same]] = middle[same], miss[same]
        far[active[~same]], far_miss[active[~same]] = middle[~same], miss[~same]
        active = active[np.abs(miss) > 0.02]
        if not len(active):
            break
    nearer = np.abs(near_miss) < np.abs(far_miss)
    far[nearer] = near[nearer]
    return far


def _equilibria(space: Space, guesses: Orbits) -> tuple[Orbits, np.ndarray]:
    """Newton's method, and where it fails a second try from the end of a simulation."""
    orbits, converged = closed(space, guesses, free=False, iterations=5)
    if not converged.all():
        again = guesses[~converged]
        settled = one_cycle(space, again.inputs, space.settled(again.inputs, again.states[:, 0], 100))
        orbits[~converged], converged[~converged] = closed(space, settled, free=False, iterations=5)
    return orbits, converged
