"""Run a graph under each layout of its inputs, until one makes it a system over time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import InputError
from ...graph import Model
from ...limits import MAX_WIDTH, require_at_most
from .file import declared_shape, is_float
from .interpreter import Interpreter
from .layers import ALONE, WrongAxes
from .layouts import Feed, Layout
from .loops import run_loop, run_scan
from .lowering import lower
from .native import GATES, run_native
from .outputs import Head
from .protos import ModelProto
from .terms import Carried, Term

RECURRENCES = {**dict.fromkeys(GATES, run_native), "Loop": run_loop, "Scan": run_scan}
_LONG_SEQUENCE = 2003


class Run(Interpreter):
    """One pass through a file's graph, under one layout."""

    def __init__(self, onnx_model: ModelProto, layout: Layout) -> None:
        super().__init__(onnx_model, RECURRENCES, layout.samples, layout.steps)
        self.onnx_model, self.graph, self.layout = onnx_model, onnx_model.graph, layout
        self.scope: dict[str, Any] = {}
        self.signals: Sequence[Feed] = ()
        """The graph's inputs that make up the model's input u."""
        self.states: Sequence[Feed] = ()
        """The graph's inputs that hand in a state."""
        self.early: dict[str, Any] = {}
        """In an unrolled graph, the values that are its states at an early step, in the model's terms."""

    @property
    def outputs(self) -> dict[str, Any]:
        return {output.name: self.scope[output.name] for output in self.graph.output}

    @property
    def loose_signals(self) -> list[Feed]:
        """The signals that have one value for each call, as a state that the caller feeds back would."""
        loose = [feed for feed in self.signals if feed.time_axis is None or self.steps == 1]
        return loose[1:] if len(loose) == len(self.signals) and (self.states or len(loose) == 1) else loose

    @property
    def element_type(self) -> int:
        return self.signals[0].value.type.tensor_type.elem_type

    def follow(self, inputs: Iterable[tuple[Feed, Term]]) -> None:
        """Run the graph with these terms in its real-valued inputs."""
        for feed, term in inputs:
            self.scope[feed.name] = self.trace.fill(term, feed.shape, feed.time_axis, feed.batch_axis)
        for value in self.graph.input:
            if not is_float(value):
                shape = [size or self.samples for size in declared_shape(value)]
                reason = f"the input {value.name!r} is not a real number"
                self.scope[value.name] = self.trace.opaque(reason, shape)
        self.run(self.graph, self.scope)

    def follow_sequence(self, signals: Sequence[Feed], states: Sequence[Feed]) -> Term:
        """Run the graph on u, which is the signals side by side. The states may only start a recurrence."""
        terms, self.signals, self.states = self.trace.terms, signals, states
        size = sum(feed.size for feed in signals)
        require_at_most(size, MAX_WIDTH, "inputs")
        source = terms.source("input", size)
        inputs = list(zip(signals, terms.cut(source, [feed.size for feed in signals]), strict=True))
        for feed in states:
            reason = f"the input {feed.name!r} has no time axis and is not just an initial state"
            inputs.append((feed, start := terms.make("opaque", feed.size, data=reason)))
            self.passed.add(start)
        self.follow(inputs)
        return source

    def reading(self, source: Term, carried: Sequence[Carried], head: Head) -> Reading:
        model = lower(self.trace.terms, source, carried, head.term).with_info(no_output_reason=head.reason)
        return Reading(model, self, source, carried, head)


@dataclass(frozen=True, eq=False)
class Reading:
    """A model, and the terms and the run that it was made from."""

    model: Model
    run: Run
    source: Term
    carried: Sequence[Carried]
    head: Head

    def noting(self, *sentences: str) -> Reading:
        return replace(self, model=self.model.with_info(assumptions=self.model.info.assumptions + sentences))


def read_with(onnx_model: ModelProto, layouts: Iterable[Layout], read: Callable[[Run], Reading]) -> Reading:
    """The reading under the first layout that fits, or else the refusal that got furthest."""
    refusals: list[tuple[tuple[int, int, bool], str]] = []
    pending = list(layouts)
    for layout in pending:
        run = Run(onnx_model, layout)
        try:
            reading = read(run)
        except InputError as error:
            refusals.append(((run.sound, len(run.visited), not isinstance(error, WrongAxes)), str(error)))
            if run.ran_out and layout.free_steps and layout.steps < _LONG_SEQUENCE:
                pending.append(replace(layout, steps=_LONG_SEQUENCE))
            # With one sample and one step, nothing would show that the dynamic axis is not a batch.
            if run.clashed and layout.free_samples and (layout.steps > 1 or run.stepping):
                pending.append(replace(layout, samples=1, free_samples=False))
            continue
        if layout.free_steps or layout.free_samples:
            steps, samples = layout.steps + 35 * layout.free_steps, layout.samples - layout.free_samples
            require_same(reading, read(Run(onnx_model, replace(layout, steps=steps, samples=samples))))
        return reading
    raise InputError(max(refusals, key=lambda refusal: refusal[0])[1])


def require_same(reading: Reading, at_other_sizes: Reading) -> None:
    """A size that is used as a number would otherwise pass for a weight."""
    if at_other_sizes.model.digest != reading.model.digest:
        raise InputError(
            "What it computes at each step depends on the length of the sequence or the size of the batch. "
            f"Export it with fixed sizes. {ALONE}"
        )
