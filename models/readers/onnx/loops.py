"""ONNX's Loop and Scan nodes. The body is traced once, with its carried values as states."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ...errors import InputError
from .file import describe, names_read
from .interpreter import Interpreter, Scope, settings, tensors_in
from .layers import ALONE, Port, WrongAxes, layer_name, next_term, read_start, require_readable
from .moves import MEASURES
from .protos import GraphProto, NodeProto
from .tensors import ANY, Tensor, Unknown, is_constant, is_traced, require_small, shifted
from .terms import Carried, Term

MAX_STEPS = 20_000


def passes_through(body: GraphProto, before: str, after: str) -> bool:
    """Whether a carried value leaves the body as it came, as weights often do."""
    for node in reversed(body.node):
        if node.op_type == "Identity" and after in node.output:
            after = node.input[0]
    return before == after


def run_scan(interpreter: Interpreter, node: NodeProto, scope: Scope) -> list[Any]:
    return _scan(interpreter, node, scope, **settings(node, _scan))


def run_loop(interpreter: Interpreter, node: NodeProto, scope: Scope) -> list[Any]:
    return _loop(interpreter, node, scope, **settings(node, _loop))


def _scan(
    interpreter: Interpreter,
    node: NodeProto,
    scope: Scope,
    /,
    *,
    body: GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Any]:
    if interpreter.opsets[""] < 9 or any(scan_input_directions):
        cause = (
            "sets scan_input_directions to run backwards" if any(scan_input_directions) else "is of opset 8"
        )
        raise InputError(f"The recurrence cannot be read, because {describe(node)} {cause}. {ALONE}")
    count = len(node.input) - num_scan_inputs
    scanned = zip(node.input[count:], scan_input_axes or [0] * num_scan_inputs, strict=True)
    step = Body(interpreter, node, body, scope, 0, 0, count)
    sequences = [np.moveaxis(step.known(step.outer[name]), axis, 0) for name, axis in scanned]
    for value, sequence in zip(body.input[count:], sequences, strict=True):
        first = step.values[value.name] = np.asarray(sequence[0])
        is_late = is_traced(first) and (first["time"] > 0).any()
        if is_late or not _same(_repeated(first, len(sequence)), sequence):
            require_readable(node, interpreter.trace.fault(sequence))
            raise step.irregular()
    step.trace_once({value.name for value in body.input[count:]})
    if step.counters or len(sequences[0]) > interpreter.steps:
        raise step.irregular()
    finals, histories = step.finish(len(sequences[0]))
    for index, history in enumerate(histories):
        if isinstance(history, np.ndarray):
            history = history[::-1] if scan_output_directions and scan_output_directions[index] else history
            histories[index] = np.moveaxis(history, 0, scan_output_axes[index] if scan_output_axes else 0)
    return finals + histories


def _loop(interpreter: Interpreter, node: NodeProto, scope: Scope, /, *, body: GraphProto) -> list[Any]:
    step = Body(interpreter, node, body, scope, 2, 1, len(node.input) - 2)
    limit, running = (scope[name] if name else None for name in node.input[:2])
    counter, condition = body.input[0].name, body.input[1].name
    step.values.update({counter: np.array(0), condition: np.array(True)})
    step.counters.update({condition: body.output[0].name, counter: counter})
    step.trace_once(set())

    def holds(value: Any) -> Any:
        if not is_constant(value):
            raise InputError(f"The number of steps of {describe(node)} depends on the data. {ALONE}")
        return value.item()

    most = MAX_STEPS + 1 if limit is None else holds(limit)
    if most < 1 or (running is not None and not holds(running)):
        raise step.irregular()
    steps, values = 1, step.values
    while steps < most and (running is None or holds(values[body.output[0].name])):
        if steps >= interpreter.steps:
            raise step.irregular()
        if steps == MAX_STEPS:
            raise InputError(
                f"More than {MAX_STEPS:,} steps are run by {describe(node)}. Export a shorter sequence."
            )
        counts = {name: values[after] for name, after in step.counters.items()}
        values = step.repeat(steps, counts | {counter: np.array(steps)})
        steps += 1
    finals, histories = step.finish(steps, values)
    return finals + histories


class Body:
    """One pass through a loop's body, and the check that every later pass is the same a step later."""

    def __init__(
        self,
        interpreter: Interpreter,
        node: NodeProto,
        graph: GraphProto,
        scope: Scope,
        first_input: int,
        first_output: int,
        count: int,
    ) -> None:
        if interpreter.stepping:
            raise InputError(
                f"Within one step of the model, {describe(node)} runs a loop of its own. {ALONE}"
            )
        self.interpreter, self.trace, self.node, self.graph = interpreter, interpreter.trace, node, graph
        self.outer = scope
        self.values: Scope = ChainMap({}, scope)
        self.first_input = first_input
        befores = [value.name for value in graph.input[first_input : first_input + count]]
        afters = [value.name for value in graph.output[first_output : first_output + count]]
        self.carried = list(zip(node.input[first_input : first_input + count], befores, afters, strict=True))
        """Each carried value's names: outside the loop, and in the body before and after a pass."""
        self.scanned = [output.name for output in graph.output[first_output + count :]]
        self.counters: dict[str, str] = {}
        """The carried integers, by their names before and after a pass."""
        self.states: dict[str, Term] = {}
        self.moving: set[str] = set()
        """The traced values that belong to the present step."""
        self.counted: list[NodeProto] = []
        """The nodes that read a counter."""

    def irregular(self) -> InputError:
        return WrongAxes(
            f"The recurrence of {describe(self.node)} does not do the same at each step, "
            f"forwards over the time axis of the model's input. {ALONE}"
        )

    def known(self, value: Any) -> Any:
        require_readable(self.node, value.reason if isinstance(value, Unknown) else None)
        return value

    def trace_once(self, scanned: set[str]) -> None:
        self.interpreter.store(self.graph, self.values)
        for outer, before, after in self.carried:
            start = self.values[before] = self.outer[outer]
            if passes_through(self.graph, before, after):
                continue
            readers = [node for node in self.graph.node if before in names_read(node)]
            if isinstance(start, list):
                uses = [(node.op_type, len(node.input), node.output[0]) for node in readers]
                if uses != [("SequenceInsert", 2, after)]:
                    raise self.irregular()
                self.values[before] = []
            elif self.known(start).dtype.kind in "iub":
                self.counters[before] = after
            elif readers or any(output.name == before for output in self.graph.output):
                self._open_state(before, start.shape)
        self.interpreter.stepping = True
        try:
            self.interpreter.run_nodes(self.graph.node, self.values)
        finally:
            self.interpreter.stepping = False
        for _, before, after in self.carried:
            if before in self.counters and not is_constant(self.values[after]):
                require_readable(self.node, "it carries integers or flags that depend on the data")
        self._sort_nodes(scanned)

    def _open_state(self, name: str, shape: tuple[int, ...]) -> None:
        samples, shape = self.interpreter.samples, (1, *shape)
        batch_axis = shape.index(samples, 1) if samples in shape[1:] else None
        self.states[name] = self.trace.terms.source("state", prod(shape) // (samples if batch_axis else 1))
        self.values[name] = self.trace.fill(self.states[name], shape, 0, batch_axis)[0, ...]

    def _sort_nodes(self, scanned: set[str]) -> None:
        varying, self.moving = set(self.counters), scanned | set(self.states)
        for node in self.graph.node:
            read = names_read(node)
            traced = any(map(is_traced, tensors_in(self.values[name] for name in node.output)))
            if varying.intersection(read):
                self.counted.append(node)
                (self.moving if traced else varying).update(node.output)
            elif self.moving.intersection(read) and node.op_type not in MEASURES:
                self._require_present(read)
                self.moving.update(node.output)
        results = [after for _, before, after in self.carried if before not in self.counters] + self.scanned
        self._require_present(
            [after for _, before, after in self.carried if before in self.states] + self.scanned
        )
        if varying.intersection(results):
            raise self.irregular()

    def _require_present(self, names: list[str]) -> None:
        """A value from outside the loop must not belong to one step, since every pass would see that step."""
        for name in names:
            for tensor in filter(is_traced, tensors_in([self.values[name]])):
                if name not in self.moving and (tensor["time"] != ANY).any():
                    raise self.irregular()

    def repeat(self, step: int, counts: dict[str, Any]) -> Scope:
        """Run the nodes that read a counter, and compare what they hand to the rest of the body."""
        values = ChainMap(counts, self.values)
        for node in self.counted:
            values.update(
                {name: _later(self.values[name], step) for name in self.moving.intersection(names_read(node))}
            )
            self.interpreter.run_nodes([node], values)
            for name in self.moving.intersection(node.output):
                if not _same(values[name], _later(self.values[name], step)):
                    require_readable(self.node, self.trace.fault(values[name]))
                    raise self.irregular()
        return values

    def finish(self, steps: int, last: Scope | None = None) -> tuple[list[Any], list[Any]]:
        """Record the layer, and return the carried values at the end and the scanned values at each step."""
        finals = []
        for index, (outer, before, after) in enumerate(self.carried):
            value = self.values[after]
            if before in self.states and self.interpreter.reads_states:
                self.interpreter.ports.append(self._port(index, steps))
            if before in self.counters and last is not None:
                finals.append(last[after])
            elif after not in self.moving:
                finals.append(value)
            elif isinstance(value, list):
                finals.append([*self.outer[outer], *_repeated(value[0], steps)])
            else:
                finals.append(_later(value, steps - 1))
        return finals, [_repeated(self.values[name], steps) for name in self.scanned]

    def _port(self, index: int, steps: int) -> Port:
        outer, before, after = self.carried[index]
        template = self.values[before]
        require_readable(self.node, self.trace.fault(self.values[after]))
        term = next_term(self.trace, template, self.values[after])
        if term is None:
            raise self.irregular()
        initial, given = read_start(
            self.trace, self.node, self.outer[outer], template, self.interpreter.passed
        )
        name = "h" if len(self.states) == 1 else f"state{list(self.states).index(before)}"
        state = Carried(layer_name(self.node), name, self.states[before], term, initial)
        return Port(self.node, steps, state, template, given, self.first_input + index, index)


def _later(value: Any, steps: int) -> Any:
    return shifted(value, steps) if is_traced(value) else value


def _repeated(value: Any, steps: int) -> Any:
    """A value of the first step, at each step."""
    if isinstance(value, Unknown):
        return value
    history = np.broadcast_to(value, require_small([steps, *value.shape]))
    return shifted(history, np.arange(steps).reshape(-1, *[1] * value.ndim)) if is_traced(value) else history


def _same(first: Any, second: Tensor) -> bool:
    return isinstance(first, np.ndarray) and first.dtype == second.dtype and np.array_equal(first, second)
