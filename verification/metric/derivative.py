"""One step of a model graph and its directional derivatives, as a scalar program."""

from collections.abc import Sequence
from math import inf
from typing import TypeAlias

from ...models.functions import Function
from ...models.graph import Activation, Affine, Blend, Model, Product
from .curves import EXP, RECIPROCAL, RELU, RELU_SLOPE, SIGMOID, SIGMOID_SLOPE, TANH, TANH_SLOPE
from .program import ONE, Scalar, Tracer

Vector: TypeAlias = list[Scalar]
Jet: TypeAlias = list[Scalar]
"""A value, followed by its derivative in each direction."""


def trace_step(
    tracer: Tracer, model: Model, point: Vector, directions: Sequence[Vector]
) -> tuple[Vector, list[Vector]]:
    """f and its derivative in each direction, at `point`. The point and the directions list x, then u."""
    jets = [list(jet) for jet in zip(point, *directions, strict=True)]
    signals: dict[int, list[Jet]] = {0: jets[model.state_size :]}
    for block, part in zip(model.states, model.state_slices, strict=True):
        signals[block.signal] = jets[part]
    for signal in model.update_signals:
        match node := model.nodes[signal]:
            case Affine():
                sources = [jet for source in node.sources for jet in signals[source]]
                signals[signal] = [
                    _affine(
                        tracer,
                        [w for weight in node.weights for w in weight[row]],
                        sources,
                        bias,
                        len(jets[0]),
                    )
                    for row, bias in enumerate(node.bias)
                ]
            case Activation():
                signals[signal] = [_activation(tracer, node.function, jet) for jet in signals[node.source]]
            case Product():
                pairs = zip(signals[node.left], signals[node.right], strict=True)
                signals[signal] = [_product(tracer, *pair) for pair in pairs]
            case Blend():
                triples = zip(signals[node.gate], signals[node.kept], signals[node.fresh], strict=True)
                signals[signal] = [_blend(tracer, node.function, *triple) for triple in triples]
    value, *derivatives = zip(*(jet for block in model.states for jet in signals[block.next]), strict=True)
    return list(value), [list(derivative) for derivative in derivatives]


def _affine(tracer: Tracer, weights: list[float], sources: list[Jet], bias: float, length: int) -> Jet:
    return [tracer.linear(weights, (jet[k] for jet in sources), 0.0 if k else bias) for k in range(length)]


def _activation(tracer: Tracer, function: Function, argument: Jet) -> Jet:
    value, slope = value_and_slope(tracer, function, argument[0])
    return [value, *(tracer.product(slope, change) for change in argument[1:])]


def _product(tracer: Tracer, left: Jet, right: Jet) -> Jet:
    changes = (tracer.dot((a, left[0]), (right[0], b)) for a, b in zip(left[1:], right[1:], strict=True))
    return [tracer.product(left[0], right[0]), *changes]


def _blend(tracer: Tracer, function: Function, gate: Jet, kept: Jet, fresh: Jet) -> Jet:
    """kept + (1 − z)(fresh − kept), so that a slow unit's errors are as small as its step."""
    opening, slope = value_and_slope(tracer, function, gate[0])
    share = tracer.linear([-1.0], [opening], 1.0)
    gaps = [tracer.linear((1.0, -1.0), pair) for pair in zip(fresh, kept, strict=True)]
    pull = tracer.product(slope, gaps[0], -1.0)
    return [
        tracer.dot((ONE, share, pull if k else None), (kept[k], gaps[k], gate[k])) for k in range(len(gate))
    ]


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
