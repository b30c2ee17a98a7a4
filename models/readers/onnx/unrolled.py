"""Roll a graph up again that repeats its cell for each step, as a traced Python loop does.

A value that one step takes from an earlier one is a state. Two such values are the same state if they are
the same expression of their own step's input and of still earlier values.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product

import numpy as np

from ...box import frozen_array
from ...errors import InputError
from .experiment import Experiment, Mismatch
from .interpreter import tensors_in
from .layouts import Layout, feed_others, feed_signals, feed_states, layouts
from .lowering import lower
from .protos import ModelProto
from .readings import Reading, main_input, read_with, signal_inputs, tracing
from .tensors import Tensor, Trace, is_feature_axis, is_traced
from .terms import Carried, Term, Terms, subterms

ONE_STEP = "Export one step instead, with the state as an input and an output."
NO_STATE = (
    "It has no recurrent node and no state that passes from an output to an input. If it is the MLP of an "
    "NNARX, give --output-lags, --input-lags and --regressor."
)
_FEWEST_STEPS = 3
_MOST_STARTS = 64


def read_unrolled(onnx_model: ModelProto) -> Reading:
    main = main_input(signal_inputs(onnx_model.graph))
    candidates = [
        layout for layout in layouts(main) if layout.steps >= _FEWEST_STEPS and not layout.free_steps
    ]
    if not candidates:
        raise InputError(NO_STATE)
    try:
        return _started(onnx_model, read_with(candidates, lambda layout: _trace(onnx_model, layout)))
    except InputError:
        # Where no weight is used twice, advice on repeated cells would only mislead.
        nodes = [
            node for node in onnx_model.graph.node if node.op_type in ("MatMul", "Gemm", "Mul", "Identity")
        ]
        if max(Counter(name for node in nodes for name in node.input).values(), default=0) < 2:
            raise InputError(NO_STATE) from None
        raise


def _started(onnx_model: ModelProto, reading: Reading) -> Reading:
    """Exporters fold the initial state into the first step, so try zero and the stored vectors as that."""
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(onnx_model)
    values = evaluator.run(None, Experiment(reading).feeds)
    results = dict(zip(reading.interpreter.output_names, values, strict=True))
    stored = {
        tuple(value.reshape(-1, value.shape[-1])[0].tolist()): None
        for value in tensors_in(reading.scope.values())
        if value.dtype.kind == "f" and value.ndim > 1 and value.size and (value == value[..., :1, :]).all()
    }
    blocks = reading.model.states
    choices = [
        [b.initial, *(np.array(row) for row in stored if len(row) == len(b.initial) and any(row))]
        for b in blocks
    ]
    for starts in islice(product(*choices), _MOST_STARTS):
        states = tuple(
            replace(block, initial=frozen_array(start)) for block, start in zip(blocks, starts, strict=True)
        )
        candidate = replace(reading, model=replace(reading.model, states=states))
        with suppress(Mismatch):
            Experiment(candidate).compare(results, "onnx")
            return candidate
    raise Mismatch(
        f"It repeats one cell, but its first steps do not follow from any stored state. {ONE_STEP}"
    )


def _trace(onnx_model: ModelProto, layout: Layout) -> Reading:
    graph = onnx_model.graph
    with tracing(onnx_model, layout) as interpreter:
        trace, scope = interpreter.trace, {}
        trace.unrolled = True
        feeds = [layout.feed(value) for value in signal_inputs(graph)]
        signals = [feed for feed in feeds if feed.time_axis is not None]
        starts = [feed for feed in feeds if feed.time_axis is None]
        source = feed_signals(trace, signals, scope)
        feed_states(trace, starts, scope)
        feed_others(trace, graph, layout, scope)
        interpreter.run(graph, scope)

        names = [name for name in interpreter.output_names if is_traced(scope[name]) and scope[name].size]
        names = [name for name in names if np.ptp(scope[name]["time"])] or names[:1]
        if not names:
            raise InputError(f"None of its outputs can be followed. {ONE_STEP}")
        roller, outputs = _Roller(trace.terms), []
        for name in names:
            term, scope[name] = _roll_output(trace, roller, scope[name], layout)
            outputs.append(term)
        carried, output = roller.finish(), trace.terms.join(outputs)
        fault = output.fault or next((state.after.fault for state in carried if state.after.fault), None)
        if fault:
            raise InputError(f"Its steps cannot be read, because {fault}. {ONE_STEP}")
        for name in set(interpreter.output_names) - set(names):
            scope[name] = None
        model = lower(trace.terms, source, carried, output)
        reading = Reading(model, interpreter, layout, source, carried, output, signals, starts, scope, names)
        return reading.noting(
            f"The graph repeats one cell for {layout.steps} steps. It was rolled up into a recurrence."
        )


def _roll_output(trace: Trace, roller: _Roller, tensor: Tensor, layout: Layout) -> tuple[Term, Tensor]:
    """The output of the last step as a function of the states, and the tensor in terms of that."""
    time_axes = [a for a in range(tensor.ndim) if np.ptp(tensor["time"], axis=a).any()]
    batch_axes = [a for a in range(tensor.ndim) if a not in time_axes and not is_feature_axis(tensor, a)]
    if len(time_axes) > 1 or len(batch_axes) > 1:
        raise InputError(f"Its output mixes the axes of time and batch. {ONE_STEP}")
    time_axis, batch_axis = (axes[0] if axes else None for axes in (time_axes, batch_axes))
    last = tensor[
        tuple(-1 if axis in (time_axis, batch_axis) else slice(None) for axis in range(tensor.ndim))
    ]
    time, term = int(np.max(last["time"])), trace.term(np.asarray(last["slot"]))
    count = 1 if time_axis is None else tensor.shape[time_axis]
    if count == time + 2 == layout.steps:
        # The first output precedes every input: outputs are read before the update.
        time, term = time + 1, trace.terms.make("delay", term.size, [term], 1)
    rolled = roller.roll(term, time)
    result = trace.fill(rolled, tensor.shape, time_axis, batch_axis)
    result["time"] = np.maximum(result["time"], 0) + time + 1 - count
    return rolled, result


class _Roller:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.lines: dict[Term, list[Term]] = {}
        """For each form of a delayed value, its states: one step back, two steps back, ..."""
        self.updates: dict[Term, Term] = {}
        self.projections: dict[bytes, bool] = {}
        self.seen: set[tuple[Term, int]] = set()

    def roll(self, term: Term, time: int) -> Term:
        """The term with states in the place of earlier values."""
        term = self._settled(term)
        states = {}
        for delay in _delays(term):
            earlier, lag = delay.operands[0], delay.data
            form = self._form(earlier)
            line = self.lines.setdefault(form, [])
            is_new = not line
            line += [self.terms.source("state", form.size) for _ in range(lag - len(line))]
            states[delay] = line[lag - 1]
            self.seen.add((earlier, time - lag))
            if is_new:
                if time - lag < 1:
                    raise InputError(
                        f"Its steps differ from each other, or are too few to compare. {ONE_STEP}"
                    )
                self.updates[form] = self.roll(earlier, time - lag)
        return self.terms.substitute([term], states)[0]

    def finish(self) -> list[Carried]:
        """The states, once every step but the first few is seen to have the same form."""
        longest = max(map(len, self.lines.values()), default=0)
        pending = list(self.seen)
        while pending:
            term, time = pending.pop()
            if time > longest and self._form(term) not in self.lines:
                raise InputError(f"Its steps differ from each other. {ONE_STEP}")
            found = {(delay.operands[0], time - delay.data) for delay in _delays(self._settled(term))}
            pending += found - self.seen
            self.seen |= found
        if not any(_delays(form) for form in self.lines):
            raise InputError(NO_STATE)
        carried = []
        for form, line in self.lines.items():
            for before, after in zip(line, [self.updates[form], *line], strict=False):
                carried.append(Carried("cell", f"state{len(carried)}", before, after, np.zeros(form.size)))
        return carried

    def _form(self, term: Term) -> Term:
        term = self._settled(term)
        blank = {d: self.terms.make("delay", d.size, [], d.data) for d in _delays(term)}
        return self.terms.substitute([term], blank)[0]

    def _settled(self, term: Term) -> Term:
        """Move each delay up to the state itself: (U h) a step ago is U (h a step ago)."""
        return self.terms.substitute(
            [term], {d: self._delayed(d.operands[0], d.data) for d in _delays(term)}
        )[0]

    def _delayed(self, term: Term, lag: int) -> Term:
        if term.kind == "delay":
            return self._delayed(term.operands[0], lag + term.data)
        if term.kind in ("pick", "join") or self._only_reads(term):
            return self.terms.rebuilt(term, [self._delayed(operand, lag) for operand in term.operands])
        return self.terms.make("delay", term.size, [term], lag)

    def _only_reads(self, term: Term) -> bool:
        """Whether a term is an affine map of one value, other than a projection whose result is fed back."""
        if term.kind == "sum" and len(term.operands) == 1:
            return term.operands[0].kind != "linear" or self._only_reads(term.operands[0])
        if term.kind != "linear" or term.size >= term.operands[0].size:
            return term.kind == "linear"
        key = term.data.tobytes()
        if key not in self.projections:
            earlier = (part.data for part in subterms(term.operands) if part.kind == "linear")
            self.projections[key] = any(np.array_equal(matrix, term.data) for matrix in earlier)
        return not self.projections[key]


def _delays(term: Term) -> list[Term]:
    return [part for part in subterms([term], through_delays=False) if part.kind == "delay"]
