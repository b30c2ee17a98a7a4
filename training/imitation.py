"""A model's responses as training data, and how far another model departs from them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..certify.excitation import Multisine, Noise, Steps
from ..certify.results import ModelResult
from ..certify.scenario import DEFAULT_BETA, DEFAULT_EPSILON, sample_count
from ..models.box import Array, Box
from ..models.data import Dataset
from ..models.errors import InputError
from ..models.graph import Model
from ..models.simulation import respond
from .records import Record
from .splits import split

_POOL, _VALIDATION = 200_000, 30_000
_MIXTURE = {Steps(): 0.45, Steps((1, 60)): 0.4, Multisine(): 0.1, Noise(): 0.05}
DISTRIBUTION = (
    "45% steps on one random time scale, 40% steps held for 1 to 60 samples, 10% multisines, 5% white noise"
)


class Lessons(NamedTuple):
    training: list[Record]
    validation: list[Record]
    test: list[Record]


@dataclass(frozen=True, eq=False)
class Deviation:
    """Twin against original on fresh inputs, both from their own initial states. Arrays are by output."""

    spread: Array
    """The standard deviation of the original's output."""
    rms: Array
    largest: Array
    """With confidence 1 − β, a fresh sequence stays within all of these with probability at least 1 − ε."""
    samples: int
    horizon: int
    epsilon: float
    beta: float
    distribution: str
    example: tuple[Array, Array]
    """The outputs of the original and of the twin for the sequence on which they differ most."""

    @property
    def relative(self) -> float:
        """The RMS deviation as a share of the standard deviation, for the worst output."""
        return float(np.max(self.rms / np.where(self.spread > 0, self.spread, 1.0)))


def random_inputs(generator: np.random.Generator, count: int, horizon: int, input_range: Box) -> Array:
    """Independent sequences, each of a kind drawn at random."""
    counts = generator.multinomial(count, list(_MIXTURE.values()))
    parts = [
        kind.draw(generator, n, horizon, input_range) for kind, n in zip(_MIXTURE, counts, strict=True) if n
    ]
    return generator.permutation(np.concatenate(parts))


def responses(model: Model, inputs: Array) -> Array:
    outputs = respond(model, inputs)[1]
    if not np.abs(outputs).max() < 1e30:
        raise InputError(
            f"{model.info.path or 'The model'}: its outputs grow without bound for inputs in this range, "
            "which no δISS model can imitate. Narrow --input-range, or use `rnncert train` on plant data."
        )
    return outputs


def horizon_for(result: ModelResult) -> int:
    """Long enough to show a few of the original's slowest time constants."""
    slowest = result.lambda_lower or 0.0
    return 100 * int(np.clip(round(0.04 / (1 - slowest)), 3, 10)) if slowest < 1 else 300


def lessons_from(
    model: Model, input_range: Box, horizon: int, data: Dataset | None, generator: np.random.Generator
) -> Lessons:
    """The model's responses to random inputs, beside the user's records if there are any."""

    def drawn(samples: int) -> list[Record]:
        inputs = random_inputs(generator, max(32, samples // horizon), horizon, input_range)
        return [Record(*pair) for pair in zip(inputs, responses(model, inputs), strict=True)]

    if data is None:
        return Lessons(drawn(_POOL), drawn(_VALIDATION), [])
    if data.output_names:
        own = split(data, washout=None)
    else:
        answered = (replace(e, outputs=responses(model, e.inputs)) for e in data.experiments)
        own = split(replace(data, experiments=tuple(answered)), washout=0, test_share=0)
    training, validation = (sum(len(r.scored) for r in part) for part in (own.training, own.validation))
    test = own.test if data.output_names else []
    return Lessons([*own.training, *drawn(training)], [*own.validation, *drawn(validation)], test)


class Exam:
    """Fresh inputs with the original's responses: enough for a scenario bound on each output."""

    def __init__(
        self, original: Model, input_range: Box, horizon: int, generator: np.random.Generator
    ) -> None:
        samples = sample_count(DEFAULT_EPSILON, DEFAULT_BETA, original.output_size)
        self.inputs = random_inputs(generator, samples, horizon, input_range)
        self.wanted = responses(original, self.inputs)

    def deviation_of(self, twin: Model) -> Deviation:
        given = respond(twin, self.inputs)[1]
        errors, spread = np.abs(given - self.wanted), self.wanted.std(axis=(0, 1))
        worst = (errors / np.where(spread > 0, spread, 1.0)).max(axis=(1, 2)).argmax()
        return Deviation(
            spread=spread,
            rms=np.sqrt(np.mean(errors**2, axis=(0, 1))),
            largest=errors.max(axis=(0, 1)),
            samples=len(errors),
            horizon=errors.shape[1],
            epsilon=DEFAULT_EPSILON,
            beta=DEFAULT_BETA,
            distribution=DISTRIBUTION,
            example=(self.wanted[worst].copy(), given[worst].copy()),
        )
