"""Close a plain MLP into an NNARX: y_{k+1} = mlp(past outputs, present and past inputs)."""

from collections.abc import Callable
from typing import NamedTuple

from ..builder import GraphBuilder
from ..cells import delay_line
from ..errors import InputError
from ..graph import Model, ModelInfo, Signal
from ..limits import MAX_WIDTH, require_at_most
from ..options import ReadOptions


class Lags(NamedTuple):
    outputs: list[Signal]
    """y_k, y_{k−1}, …"""
    inputs: list[Signal]
    """u_k, u_{k−1}, …"""


def lagged(graph: GraphBuilder, name: str, source: Signal, size: int, outputs: int, inputs: int) -> Lags:
    """The delay lines of an NNARX with `size` outputs. The caller updates the newest output."""
    past_outputs = delay_line(graph, name, "y", size, outputs)
    past_inputs = delay_line(graph, name, "u", graph.size(source), inputs - 1)
    if past_inputs:
        graph.update(past_inputs[0], source)
    return Lags(past_outputs, [source, *past_inputs])


def build_nnarx(
    network: Callable[[GraphBuilder, Signal], Signal],
    regressor_size: int,
    output_size: int,
    options: ReadOptions,
) -> Model:
    """`network` writes the MLP, given its regressor. The number of inputs follows from the sizes."""
    output_lags, input_lags, order = options.output_lags, options.input_lags, options.regressor
    if output_lags is None or input_lags is None or order is None:
        raise InputError(
            "An MLP does not say what its regressor holds. Give all of --output-lags, --input-lags and "
            "--regressor; yu-newest means y(k), y(k-1), ..., u(k), u(k-1), ..."
        )
    require_at_most(regressor_size, MAX_WIDTH, "inputs")
    input_size, rest = divmod(regressor_size - output_lags * output_size, input_lags)
    if rest or input_size < 1:
        raise InputError(
            f"The MLP takes {regressor_size} values. {output_lags} lags of its {output_size} output(s) leave "
            f"{regressor_size - output_lags * output_size}, which cannot be {input_lags} lags of the inputs. "
            "Correct --output-lags or --input-lags."
        )
    graph = GraphBuilder(input_size)
    lags = lagged(graph, "nnarx", graph.input, output_size, output_lags, input_lags)
    signals = {"y": lags.outputs, "u": lags.inputs}
    samples = [(kind, lag) for kind in order[:2] for lag in range(len(signals[kind]))]
    age = -1 if order.endswith("oldest") else 1
    if "interleaved" in order:
        samples.sort(key=lambda sample: age * sample[1])
    else:
        samples.sort(key=lambda sample: (order.index(sample[0]), age * sample[1]))
    regressor = graph.concatenate(*(signals[kind][lag] for kind, lag in samples))
    by_channel = "channels" in order
    if by_channel:
        entries = [(kind, channel) for kind, _ in samples for channel in range(graph.size(signals[kind][0]))]
        positions = sorted(range(len(entries)), key=lambda i: (order.index(entries[i][0]), entries[i][1]))
        regressor = graph.select(regressor, positions)
    graph.update(lags.outputs[0], network(graph, regressor))

    names = [f"{kind}(k-{lag})" if lag else f"{kind}(k)" for kind, lag in samples]
    shown = ", ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-3:]])
    assumption = f"The MLP gives y(k+1) from {shown}{', channel by channel' * by_channel}, in closed loop."
    return graph.build(lags.outputs[0], ModelInfo(assumptions=(assumption,)))
