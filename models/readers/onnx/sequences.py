"""Read a graph that runs recurrent nodes over a sequence."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from ...errors import InputError
from ...graph import Model
from .file import all_nodes, declared_shape, graph_inputs, live_nodes
from .interpreter import Interpreter
from .layers import ALONE, RECURRENT, require_readable
from .layouts import Feed, Layout, Misfit, feed_others, feed_signals, first_fit, is_float, layouts
from .loops import passes_through, run_loop, run_scan
from .lowering import lower
from .moves import MOVES
from .native import GATES, run_native
from .outputs import Head, read_head
from .tensors import is_traced

RECURRENCES = {**dict.fromkeys(GATES, run_native), "Loop": run_loop, "Scan": run_scan}


@dataclass(frozen=True, eq=False)
class Reading:
    """A model, and how it lies in the graph's inputs and outputs."""

    model: Model
    interpreter: Interpreter
    layout: Layout
    signals: list[Feed]
    states: list[Feed]
    scope: dict[str, Any]
    head: Head


@contextmanager
def tracing(onnx_model: ModelProto, layout: Layout) -> Iterator[Interpreter]:
    interpreter = Interpreter(onnx_model, RECURRENCES, layout.samples)
    try:
        yield interpreter
    except InputError as error:
        raise Misfit(str(error), (interpreter.sound_work, interpreter.work)) from None


def recurrent_nodes(onnx_model: ModelProto) -> list[NodeProto]:
    nodes = [
        *live_nodes(onnx_model.graph),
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


def signal_inputs(graph: GraphProto, states: list[ValueInfoProto]) -> list[ValueInfoProto]:
    signals = [value for value in graph_inputs(graph) if is_float(value) and value not in states]
    if not signals:
        raise InputError(
            "It has no real-valued input beside its state, so there is no input range to check it on. "
            "If it embeds tokens, check the recurrent layer alone with --layer NAME."
        )
    return signals


def main_input(signals: list[ValueInfoProto]) -> ValueInfoProto:
    return max(signals, key=lambda value: len(declared_shape(value)))


def read_sequence(onnx_model: ModelProto) -> Reading:
    states = state_inputs(onnx_model.graph)
    signals = signal_inputs(onnx_model.graph, states)

    def attempt(layout: Layout) -> Reading:
        return _trace(onnx_model, layout, signals, states)

    reading = first_fit(layouts(main_input(signals)), attempt)
    return confirmed(reading, attempt)


def confirmed(reading: Reading, attempt: Callable[[Layout], Reading]) -> Reading:
    """The same reading at other sizes of the dynamic axes, which shows that no size acts as a weight."""
    layout = reading.layout
    if not (layout.free_steps or layout.free_samples):
        return reading
    steps, samples = layout.steps + 35 * layout.free_steps, layout.samples - layout.free_samples
    second = attempt(replace(layout, steps=steps, samples=samples))
    if second.model.digest != reading.model.digest:
        raise InputError(
            "What it computes at each step depends on the length of the sequence or the size of the batch. "
            f"Export it with fixed sizes. {ALONE}"
        )
    return second


def _trace(
    onnx_model: ModelProto, layout: Layout, signals: list[ValueInfoProto], states: list[ValueInfoProto]
) -> Reading:
    graph = onnx_model.graph
    with tracing(onnx_model, layout) as interpreter:
        trace, scope = interpreter.trace, {}
        signal_feeds = [layout.feed(value) for value in signals]
        state_feeds = [layout.feed(value, timed=False) for value in states]
        source = feed_signals(trace, signal_feeds, scope)
        for feed in state_feeds:
            passed = trace.terms.opaque(
                f"the initial state {feed.name!r} is also used at later steps", feed.size
            )
            interpreter.passed.add(passed)
            scope[feed.name] = trace.fill(passed, feed.shape, None, feed.batch_axis)
        trace.terms.spoiled = False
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
        return Reading(model, interpreter, layout, signal_feeds, state_feeds, scope, head)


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
    for port in (
        port for layer in reading.interpreter.layers for port in layer.ports if port.given is not None
    ):
        afters = trace.slots(port.state.after)[port.template["slot"] - port.template["slot"].min()]
        finals.update(zip(port.given["slot"].ravel().tolist(), afters.ravel().tolist(), strict=True))
    wanted = [finals.get(slot) for slot in reading.scope[feed.name]["slot"].ravel().tolist()]
    return any(
        _is_final_state(reading.interpreter, value) and value["slot"].ravel().tolist() == wanted
        for value in (reading.scope[output] for output in reading.interpreter.output_names)
    )
