"""ONNX's RNN, GRU and LSTM nodes."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import cells
from ...builder import GraphBuilder
from ...errors import InputError
from ...graph import Model
from ...limits import MAX_UNITS, MAX_WIDTH, require_at_most
from ...nonlinearities import Nonlinearity, clipped
from .arithmetic import ACTIVATIONS
from .file import describe
from .interpreter import Interpreter, Scope, settings
from .layers import ALONE, Port, WrongAxes, layer_name, read_start, require_readable
from .protos import NodeProto
from .tensors import Tensor, Trace, Unknown, is_constant
from .terms import Carried, Term

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_NAMED = ("Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ScaledTanh", "HardSigmoid", "Elu", "Softsign")
_FOREIGN = {
    "RNN": {"linear_before_reset", "input_forget"},
    "GRU": {"input_forget"},
    "LSTM": {"linear_before_reset"},
}
_FIRST_STATE = 5


def run_native(interpreter: Interpreter, node: NodeProto, scope: Scope) -> list[Any]:
    inputs: list[Any] = [scope[name] if name else None for name in node.input] + [None] * 5
    sequence, weights, recurrent, bias, lengths, *starts, peepholes = inputs[:8]
    options = settings(node, build_cell, without=_FOREIGN[node.op_type])
    require_stored(node, [weights, recurrent, bias, peepholes])
    cell = build_cell(node, weights, recurrent, bias, peepholes, **options)
    batch_first = bool(options.get("layout"))

    def turned(value: Any) -> Any:
        """From the node's order of axes to time first, or back."""
        return value.swapaxes(0, 1) if batch_first and isinstance(value, np.ndarray) else value

    trace, sequence, starts = interpreter.trace, turned(sequence), list(map(turned, starts))
    require_readable(node, trace.fault(sequence))
    steps, samples, _ = sequence.shape
    if lengths is not None and (not is_constant(lengths) or (lengths != steps).any()):
        raise InputError(
            f"The input sequence_lens of {describe(node)} may stop the state early. "
            f"Export the model without packed or masked sequences. {ALONE}"
        )
    zeros = [np.zeros((1, samples, len(block.initial))) for block in cell.states]
    given = [zero if start is None else start for start, zero in zip(starts, zeros, strict=False)]
    if trace.unrolled:
        histories = _unroll(trace, cell, sequence, given)
    else:
        source = _step_term(trace, node, sequence, interpreter.steps)
        if interpreter.stepping:
            afters = _updated(trace, cell, source, *_given_states(trace, node, given, steps))
        else:
            ports = _ports(interpreter, node, cell, source, given, sequence.shape)
            interpreter.ports += [replace(port, template=turned(port.template)) for port in ports]
            afters = [port.state.after for port in ports]
        histories = [trace.fill(after, (steps, 1, samples, after.size), 0, 2) for after in afters]
    hidden = histories[0].transpose(2, 0, 1, 3) if batch_first else histories[0]
    return [hidden, *(turned(history[-1]) for history in histories)]


def require_stored(node: NodeProto, weights: Sequence[Any]) -> None:
    if not all(map(is_constant, weights)):
        raise InputError(
            f"The weights of {describe(node)} are not stored in the file. Export it with its parameters."
        )


def _updated(trace: Trace, cell: Model, source: Term, *states: Term) -> list[Term]:
    terms = trace.terms.inline(cell, source, states)
    return [terms[block.next] for block in cell.states]


def _given_states(trace: Trace, node: NodeProto, starts: list[Tensor], steps: int) -> list[Term]:
    """Within one step of the model, a node of one step is a plain function of its initial states."""
    if steps != 1:
        raise InputError(
            f"Within one step of the model, {describe(node)} runs {steps} steps of its own. {ALONE}"
        )
    return [_step_term(trace, node, start, 1) for start in starts]


def _ports(
    interpreter: Interpreter, node: NodeProto, cell: Model, source: Term, starts: list[Tensor], shape: Any
) -> list[Port]:
    """New states of the model, one for each of the cell's."""
    trace, (steps, samples, _), ports = interpreter.trace, shape, []
    befores = [trace.terms.source("state", len(block.initial)) for block in cell.states]
    afters = _updated(trace, cell, source, *befores)
    for index, (block, before, after) in enumerate(zip(cell.states, befores, afters, strict=True)):
        template = trace.fill(before, (1, samples, before.size), 0, 1)
        initial, given = read_start(trace, node, starts[index], template, interpreter.passed)
        state = Carried(layer_name(node), block.name, before, after, initial)
        ports.append(Port(node, steps, state, template, given, _FIRST_STATE + index, 1 + index))
    return ports


def _unroll(trace: Trace, cell: Model, sequence: Tensor, starts: list[Tensor]) -> list[Tensor]:
    """Each state after each step, as if the graph had spelled the steps out."""

    def update(*arguments: Term) -> Term:
        return trace.terms.join(_updated(trace, cell, *arguments))

    history = [list(map(trace.lift, starts))]
    for now in trace.lift(sequence):
        history.append(np.split(trace.rowwise(update, now[None], *history[-1]), len(starts), axis=-1))
    return [np.stack(states) for states in zip(*history[1:], strict=True)]


