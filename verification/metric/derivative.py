"""One step of a model graph and its directional derivatives, as a scalar program."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple, TypeAlias

from ...models.functions import Function
from ...models.graph import Activation, Affine, Blend, Model, Product
from .curves import EXP, RECIPROCAL, RELU, RELU_SLOPE, SIGMOID, SIGMOID_SLOPE, TANH, TANH_SLOPE
from .program import ONE, Scalar, Term, Tracer

Vector: TypeAlias = list[Scalar]
Change: TypeAlias = dict[tuple[Scalar, ...], Scalar]
"""The derivatives in all directions, as Σ value·key. Element-wise steps then cost the same for any number."""


class Jet(NamedTuple):
    value: Scalar
    change: Change


def trace_step(
    tracer: Tracer, model: Model, point: Vector, directions: Sequence[Vector]
) -> tuple[Vector, list[Vector]]:
    """f and its derivative in each direction, at `point`. The point and the directions list x, then u."""
    jets = [Jet(value, {seed: ONE}) for value, seed in zip(point, zip(*directions, strict=True), strict=True)]
    signals: dict[int, list[Jet]] = {0: jets[model.state_size :]}
    for block, part in zip(model.states, model.state_slices, strict=True):
        signals[block.signal] = jets[part]
    for signal in model.update_signals:
        match node := model.nodes[signal]:
            case Affine():
                sources = [jet for source in node.sources for jet in signals[source]]
                rows = ([w for weight in node.weights for w in weight[row]] for row in range(node.size))
                pairs = zip(rows, node.bias, strict=True)
                signals[signal] = [
                    _affine(tracer, row, sources, bias, len(directions)) for row, bias in pairs
                ]
            case Activation():
                signals[signal] = [_activation(tracer, node.function, jet) for jet in signals[node.source]]
            case Product():
                pairs = zip(signals[node.left], signals[node.right], strict=True)
                signals[signal] = [_product(tracer, *pair) for pair in pairs]
            case Blend():
                triples = zip(signals[node.gate], signals[node.kept], signals[node.fresh], strict=True)
                signals[signal] = [_blend(tracer, node.function, *triple) for triple in triples]
    after = [jet for block in model.states for jet in signals[block.next]]
    derivatives = [[_along(tracer, jet.change, k) for jet in after] for k in range(len(directions))]
    return [jet.value for jet in after], derivatives


def _along(tracer: Tracer, change: Change, direction: int) -> Scalar:
    return tracer.dot(change.values(), (seed[direction] for seed in change))


def _combined(tracer: Tracer, parts: Iterable[tuple[float, Scalar, Change]]) -> Change:
    """Σ weight·factor·change"""
    terms: dict[tuple[Scalar, ...], list[Term]] = {}
    for weight, factor, change in parts:
        for seed, coefficient in change.items():
            terms.setdefault(seed, []).append((weight, factor, coefficient))
    return {seed: tracer.sum(group) for seed, group in terms.items()}


def _affine(tracer: Tracer, weights: list[float], sources: list[Jet], bias: float, directions: int) -> Jet:
    value = tracer.linear(weights, (jet.value for jet in sources), bias)
    parts = [(weight, ONE, jet.change) for weight, jet in zip(weights, sources, strict=True) if weight != 0]
    if len(parts) <= 2:
        return Jet(value, _combined(tracer, parts))
    seed = (
        tracer.linear(weights, (_along(tracer, jet.change, k) for jet in sources)) for k in range(directions)
    )
    return Jet(value, {tuple(seed): ONE})


def _activation(tracer: Tracer, function: Function, argument: Jet) -> Jet:
    value, slope = value_and_slope(tracer, function, argument.value)
    return Jet(value, _combined(tracer, [(1.0, slope, argument.change)]))


def _product(tracer: Tracer, left: Jet, right: Jet) -> Jet:
    change = _combined(tracer, [(1.0, right.value, left.change), (1.0, left.value, right.change)])
    return Jet(tracer.product(left.value, right.value), change)


def _blend(tracer: Tracer, function: Function, gate: Jet, kept: Jet, fresh: Jet) -> Jet:
    """kept + (1 − z)(fresh − kept), so that a slow unit's errors are as small as its step."""
    opening, slope = value_and_slope(tracer, function, gate.value)
    share, gap = tracer.linear([-1.0], [opening], 1.0), tracer.linear((1.0, -1.0), (fresh.value, kept.value))
    parts = [
        (1.0, opening, kept.change),
        (1.0, share, fresh.change),
        (-1.0, tracer.product(slope, gap), gate.change),
    ]
    return Jet(tracer.dot((ONE, share), (kept.value, gap)), _combined(tracer, parts))


def value_and_slope(tracer: Tracer, function: Function, argument: Scalar) -> tuple[Scalar, Scalar]:
    def rectified(sign: float, offset: float = 0.0, kind: int = RELU) -> Scalar:
        return tracer.apply(kind, tracer.linear([sign], [argument], offset))

    match function.kind:
        case "tanh":
            return tracer.apply(TANH, argument), tracer.apply(TANH_SLOPE, argument)
        case "sigmoid":
            return tracer.apply(SIGMOID, argument), tracer.apply(SIGMOID_SLOPE, argument)
        case "softsign":
            factor = tracer.apply(
                RECIPROCAL, tracer.linear((1.0, 1.0), (rectified(1.0), rectified(-1.0)), 1.0)
            )
            return tracer.product(argument, factor), tracer.product(factor, factor)
        case "elu":
            slope = tracer.apply(EXP, tracer.linear([-1.0], [rectified(-1.0)]))
            return tracer.linear((1.0, 1.0), (rectified(1.0), slope), -1.0), slope
        case "clip":
            value, slope = argument, ONE
            if function.low > -inf:
                value = tracer.linear([1.0], [rectified(1.0, -function.low)], function.low)
                slope = rectified(1.0, -function.low, RELU_SLOPE)
            if function.high < inf:
                value = tracer.linear((1.0, -1.0), (value, rectified(1.0, -function.high)))
                slope = tracer.linear((1.0, -1.0), (slope, rectified(1.0, -function.high, RELU_SLOPE)))
            return value, slope
