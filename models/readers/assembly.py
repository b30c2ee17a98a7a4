"""Turn a network into a model: whole, the part that the user named, or an MLP closed into an NNARX."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..builder import GraphBuilder
from ..errors import InputError
from ..graph import Model, ModelInfo, Signal
from ..limits import MAX_NODES, MAX_STATES, MAX_WIDTH, require_at_most
from ..options import ReadOptions
from .faults import listed, located, shortened
from .network import Layer, Network
from .nnarx import build_nnarx

_WRAPPERS = re.compile(r"(?:^|(?<=\.))(?:module|_orig_mod)\.")


def unwrapped(key: str) -> str:
    """A name without what DataParallel and torch.compile add to it."""
    return _WRAPPERS.sub("", key)


def chosen_part(network: Network, name: str | None) -> Network:
    if name is None:
        return network
    for spelling in (name, unwrapped(name.removeprefix(network.key_prefix))):
        if spelling in network.parts:
            part = network.parts[spelling]()
            part.assumptions.append(
                f'Only "{spelling}" is read. The input range is that of its own input, not of the file\'s.'
            )
            return part
    for layer in network.layers:
        if layer.name == name and layer.operation.refusal:
            raise InputError(_fault(layer, layer.operation.refusal) + _other_parts(network))
    choices = f"Choose among {listed(network.parts)}." if network.parts else "It has none that can be read."
    raise InputError(f'It has no recurrent layer "{shortened(name)}". {choices}')


def assemble(network: Network, options: ReadOptions) -> Model:
    if network.refusal:
        raise InputError(network.refusal + _other_parts(network))
    for layer in network.layers:
        if layer.operation.refusal:
            raise InputError(_fault(layer, layer.operation.refusal) + _other_parts(network))
    notes = (note for layer in network.layers for note in layer.operation.notes)
    assumptions = tuple(dict.fromkeys([*network.assumptions, *notes]))
    if not any(layer.operation.recurrent for layer in network.layers):
        model = _nnarx(network, options)
        return model.with_info(assumptions=assumptions + model.info.assumptions)
    if options.is_nnarx:
        raise InputError("It has a recurrent layer, so it is no NNARX. Leave out the lags and --regressor.")
    graph = GraphBuilder(sum(_input_sizes(network)))
    output = _write(network, graph, graph.input)
    if isinstance(output, str):
        return graph.build(None, ModelInfo(assumptions=assumptions, no_output_reason=output))
    return graph.build(output, ModelInfo(assumptions=assumptions))


def _nnarx(network: Network, options: ReadOptions) -> Model:
    if not options.is_nnarx:
        raise InputError(
            "It has no recurrent layer. If it is the MLP of an NNARX, describe the regressor with "
            "--output-lags, --input-lags and --regressor."
        )

    def write(graph: GraphBuilder, regressor: Signal) -> Signal:
        output = _write(network, graph, regressor)
        if isinstance(output, str):
            raise InputError(f"{output} An NNARX feeds its output back, so all of it has to be read.")
        return output

    trial = GraphBuilder(sum(_input_sizes(network)))
    output_size = trial.size(write(trial, trial.input))
    if trial.states:
        raise InputError("It holds a convolution over time, so it is no plain MLP. Save the MLP alone.")
    return build_nnarx(write, trial.size(trial.input), output_size, options)


def _input_sizes(network: Network) -> list[int]:
    stated = next(filter(None, (layer.operation.input_size for layer in network.layers)), None)
    sizes = [layer.operation.output_size or stated or 0 for layer in network.layers if not layer.sources]
    if not sizes or min(sizes) < 1:
        raise InputError("It does not say how many inputs it takes. Save the model after it has been built.")
    require_at_most(sum(sizes), MAX_WIDTH, "inputs")
    return sizes


def _write(network: Network, graph: GraphBuilder, source: Signal) -> Signal | str:
    """The output's signal, or why it has none. A recurrent layer that cannot be reached is an error."""
    sizes, start = _input_sizes(network), 0
    values: list[Signal | str] = []
    for layer in network.layers:
        operation, operands = layer.operation, [values[index] for index in layer.sources]
        if not operands:
            size = sizes.pop(0)
            whole = size == graph.size(source)
            values.append(source if whole else graph.select(source, slice(start, start + size)))
            start += size
        elif blocked := next((value for value in operands if isinstance(value, str)), None):
            if operation.recurrent:
                raise InputError(
                    f'{blocked} It feeds the recurrent layer "{layer.name}".{_other_parts(network)}'
                )
            values.append(blocked)
        elif operation.write is None:
            values.append(
                _fault(layer, operation.obstacle or "is not made of operations that can be bounded.")
            )
        else:
            with located(f'Layer "{shortened(layer.name)}"'):
                values.append(_write_layer(graph, layer, operands))  # pyright: ignore[reportArgumentType]
    outputs = [values[index] for index in network.outputs]
    signals = [value for value in outputs if not isinstance(value, str)]
    if len(signals) < len(outputs):
        return next(value for value in outputs if isinstance(value, str))
    return signals[0] if len(signals) == 1 else graph.concatenate(*signals)


def _write_layer(graph: GraphBuilder, layer: Layer, operands: Sequence[Signal]) -> Signal:
    operation, given = layer.operation, graph.size(operands[0])
    assert operation.write is not None
    if operation.input_size not in (None, given):
        raise InputError(
            f"It takes {operation.input_size} signals, but what comes before it gives {given}. "
            "Export the model to ONNX, or check a recurrent layer alone with --layer NAME."
        )
    signal = operation.write(graph, *operands)
    require_at_most(graph.size(signal), MAX_WIDTH, "outputs")
    require_at_most(sum(map(graph.size, graph.states)), MAX_STATES, "or more states")
    require_at_most(len(graph.nodes), MAX_NODES, "or more graph nodes")
    return signal


def _fault(layer: Layer, reason: str) -> str:
    return f'The layer "{shortened(layer.name)}" ({layer.operation.description}) {reason}'


def _other_parts(network: Network) -> str:
    if not network.parts or (
        len(network.layers) == 2 and not network.refusal and network.layers[1].operation.recurrent
    ):
        return ""
    return f" To check a part alone, pass --layer with one of {listed(network.parts)}."