def _step_term(trace: Trace, node: NodeProto, sequence: Tensor | Unknown, most_steps: float) -> Term:
    require_readable(node, trace.fault(sequence))
    assert not isinstance(sequence, Unknown)
    term = trace.at_each_step(trace.lift(sequence))
    if term is None or len(sequence) > most_steps:
        raise WrongAxes(
            f"The recurrence of {describe(node)} does not run forwards over the input's time axis: "
            f"its sequence is reversed, shifted, repeated or cut from other axes. {ALONE}"
        )
    return term


def build_cell(
    node: NodeProto,
    weights: Tensor,
    recurrent: Tensor,
    bias: Tensor | None,
    peepholes: Tensor | None,
    /,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    linear_before_reset: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    output_sequence: int = 0,
) -> Model:
    """The node's cell, as a model of its own. The last two attributes concern only the tensors around it."""
    if direction != "forward":
        raise InputError(
            f"The direction of {describe(node)} is {direction}, so its output depends on future inputs. "
            "Only forward layers are dynamical systems. To check another layer alone, pass --layer NAME."
        )
    kind, units = node.op_type, recurrent.shape[-1]
    require_at_most(units, MAX_UNITS, "units in one layer")
    require_at_most(weights.shape[-1], MAX_WIDTH, "inputs to one layer")
    rows = GATES[kind] * units
    bias = np.zeros((1, 2 * rows)) if bias is None else bias.astype(np.float64)
    shapes = (weights.shape[:-1], recurrent.shape[:-1], bias.shape)
    if hidden_size not in (None, units) or shapes != ((1, rows), (1, rows), (1, 2 * rows)):
        raise ValueError(f"the weights do not fit a hidden_size of {hidden_size}")
    outer, inner = bias.reshape(2, -1, units)
    matrices = (matrix.reshape(GATES[kind], units, -1) for matrix in (weights, recurrent))
    gates = list(map(cells.Gate, *matrices, outer + inner))

    functions = _activations(node, activations, list(activation_alpha), list(activation_beta))
    if clip is not None:
        # The runtimes leave the argument of an LSTM's last activation, the cell, unclipped.
        functions[:2] = [clipped(function, clip) for function in functions[:2]]
    graph = GraphBuilder(weights.shape[-1])
    if kind == "RNN":
        cells.elman(graph, graph.input, gates[0], activation=functions[0])
    elif kind == "GRU":
        cells.gru(
            graph,
            graph.input,
            *gates[:2],
            candidate=gates[2]._replace(bias=outer[2]),
            reset_after=bool(linear_before_reset),
            inner_bias=inner[2],
            gate_activation=functions[0],
            activation=functions[1],
        )
    else:
        _lstm(graph, gates, peepholes, functions, coupled=bool(input_forget))
    return graph.build(None)


def _lstm(
    graph: GraphBuilder,
    gates: list[cells.Gate],
    peepholes: Tensor | None,
    functions: list[Nonlinearity],
    *,
    coupled: bool,
) -> None:
    input_gate, output_gate, forget_gate, candidate = gates
    seen = None
    if peepholes is not None and peepholes.any():
        at_input, at_output, at_forget = peepholes.reshape(3, candidate.units)
        seen = (at_input, at_forget, at_output)
    opened: list[int] = []

    def gate_activation(graph: GraphBuilder, argument: int) -> int:
        # `cells.lstm` opens the input gate first and the forget gate second.
        is_forget = coupled and len(opened) == 1
        opened.append(graph.scale(opened[0], -1.0, 1.0) if is_forget else functions[0](graph, argument))
        return opened[-1]

    cells.lstm(
        graph,
        graph.input,
        input_gate,
        forget_gate,
        candidate,
        output_gate,
        peepholes=seen,
        gate_activation=gate_activation,
        activation=functions[1],
        cell_activation=functions[2],
    )


def _activations(
    node: NodeProto, names: Sequence[str], alphas: list[float], betas: list[float]
) -> list[Nonlinearity]:
    """Each activation that has parameters takes the next values of the two lists."""
    defaults = _DEFAULT_ACTIVATIONS[node.op_type]
    known = {name.lower(): ACTIVATIONS[name] for name in _NAMED}
    functions = []
    for name in names[: len(defaults)] or defaults:
        if name.lower() not in known:
            raise InputError(
                f"The activation {name} of {describe(node)} is not supported. Use one of {', '.join(_NAMED)}."
            )
        taken = inspect.signature(known[name.lower()]).parameters
        pools = {"alpha": alphas, "beta": betas}
        missing = [key for key in taken if not pools[key] and name.lower() != "hardsigmoid"]
        if missing:
            raise InputError(
                f"The activation {name} of {describe(node)} has no activation_{missing[0]}, "
                "and runtimes differ on its default. Set the attribute."
            )
        functions.append(known[name.lower()](**{key: pools[key].pop(0) for key in taken if pools[key]}))
    return functions
