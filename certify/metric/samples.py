"""Points of X × U at which the metric is fitted, in coordinates that run from −1 to 1."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.box import Array, Box
from ...models.graph import Model
from ...models.simulation import linearise, step
from ...verification.metric.lanes import WIDTH

_STRIDES = (0.0, 0.0, 0.1, 1.0, 1.0)
"""A random step leaves some axes alone, which lets a point slide along a face of the box."""


class Samples(NamedTuple):
    """A multiple of WIDTH points, with what the fit needs to know about each."""

    points: Array
    states: Array
    """(n, 2·count): every x and then every f(x, u), in units of `Domain.lengths` from the centre."""
    jacobians: Array
    """(n², count), in the model's own units."""

    def take(self, chosen: NDArray[np.intp]) -> Samples:
        both = np.concatenate([chosen, chosen + len(self.points)])
        return Samples(
            self.points[chosen], self.states.take(both, axis=1), self.jacobians.take(chosen, axis=1)
        )

    def joined(self, other: Samples) -> Samples:
        (before, after), (more_before, more_after) = np.hsplit(self.states, 2), np.hsplit(other.states, 2)
        states = np.hstack([before, more_before, after, more_after])
        return Samples(
            np.vstack([self.points, other.points]), states, np.hstack([self.jacobians, other.jacobians])
        )


@dataclass(frozen=True, eq=False)
class Domain:
    model: Model
    state_box: Box
    input_range: Box

    @cached_property
    def box(self) -> Box:
        return Box(*np.array(self.state_box.pairs() + self.input_range.pairs()).T)

    @cached_property
    def lengths(self) -> Array:
        """For each state, about how far it must move to change the Jacobian, and at most its radius.

        An LSTM's cell may range over ±50, and still do all that matters within ±1.
        """
        states, inputs = self.split(self.draw(512, np.random.default_rng(0)))
        moves = np.diag(np.minimum(0.1, 0.1 * self.state_box.radius))
        jacobians = linearise(self.model, states, inputs).a
        changes = [
            np.abs(linearise(self.model, states + move, inputs).a - jacobians).max(axis=(1, 2))
            for move in moves
        ]
        slopes = np.quantile(changes, 0.98, axis=1) / moves.diagonal()
        return np.minimum(self.state_box.radius, np.maximum(1.0, 0.3 / (slopes + 1e-9)))

    def split(self, points: Array) -> tuple[Array, Array]:
        """The states and the inputs, in the model's own units."""
        values = self.box.centre + self.box.radius * points
        return values[:, : len(self.state_box)], values[:, len(self.state_box) :]

    def samples(self, points: Array) -> Samples:
        """The first few points are repeated to fill whole vectors."""
        points = np.resize(points, (len(points) + -len(points) % WIDTH, points.shape[1]))
        states, inputs = self.split(points)
        linear = linearise(self.model, states, inputs)
        states = (np.concatenate([states, linear.next_state]) - self.state_box.centre) / self.lengths
        return Samples(points, states.T.copy(), linear.a.reshape(len(points), -1).T.copy())

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """Points of the box and its faces, points that the model reaches from them, and blends of the two."""
        points = generator.uniform(-1, 1, (count, len(self.box)))
        points = np.clip(points * generator.choice([1.0, 1.3, 2.5], (count, 1)), -1, 1)
        reached, plain, mixed = np.split(points, [count // 2, 3 * count // 4])
        self._advance(reached, generator)

        # One state far from what is usual, beside others that are usual, is where an LSTM stretches most.
        usual = reached[generator.integers(len(reached), size=len(mixed))]
        usual += generator.standard_cauchy(usual.shape) * np.minimum(0.1, 0.5 / self.box.radius)
        mixed[:] = np.where(generator.random(mixed.shape) < 0.5, mixed, usual)
        # Activations bend near zero, which uniform points of a wide range hardly ever meet.
        near = plain[::2]
        zero = (generator.normal(size=near.shape) - self.box.centre) / self.box.radius
        near[:] = np.where((self.box.radius > 2) & (generator.random(near.shape) < 0.6), zero, near)
        return generator.permutation(np.clip(points, -1, 1))

    def _advance(self, points: Array, generator: np.random.Generator) -> None:
        """Run the points for anything from one step to near an equilibrium, then give half a new input."""
        n, moving = len(self.state_box), points
        for steps in (1, 2, 4, 8, 16, 64):
            for _ in range(steps):
                states, _ = step(self.model, *self.split(moving))
                moving[:, :n] = (states - self.state_box.centre) / self.state_box.radius
            moving = moving[: 2 * len(moving) // 3]
        points[::2, n:] = generator.permutation(points[::2, n:])


def climb(
    score: Callable[[Array], Array], points: Array, generator: np.random.Generator, steps: int
) -> Array:
    """Move each point toward a local maximum of the score, by random steps of a length that adapts."""
    points, best = points.copy(), score(points)
    lengths = np.full((len(points), 1), 0.2)
    for _ in range(steps):
        moves = generator.normal(size=points.shape) * generator.choice(_STRIDES, points.shape)
        trials = np.clip(points + lengths * moves, -1, 1)
        scores = score(trials)
        better = scores > best
        points[better], best[better] = trials[better], scores[better]
        lengths *= np.where(better, 1.5, 0.87)[:, None]
    return points
