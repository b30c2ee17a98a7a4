"""The four inequalities that make a metric a certificate.

Each has the form FᵀF ≻ GᵀG, for matrices F and G that vary over a box.
"""

from collections.abc import Sequence
from functools import partial

from ...models.box import Box
from ...models.graph import Model
from ..interval import Interval
from .arrays import Metric
from .curves import ASINH, BELOW_EXP, EXP, LOG_HYPOT, TANH
from .derivative import Vector, trace_step
from .program import ONE, Program, Scalar, Term, Tracer


def contraction_claim(metric: Metric, model: Model, state_box: Box, input_range: Box, rate: float) -> Program:
    """‖L(f) ∂f/∂x ξ‖ < rate·‖L(x) ξ‖ on X × U."""
    tracer = Tracer(len(state_box) + len(input_range), len(state_box))
    point = _point(tracer, state_box, input_range)
    directions = [column + [None] * len(input_range) for column in tracer.basis]
    next_state, changes = trace_step(tracer, model, point, directions)
    before, columns = _measured(tracer, metric, point[: len(state_box)], tracer.basis, rate)
    after, images = _measured(tracer, metric, next_state, changes)
    growth = tracer.linear((1.0, -1.0), (after, before))
    if len(metric.shapes):
        return tracer.program(_gram(columns), _weight(tracer, growth), _gram(images))
    # With a constant N the larger side is nearly diagonal, so it takes the level's remainder at less cost.
    # It is a Gram matrix, so a factor that is too small only strengthens the claim.
    lift = tracer.apply(BELOW_EXP, tracer.linear([-2.0], [growth]))
    return tracer.program(_gram(columns), ONE, _gram(images), lift)


def gain_claim(metric: Metric, model: Model, state_box: Box, input_range: Box, gain: float) -> Program:
    """‖L(f) ∂f/∂u η‖ < gain·‖η‖ on X × U."""
    tracer = Tracer(len(state_box) + len(input_range), len(input_range))
    directions = [[None] * len(state_box) + column for column in tracer.basis]
    next_state, changes = trace_step(tracer, model, _point(tracer, state_box, input_range), directions)
    level, images = _measured(tracer, metric, next_state, changes)
    return tracer.program(_round(tracer, gain), _weight(tracer, level), _gram(images))


def upper_claim(metric: Metric, state_box: Box, inputs: int, upper: float) -> Program:
    """‖L(x) ξ‖ < upper·‖ξ‖ on X."""
    tracer = Tracer(len(state_box), len(state_box), idle_axes=inputs)
    level, columns = _measured(tracer, metric, _point(tracer, state_box), tracer.basis)
    return tracer.program(_round(tracer, upper), _weight(tracer, level), _gram(columns))


def lower_claim(metric: Metric, state_box: Box, inputs: int, lower: float) -> Program:
    """‖L(x) ξ‖ > lower·‖ξ‖ on X."""
    tracer = Tracer(len(state_box), len(state_box), idle_axes=inputs)
    level, columns = _measured(tracer, metric, _point(tracer, state_box), tracer.basis)
    negated = tracer.linear([-1.0], [level])
    return tracer.program(_gram(columns), _weight(tracer, negated), _round(tracer, lower))


def _point(tracer: Tracer, *boxes: Box) -> Vector:
    """The point that the coordinates stand for. They reach every point of the boxes."""
    centre, radius = Interval.concatenate([Interval.of(box) for box in boxes]).centre_and_radius()
    return [tracer.linear([r], [e], c) for c, r, e in zip(centre, radius, tracer.coordinates, strict=True)]


def _measured(
    tracer: Tracer, metric: Metric, state: Vector, vectors: Sequence[Vector], factor: float = 1.0
) -> tuple[Scalar, list[Vector]]:
    """v(x), and factor·e^−v L(x) ξ for each vector ξ."""
    squeezed = map(partial(_squeezed, tracer), metric.squeeze, state)
    state, logs, shrinks = map(list, zip(*squeezed, strict=True))
    rows = zip(metric.directions, metric.offsets, strict=True)
    features = [tracer.apply(TANH, tracer.linear(row, state, offset)) for row, offset in rows]
    pulls = [tracer.linear(row, state, slope) for row, slope in zip(metric.bowl, metric.slope, strict=True)]
    level = tracer.sum(
        [(weight, feature, ONE) for weight, feature in zip(metric.weights, features, strict=True)]
        + [(1.0, pull, value) for pull, value in zip(pulls, state, strict=True)]
        + [(power, log, ONE) for power, log in zip(metric.powers, logs, strict=True)]
    )
    shaping, indices = features[: len(metric.shapes)], range(len(state))

    def entry(i: int, k: int) -> Scalar:
        return tracer.product(tracer.linear(metric.shapes[:, i, k], shaping, metric.base[i, k]), shrinks[k])

    shape = [[entry(i, k) for k in indices] for i in indices]
    return level, [[tracer.dot(row, vector, factor) for row in shape] for vector in vectors]


def _squeezed(tracer: Tracer, squeeze: float, value: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """s, r and e^−r of one state."""
    if squeeze == 0:
        return value, None, ONE
    argument = tracer.linear([squeeze], [value])
    log = tracer.apply(LOG_HYPOT, argument)
    return tracer.apply(ASINH, argument), log, tracer.apply(EXP, tracer.linear([-1.0], [log]))


def _gram(columns: Sequence[Vector]) -> list[list[Term]]:
    pairs = ((columns[i], columns[k]) for i in range(len(columns)) for k in range(i + 1))
    return [[(1.0, a, b) for a, b in zip(*pair, strict=True)] for pair in pairs]


def _round(tracer: Tracer, factor: float) -> list[list[Term]]:
    """The Gram matrix of factor·T."""
    return _gram([[tracer.linear([factor], [entry]) for entry in column] for column in tracer.basis])


def _weight(tracer: Tracer, level: Scalar) -> Scalar:
    """The factor that e^level puts on a Gram matrix."""
    return tracer.apply(EXP, tracer.linear([2.0], [level]))
