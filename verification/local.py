"""The checker of δISS on an invariant ellipsoid about one equilibrium, for inputs near its own."""

from typing import Literal

from ..models.box import Array, Box
from ..models.graph import Model
from .arithmetic import RIGOROUS
from .channels import SmallGainForm, assemble_form, differentials
from .contraction import Contraction
from .enclosure import enclose_step
from .evidence import Evidence, as_array, require
from .interval import Interval
from .matrices import approximate_inverse, norm_upper
from .secants import departures
from .small_gain import SmallGainEvidence, check_form


class LocalEvidence(Evidence):
    """The set ‖L (x − state)‖ ≤ radius, with the metric L of `invariance`, about a near equilibrium.

    `invariance` is for the form of differences from that point, and `contraction` for the derivative's.
    """

    method: Literal["around"] = "around"
    state: list[float]
    input: list[float]
    radius: float
    invariance: SmallGainEvidence
    contraction: SmallGainEvidence


class Neighbourhood:
    """An ellipsoid of states and a box of inputs, both convex, about one point."""

    def __init__(
        self, model: Model, state: Array, held: Array, metric: Array, radius: float, input_range: Box
    ) -> None:
        inverse, stretch = approximate_inverse(metric)
        require(radius > 0 and stretch > 0, "the set about the equilibrium is empty or unbounded")
        require(input_range.contains(held), "the operating point lies outside the input range")
        # Each point of the ellipsoid is state + axes·ξ with ‖ξ‖ ≤ 1.
        axes = Interval.of(inverse) * (Interval.of(radius) / stretch).high
        self.model, self.units = model, (Interval.of(input_range) - held).magnitude
        self.departures = departures(model, state, axes, held, self.units)

    def secant_form(self) -> SmallGainForm:
        """For differences from the centre, with the inputs scaled to at most 1 each."""
        matrix, sizes = assemble_form(self.model, self.departures.differences)
        rows = matrix.shape[0]
        return SmallGainForm(Interval.concatenate([matrix[:, :rows], matrix[:, rows:] * self.units]), sizes)

    def derivative_form(self) -> SmallGainForm:
        return assemble_form(self.model, differentials(self.model, self.departures.ranges, RIGOROUS))


def check_local(evidence: LocalEvidence, model: Model, input_range: Box) -> Contraction:
    """The set is invariant if √(λ² radius² + g² m) + ‖L (f(state, input) − state)‖ ≤ radius, for m inputs."""
    state = as_array(evidence.state, (model.state_size,), "equilibrium")
    held = as_array(evidence.input, (model.input_size,), "operating point")
    metric = as_array(evidence.invariance.metric, (model.state_size, model.state_size), "metric")
    near = Neighbourhood(model, state, held, metric, evidence.radius, input_range)
    step = check_form(evidence.invariance, near.secant_form())
    drift = metric @ (enclose_step(model, Interval.of(state), Interval.of(held)) - state)
    kept, gain = Interval.of(step.rate) * evidence.radius, Interval.of(step.gain)
    image = (kept * kept + gain * gain * model.input_size).sqrt() + norm_upper(drift[None])
    require(image.high <= evidence.radius, "the set about the equilibrium is not shown to be invariant")
    return check_form(evidence.contraction, near.derivative_form())
