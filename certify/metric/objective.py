"""What the fit minimises: the logarithm of a rough prediction of the number of cells."""

from dataclasses import dataclass

import numpy as np

from ...models.box import Array
from .family import Family, Parameters
from .samples import Samples
from .stretch import Stretch, stretch

# What each property of the metric costs beside the model's own curvature, at a caution of 1. The number of
# cells is not sensitive to any one of them.
_STEEPNESS, _CURVATURE, _BOWL, _SHAPE = 0.3, 0.1, 0.1, 0.2
_DISTORTION, _CONDITION = 0.3, 0.3
_LEVEL, _SHARPNESS = 0.8, 3.0
"""For the logarithm of μ, as far as v and the squeeze cause it."""


def growth(parameters: Parameters, samples: Samples) -> Array:
    """log ‖L(f) J L(x)⁻¹‖₂ at each sample. The metric contracts where it is negative."""
    return np.nan_to_num(_forward(parameters, samples, 11)[0], nan=1e3).clip(-1e3, 1e3)


def soft_margin(growths: Array, softness: float) -> Array:
    """−growth where that is well above the softness, and always positive."""
    return 0.5 * (np.sqrt(growths**2 + 4 * softness**2) - growths) + 1e-12


def _soft_maximum(values: Array) -> tuple[float, Array]:
    """With its gradient."""
    shares = np.exp(_SHARPNESS * (values - values.max()))
    return values.max() + np.log(shares.mean()) / _SHARPNESS, shares / shares.sum()


def _forward(p: Parameters, samples: Samples, squarings: int) -> tuple[Array, Array, Array, Stretch]:
    """The growth at each sample, and the features t and levels v at each x and each f(x, u)."""
    states, count = samples.states, samples.jacobians.shape[1]
    features = p.directions @ states
    features += p.offsets[:, None]
    np.tanh(features, out=features)
    levels = p.weights @ features + p.slope @ states + np.einsum("is,is->s", p.bowl @ states, states)
    levels += p.powers @ samples.logs
    shapes = p.shapes.T @ features[: len(p.shapes)]
    for row in range(len(p.base)):
        shapes[row * (row + 3) // 2] += 1
    similarity = np.einsum("ij,lk->ikjl", p.base, np.linalg.inv(p.base)).reshape(p.base.size, -1)
    found = stretch(shapes, similarity @ samples.jacobians, squarings)
    return found.logarithm + levels[count:] - levels[:count], features, levels, found


@dataclass(frozen=True, eq=False)
class Objective:
    """Remainders shrink with the cube of a cell's size, so d axes need (curvature/margin)^(d/3) cells."""

    family: Family
    samples: Samples
    weights: Array
    exponent: float
    softness: float
    """Margins below this are smoothed, so that the objective is finite where the metric fails."""
    caution: float

    def __call__(self, vector: Array) -> tuple[float, Array]:
        p, states, n = self.family.unpack(vector), self.samples.states, self.family.states
        if not p.base.diagonal().min() > 1e-6:
            return np.inf, vector
        squarings = min(max(round(np.log2(0.5 / self.softness)), 3), 9)
        rates, features, levels, found = _forward(p, self.samples, squarings)
        count, shaping = len(rates), self.family.shaping

        thrift = _LEVEL * self.caution**0.25
        margins = soft_margin(rates, self.softness)
        costs = self.weights * margins**-self.exponent
        by_rate = costs * (self.exponent / costs.sum()) / (2 * margins + rates)
        highest, by_highest = _soft_maximum(levels[:count])
        lowest, by_lowest = _soft_maximum(self.samples.logs[:, :count].max(axis=0) - levels[:count])
        by_distortion = _DISTORTION * self.caution * self.exponent / (2 * n) * self.weights
        value = np.log(costs.sum()) + by_distortion @ found.distortion
        value += thrift * (highest + lowest)

        by_level = np.concatenate([thrift * (by_highest - by_lowest) - by_rate, by_rate])
        by_shape = np.hstack(
            [found.by_before * by_rate + by_distortion * found.distortion_by_before, found.by_after * by_rate]
        )
        by_shapes, by_weights = features[:shaping] @ by_shape.T, features @ by_level
        by_argument = np.outer(p.weights, by_level)
        by_argument[:shaping] += p.shapes @ by_shape
        by_argument *= np.subtract(1, np.square(features, out=features), out=features)
        inverse, by_base = np.linalg.inv(p.base).astype(np.float64), np.zeros((n, n))
        by_base[np.tri(n, dtype=bool)] = found.by_base @ by_rate
        gradient = Parameters(
            base=by_base @ inverse.T,
            directions=by_argument @ states.T,
            offsets=by_argument.sum(axis=1),
            shapes=by_shapes,
            weights=by_weights,
            slope=states @ by_level,
            bowl=(states * by_level) @ states.T,
            powers=self.samples.logs @ by_level,
        )
        return float(value + self._penalise(p, inverse, gradient)), gradient.flat()

    def _penalise(self, p: Parameters, inverse: Array, gradient: Parameters) -> float:
        """The cost of curved features and of an ill-conditioned base. Adds its derivative to `gradient`."""
        heights = p.weights**2 + 1e-4
        heights[: len(p.shapes)] += _SHAPE * (p.shapes**2).sum(axis=1)
        heights, smooth = np.sqrt(heights), np.sqrt(p.directions**2 + 0.01)
        widths, bowl = smooth.sum(axis=1), np.sqrt(p.bowl**2 + 0.01)
        bends = _CURVATURE * widths**3 + _STEEPNESS * widths
        curvature = 1 / self.caution + heights @ bends + _BOWL * bowl.sum()
        factor = self.exponent / curvature
        by_height = factor * bends / heights
        gradient.weights[:] += by_height * p.weights
        gradient.shapes[:] += _SHAPE * by_height[: len(p.shapes), None] * p.shapes
        gradient.directions[:] += (
            (factor * heights * (3 * _CURVATURE * widths**2 + _STEEPNESS))[:, None] * p.directions / smooth
        )
        gradient.bowl[:] += factor * _BOWL * p.bowl / bowl

        spread, weight = (p.base**2).sum() + (inverse**2).sum(), _CONDITION * self.caution * self.exponent
        gradient.base[:] += 2 * weight / spread * (p.base - inverse.T @ inverse @ inverse.T)
        return self.exponent * np.log(curvature) + weight * np.log(spread)
