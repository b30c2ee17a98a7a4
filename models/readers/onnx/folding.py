"""Compute the operators whose inputs are all constant, and the shapes of those that cannot be traced."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .protos import NodeProto, attributes, to_dtype
from .tensors import Tensor, Unsupported, is_traced, require_small


def _divide(left: Tensor, right: Tensor) -> Tensor:
    return (left / right).astype(left.dtype)


# The usual arithmetic on shapes and counters. ONNX's reference evaluator is slow to import and to call.
_QUICK: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Neg": np.negative,
    "Less": np.less, "Greater": np.greater, "Equal": np.equal,
    "And": np.logical_and, "Or": np.logical_or, "Not": np.logical_not,
}  # fmt: skip

# Deterministic operators, whose work is bounded by the sizes of their inputs and outputs.
_FOLDED = frozenset(
    """Abs CastLike Ceil Clip Cos DequantizeLinear Elu Erf Exp EyeLike Floor GatherElements GatherND
    Gemm GreaterOrEqual HardSigmoid LeakyRelu LessOrEqual Log LpNormalization MatMul Max Mean Min Mod
    Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare Relu Round Sigmoid Sign Sin Softmax Softplus Softsign Sqrt Sum Tanh Trilu
    Xor""".split()  # noqa: SIM905
)


def is_standard(node: NodeProto) -> bool:
    if node.op_type in _QUICK and not node.domain:
        return True
    from onnx.defs import has

    return has(node.op_type, "" if node.domain == "ai.onnx" else node.domain)


def fold(node: NodeProto, inputs: Sequence[Any], opsets: Mapping[str, int]) -> list[Tensor]:
    if node.op_type == "Cast":
        return [inputs[0].astype(to_dtype(attributes(node)["to"]))]
    if (
        node.op_type in _QUICK
        and not node.attribute
        and len(inputs) == (1 if node.op_type in ("Neg", "Not") else 2)
    ):
        require_small(np.broadcast_shapes(*(value.shape for value in inputs)))
        return [_QUICK[node.op_type](*inputs)]
    if node.op_type not in _FOLDED or None in output_shapes(node, inputs, opsets):
        raise Unsupported("is not among the operators that are read")
    import onnx
    from onnx.reference import ReferenceEvaluator

    feeds = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
    graph = onnx.helper.make_graph(
        [node],
        "constant",
        [onnx.helper.make_empty_tensor_value_info(name) for name in feeds],
        [onnx.helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    return list(ReferenceEvaluator(graph, opsets=dict(opsets)).run(None, feeds))  # pyright: ignore


def output_shapes(
    node: NodeProto, inputs: Sequence[Any], opsets: Mapping[str, int]
) -> list[tuple[int, ...] | None]:
    import onnx

    given = {
        name: value for name, value in zip(node.input, inputs, strict=True) if isinstance(value, np.ndarray)
    }
    constants = {name: value for name, value in given.items() if not is_traced(value)}
    real = next((value.dtype for value in constants.values() if value.dtype.kind == "f"), np.dtype("f"))
    types = {
        name: onnx.helper.make_tensor_type_proto(
            onnx.helper.np_dtype_to_tensor_dtype(value.dtype if name in constants else real),
            value.shape,
        )
        for name, value in given.items()
    }
    data = {
        name: onnx.numpy_helper.from_array(value, name)
        for name, value in constants.items()
        if value.size < 64
    }
    try:
        schema = onnx.defs.get_schema(node.op_type, opsets[""])
        inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
    except (
        onnx.defs.SchemaError,
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        KeyError,
    ):
        inferred = {}

    def shape(name: str) -> tuple[int, ...] | None:
        if name not in inferred or not inferred[name].tensor_type.HasField("shape"):
            return None
        axes = inferred[name].tensor_type.shape.dim
        return (
            require_small([a.dim_value for a in axes]) if all(a.HasField("dim_value") for a in axes) else None
        )

    return [shape(name) for name in node.output]
