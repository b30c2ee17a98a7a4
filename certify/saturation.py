"""Notice an input range in the wrong units: it pins the gates, and a pinned network is easily proved."""

from ..models.box import Box
from ..models.functions import SIGMOID, TANH
from ..models.graph import Activation, Blend, Model, operands
from ..verification.enclosure import signal_ranges
from ..verification.interval import Interval

_FLAT_BEYOND = 10.0
"""From here on, the slopes of sigmoid and tanh are below 5e-5."""
_DOUBTFUL_SHARE = 0.2


def _saturated_share(model: Model, input_range: Box) -> float:
    """The share of the update's sigmoid and tanh units that are flat in one step at the range's centre."""
    point = Interval.of(model.initial_state), Interval.of(input_range.centre)
    values = signal_ranges(model, *point, update_only=True)
    flat = [
        abs(argument) > _FLAT_BEYOND
        for node in (model.nodes[signal] for signal in model.update_signals)
        if isinstance(node, Activation | Blend) and node.function in (SIGMOID, TANH)
        for argument in values[operands(node)[0]].low.tolist()
    ]
    return sum(flat) / max(len(flat), 1)


def saturation_notes(model: Model, input_range: Box) -> tuple[str, ...]:
    """A warning, or nothing."""
    if (share := _saturated_share(model, input_range)) < _DOUBTFUL_SHARE:
        return ()
    return (
        f"At the centre of the input range, {share:.0%} of the sigmoid and tanh units are saturated, so the "
        "result may be about inputs that the network never sees. Check the order and the units of the range. "
        "If a scaler was left out of what is checked, give the range after scaling.",
    )
