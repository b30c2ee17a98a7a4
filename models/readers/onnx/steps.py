"""Read a graph of one step: a cell with its state passed in and out, or the MLP of an NNARX."""

import json
from dataclasses import replace

import numpy as np

from ...box import Array, frozen_array
from ...builder import GraphBuilder
from ...errors import InputError
from ...graph import Model
from ...options import ReadOptions
from ...recognise import recognise
from ..faults import listed
from ..nnarx import build_nnarx
from .file import describe, properties, signal_inputs
from .layers import ALONE, next_term
from .layouts import Feed, layouts
from .native import GATES
from .outputs import read_head
from .pairing import pair, pair_by_name, sizes
from .protos import ModelProto
from .readings import Reading, Run, read_with
from .sequences import state_inputs
from .tensors import Unknown
from .terms import Carried, Term, subterms

INITIAL_STATE_KEY = "rnncert.initial_state"
"""The entry of `metadata_props` in which our one-step files keep the start of each state block, as JSON."""
RENAME = (
    "Export it with names that pair up, such as input_names=['u', 'h', 'c'] and "
    "output_names=['y', 'h_next', 'c_next']."
)


def stored_blocks(onnx_model: ModelProto) -> list[Array]:
    """The initial value of each block of the state, in a step that we wrote."""
    return list(map(frozen_array, json.loads(properties(onnx_model).get(INITIAL_STATE_KEY, "[]"))))


def read_step(onnx_model: ModelProto) -> Reading:
    return read_with(onnx_model, layouts(signal_inputs(onnx_model.graph)[0], timed=False), _read_cell)


def read_function(onnx_model: ModelProto) -> Reading:
    """A graph without state, as a model whose one state is idle."""
    return read_with(onnx_model, layouts(signal_inputs(onnx_model.graph)[0], timed=False), _read_mlp)


def close_loop(mlp: Model, options: ReadOptions) -> Model:
    def network(graph: GraphBuilder, regressor: int) -> int:
        return graph.embed(replace(mlp, states=()), regressor)[mlp.require_output()]

    return build_nnarx(network, mlp.input_size, mlp.output_size, options).with_info(replay=mlp.info.replay)


def _follow(run: Run) -> tuple[list[Feed], dict[str, Term]]:
    """Run the graph with a term of its own for each input."""
    run.stepping = True
    first, *others = signal_inputs(run.graph)
    feeds = [run.layout.feed(first), *(run.layout.feed(value, timed=False) for value in others)]
    sources = {feed.name: run.trace.terms.source("input", feed.size) for feed in feeds}
    run.follow(zip(feeds, sources.values(), strict=True))
    return feeds, sources


def _read_mlp(run: Run) -> Reading:
    run.signals, sources = _follow(run)
    head = read_head(run.trace, run.outputs)
    if head.term is None:
        raise InputError(f"{head.reason} An NNARX needs dense layers and standard activations.")
    idle = run.trace.terms.source("state", 1)
    carried = Carried("idle", "idle", idle, idle, np.zeros(1))
    return run.reading(run.trace.terms.join(list(sources.values())), [carried], head)


def _read_cell(run: Run) -> Reading:
    feeds, sources = _follow(run)
    outputs = run.outputs
    inputs = {name: run.scope[name].size for name in sources}
    named, (pairs, certain) = pair_by_name(inputs, sizes(outputs)), pair(inputs, sizes(outputs))
    run.signals = [feed for feed in feeds if feed.name not in pairs]
    run.states = [feed for feed in feeds if feed.name in pairs]
    lost = next((value.reason for value in outputs.values() if isinstance(value, Unknown)), None)
    if lost and not pairs:
        raise InputError(f"Its step cannot be read, because {lost}. {_way_out(run)}")
    if not pairs or not run.signals:
        fault = "Each input looks like a state" if pairs else "No output matches an input as its next value"
        raise InputError(f"{fault}, among {listed(sources)} and {listed(outputs)}. {RENAME}")

    carried = [_fed_back(run, sources[name], name, output) for name, output in pairs.items()]
    shown = [name for name in outputs if name not in pairs.values()] or list(pairs.values())[:1]
    head = read_head(run.trace, {name: outputs[name] for name in shown})
    source = run.trace.terms.join([sources[feed.name] for feed in run.signals])
    if blocks := stored_blocks(run.onnx_model):
        [state] = carried
        state = replace(state, initial=np.concatenate(blocks), blocks=tuple(map(len, blocks)))
        return run.reading(source, [state], head)

    reading = run.reading(source, carried, head)
    described = ", ".join(f"{output!r} as {name!r}" for name, output in pairs.items())
    # A window of inputs has the size of the window of outputs more often than not.
    certain &= len(feeds[0].shape) < 3 or feeds[0] in run.signals or feeds[0].name in named
    if not (certain or _has_plain_head(reading) or _is_plain(reading.model)):
        raise InputError(
            f"The file does not say which outputs return as inputs: perhaps {described}. {RENAME}"
        )
    return reading.noting(
        f"The file holds one step. The caller is taken to feed back {described}, from zero."
    )


def _fed_back(run: Run, before: Term, name: str, output: str) -> Carried:
    fault = run.trace.fault(run.scope[output])
    after = None if fault else next_term(run.trace, run.scope[name], run.scope[output])
    if after is None:
        raise InputError(
            f"It carries {name!r} from call to call as {output!r}, which cannot be bounded, "
            f"because {fault or 'it mixes samples'}. {_way_out(run)}"
        )
    return Carried("cell", name, before, after, np.zeros(after.size))


def _way_out(run: Run) -> str:
    layers = [node for node in run.graph.node if node.op_type in GATES]
    if not layers:
        return "Only affine maps, products and the standard activations can be checked."
    if state_inputs(run.graph):
        return ALONE
    return f"The state of {describe(layers[0])} is reset on every call, so it carries nothing. {ALONE}"


def _has_plain_head(reading: Reading) -> bool:
    """An output that the input reaches only through the state is a head, unlike a mistaken state."""
    carried, output = reading.carried, reading.head.term
    distinct = len({state.before.size for state in carried}) == len(carried)
    if output is None or not distinct or len(reading.run.outputs) == len(carried):
        return False
    cut = reading.run.trace.terms.substitute([output], {state.after: state.before for state in carried})
    return set(reading.source.parts).isdisjoint(subterms(cut))


def _is_plain(model: Model) -> bool:
    """States paired by their order that make a whole GRU or LSTM were not paired by chance."""
    gated = [layer for layer in recognise(model) if layer.kind not in ("elman", "nnarx")]
    return sum(len(layer.blocks) for layer in gated) == len(model.states)
