"""Operators that compute, on traced tensors. Parameters carry ONNX's names, as in `moves`."""

from collections.abc import Callable
from functools import partial, reduce
from math import inf
from typing import Any

import numpy as np

from ... import nonlinearities
from ...functions import RELU, clip
from ...nonlinearities import Nonlinearity
from .protos import FLOAT_TYPES
from .sums import Sums
from .tensors import Tensor, Trace, Unsupported, is_traced, require_small
from .terms import Term


def _scaled(nonlinearity: Nonlinearity, outer: float, inner: float = 1.0) -> Nonlinearity:
    return lambda graph, signal: graph.scale(nonlinearity(graph, graph.scale(signal, inner)), outer)


ACTIVATIONS: dict[str, Callable[..., Nonlinearity]] = {
    "Sigmoid": lambda: nonlinearities.sigmoid,
    "Tanh": lambda: nonlinearities.tanh,
    "Relu": lambda: nonlinearities.relu,
    "Softsign": lambda: nonlinearities.softsign,
    "Elu": lambda alpha=1.0: nonlinearities.elu(alpha),
    "LeakyRelu": lambda alpha=0.01: nonlinearities.leaky_relu(alpha),
    "HardSigmoid": lambda alpha=0.2, beta=0.5: nonlinearities.hard_sigmoid(alpha, beta),
    "ScaledTanh": lambda alpha, beta: nonlinearities.scaled_tanh(alpha, beta),
    "Affine": lambda alpha, beta: lambda graph, signal: graph.scale(signal, alpha, beta),
    "Selu": lambda alpha=1.6732631921768188, gamma=1.0507010221481323: _scaled(
        nonlinearities.elu(alpha), gamma
    ),
    "Celu": lambda alpha=1.0: _scaled(nonlinearities.elu(), alpha, 1 / alpha),
    "Abs": lambda: nonlinearities.leaky_relu(-1.0),
    "Swish": lambda alpha=1.0: _scaled(nonlinearities.silu, 1 / alpha, alpha),
    "com.microsoft.QuickGelu": lambda alpha=1.702: _scaled(nonlinearities.silu, 1 / alpha, alpha),
    "HardSwish": lambda: lambda graph, a: graph.product(a, nonlinearities.hard_sigmoid(1 / 6)(graph, a)),
}


def activate(trace: Trace, nonlinearity: Nonlinearity, data: Tensor) -> Tensor:
    return trace.elementwise(partial(trace.terms.activate, nonlinearity), data)


def _add(trace: Trace, left: Tensor, right: Tensor, sign: float = 1.0, /) -> Tensor:
    def total(*operands: Term | np.ndarray) -> Term:
        signed = list(zip((1.0, sign), operands, strict=True))
        offset = sum(factor * value for factor, value in signed if not isinstance(value, Term))
        return trace.terms.sum(*((f, value) for f, value in signed if isinstance(value, Term)), offset=offset)

    return (
        trace.elementwise(total, left, right) if is_traced(left) or is_traced(right) else left + sign * right
    )


def _multiply(trace: Trace, left: Tensor, right: Tensor | float) -> Tensor:
    factor = np.asarray(right)
    if is_traced(left) and is_traced(factor):
        return trace.elementwise(trace.terms.product, left, factor)
    if not is_traced(left) and not is_traced(factor):
        return left * factor
    data, factor = (left, factor) if is_traced(left) else (factor, left)
    return trace.elementwise(lambda term, values: trace.terms.sum((values, term)), data, factor)


def _constant(value: Any, role: str) -> np.ndarray:
    if is_traced(value):
        raise Unsupported(f"has {role} that depends on the data")
    return np.asarray(value, np.float64)


def _power(trace: Trace, base: Tensor, exponent: Tensor) -> Tensor:
    count = _constant(exponent, "an exponent")
    if count.size != 1 or count.ndim > base.ndim or count.item() not in (1, 2, 3, 4):
        raise Unsupported("has an exponent other than 1, 2, 3 or 4")
    return reduce(partial(_multiply, trace), [base] * int(count.item()))


