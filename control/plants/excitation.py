"""Identification experiments on a simulated plant."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...models.box import Array, Box, RangeLike, parse_range
from .plant import PhysicalPlant

if TYPE_CHECKING:
    import pandas as pd


def random_steps(input_range: Box, samples: int, longest_hold: int, generator: np.random.Generator) -> Array:
    """Inputs (samples, m) that each jump to a uniform level and stay there for a random time."""
    columns = []
    for levels in input_range.sample(generator, samples).T:
        holds = generator.integers(1, longest_hold, samples, endpoint=True)
        columns.append(levels[np.searchsorted(np.cumsum(holds), np.arange(samples), side="right")])
    return np.stack(columns, axis=1)


def excite(
    plant: PhysicalPlant,
    samples: int,
    *,
    input_range: RangeLike | None = None,
    longest_hold: int | None = None,
    noise: float = 0.0,
    seed: int = 0,
) -> pd.DataFrame:
    """Drive the plant with random steps. The table has a time column, the inputs and the outputs.

    `noise` is the standard deviation of the measurement noise, in the outputs' units.
    """
    import pandas as pd

    generator = np.random.default_rng(seed)
    limits = plant.input_range if input_range is None else parse_range(input_range, len(plant.input_names))
    inputs = random_steps(limits, samples, longest_hold or plant.settling_samples, generator)
    outputs = plant.simulate(inputs)
    outputs += noise * generator.normal(size=outputs.shape)
    return pd.DataFrame(
        np.column_stack([plant.sample_time * np.arange(samples), inputs, outputs]),
        columns=["time", *plant.input_names, *plant.output_names],
    )
