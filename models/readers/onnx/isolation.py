"""Cut one recurrent node out of a graph, as a model of its own."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ...errors import InputError
from ..faults import listed
from .file import declared_shape, describe, graph_inputs, names_read
from .interpreter import Interpreter
from .layers import RECURRENT, layer_name
from .native import GATES
from .protos import attributes
from .readings import RECURRENCES
from .tensors import Unknown, is_traced

_DYNAMIC_SIZE = 5


def named_layers(onnx_model: ModelProto) -> dict[str, NodeProto]:
    return {layer_name(node): node for node in onnx_model.graph.node if node.op_type in RECURRENT}


def summary(node: NodeProto) -> str:
    settings = attributes(node)
    if node.op_type not in GATES:
        return f"{node.op_type} over a body of {len(settings['body'].node)} nodes"
    units = f" of {settings['hidden_size']} units" if "hidden_size" in settings else ""
    return f"{node.op_type}{units}, {settings.get('direction', 'forward')}"


def isolate(onnx_model: ModelProto, name: str) -> tuple[ModelProto, bool]:
    """The layer alone, and whether its initial state came from the data."""
    layers = named_layers(onnx_model)
    if name.strip("/") not in layers:
        choice = (
            f"Choose from {listed(layers)}." if layers else "It has no recurrent node, so leave --layer out."
        )
        raise InputError(f"It has no recurrent layer named {name!r}. {choice}")
    node = NodeProto()
    node.CopyFrom(layers[name.strip("/")])
    node.name = layer_name(node)
    scope = _survey(onnx_model)
    nodes, started = [node], False
    if node.op_type in GATES:
        started = _detach_native(node, scope)
        result = node.output[0] = node.output[0] or f"{node.name}/sequence"
    else:
        results = [
            name for name in node.output if name and (is_traced(scope[name]) or isinstance(scope[name], list))
        ]
        if not results:
            raise InputError(
                f"The body or the inputs of {describe(node)} cannot be followed. Export the layer alone."
            )
        result = max(results, key=lambda name: getattr(scope[name], "ndim", np.inf))
        if isinstance(scope[result], list):
            nodes.append(
                helper.make_node(
                    "ConcatFromSequence", [result], [result := f"{result}/stacked"], axis=0, new_axis=1
                )
            )

    inputs, constants = [], []
    for source in dict.fromkeys(names_read(node)):
        value = scope[source]
        if isinstance(value, Unknown) or (isinstance(value, list) and value):
            raise InputError(
                f"The input {source!r} of {describe(node)} cannot be followed. Export the layer alone."
            )
        if isinstance(value, list):
            nodes.insert(0, helper.make_node("SequenceEmpty", [], [source]))
        elif is_traced(value):
            inputs.append(helper.make_tensor_value_info(source, _float_type(onnx_model), value.shape))
        else:
            constants.append(numpy_helper.from_array(value, source))
    graph = helper.make_graph(
        nodes, node.name, inputs, [helper.make_empty_tensor_value_info(result)], constants
    )
    alone = helper.make_model(
        graph,
        opset_imports=onnx_model.opset_import,
        functions=onnx_model.functions,
        ir_version=max(onnx_model.ir_version, 4),
    )
    return alone, started


def _float_type(onnx_model: ModelProto) -> int:
    types = {tensor.data_type for tensor in onnx_model.graph.initializer}
    return next(
        (kind for kind in (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16) if kind in types), 1
    )


def _survey(onnx_model: ModelProto) -> dict[str, Any]:
    """The constants of a graph, and the shapes of its other values."""
    interpreter = Interpreter(onnx_model, RECURRENCES)
    interpreter.surveying = True
    scope = {
        value.name: interpreter.trace.opaque(
            "input", [size or _DYNAMIC_SIZE for size in declared_shape(value)]
        )
        for value in graph_inputs(onnx_model.graph)
    }
    interpreter.run(onnx_model.graph, scope)
    scope[""] = interpreter.trace.opaque("input", [])
    return scope


def _detach_native(node: NodeProto, scope: dict[str, Any]) -> bool:
    """Give the node a short sequence of one sample, whatever fed it, and keep its stored initial state."""
    weights = scope[node.input[1]]
    if isinstance(weights, Unknown) or is_traced(weights):
        raise InputError(
            f"The weights of {describe(node)} are not stored in the file. Export it with its parameters."
        )
    batch_axis = 0 if attributes(node).get("layout") else 1
    shape = [_DYNAMIC_SIZE, _DYNAMIC_SIZE, weights.shape[-1]]
    shape[batch_axis] = 1
    scope[node.input[0]] = np.broadcast_to(scope[""], shape)
    started = False
    for index, name in list(enumerate(node.input))[4:7]:
        stored = index > 4 and isinstance(scope[name], np.ndarray) and not is_traced(scope[name])
        if stored:
            scope[name] = scope[name].take([0], batch_axis)
        else:
            started |= index > 4 and bool(name)
            node.input[index] = ""
    return started
