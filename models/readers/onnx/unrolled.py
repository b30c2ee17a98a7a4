"""Read a graph that repeats its cell for each step, as a traced Python loop does."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from ...box import frozen_array
from ...errors import InputError
from ..faults import shortened
from .experiment import Experiment, Mismatch
from .file import signal_inputs
from .heads import HiddenState
from .interpreter import require_known, tensors_in
from .layouts import layouts, main_input
from .outputs import Head
from .pairing import pair_by_name, sizes
from .protos import ModelProto
from .readings import Reading, Run, read_with
from .rolling import NO_STATE, ONE_STEP, Roller
from .sequences import changed_between_calls
from .tensors import Tensor, is_feature_axis, is_traced
from .terms import Term, subterms
from .wiring import turns

_FEWEST_STEPS = 3
_MOST_STARTS = 64


def read_unrolled(onnx_model: ModelProto) -> Reading:
    candidates = layouts(main_input(signal_inputs(onnx_model.graph)))
    candidates = [layout for layout in candidates if layout.steps >= _FEWEST_STEPS and not layout.free_steps]
    try:
        if not candidates:
            raise InputError(f"It repeats a cell, but declares no fixed number of steps. {ONE_STEP}")
        return _started(read_with(onnx_model, candidates, _read))
    except InputError:
        if turns(onnx_model.graph) < _FEWEST_STEPS:
            # A recurrent node may go by another name, as a quantised LSTM does.
            for node in onnx_model.graph.node if not onnx_model.functions else ():
                require_known(node)
            raise InputError(NO_STATE) from None
        raise


def _started(reading: Reading) -> Reading:
    """Exporters fold the initial state into the first step, so try zero and the stored vectors as that."""
    from onnx.reference import ReferenceEvaluator

    run, names = reading.run, [*reading.run.outputs, *reading.run.early]
    try:
        values = ReferenceEvaluator(run.onnx_model).run(names, Experiment(reading).feeds)
    except RuntimeError as error:
        raise InputError(
            f"Its first steps cannot be confirmed ({shortened(str(error))}). {ONE_STEP}"
        ) from error
    results = dict(zip(names, values, strict=True))
    # By the end of a long window the start is forgotten, so the early states decide if they can.
    unknown = "Its first steps do not follow from any stored state, so its start is a guess."
    expected = run.scope | run.early
    for compared, notes in [(results, []), ({name: results[name] for name in run.outputs}, [unknown])]:
        for candidate in islice(_with_each_start(reading), _MOST_STARTS):
            with suppress(Mismatch):
                Experiment(candidate).compare(compared, "onnx", expected)
                return candidate.noting(*notes)
    raise Mismatch(
        f"It repeats one cell, but its first steps do not follow from any stored state. {ONE_STEP}"
    )


def _with_each_start(reading: Reading) -> Iterator[Reading]:
    stored = dict.fromkeys(
        tuple(value.reshape(-1, value.shape[-1])[0].tolist())
        for value in tensors_in(reading.run.scope.values())
        if value.dtype.kind == "f" and value.ndim > 1 and value.size and (value == value[..., :1, :]).all()
    )
    rows = [frozen_array(row) for row in stored if any(row)]
    choices = [
        [block, *(replace(block, initial=row) for row in rows if len(row) == len(block.initial))]
        for block in reading.model.states
    ]
    for states in product(*choices):
        yield replace(reading, model=replace(reading.model, states=states))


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
    passed = {feed.name: run.scope[feed.name].size for feed in run.states}
    for state, name in pair_by_name(passed, sizes(outputs)).items():
        if not all(map(roller.recurs, run.trace.term(outputs[name]["slot"]).parts)):
            raise changed_between_calls(state, name)
    for name in shown:
        term, run.scope[name] = _roll_output(run, roller, outputs[name])
        terms.append(term)
    notes = [f"The graph repeats one cell for {run.steps} steps. It was rolled up into a recurrence."]
    for name in [name for name in run.outputs if name not in shown]:
        notes += _leave_out(run, roller, name)
    carried = roller.finish()
    run.early = dict(_early_states(run, roller))
    return run.reading(source, carried, Head(run.trace.terms.join(terms), None, tuple(shown))).noting(*notes)


def _leave_out(run: Run, roller: Roller, name: str) -> list[str]:
    """Drop an output but keep the states behind it. Unless it is a final state, say so."""
    value, run.scope[name] = run.scope[name], None
    if fault := _fault(run, value):
        raise HiddenState(f"the output {name!r} cannot be read, because {fault}")
    if is_traced(value) and value.size:
        parts = dict.fromkeys(run.trace.term(value["slot"]).parts)
        for part in filter(roller.has_new_state, parts):
            roller.roll(part, int(value["time"].max()))
        if all(map(roller.recurs, parts)):
            return []
        for feed in run.states:
            if value.shape == feed.shape:
                raise changed_between_calls(feed.name, name)
    return [f"Its output {name!r} is left out of the model's."]


def _fault(run: Run, value: Any) -> str | None:
    """Why a value cannot be read, other than that it starts from a state that is passed in."""
    if not is_traced(value) or not value.size:
        return "it is a sequence of tensors" if isinstance(value, list) else run.trace.fault(value)
    parts = subterms([run.trace.term(value["slot"])])
    return next((part.fault for part in parts if part.kind == "opaque" and part not in run.passed), None)


def _early_states(run: Run, roller: Roller) -> Iterator[tuple[str, Tensor]]:
    step = roller.first_regular_step
    for name, value in run.scope.items():
        if is_traced(value) and value.ndim and value.size and (value["time"] == step).all():
            rows = value["slot"].reshape(-1, value.shape[-1])
            if (rows == rows[0]).all() and (update := roller.update_of(run.trace.term(rows[0]))):
                yield name, run.trace.tensor(run.trace.slots(update), step, value["sample"])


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
