"""Read a graph of one step: a cell with its state passed in and out, or the MLP of an NNARX."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...builder import GraphBuilder
from ...errors import InputError
from ...graph import Model
from ...options import ReadOptions
from ...recognise import recognise
from ..faults import listed
from ..nnarx import build_nnarx
from .file import describe
from .interpreter import Interpreter
from .layers import ALONE, next_term
from .layouts import Feed, Layout, feed_others, layouts
from .lowering import lower
from .native import GATES
from .outputs import read_head
from .pairing import pair
from .protos import ModelProto
from .readings import Reading, read_with, signal_inputs, tracing
from .sequences import state_inputs
from .tensors import Unknown
from .terms import Carried, Term, Terms, subterms

RENAME = (
    "Export it with names that pair up, such as input_names=['u', 'h', 'c'] and "
    "output_names=['y', 'h_next', 'c_next']."
)


def read_step(onnx_model: ModelProto) -> Reading:
    main = signal_inputs(onnx_model.graph)[0]
    return read_with(
        layouts(main, timed=False), lambda layout: _trace_step(onnx_model, layout), one_step=True
    )


def _run(
    onnx_model: ModelProto, layout: Layout, interpreter: Interpreter
) -> tuple[list[Feed], dict[str, Term], dict]:
    """Trace the graph with a term of its own for each input."""
    first, *others = signal_inputs(onnx_model.graph)
    feeds = [layout.feed(first), *(layout.feed(value, timed=False) for value in others)]
    trace = interpreter.trace
    sources = {feed.name: trace.terms.source("input", feed.size) for feed in feeds}
    scope = {feed.name: trace.fill(sources[feed.name], feed.shape, None, feed.batch_axis) for feed in feeds}
    feed_others(trace, onnx_model.graph, layout, scope)
    interpreter.stepping = True
    interpreter.run(onnx_model.graph, scope)
    return feeds, sources, scope


def _as_one_input(
    interpreter: Interpreter, sources: Sequence[Term], roots: Sequence[Term]
) -> tuple[Term, list[Term]]:
    terms = interpreter.trace.terms
    ends = np.cumsum([source.size for source in sources])
    whole = terms.source("input", int(ends[-1]))
    parts = {s: terms.pick(whole, np.arange(end - s.size, end)) for s, end in zip(sources, ends, strict=True)}
    return whole, terms.substitute(roots, parts)


def _trace_step(onnx_model: ModelProto, layout: Layout) -> Reading:
    with tracing(onnx_model, layout) as interpreter:
        trace = interpreter.trace
        feeds, sources, scope = _run(onnx_model, layout, interpreter)
        outputs = {name: scope[name] for name in interpreter.output_names}
        pairs, certain = pair({name: scope[name].size for name in sources}, sizes(outputs))
        signals = [feed for feed in feeds if feed.name not in pairs]
        lost = next((value.reason for value in outputs.values() if isinstance(value, Unknown)), None)
        if lost and not pairs:
            raise InputError(f"Its step cannot be read, because {lost}. {_way_out(onnx_model)}")
        if not pairs or not signals:
            fault = (
                "No output matches an input as its next value" if signals else "Each input looks like a state"
            )
            raise InputError(f"{fault}, among {listed(sources)} and {listed(outputs)}. {RENAME}")

        carried = []
        for name, output in pairs.items():
            fault = trace.fault(outputs[output])
            after = None if fault else next_term(trace, scope[name], outputs[output])
            if after is None:
                raise InputError(
                    f"It carries {name!r} from call to call as {output!r}, which cannot be bounded, "
                    f"because {fault or 'it mixes samples'}. {_way_out(onnx_model)}"
                )
            carried.append(Carried("cell", name, sources[name], after, np.zeros(after.size)))
        shown = [name for name in outputs if name not in pairs.values()] or list(pairs.values())[:1]
        head = read_head(trace, {name: outputs[name] for name in shown})

        parts = [sources[feed.name] for feed in signals]
        roots = [state.after for state in carried] + ([head.term] if head.term else [])
        source, roots = _as_one_input(interpreter, parts, roots)
        states = [replace(state, after=after) for state, after in zip(carried, roots, strict=False)]
        model = lower(trace.terms, source, states, roots[-1] if head.term else None)
        described = ", ".join(f"{output!r} as {name!r}" for name, output in pairs.items())
        distinct = len({state.before.size for state in carried}) == len(carried) and len(outputs) > len(pairs)
        if not (
            certain
            or (distinct and _reads_state_only(trace.terms, head.term, carried, parts))
            or _is_plain(model)
        ):
            raise InputError(
                f"The file does not say which outputs return as inputs: perhaps {described}. {RENAME}"
            )
        feeds = [feed for feed in feeds if feed.name in pairs]
        model = model.with_info(no_output_reason=head.reason)
        reading = Reading(
            model,
            interpreter,
            layout,
            trace.terms.join(parts),
            carried,
            head.term,
            signals,
            feeds,
            scope,
            head.names,
        )
        return reading.noting(
            f"The file holds one step. The caller is taken to feed back {described}, from zero."
        )


def _way_out(onnx_model: ModelProto) -> str:
    layers = [node for node in onnx_model.graph.node if node.op_type in GATES]
    if not layers:
        return "Only affine maps, products and the standard activations can be checked."
    if state_inputs(onnx_model.graph):
        return ALONE
    return f"The state of {describe(layers[0])} is reset on every call, so it carries nothing. {ALONE}"


def sizes(values: dict[str, Any]) -> dict[str, int | None]:
    return {name: value.size if isinstance(value, np.ndarray) else None for name, value in values.items()}


def _reads_state_only(
    terms: Terms, output: Term | None, carried: Sequence[Carried], inputs: Sequence[Term]
) -> bool:
    """An output that the input reaches only through the state is a head, unlike a mistaken state."""
    if output is None:
        return False
    reached = subterms(terms.substitute([output], {state.after: state.before for state in carried}))
    return set(inputs).isdisjoint(reached)


def _is_plain(model: Model) -> bool:
    """States paired by their order that make a whole GRU or LSTM were not paired by chance."""
    gated = [layer for layer in recognise(model) if layer.kind not in ("elman", "nnarx")]
    return sum(len(layer.blocks) for layer in gated) == len(model.states)


def read_function(onnx_model: ModelProto) -> Reading:
    """A graph without state, as a model whose one state is idle."""

    def attempt(layout: Layout) -> Reading:
        with tracing(onnx_model, layout) as interpreter:
            terms = interpreter.trace.terms
            feeds, sources, scope = _run(onnx_model, layout, interpreter)
            head = read_head(interpreter.trace, {name: scope[name] for name in interpreter.output_names})
            if head.term is None:
                raise InputError(f"{head.reason} An NNARX needs dense layers and standard activations.")
            parts, idle = list(sources.values()), terms.source("state", 1)
            regressor, [output] = _as_one_input(interpreter, parts, [head.term])
            carried = [Carried("idle", "idle", idle, idle, np.zeros(1))]
            model = lower(terms, regressor, carried, output)
            return Reading(
                model,
                interpreter,
                layout,
                terms.join(parts),
                carried,
                head.term,
                feeds,
                [],
                scope,
                head.names,
            )

    return read_with(layouts(signal_inputs(onnx_model.graph)[0], timed=False), attempt, one_step=True)


def close_loop(mlp: Model, options: ReadOptions) -> Model:
    def network(graph: GraphBuilder, regressor: int) -> int:
        return graph.embed(replace(mlp, states=()), regressor)[mlp.require_output()]

    return build_nnarx(network, mlp.input_size, mlp.output_size, options).with_info(replay=mlp.info.replay)
