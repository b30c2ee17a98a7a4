"""What the fit minimises: the logarithm of a rough prediction of the number of cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.box import Array
from ...verification.metric.claims import Metric
from .samples import Samples
from .stretch import Stretch, stretch


P = dict(kappa=0.02, dist=0.1, cond=0.1, level=1.0, a0=0.7)


@dataclass(frozen=True)
class Family:
    """The metrics of one size, on states scaled to [−1, 1], as flat vectors of parameters."""

    states: int
    shaping: int
    """The features that enter N as well as v."""
    features: int

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        n, k = self.states, self.features
        return [(n, n), (k, n), (k,), (self.shaping, n * (n + 1) // 2), (k,), (n,), (n, n)]

    @cached_property
    def _slices(self) -> list[slice]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes]).tolist()
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def _triangle(self) -> Array:
        return np.flatnonzero(np.tri(self.states))

    def unpack(self, vector: Array) -> Metric:
        metric = Metric(
            *(vector[part].reshape(shape) for part, shape in zip(self._slices, self._shapes, strict=True))
        )
        shapes = np.zeros((self.shaping, self.states**2))
        shapes[:, self._triangle] = metric.shapes
        return metric._replace(shapes=shapes.reshape(self.shaping, self.states, self.states))

    def pack(self, metric: Metric) -> Array:
        shapes = metric.shapes.reshape(self.shaping, self.states**2)[:, self._triangle]
        return np.concatenate([part.ravel() for part in metric._replace(shapes=shapes)])

    def start(self, anchors: Array, generator: np.random.Generator) -> Array:
        """The Euclidean metric, with idle features that each change sign at one of the anchors."""
        metric = self.unpack(np.zeros(self._slices[-1].stop))
        directions = generator.normal(size=metric.directions.shape) * P["a0"] * 2 / np.sqrt(self.states)
        offsets = -(directions * anchors[:, : self.features].T).sum(axis=1)
        return self.pack(metric._replace(base=np.eye(self.states), directions=directions, offsets=offsets))


def unscaled(metric: Metric, centre: Array, scale: Array) -> Metric:
    """The same metric, up to a constant factor, as a function of the model's own state."""
    directions, bowl = metric.directions / scale, metric.bowl / np.outer(scale, scale)
    return metric._replace(
        directions=directions,
        offsets=metric.offsets - directions @ centre,
        slope=metric.slope / scale - (bowl + bowl.T) @ centre,
        bowl=bowl,
        shapes=metric.shapes @ metric.base,
    )


def parts(metric: Metric, states: Array) -> tuple[Array, Array, Array]:
    """The features t, the level v and the flattened N, for states along the last axis."""
    features = metric.directions @ states
    features += metric.offsets[:, None]
    np.tanh(features, out=features)
    levels = (
        metric.weights @ features
        + metric.slope @ states
        + np.einsum("is,is->s", metric.bowl @ states, states)
    )
    shapes = metric.shapes.reshape(len(metric.shapes), metric.base.size).T @ features[: len(metric.shapes)]
    shapes[:: len(metric.base) + 1] += 1
    return features, levels, shapes


def _forward(metric: Metric, samples: Samples, squarings: int) -> tuple[Array, Array, Array, Stretch]:
    features, levels, shapes = parts(metric, samples.states)
    count = samples.jacobians.shape[1]
    jacobians = np.kron(metric.base, np.linalg.inv(metric.base).T) @ samples.jacobians
    found = stretch(shapes[:, :count].copy(), shapes[:, count:].copy(), jacobians, squarings)
    return found.logarithm + levels[count:] - levels[:count], features, levels, found


def growth(metric: Metric, samples: Samples) -> Array:
    """log ‖L(f) J L(x)⁻¹‖₂ at each sample. The metric contracts where it is negative."""
    return _forward(metric, samples, 11)[0]


@dataclass(frozen=True, eq=False)
class Objective:
    """Remainders shrink with the cube of a cell's size, so d axes need (curvature/margin)^(d/3) cells."""

    family: Family
    samples: Samples
    weights: Array
    exponent: float
    softness: float
    """Margins below this are smoothed, so that the objective is finite where the metric fails."""

    def __call__(self, vector: Array) -> tuple[float, Array]:
        metric, (states, _), n = self.family.unpack(vector), self.samples, self.family.states
        squarings = int(np.clip(np.log2(0.5 / self.softness), 3, 9))
        rates, features, levels, found = _forward(metric, self.samples, squarings)
        count, shaping = len(rates), self.family.shaping

        root = np.sqrt(rates**2 + 4 * self.softness**2)
        costs = self.weights * (0.5 * (root - rates)) ** -self.exponent
        value = np.log(costs.sum())
        by_rate = costs * self.exponent / (root * costs.sum())

        distortion = found.distortion.mean() / (2 * n)
        centred = levels[:count] - levels[:count].mean()
        value += P["dist"] * self.exponent * distortion + P["level"] * (centred**2).mean()
        by_level = np.concatenate([2 * P["level"] / count * centred - by_rate, by_rate])
        by_shape = np.empty((n * n, 2 * count))
        np.multiply(found.by_before, by_rate, out=by_shape[:, :count])
        by_shape[:, :count] += P["dist"] * self.exponent / (2 * n * count) * found.distortion_by_before
        np.multiply(found.by_after, by_rate, out=by_shape[:, count:])

        by_shapes = (features[:shaping] @ by_shape.T).reshape(metric.shapes.shape)
        by_weights = features @ by_level
        by_argument = np.outer(metric.weights, by_level)
        by_argument[:shaping] += metric.shapes.reshape(shaping, n * n) @ by_shape
        np.square(features, out=features)
        by_argument *= np.subtract(1, features, out=features)
        inverse = np.linalg.inv(metric.base)
        gradient = Metric(
            base=(found.by_frame @ by_rate).reshape(n, n) @ inverse.T,
            directions=by_argument @ states.T,
            offsets=by_argument.sum(axis=1),
            shapes=by_shapes,
            weights=by_weights,
            slope=states @ by_level,
            bowl=(states * by_level) @ states.T,
        )
        value += self._penalise(metric, inverse, gradient)
        gradient.base[:] = np.tril(gradient.base)
        return float(value), self.family.pack(gradient)

    def _penalise(self, metric: Metric, inverse: Array, gradient: Metric) -> float:
        """The cost of curved features and of an ill-conditioned frame. Adds its derivative to `gradient`."""
        shaping = self.family.shaping
        heights = metric.weights**2 + 1e-4
        heights[:shaping] += (metric.shapes**2).sum(axis=(1, 2))
        heights = np.sqrt(heights)
        smooth = np.sqrt(metric.directions**2 + 0.01)
        widths = smooth.sum(axis=1)
        curvature = 1 + P["kappa"] * heights @ widths**3
        factor = self.exponent * P["kappa"] / curvature
        by_height = factor * widths**3 / heights
        gradient.weights[:] += by_height * metric.weights
        gradient.shapes[:] += by_height[:shaping, None, None] * metric.shapes
        gradient.directions[:] += (3 * factor * heights * widths**2)[:, None] * metric.directions / smooth

        spread = ((metric.base**2).sum() + (inverse**2).sum()) / (2 * len(inverse))
        weight = P["cond"] * self.exponent
        gradient.base[:] += weight / (spread * len(inverse)) * (metric.base - inverse.T @ inverse @ inverse.T)
        return self.exponent * np.log(curvature) + weight * np.log(spread)
