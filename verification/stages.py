"""Cut a stack into stages that are each a model of their own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..models.box import Box
from ..models.builder import GraphBuilder
from ..models.graph import Affine, Model, Signal, State, ancestors, operands, rewired
from .enclosure import signal_ranges
from .interval import Interval


@dataclass(frozen=True, eq=False)
class Stage:
    """Some state blocks of a model, driven by the signals `drivers` of the whole graph, concatenated."""

    model: Model
    drivers: tuple[Signal, ...]
    state_box: Box
    input_range: Box


def cascade(model: Model) -> list[tuple[int, ...]]:
    """The finest groups of state blocks in which no group drives an earlier one."""
    sources = [set(ancestors(model.nodes, [block.next])) for block in model.states]
    reaches = np.array([[block.signal in used for block in model.states] for used in sources])
    reaches |= np.eye(len(sources), dtype=bool)
    for middle in range(len(sources)):
        reaches |= reaches[:, [middle]] & reaches[[middle]]
    groups = dict.fromkeys(tuple(np.flatnonzero(row).tolist()) for row in reaches & reaches.T)
    return sorted(groups, key=lambda group: reaches[group[0]].sum())


def state_indices(model: Model, blocks: Sequence[int]) -> tuple[int, ...]:
    """Where the states of these blocks lie in x."""
    return tuple(index for block in blocks for index in range(model.state_size)[model.state_slices[block]])


def cut_stage(model: Model, blocks: Sequence[int], state_box: Box, input_range: Box) -> Stage:
    """The stage of the given blocks. Its input range holds its drivers' values on the two boxes."""
    if list(blocks) == list(range(len(model.states))):
        return Stage(model, (0,), state_box, input_range)
    own = [model.states[index] for index in blocks]
    inner, drivers = _interior(model, {block.signal for block in own}, [block.next for block in own])
    sizes = [model.nodes[driver].size for driver in drivers]
    graph = GraphBuilder(sum(sizes))
    ends = np.cumsum(sizes).tolist()
    copies = {
        d: graph.select(graph.input, slice(end - size, end))
        for d, size, end in zip(drivers, sizes, ends, strict=True)
    }
    copies |= {b.signal: graph.state(b.layer, b.name, len(b.initial), b.initial) for b in own}
    for signal in inner:
        copies[signal] = graph.append(rewired(model.nodes[signal], copies))
    for block in own:
        graph.update(copies[block.signal], copies[block.next])
    states = Interval.of(state_box)
    ranges = signal_ranges(model, states, Interval.of(input_range), update_only=True)
    return Stage(
        graph.build(None),
        tuple(drivers),
        Interval.concatenate([states[model.state_slices[index]] for index in blocks]).box(),
        Interval.concatenate([ranges[driver] for driver in drivers]).box(),
    )


def _interior(model: Model, states: set[Signal], roots: list[Signal]) -> tuple[list[Signal], list[Signal]]:
    """The nodes to copy and the signals to cut at: the nearest non-affine ones of other stages."""
    own, foreign = set(states), set[Signal]()
    for signal, node in enumerate(model.nodes):
        if own.intersection(operands(node)):
            own.add(signal)
        elif signal not in own and (isinstance(node, State) or foreign.intersection(operands(node))):
            foreign.add(signal)
    inner, drivers, needed = [], [], set(roots)
    for signal in range(max(roots), -1, -1):
        node = model.nodes[signal]
        if signal not in needed or signal in states:
            continue
        if signal == 0 or (signal in foreign and not isinstance(node, Affine)):
            drivers.append(signal)
        else:
            inner.append(signal)
            needed.update(operands(node))
    return inner[::-1], drivers[::-1] or [0]
