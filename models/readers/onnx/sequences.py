"""Read a graph that runs recurrent nodes over a sequence."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...errors import InputError
from .file import graph_inputs, is_float, model_nodes, signal_inputs
from .layers import ALONE, RECURRENT, entries, require_readable
from .layouts import Feed, layouts, main_input
from .loops import passes_through
from .moves import MOVES
from .native import GATES
from .outputs import read_head
from .pairing import pair_by_name, sizes
from .protos import GraphProto, ModelProto, ValueInfoProto, attributes
from .readings import Reading, Run, read_with
from .tensors import is_traced


class NotOneSequence(InputError):
    """The graph takes one step, and what it carries from call to call is not what its recurrent nodes do."""


def is_recurrent(onnx_model: ModelProto) -> bool:
    return any(node.op_type in RECURRENT for node in model_nodes(onnx_model))


def state_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that reach a recurrent node's initial state unchanged."""
    wanted: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in GATES:
            wanted.update(node.input[5:7])
        elif node.op_type == "Loop":
            body = attributes(node)["body"]
            carried = zip(node.input[2:], body.input[2:], body.output[1:], strict=False)
            wanted.update(
                name for name, before, after in carried if not passes_through(body, before.name, after.name)
            )
        elif node.op_type == "Scan":
            wanted.update(node.input[: -attributes(node)["num_scan_inputs"]])
        elif wanted.intersection(filter(None, node.output)) and node.op_type in (*MOVES, "Cast"):
            wanted.update(node.input[MOVES.get(node.op_type, MOVES["Identity"])[1]])
    return [value for value in graph_inputs(graph) if value.name in wanted and is_float(value)]


def read_sequence(onnx_model: ModelProto) -> Reading:
    states = state_inputs(onnx_model.graph)
    signals = signal_inputs(onnx_model.graph, states)

    def read(run: Run) -> Reading:
        feed = run.layout.feed
        source = run.follow_sequence(list(map(feed, signals)), [feed(state, timed=False) for state in states])
        for port in run.ports:
            require_readable(port.node, port.state.after.fault)
        shown = {name: value for name, value in run.outputs.items() if not _is_final_state(run, value)}
        head = read_head(run.trace, shown or dict(list(run.outputs.items())[:1]))
        return run.reading(source, [port.state for port in run.ports], head)

    return read_with(onnx_model, layouts(main_input(signals)), read)


def require_one_system(run: Run) -> None:
    """All that passes from call to call must be the states of the layers, unchanged."""
    inputs = [*run.states, *(run.signals if len(run.signals) > 1 else ())]
    pairs = pair_by_name({feed.name: run.scope[feed.name].size for feed in inputs}, sizes(run.outputs))
    for feed in inputs:
        carrier = pairs.get(feed.name)
        if feed in run.states:
            carrier = _changed_state(run, feed, carrier)
        if not carrier:
            continue
        if run.steps == 1:
            raise NotOneSequence
        if feed.time_axis is None:
            raise changed_between_calls(feed.name, carrier)
    is_fed_back = any(returns_state(run, feed, run.outputs) for feed in run.states)
    if run.steps == 1 and is_fed_back and any(port.given is None for port in run.ports):
        raise NotOneSequence


def _changed_state(run: Run, feed: Feed, named: str | None) -> str | None:
    """The output that may return as this state without being its final value."""
    if named:
        return None if returns_state(run, feed, [named]) else named
    alike = [name for name, value in run.outputs.items() if getattr(value, "shape", feed.shape) == feed.shape]
    if not returns_state(run, feed, run.outputs):
        # A lone output of the state's shape is the model's output, read from the last state.
        return alike[-1] if alike and len(run.outputs) > 1 else None
    # The model's output comes first, and may itself equal the state.
    return next((name for name in alike[1:] if not _is_final_state(run, run.scope[name])), None)


def changed_between_calls(state: str, carrier: str) -> InputError:
    return InputError(
        f"It carries {state!r} from call to call as {carrier!r}, by another rule than from step "
        f"to step within a call. Export one step of the whole model. {ALONE}"
    )


def _is_final_state(run: Run, value: Any) -> bool:
    if not is_traced(value) or not run.ports:
        return False
    last = max(port.steps for port in run.ports) - 1
    slots = np.concatenate([run.trace.slots(port.state.after) for port in run.ports])
    return bool((value["time"] == last).all() and np.isin(value["slot"], slots).all())


def returns_state(run: Run, feed: Feed, outputs: Iterable[str]) -> bool:
    """Whether one of these outputs is the final value of this state input, element for element."""
    finals = {}
    for port in run.ports:
        if port.given is not None:
            afters = run.trace.slots(port.state.after)[entries(port.template)]
            for start, final in zip(port.given["slot"].flat, afters.flat, strict=True):
                # What starts two states has no one final value.
                finals[start] = final if finals.get(start, final) == final else None
    wanted = [finals.get(slot) for slot in run.scope[feed.name]["slot"].flat]
    values = (run.scope[name] for name in outputs)
    return any(_is_final_state(run, value) and list(value["slot"].flat) == wanted for value in values)
