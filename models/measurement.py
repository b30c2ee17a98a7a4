"""A model as its sensor sees it, and the graphs that follow it from measurements.

A controller that has just applied u_k reads the newest output. That is y_k if the model has feedthrough, and
y_{k+1} if it has not; in both cases it is a function h(x_k, u_k).
"""

from collections.abc import Mapping

import numpy as np

from .box import Array
from .builder import GraphBuilder
from .graph import Model, Signal, State, operands, rewired


def measured(model: Model) -> Model:
    """The same dynamics with the newest output, h(x, u)."""
    if model.feedthrough:
        return model
    graph = GraphBuilder(model.input_size)
    copies = graph.embed(model, graph.input)
    given = {block.signal: copies[block.next] for block in model.states}
    return graph.build(_copy(graph, model, model.require_output(), given), model.info)


def readout(model: Model) -> Model | None:
    """A graph whose output is the newest one in terms of the newest state: h(x, u) = readout(f(x, u), u).

    Its states stand still. It is None if the head reads anything else, such as a gate or an older state.
    """
    graph, given = GraphBuilder(model.input_size), {0: 0}
    for block in model.states:
        state = graph.state(block.layer, block.name, len(block.initial))
        graph.update(state, state)
        given.setdefault(block.next if model.feedthrough else block.signal, state)
    output = _copy(graph, model, model.require_output(), given)
    return None if output is None else graph.build(output)


def state_observer(model: Model, gain: Array) -> Model:
    """x̂⁺ = f(x̂, u) + gain·(y − h(x̂, u)), with inputs (u, y) and output h(x̂, u)."""
    graph, prediction, innovation = _follower(model)
    for block, place in zip(list(graph.states.values()), model.state_slices, strict=True):
        terms = (np.eye(len(block.initial)), block.next), (gain[place], innovation)
        graph.update(block.signal, graph.affine(*terms, trainable=False))
    return graph.build(prediction)


def disturbance_observer(model: Model, weight: float) -> Model:
    """x̂⁺ = f(x̂, u) and d̂⁺ = d̂ + weight·(y − h(x̂, u) − d̂), with inputs (u, y) and output h(x̂, u) + d̂."""
    graph, prediction, innovation = _follower(model)
    offset = graph.state("disturbance", "d", model.output_size)
    graph.update(offset, graph.add(graph.scale(offset, 1 - weight), graph.scale(innovation, weight)))
    return graph.build(graph.add(prediction, offset))


def gate_observer(model: Model, gains: Mapping[Signal, Array]) -> Model | None:
    """The model with gains[s]·(y − ŷ) added to each signal s, for the output y of the state x_k.

    The inputs are (u, y) and the output is ŷ. It is None unless the output is a function of the state alone.
    """
    head = readout(model)
    if head is None or head.feedthrough:
        return None
    graph = GraphBuilder(model.input_size + model.output_size)
    copies = {0: graph.select(graph.input, slice(model.input_size))}
    copies |= {b.signal: graph.state(b.layer, b.name, len(b.initial), b.initial) for b in model.states}
    seen = {own.signal: copies[block.signal] for own, block in zip(head.states, model.states, strict=True)}
    prediction = _copy(graph, head, head.require_output(), seen)
    assert prediction is not None
    innovation = _innovation(graph, prediction)
    for signal in model.update_signals:
        if signal not in copies:
            copies[signal] = graph.append(rewired(model.nodes[signal], copies))
            if signal in gains:
                copies[signal] = graph.add(
                    copies[signal], graph.affine((gains[signal], innovation), trainable=False)
                )
    for block in model.states:
        graph.update(copies[block.signal], copies[block.next])
    return graph.build(prediction)


def _follower(model: Model) -> tuple[GraphBuilder, Signal, Signal]:
    """A copy of the model in a graph with inputs (u, y), with its prediction ŷ and y − ŷ."""
    model = measured(model)
    graph = GraphBuilder(model.input_size + model.output_size)
    copies = graph.embed(model, graph.select(graph.input, slice(model.input_size)))
    prediction = copies[model.require_output()]
    return graph, prediction, _innovation(graph, prediction)


def _innovation(graph: GraphBuilder, prediction: Signal) -> Signal:
    measurement = graph.select(graph.input, slice(-graph.size(prediction), None))
    return graph.add(measurement, graph.scale(prediction, -1.0))


def _copy(graph: GraphBuilder, model: Model, result: Signal, given: Mapping[Signal, Signal]) -> Signal | None:
    """Compute `result` from the given signals, or return None if it needs a state that is not among them."""
    needed, copies = {result}, dict(given)
    for signal in range(result, -1, -1):
        if signal in needed and signal not in given:
            if isinstance(model.nodes[signal], State):
                return None
            needed.update(operands(model.nodes[signal]))
    for signal in sorted(needed - given.keys()):
        copies[signal] = graph.append(rewired(model.nodes[signal], copies))
    return copies[result]
