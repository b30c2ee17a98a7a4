"""The checker of δISS on an invariant ellipsoid about one equilibrium, for inputs near its own."""

from typing import Literal

import numpy as np

from ..models.box import Array, Box
from ..models.graph import Affine, Model, Signal
from .channels import SmallGainForm, form_over
from .contraction import Contraction
from .enclosure import enclose_step, signal_ranges
from .evidence import Evidence, as_array, require
from .interval import Interval
from .matrices import approximate_inverse, norm_upper
from .small_gain import SmallGainEvidence, check_form


class LocalEvidence(Evidence):
    """The set ‖L (x − state)‖ ≤ radius, where L is the proof's metric and `state` nearly rests under `input`.

    The proof measures each input in units of its largest distance from `input`.
    """

    method: Literal["around"] = "around"
    state: list[float]
    input: list[float]
    radius: float
    proof: SmallGainEvidence


def check_local(evidence: LocalEvidence, model: Model, input_range: Box) -> Contraction:
    """The set and the range are convex, so the form bounds the difference between any two of their points.

    With the centre as one of them, ‖L (x⁺ − state)‖ ≤ √(λ² radius² + g² m) + ‖L (f(state, input) − state)‖.
    """
    state = as_array(evidence.state, (model.state_size,), "equilibrium")
    held = as_array(evidence.input, (model.input_size,), "operating point")
    metric = as_array(evidence.proof.metric, (model.state_size, model.state_size), "metric")
    require(input_range.contains(held), "the operating point lies outside the input range")
    require(evidence.radius > 0, "the set about the equilibrium is empty")
    found = check_form(evidence.proof, local_form(model, state, held, metric, evidence.radius, input_range))

    drift = metric @ (enclose_step(model, Interval.of(state), Interval.of(held)) - state)
    kept, gain = Interval.of(found.rate) * evidence.radius, Interval.of(found.gain)
    image = (kept * kept + gain * gain * model.input_size).sqrt() + norm_upper(drift[None])
    require(image.high <= evidence.radius, "the set about the equilibrium is not shown to be invariant")
    physical_gain = float((gain / _input_units(held, input_range).min()).high)
    return Contraction(found.rate, physical_gain, found.lower, found.upper, metric)


def local_form(
    model: Model, state: Array, held: Array, metric: Array, radius: float, input_range: Box
) -> SmallGainForm:
    """The small-gain form on the ellipsoid, with the inputs in their units."""
    inverse, stretch = approximate_inverse(metric)
    require(stretch > 0, "the metric is singular")
    # Each point of the ellipsoid is state + axes·ξ with ‖ξ‖ ≤ 1.
    axes = Interval.of(inverse) * (Interval.of(radius) / stretch).high
    inputs = Interval.of(input_range)
    known = _linear_ranges(model, state, axes, inputs)
    ranges = signal_ranges(model, _swept(Interval.of(state), axes), inputs, update_only=True, known=known)
    matrix, sizes = form_over(model, ranges)
    rows = matrix.shape[0]
    scaled_inputs = matrix[:, rows:] * _input_units(held, input_range)
    return SmallGainForm(Interval.concatenate([matrix[:, :rows], scaled_inputs]), sizes)


def _input_units(held: Array, input_range: Box) -> Array:
    return (Interval.of(input_range) - held).magnitude


def _linear_ranges(model: Model, state: Array, axes: Interval, inputs: Interval) -> dict[Signal, Interval]:
    """Signals that are affine in (x, u) are offset + slopes·ξ, far narrower than on a box about the set."""
    parts = {0: (inputs, Interval.of(np.zeros((model.input_size, model.state_size))))}
    for block, place in zip(model.states, model.state_slices, strict=True):
        parts[block.signal] = Interval.of(state[place]), axes[place]
    for signal in model.update_signals:
        node = model.nodes[signal]
        if isinstance(node, Affine) and all(source in parts for source in node.sources):
            offset, slopes = Interval.of(node.bias), Interval.of(np.zeros((node.size, model.state_size)))
            for source, weight in zip(node.sources, node.weights, strict=True):
                offset, slopes = offset + weight @ parts[source][0], slopes + weight @ parts[source][1]
            parts[signal] = offset, slopes
    return {signal: _swept(*part) for signal, part in parts.items()}


def _swept(offset: Interval, slopes: Interval) -> Interval:
    reach = (slopes * slopes).sum().sqrt().high
    return offset + Interval(-reach, reach)
