"""Trace a graph under each layout of its inputs, until one makes it a system over time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ...errors import InputError
from ...graph import Model
from .file import declared_shape, graph_inputs
from .interpreter import Interpreter
from .layers import ALONE, WrongAxes
from .layouts import Feed, Layout, is_float
from .loops import run_loop, run_scan
from .native import GATES, run_native
from .protos import GraphProto, ModelProto, ValueInfoProto
from .terms import Carried, Term

RECURRENCES = {**dict.fromkeys(GATES, run_native), "Loop": run_loop, "Scan": run_scan}
_LONG_SEQUENCE = 2003


@dataclass(frozen=True, eq=False)
class Reading:
    """A model, the terms that it was made from, and how they lie in the graph's inputs and outputs."""

    model: Model
    interpreter: Interpreter
    layout: Layout
    source: Term
    carried: Sequence[Carried]
    output: Term | None
    signals: Sequence[Feed]
    states: Sequence[Feed]
    scope: dict[str, Any]
    output_names: Sequence[str]

    @property
    def element_type(self) -> int:
        return self.signals[0].value.type.tensor_type.elem_type

    def noting(self, *sentences: str) -> "Reading":
        return replace(self, model=self.model.with_info(assumptions=self.model.info.assumptions + sentences))


class Misfit(InputError):
    """A refusal under one layout. `reached` says how far the graph made sense."""

    def __init__(self, error: InputError, interpreter: Interpreter) -> None:
        super().__init__(str(error))
        self.reached = (interpreter.sound, len(interpreter.visited), not isinstance(error, WrongAxes))
        self.ran_out, self.clashed = interpreter.ran_out, interpreter.clashed


@contextmanager
def tracing(onnx_model: ModelProto, layout: Layout) -> Iterator[Interpreter]:
    interpreter = Interpreter(onnx_model, RECURRENCES, layout.samples, layout.steps)
    try:
        yield interpreter
    except InputError as error:
        raise Misfit(error, interpreter) from None


def read_with(
    candidates: Iterable[Layout], attempt: Callable[[Layout], Reading], *, one_step: bool = False
) -> Reading:
    """The reading under the first layout that fits, or else the refusal that got furthest."""
    refusals: list[tuple[tuple[int, int, bool], str]] = []
    pending = list(candidates)
    for layout in pending:
        try:
            reading = attempt(layout)
        except Misfit as refusal:
            refusals.append((refusal.reached, str(refusal)))
            if refusal.ran_out and layout.free_steps and layout.steps < _LONG_SEQUENCE:
                pending.append(replace(layout, steps=_LONG_SEQUENCE))
            # With one sample and one step, nothing would show that the dynamic axis is not a batch.
            if refusal.clashed and layout.free_samples and (layout.steps > 1 or one_step):
                pending.append(replace(layout, samples=1, free_samples=False))
            continue
        if layout.free_steps or layout.free_samples:
            steps, samples = layout.steps + 35 * layout.free_steps, layout.samples - layout.free_samples
            require_same(reading, attempt(replace(layout, steps=steps, samples=samples)))
        return reading
    raise InputError(max(refusals, key=lambda refusal: refusal[0])[1])


def require_same(reading: Reading, at_other_sizes: Reading) -> None:
    """A size that is used as a number would otherwise pass for a weight."""
    if at_other_sizes.model.digest != reading.model.digest:
        raise InputError(
            "What it computes at each step depends on the length of the sequence or the size of the batch. "
            f"Export it with fixed sizes. {ALONE}"
        )


def signal_inputs(graph: GraphProto, states: Sequence[ValueInfoProto] = ()) -> list[ValueInfoProto]:
    signals = [value for value in graph_inputs(graph) if is_float(value) and value not in states]
    if not signals:
        raise InputError(
            "It has no real-valued input beside its state, so there is no input range to check it on. "
            "If it embeds tokens, check the recurrent layer alone with --layer NAME."
        )
    return signals


def main_input(signals: Sequence[ValueInfoProto]) -> ValueInfoProto:
    return max(signals, key=lambda value: len(declared_shape(value)))
