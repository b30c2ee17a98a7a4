"""Cut one recurrent node out of a graph, as a model of its own."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from ...errors import InputError
from ..faults import listed
from .file import declared_shape, describe, graph_inputs, names_read, operator
from .interpreter import MALFORMED, Interpreter, Scope
from .layers import RECURRENT, layer_name
from .native import GATES, require_stored
from .protos import FLOAT_TYPES, attributes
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
    is_native = node.op_type in GATES
    started = is_native and _detach_native(node, scope)
    nodes, result = ([node], node.output[0]) if is_native else _loop_with_history(node, scope)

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


def _loop_with_history(node: NodeProto, scope: dict[str, Any]) -> tuple[list[NodeProto], str]:
    """The nodes that give a loop's largest result as one tensor, and its name."""
    results = [
        name for name in node.output if name and (is_traced(scope[name]) or isinstance(scope[name], list))
    ]
    if not results:
        raise InputError(
            f"The body or the inputs of {describe(node)} cannot be followed. Export the layer alone."
        )
    result = max(results, key=lambda name: getattr(scope[name], "ndim", np.inf))
    if not isinstance(scope[result], list):
        return [node], result
    stack = helper.make_node("ConcatFromSequence", [result], [f"{result}/stacked"], axis=0, new_axis=1)
    return [node, stack], stack.output[0]


def _float_type(onnx_model: ModelProto) -> int:
    types = {tensor.data_type for tensor in onnx_model.graph.initializer}
    return next((kind for kind in FLOAT_TYPES if kind in types), FLOAT_TYPES[0])


class _Survey(Interpreter):
    """Finds the constants of a graph and the shapes of its other values, and refuses nothing."""

    reads_states = False

    def execute(self, node: NodeProto, scope: Scope) -> list[Any]:
        try:
            if operator(node) in GATES:
                return self.opaque(
                    node, [scope[name] if name else None for name in node.input], describe(node)
                )
            results = super().execute(node, scope)
        except (InputError, *MALFORMED):
            return []
        if node.op_type in RECURRENT:
            return [self.trace.opaque(describe(node), v.shape) if is_traced(v) else v for v in results]
        return results


def _survey(onnx_model: ModelProto) -> dict[str, Any]:
    survey = _Survey(onnx_model, RECURRENCES)
    scope = {}
    for value in graph_inputs(onnx_model.graph):
        shape = [size or _DYNAMIC_SIZE for size in declared_shape(value)]
        scope[value.name] = survey.trace.opaque("input", shape)
    survey.run(onnx_model.graph, scope)
    return scope | {"": survey.trace.opaque("input", [])}


def _detach_native(node: NodeProto, scope: dict[str, Any]) -> bool:
    """Give the node a short sequence of one sample, whatever fed it, and keep its stored initial state."""
    weights = scope[node.input[1]]
    require_stored(node, [weights])
    batch_axis = 0 if attributes(node).get("layout") else 1
    shape = [_DYNAMIC_SIZE, _DYNAMIC_SIZE, weights.shape[-1]]
    shape[batch_axis] = 1
    scope[node.input[0]] = np.broadcast_to(scope[""], shape)
    node.output[0] = node.output[0] or f"{node.name}/sequence"
    started = False
    for index, name in list(enumerate(node.input))[4:7]:
        stored = index > 4 and isinstance(scope[name], np.ndarray) and not is_traced(scope[name])
        if stored:
            scope[name] = scope[name].take([0], batch_axis)
        else:
            started |= index > 4 and bool(name)
            node.input[index] = ""
    return started
