"""Train a network that makes a model's output follow a reference."""

from dataclasses import replace

import numpy as np

from ...models.box import Array
from ...models.builder import GraphBuilder
from ...models.graph import Model
from ...models.progress import Progress
from ...models.simulation import respond
from ...models.weights import frozen, weight_vector, with_weights
from ...training.architectures import Architecture, add_network
from ...training.fitting import Schedule, fit
from ...training.records import Record
from ...training.saturation import saturated
from ...training.small_gain_condition import SmallGainCondition
from ...training.windows import LANES
from ...verification.small_gain import SmallGainEvidence
from ..equilibrium import Equilibria

_STEPS_A_RECORD = 4
_SETTLING = 20, 400
"""The shortest and the longest settling time that training allows for, in samples."""
_SETTLED_WEIGHT = 10.0
"""How much more an error counts once the model has had time to settle. That error is the loop's offset."""


def lag_share(time_constant: float) -> float:
    """The share of the gap to its input that a first-order filter closes in one sample."""
    return float(-np.expm1(-1 / time_constant)) if time_constant else 1.0


def train_inverse(
    equilibria: Equilibria,
    architecture: Architecture,
    *,
    reference_filter: float,
    input_weight: float,
    epochs: int,
    seed: int,
    progress: Progress,
) -> tuple[Model, SmallGainEvidence]:
    """A network from the filtered reference to the model's input, and a warm start for its proof.

    The loss runs through the frozen model. Nothing is certified here.
    """
    generator = np.random.default_rng(seed)
    inverse = _untrained(equilibria, architecture, generator)
    condition = SmallGainCondition(inverse, equilibria.output_range)
    series = _in_series(inverse, equilibria, input_weight)
    settling = _settling_samples(equilibria)
    records = [_record(inverse, equilibria, settling, reference_filter, generator) for _ in range(LANES)]
    schedule = Schedule(epochs, decay=(1e-4, 1e-5), random_epochs=0, window=len(records[0].inputs))
    found = fit(series, records, condition=condition, schedule=schedule, seed=seed, progress=progress)
    if found.interrupted:
        raise KeyboardInterrupt
    return with_weights(inverse, weight_vector(found.model)), condition.evidence(found.variables)


def _untrained(equilibria: Equilibria, architecture: Architecture, generator: np.random.Generator) -> Model:
    model, references, limits = equilibria.model, equilibria.output_range, equilibria.input_range
    graph = GraphBuilder(model.output_size)
    scaled = graph.scale(graph.input, 1 / references.radius, -references.centre / references.radius)
    raw = add_network(graph, scaled, replace(architecture, feedthrough=True), model.input_size, generator)
    return graph.build(saturated(graph, graph.scale(raw, limits.radius, limits.centre), limits)).with_info(
        input_names=tuple(f"{name}_reference" for name in model.output_names),
        output_names=model.input_names,
        input_range=references,
        sample_time=model.info.sample_time,
    )


def _in_series(inverse: Model, equilibria: Equilibria, input_weight: float) -> Model:
    """A graph from (reference, resting input, weight) to the errors that training drives to zero."""
    model, p, m = equilibria.model, inverse.input_size, inverse.output_size
    graph = GraphBuilder(2 * p + m)
    reference, rest, weight = (
        graph.select(graph.input, part) for part in (slice(p), slice(p, p + m), slice(p + m, None))
    )
    inputs = graph.embed(inverse, reference, "inverse.")[inverse.require_output()]
    outputs = graph.embed(frozen(model), inputs)[model.require_output()]
    miss = graph.product(weight, graph.add(outputs, graph.scale(reference, -1.0)))
    effort = graph.add(inputs, graph.scale(rest, -1.0))
    price = np.sqrt(input_weight) / (2 * equilibria.input_range.radius)
    return graph.build(graph.concatenate(miss, graph.scale(effort, price)))


def _settling_samples(equilibria: Equilibria) -> int:
    """How long the model's step responses take to come within 1% of the output range."""
    centre, *others = equilibria.samples[: LANES + 1]
    held = np.repeat([[rest.input] for rest in others], _SETTLING[1], axis=1)
    errors = respond(equilibria.model, held, centre.state)[1] - [[rest.output] for rest in others]
    unsettled = (abs(errors) > 0.01 * equilibria.output_span).any(axis=(0, 2))
    return int(np.flatnonzero(unsettled).max(initial=_SETTLING[0]))


def _record(
    inverse: Model,
    equilibria: Equilibria,
    settling: int,
    reference_filter: float,
    generator: np.random.Generator,
) -> Record:
    """Filtered steps between outputs at which the model can rest. The first level only sets the state."""
    rests = [equilibria.at(held) for held in equilibria.input_range.sample(generator, _STEPS_A_RECORD + 1)]
    lengths = generator.permutation(np.linspace(0.5, 2, _STEPS_A_RECORD) * settling)
    holds = np.r_[settling, lengths].astype(int)
    levels = np.repeat([np.r_[rest.output, rest.input] for rest in rests], holds, axis=0)
    age = np.concatenate([np.arange(hold) for hold in holds])[:, None] / settling
    weight = (1 + (_SETTLED_WEIGHT - 1) * np.minimum(age, 1) ** 4) / equilibria.output_span
    inputs = np.hstack([_filtered(levels, reference_filter), weight])
    start = np.r_[inverse.initial_state, rests[0].state]
    return Record(inputs, np.zeros_like(levels), first=settling, initial=start)


def _filtered(levels: Array, time_constant: float) -> Array:
    filtered, share = levels.copy(), lag_share(time_constant)
    for sample in range(1, len(levels)):
        filtered[sample] = filtered[sample - 1] + share * (levels[sample] - filtered[sample - 1])
    return filtered
