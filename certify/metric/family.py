"""The metrics that the fit chooses from, as flat vectors of parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...verification.metric.arrays import Metric


class Parameters(NamedTuple):
    """Those of `Metric` for a scaled state, but with N = (I + Σ t_j·shapes_j)·base, which is easier to fit.

    The matrices are lower triangular, which halves the checker's work. `shapes` holds only the triangles.
    """

    base: Array
    directions: Array
    offsets: Array
    shapes: Array
    weights: Array
    slope: Array
    bowl: Array
    powers: Array

    def flat(self) -> Array:
        triangle = np.tri(len(self.base), dtype=bool)
        return np.concatenate(
            [part.ravel() for part in self._replace(base=self.base[triangle], bowl=self.bowl[triangle])]
        )

    def metric(self, centre: Array, scale: Array, squeeze: Array) -> Metric:
        """The same metric, up to a constant factor, as a function of s = centre + scale·(scaled state)."""
        directions, bowl = self.directions / scale, self.bowl / np.outer(scale, scale)
        slope = self.slope / scale - (bowl + bowl.T) @ centre
        shapes = _triangular(self.shapes, len(scale)) @ self.base
        offsets, powers = self.offsets - directions @ centre, np.where(squeeze, self.powers, 0.0)
        # Split evenly about its diagonal, the same bowl leaves smaller remainders.
        bowl = (bowl + bowl.T) / 2
        return Metric(self.base, directions, offsets, shapes, self.weights, slope, bowl, squeeze, powers)


@dataclass(frozen=True)
class Family:
    states: int
    shaping: int
    """The features that enter N as well as v."""
    features: int

    @cached_property
    def _layout(self) -> list[tuple[slice, tuple[int, ...]]]:
        n, k, triangle = self.states, self.features, self.states * (self.states + 1) // 2
        shapes = [(triangle,), (k, n), (k,), (self.shaping, triangle), (k,), (n,), (triangle,), (n,)]
        ends = np.cumsum([np.prod(shape) for shape in shapes]).tolist()
        return list(zip(map(slice, [0, *ends], ends), shapes, strict=True))

    def unpack(self, vector: Array) -> Parameters:
        parts = Parameters(*(vector[part].reshape(shape) for part, shape in self._layout))
        return parts._replace(
            base=_triangular(parts.base, self.states), bowl=_triangular(parts.bowl, self.states)
        )

    def start(self, anchors: Array, generator: np.random.Generator) -> Array:
        """The Euclidean metric, with idle features that each change sign at one column of `anchors`."""
        zero = self.unpack(np.zeros(self._layout[-1][0].stop))
        directions = generator.normal(size=zero.directions.shape) * 1.4 / np.sqrt(self.states)
        offsets = -(directions * anchors[:, : self.features].T).sum(axis=1)
        base, powers = np.eye(self.states), np.full(self.states, 0.5)
        return zero._replace(base=base, directions=directions, offsets=offsets, powers=powers).flat()


def _triangular(entries: Array, order: int) -> Array:
    matrices = np.zeros((*entries.shape[:-1], order, order))
    matrices[..., np.tri(order, dtype=bool)] = entries
    return matrices
