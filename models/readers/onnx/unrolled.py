"""Read a graph that repeats its cell for each step, as a traced Python loop does."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import islice, product
from operator import or_

import numpy as np

from ...box import frozen_array
from ...errors import InputError
from .experiment import Experiment, Mismatch
from .file import signal_inputs
from .interpreter import require_known, tensors_in
from .layouts import layouts, main_input
from .moves import MOVES
from .outputs import Head
from .protos import GraphProto, ModelProto
from .readings import Reading, Run, read_with
from .rolling import NO_STATE, ONE_STEP, Roller
from .sequences import changed_between_calls
from .tensors import Tensor, is_feature_axis, is_traced
from .terms import Term

_FEWEST_STEPS = 3
_MOST_STARTS = 64


def looks_unrolled(graph: GraphProto) -> bool:
    """One step of an LSTM takes its four gates in turn, so it needs more slices than that."""
    return _slices_in_turn(graph) > 4


def may_hide_a_cell(reading: Reading) -> bool:
    """Whether what passes for a head that cannot be bounded is a loop over the steps, with its own state."""
    run = reading.run
    if reading.head.term is not None or run.layout.free_steps:
        return False
    return _slices_in_turn(run.graph) > max(_FEWEST_STEPS, run.steps / 2)


def _slices_in_turn(graph: GraphProto) -> int:
    """How many slices of one tensor the graph works in one after the other, as a loop over time does.

    It follows the wiring alone, so it also sees a loop whose operators cannot be read.
    """
    slices = defaultdict(list)
    for node in graph.node:
        if node.op_type in ("Gather", "Slice", "Split", "SequenceAt"):
            slices[node.input[0]] += node.output
    # Each value has one bit for each slice that it depends on.
    reach = {name: 1 << bit for bit, name in enumerate(max(slices.values(), key=len, default=[]))}
    counts = set()
    for node in graph.node:
        bits = reduce(or_, (reach.get(name, 0) for name in node.input), 0)
        reach.update({name: bits | reach.get(name, 0) for name in node.output if name})
        if bits and node.op_type not in MOVES:
            counts.add(bits.bit_count())
    return len(counts)


def read_unrolled(onnx_model: ModelProto) -> Reading:
    candidates = layouts(main_input(signal_inputs(onnx_model.graph)))
    candidates = [layout for layout in candidates if layout.steps >= _FEWEST_STEPS and not layout.free_steps]
    try:
        if not candidates:
            raise InputError(f"It repeats a cell, but declares no fixed number of steps. {ONE_STEP}")
        return _started(read_with(onnx_model, candidates, _read))
    except InputError:
        if _slices_in_turn(onnx_model.graph) < _FEWEST_STEPS:
            # A recurrent node may go by another name, as a quantised LSTM does.
            for node in onnx_model.graph.node if not onnx_model.functions else ():
                require_known(node)
            raise InputError(NO_STATE) from None
        raise


def _started(reading: Reading) -> Reading:
    """Exporters fold the initial state into the first step, so try zero and the stored vectors as that."""
    from onnx.reference import ReferenceEvaluator

    values = ReferenceEvaluator(reading.run.onnx_model).run(None, Experiment(reading).feeds)
    results = dict(zip(reading.run.outputs, values, strict=True))
    stored = {
        tuple(value.reshape(-1, value.shape[-1])[0].tolist()): None
        for value in tensors_in(reading.run.scope.values())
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


def _read(run: Run) -> Reading:
    run.trace.unrolled = True
    feeds = list(map(run.layout.feed, signal_inputs(run.graph)))
    timed = [feed for feed in feeds if feed.time_axis is not None]
    source = run.follow_sequence(timed, [feed for feed in feeds if feed.time_axis is None])
    outputs = {name: value for name, value in run.outputs.items() if is_traced(value) and value.size}
    if not outputs:
        raise InputError(f"None of its outputs can be followed. {ONE_STEP}")
    shown = [name for name, value in outputs.items() if np.ptp(value["time"])] or list(outputs)[:1]
    roller, terms = Roller(run.trace.terms), []
    for name in shown:
        term, run.scope[name] = _roll_output(run, roller, outputs[name])
        terms.append(term)
    output, carried = run.trace.terms.join(terms), roller.finish()

    notes = [f"The graph repeats one cell for {run.steps} steps. It was rolled up into a recurrence."]
    for name in [name for name in run.outputs if name not in shown]:
        value, run.scope[name] = outputs.get(name), None
        if value is not None and all(map(roller.recurs, run.trace.term(value["slot"]).parts)):
            continue  # A final state.
        for feed in run.states:
            if value is not None and value.shape == feed.shape:
                raise changed_between_calls(feed.name, name)
        notes.append(f"Its output {name!r} is left out of the model's.")
    return run.reading(source, carried, Head(output, None, tuple(shown))).noting(*notes)


def _roll_output(run: Run, roller: Roller, tensor: Tensor) -> tuple[Term, Tensor]:
    """The output of the last step as a function of the states, and the tensor in terms of that."""
    trace = run.trace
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
    if count == time + 2 == run.steps:
        # The first output precedes every input: outputs are read before the update.
        time, term = time + 1, trace.terms.make("delay", term.size, [term], 1)
    rolled = roller.roll(term, time)
    result = trace.fill(rolled, tensor.shape, time_axis, batch_axis)
    result["time"] = np.maximum(result["time"], 0) + time + 1 - count
    return rolled, result