def _matmul(trace: Trace, left: Tensor, right: Tensor) -> Tensor:
    if is_traced(left) and is_traced(right):
        raise Unsupported("multiplies two matrices that depend on the data")
    if is_traced(right):
        if right.ndim == 1:
            return _matmul(trace, right, left.mT if left.ndim > 1 else left)
        return _matmul(trace, right.mT, left.mT).mT if left.ndim > 1 else _matmul(trace, right.mT, left)
    if right.ndim == 1:
        return _matmul(trace, left, right[:, None])[..., 0]
    matrices = right.reshape(-1, *right.shape[-2:])
    if right.ndim > 2 and (left.ndim < 2 or (matrices != matrices[0]).any()):
        raise Unsupported("uses a stack of different matrices")
    if right.ndim > 2:
        left = np.broadcast_to(
            left, require_small(np.broadcast_shapes(left.shape, (*right.shape[:-2], 1, 1)))
        )
    return trace.rowwise(partial(trace.terms.linear, matrices[0].T), left)


def _gemm(
    trace: Trace,
    left: Tensor,
    right: Tensor,
    offset: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    left, right = left.T if transA else left, right.T if transB else right
    product = _matmul(trace, left, right) if is_traced(left) or is_traced(right) else left @ right
    product = _multiply(trace, product, alpha)
    return product if offset is None else _add(trace, product, _multiply(trace, offset, beta))


def _fused_gemm(
    trace: Trace,
    *operands: Tensor,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    given = [value for value in (activation_alpha, activation_beta) if value is not None]
    if activation not in ACTIVATIONS:
        raise Unsupported(f"applies {activation}")
    product = _gemm(trace, *operands, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return activate(trace, ACTIVATIONS[activation](*given), product)


def _einsum(trace: Trace, *operands: Tensor, equation: str) -> Tensor:
    """A dense layer: one axis of the data meets a constant matrix."""
    sources, _, result = equation.replace(" ", "").replace("...", ".").partition("->")
    labelled = sorted(zip(sources.split(","), operands, strict=True), key=lambda item: is_traced(item[1]))
    if len(labelled) == 2 and labelled[0][1].ndim == 2 and "." not in labelled[0][0]:
        (matrix_axes, matrix), (axes, data) = labelled
        for (inner, outer), weights in [(matrix_axes, matrix), (matrix_axes[::-1], matrix.T)]:
            distinct = len({*axes, outer}) == len(axes) + 1
            if distinct and inner in axes and axes.replace(inner, outer) == result:
                axis = axes.index(inner) - (len(axes) if "." in axes[: axes.index(inner)] else 0)
                return np.moveaxis(_matmul(trace, np.moveaxis(data, axis, -1), weights), -1, axis)
    raise Unsupported("is not a plain dense layer")


def _convolve(
    trace: Trace,
    data: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = (),
    strides: Any = (),
) -> Tensor:
    """A kernel of one sample is a dense layer, whatever its dilation and automatic padding."""
    weights = _constant(kernel, "a kernel")
    if weights[0, 0].size != 1 or group != 1 or any(pads) or any(stride != 1 for stride in strides):
        raise Unsupported("is a convolution over several samples")
    result = _matmul(trace, np.moveaxis(data, 1, -1), weights.reshape(weights.shape[:2]).T)
    return np.moveaxis(result if bias is None else _add(trace, result, bias), -1, 1)


def _clip(trace: Trace, data: Tensor, min: Any = None, max: Any = None) -> Tensor:
    low, high = (
        _constant(end, "a limit").item() if end is not None else far for end, far in [(min, -inf), (max, inf)]
    )
    # Exporters write the largest float32 for a missing limit.
    largest = float(np.finfo(np.float32).max)
    function = clip(-inf if low <= -largest else low, inf if high >= largest else high)
    return activate(trace, nonlinearities.plain(function), data)


def _extreme(sign: float, trace: Trace, first: Tensor, second: Tensor) -> Tensor:
    """Max for sign 1 and Min for sign −1."""
    data, other = (first, second) if is_traced(first) else (second, first)
    if is_traced(other) or other.size > 1 or other.ndim > data.ndim:
        excess = _multiply(trace, _add(trace, data, other, -1.0), sign)
        return _add(trace, other, activate(trace, nonlinearities.relu, excess), sign)
    low, high = (other.item(), inf) if sign > 0 else (-inf, other.item())

    def limit(term: Term) -> Term:
        # Max(Min(a, 1), 0) is how a hard sigmoid is often written, and only one clip counts as a gate.
        inner = term.data if term.kind == "apply" and term.data.kind == "clip" else None
        if inner and max(low, inner.low) < min(high, inner.high):
            return trace.terms.apply(clip(max(low, inner.low), min(high, inner.high)), term.operands[0])
        return trace.terms.apply(clip(low, high), term)

    return trace.elementwise(limit, data)


def _either(trace: Trace, condition: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """`torch.lerp` chooses between two spellings of one blend, by the size of its gate."""

    def common(*arms: Term | np.ndarray) -> Term:
        sums = Sums(trace.terms, set())
        one, other = (sums.find_blend(sums.opened(arm)) if isinstance(arm, Term) else None for arm in arms)
        if one and other and one[:3] == other[:3] and one.rest.plus(other.rest, -1.0).is_zero:
            assert isinstance(arms[0], Term)
            return arms[0]
        raise Unsupported("chooses elements by the data")

    if not is_traced(first):
        raise Unsupported("chooses elements by the data")
    return trace.elementwise(common, *np.broadcast_arrays(condition, first, second)[1:])


def _prelu(trace: Trace, data: Tensor, slope: Tensor) -> Tensor:
    def leak(term: Term, share: np.ndarray) -> Term:
        return trace.terms.sum((share, term), (1 - share, trace.terms.apply(RELU, term)))

    return trace.elementwise(leak, data, _constant(slope, "a slope"))


def _reduce(
    mean: bool, trace: Trace, data: Tensor, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    chosen = [] if axes is None else _constant(axes, "an axis").astype(int).ravel().tolist()
    for axis in chosen or ([] if noop_with_empty_axes else range(data.ndim)):
        weights = np.full((data.shape[axis], 1), 1 / data.shape[axis] if mean else 1.0)
        data = np.moveaxis(_matmul(trace, np.moveaxis(data, axis, -1), weights), -1, axis)
    return data if keepdims or (noop_with_empty_axes and not chosen) else data.squeeze(tuple(chosen) or None)


def _normalise(
    trace: Trace,
    data: Tensor,
    *statistics: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    if training_mode or not spatial:
        raise Unsupported("sets training_mode" if training_mode else "sets spatial=0")
    shape = (-1, *[1] * (data.ndim - 2))
    scale, bias, mean, variance = (_constant(values, "a statistic").reshape(shape) for values in statistics)
    factor = scale / np.sqrt(variance + epsilon)
    return _add(trace, _multiply(trace, data, factor), bias - factor * mean)


def _dropout(
    trace: Trace, data: Tensor, ratio: Any = None, training_mode: Any = None, seed: int = 0
) -> Tensor:
    if training_mode is not None and _constant(training_mode, "a mode").any():
        raise Unsupported("is random, because the model was exported in training mode")
    return data


def _cast(trace: Trace, data: Tensor, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    if to not in FLOAT_TYPES:
        raise Unsupported("rounds the data")
    return data


def _cast_like(trace: Trace, data: Tensor, like: Tensor, saturate: int = 1, round_mode: str = "up") -> Tensor:
    if not is_traced(like) and like.dtype.kind != "f":
        raise Unsupported("rounds the data")
    return data if is_traced(data) or data.dtype.kind == "f" else data.astype(np.float32)


def _scaler(trace: Trace, data: Tensor, offset: Any = 0.0, scale: Any = 1.0) -> Tensor:
    return _multiply(trace, _add(trace, data, np.asarray(offset), -1.0), np.asarray(scale))


ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "Add": lambda trace, left, right: _add(trace, left, right),
    "Sub": lambda trace, left, right: _add(trace, left, right, -1.0),
    "Sum": lambda trace, *parts: reduce(partial(_add, trace), parts),
    "Mean": lambda trace, *parts: _multiply(trace, reduce(partial(_add, trace), parts), 1 / len(parts)),
    "Neg": lambda trace, data: _multiply(trace, data, -1.0),
    "Mul": _multiply,
    "Div": lambda trace, left, right: _multiply(trace, left, 1 / _constant(right, "a divisor")),
    "Pow": _power,
    "MatMul": _matmul,
    "Gemm": _gemm,
    "com.microsoft.FusedGemm": _fused_gemm,
    "Einsum": _einsum,
    "Conv": _convolve,
    "Clip": _clip,
    "Max": partial(_extreme, 1.0),
    "Min": partial(_extreme, -1.0),
    "Where": _either,
    "PRelu": _prelu,
    "ReduceSum": partial(_reduce, False),
    "ReduceMean": partial(_reduce, True),
    "BatchNormalization": _normalise,
    "Dropout": _dropout,
    "Cast": _cast,
    "CastLike": _cast_like,
    "ai.onnx.ml.Scaler": _scaler,
}
