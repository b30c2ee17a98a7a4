"""Read a graph that runs recurrent nodes over a sequence."""

from typing import Any

import numpy as np

from .file import all_nodes, graph_inputs
from .interpreter import Interpreter
from .layers import RECURRENT, entries, require_readable
from .layouts import Feed, Layout, feed_others, feed_signals, feed_states, is_float, layouts
from .loops import passes_through
from .lowering import lower
from .moves import MOVES
from .native import GATES
from .outputs import read_head
from .protos import GraphProto, ModelProto, NodeProto, ValueInfoProto
from .readings import Reading, main_input, read_with, signal_inputs, tracing
from .tensors import is_traced


def recurrent_nodes(onnx_model: ModelProto) -> list[NodeProto]:
    nodes = [
        *onnx_model.graph.node,
        *(node for function in onnx_model.functions for node in function.node),
    ]
    return [node for node in all_nodes(nodes) if node.op_type in RECURRENT]


def state_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that reach a recurrent node's initial state unchanged."""
    wanted: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in GATES:
            wanted.update(node.input[5:7])
        elif node.op_type == "Loop":
            body = node.attribute[0].g
            carried = zip(node.input[2:], body.input[2:], body.output[1:], strict=False)
            wanted.update(
                name for name, before, after in carried if not passes_through(body, before.name, after.name)
            )
        elif node.op_type == "Scan":
            wanted.update(node.input[: -next(a.i for a in node.attribute if a.name == "num_scan_inputs")])
        elif wanted.intersection(filter(None, node.output)) and node.op_type in (*MOVES, "Cast"):
            wanted.update(node.input[MOVES.get(node.op_type, MOVES["Identity"])[1]])
    return [value for value in graph_inputs(graph) if value.name in wanted and is_float(value)]


def read_sequence(onnx_model: ModelProto) -> Reading:
    states = state_inputs(onnx_model.graph)
    signals = signal_inputs(onnx_model.graph, states)

    return read_with(layouts(main_input(signals)), lambda layout: _trace(onnx_model, layout, signals, states))


def _trace(
    onnx_model: ModelProto, layout: Layout, signals: list[ValueInfoProto], states: list[ValueInfoProto]
) -> Reading:
    graph = onnx_model.graph
    with tracing(onnx_model, layout) as interpreter:
        trace, scope = interpreter.trace, {}
        signal_feeds = [layout.feed(value) for value in signals]
        state_feeds = [layout.feed(value, timed=False) for value in states]
        source = feed_signals(trace, signal_feeds, scope)
        interpreter.passed.update(feed_states(trace, state_feeds, scope))
        feed_others(trace, graph, layout, scope)
        interpreter.run(graph, scope)

        for layer in interpreter.layers:
            for port in layer.ports:
                require_readable(layer.node, port.state.after.fault)
        outputs = {value.name: scope[value.name] for value in graph.output}
        finals = [name for name, value in outputs.items() if _is_final_state(interpreter, value)]
        if len(finals) == len(outputs):
            finals = finals[1:]
        head = read_head(trace, {name: value for name, value in outputs.items() if name not in finals})
        carried = [port.state for layer in interpreter.layers for port in layer.ports]
        model = lower(trace.terms, source, carried, head.term).with_info(no_output_reason=head.reason)
        return Reading(
            model,
            interpreter,
            layout,
            source,
            carried,
            head.term,
            signal_feeds,
            state_feeds,
            scope,
            head.names,
        )


def _is_final_state(interpreter: Interpreter, value: Any) -> bool:
    if not is_traced(value) or not interpreter.layers:
        return False
    steps = max(layer.steps for layer in interpreter.layers)
    slots = [
        interpreter.trace.slots(port.state.after) for layer in interpreter.layers for port in layer.ports
    ]
    return bool((value["time"] == steps - 1).all() and np.isin(value["slot"], np.concatenate(slots)).all())


def returns_state(reading: Reading, feed: Feed) -> bool:
    """Whether some output is the final value of this state input, element for element."""
    trace, finals = reading.interpreter.trace, {}
    for port in (port for layer in reading.interpreter.layers for port in layer.ports):
        if port.given is None:
            continue
        afters = trace.slots(port.state.after)[entries(port.template)]
        finals.update(zip(port.given["slot"].ravel().tolist(), afters.ravel().tolist(), strict=True))
    wanted = [finals.get(slot) for slot in reading.scope[feed.name]["slot"].ravel().tolist()]
    return any(
        _is_final_state(reading.interpreter, value) and value["slot"].ravel().tolist() == wanted
        for value in (reading.scope[output] for output in reading.interpreter.output_names)
    )
