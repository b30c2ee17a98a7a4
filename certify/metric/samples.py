"""Points of X × U at which the metric is fitted, in coordinates that run from −1 to 1."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.box import Array, Box
from ...models.graph import Model, Product, operands
from ...models.simulation import linearise, step
from ...verification.metric.lanes import WIDTH

_SQUEEZE = 0.5
_STRIDES = (0.0, 0.0, 0.1, 1.0, 1.0)
"""A random step leaves some axes alone, which lets a point slide along a face of the box."""


class Samples(NamedTuple):
    """A multiple of WIDTH points, with what the fit needs to know about each."""

    points: Array
    states: Array
    """(n, 2·count): every x and then every f(x, u), squeezed and placed in `Domain.frame`."""
    logs: Array
    """(n, 2·count): the r of `Metric` at those states."""
    jacobians: Array
    """(n², count), between the squeezed states."""

    def take(self, chosen: NDArray[np.intp]) -> Samples:
        both = np.concatenate([chosen, chosen + len(self.points)])
        states, logs = self.states.take(both, axis=1), self.logs.take(both, axis=1)
        return Samples(self.points[chosen], states, logs, self.jacobians.take(chosen, axis=1))

    def joined(self, other: Samples) -> Samples:
        def paired(mine: Array, theirs: Array) -> Array:
            return np.dstack([part.reshape(len(part), 2, -1) for part in (mine, theirs)]).reshape(
                len(mine), -1
            )

        return Samples(
            np.vstack([self.points, other.points]),
            paired(self.states, other.states),
            paired(self.logs, other.logs),
            np.hstack([self.jacobians, other.jacobians]),
        )


def squeezed(values: Array, squeeze: Array) -> Array:
    """The s of `Metric`."""
    return np.where(squeeze, np.arcsinh(squeeze * values), values) if squeeze.any() else values


@dataclass(frozen=True, eq=False)
class Domain:
    model: Model
    state_box: Box
    input_range: Box

    @cached_property
    def squeeze(self) -> Array:
        """The k of `Metric`: 0, except for a state that a gate multiplies and that has a wide range.

        An LSTM's cell may range over ±50, and out there only its relative change counts.
        """
        nodes = (self.model.nodes[signal] for signal in self.model.update_signals)
        factors = {signal for node in nodes if isinstance(node, Product) for signal in operands(node)}
        gated = np.concatenate([np.full(len(b.initial), b.signal in factors) for b in self.model.states])
        return np.where(gated & (self.state_box.radius > 1.5), _SQUEEZE, 0.0)

    @cached_property
    def box(self) -> Box:
        """X × U, squeezed."""
        return Box(*squeezed(self._corners, self._squeeze))

    @cached_property
    def frame(self) -> tuple[Array, Array, Array]:
        """The centre and the scale in which the fit sees the squeezed states, and the squeeze."""
        n = len(self.state_box)
        return self.box.centre[:n], np.where(self.squeeze, 1.0, self.box.radius[:n]), self.squeeze

    @cached_property
    def _corners(self) -> Array:
        return np.array(self.state_box.pairs() + self.input_range.pairs()).T

    @cached_property
    def _squeeze(self) -> Array:
        return np.pad(self.squeeze, (0, len(self.input_range)))

    def split(self, points: Array) -> tuple[Array, Array]:
        """The states and the inputs, in the model's own units."""
        values, wide = self.box.centre + self.box.radius * points, np.flatnonzero(self.squeeze)
        values[:, wide] = np.sinh(values[:, wide]) / self.squeeze[wide]
        return values[:, : len(self.state_box)], values[:, len(self.state_box) :]

    def from_cells(self, centres: Array) -> Array:
        """The points at these positions of the checker, whose coordinates are not squeezed."""
        box = Box(*self._corners)
        return self._points(box.centre + box.radius * centres)

    def _points(self, values: Array) -> Array:
        return (squeezed(values, self._squeeze) - self.box.centre) / np.maximum(self.box.radius, 1e-300)

    def samples(self, points: Array) -> Samples:
        """The first few points are repeated to fill whole vectors."""
        count = len(points) + -len(points) % WIDTH
        points = np.resize(points, (count, points.shape[1]))
        (states, inputs), (centre, scale, squeeze) = self.split(points), self.frame
        linear = linearise(self.model, states, inputs)
        states = np.concatenate([states, linear.next_state])
        lengths = np.sqrt(1 + (squeeze * states) ** 2)
        jacobians = (linear.a * lengths[:count, None] / lengths[count:, :, None]).reshape(count, -1)
        parts = (squeezed(states, squeeze) - centre) / scale, np.log(lengths), jacobians
        return Samples(points, *(part.T.copy() for part in parts))

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """Points of the box and its faces, points that the model reaches from them, and blends of the two."""
        points = generator.uniform(-1, 1, (count, len(self.box)))
        points = np.clip(points * generator.choice([1.0, 1.3, 2.5], (count, 1)), -1, 1)
        reached, _, mixed = np.split(points, [count // 2, 3 * count // 4])
        self._advance(reached, generator)

        # One state far from what is usual, beside others that are usual, is where an LSTM stretches most.
        usual = reached[generator.integers(len(reached), size=len(mixed))]
        usual += 0.1 * generator.standard_cauchy(usual.shape)
        mixed[:] = np.where(generator.random(mixed.shape) < 0.5, mixed, usual)
        return generator.permutation(np.clip(points, -1, 1))

    def _advance(self, points: Array, generator: np.random.Generator) -> None:
        """Run the points for anything from one step to near an equilibrium, then give half a new input."""
        (states, inputs), moving = self.split(points), len(points)
        for steps in (1, 2, 4, 8, 16, 64):
            for _ in range(steps):
                states[:moving], _ = step(self.model, states[:moving], inputs[:moving])
            moving = 2 * moving // 3
        inputs[::2] = generator.permutation(inputs[::2])
        points[:] = self._points(np.hstack([states, inputs]))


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
