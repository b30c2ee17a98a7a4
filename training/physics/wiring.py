"""Join models by named signals into one graph."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...models.box import Box
from ...models.builder import GraphBuilder
from ...models.errors import InputError
from ...models.graph import Model, ModelInfo, Signal, ancestors, rewired
from ...models.readers.faults import listed
from ..saturation import saturated


class Unit(NamedTuple):
    """A model, with a name for each of its inputs and outputs."""

    model: Model
    inputs: Sequence[str]
    outputs: Sequence[str]


def wire(
    units: Mapping[str, Unit],
    inputs: Sequence[str],
    outputs: Sequence[str],
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> Model:
    """One model in which each unit reads the signals that it names, with no delay added.

    Units may form loops, as long as each loop passes through one without feedthrough. A unit's output is
    clipped to its `bounds` before anything reads it.
    """
    bounds = bounds or {}
    _require_connected(units, inputs, outputs, bounds)
    graph = GraphBuilder(len(inputs))
    named = {name: graph.select(graph.input, [index]) for index, name in enumerate(inputs)}
    copies = {
        name: {
            b.signal: graph.state(f"{name}.{b.layer}", b.name, len(b.initial), b.initial)
            for b in model.states
        }
        for name, (model, _, _) in units.items()
    }

    def copy(name: str, signal: Signal) -> Signal:
        unit, own = units[name], copies[name]
        for needed in ancestors(unit.model.nodes, [signal]):
            if needed not in own:
                own[needed] = (
                    graph.append(rewired(unit.model.nodes[needed], own))
                    if needed
                    else graph.concatenate(*(named[source] for source in unit.inputs))
                )
        return own[signal]

    waiting = dict(units)
    while waiting:
        ready = [
            n for n, unit in waiting.items() if not unit.model.feedthrough or named.keys() >= {*unit.inputs}
        ]
        if not ready:
            raise InputError(
                f"The units {listed(waiting)} wait for each other's outputs within one sample. "
                "Make one unit of each loop a model without feedthrough."
            )
        for name in ready:
            unit = waiting.pop(name)
            given = copy(name, unit.model.require_output())
            for index, output in enumerate(unit.outputs):
                named[output] = graph.select(given, [index])
                if output in bounds:
                    named[output] = saturated(graph, named[output], Box(*([end] for end in bounds[output])))  # pyright: ignore
    for name, unit in units.items():
        for block in unit.model.states:
            graph.update(copies[name][block.signal], copy(name, block.next))
    info = ModelInfo(input_names=tuple(inputs), output_names=tuple(outputs))
    return graph.build(graph.concatenate(*(named[name] for name in outputs)), info)


def _require_connected(
    units: Mapping[str, Unit], inputs: Sequence[str], outputs: Sequence[str], bounds: Mapping[str, object]
) -> None:
    made = [signal for unit in units.values() for signal in unit.outputs]
    known = [*inputs, *made]
    for name, (model, sources, results) in units.items():
        if (len(sources), len(results)) != (model.input_size, model.output_size):
            raise InputError(
                f"The model of the unit {name!r} has {model.input_size} input(s) and {model.output_size} "
                f"output(s), but {len(sources)} and {len(results)} are named. Give one name for each."
            )
    if twice := [signal for signal in known if known.count(signal) > 1]:
        raise InputError(f"The signal {twice[0]!r} has two sources. Give each signal one.")
    read = [*outputs, *(signal for unit in units.values() for signal in unit.inputs)]
    if missing := [signal for signal in read if signal not in known]:
        raise InputError(f"No unit or input gives the signal {missing[0]!r}. There are {listed(known)}.")
    if idle := [signal for signal in known if signal not in read]:
        raise InputError(f"Nothing reads the signal {idle[0]!r}. Add it to a unit's inputs, or leave it out.")
    if unknown := [signal for signal in bounds if signal not in made]:
        raise InputError(f"Cannot bound {unknown[0]!r}, as no unit gives it. The units give {listed(made)}.")
