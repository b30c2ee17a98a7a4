"""Predict the size of a bisection from a random part of its tree."""

from dataclasses import dataclass

import numpy as np

from ...models.box import Array
from ...verification.metric.bisection import given_up, halves, whole_box
from ...verification.metric.kernel import PROVED, examine, new_registers
from ...verification.metric.program import Program


@dataclass(frozen=True, eq=False)
class Survey:
    cells: float
    """The predicted number of cells that the bisection examines; infinite if it gets stuck."""
    examined: int
    leaves: Array
    """The centres and radii of proved cells."""
    multiplicity: Array
    """How many cells of the whole tree each leaf stands for."""
    stuck: Array
    """The centres of the cells that were given up."""


def survey(program: Program, width: int, generator: np.random.Generator, limit: float = 1e13) -> Survey:
    """Follow at most `width` open cells, drawn at random, from each level to the next. This is unbiased."""
    axes, cells, registers = program.axes, whole_box(program), new_registers(program)
    total, examined, weight, leaves, multiplicity = 0.0, 0, 1.0, [], []
    lost = np.zeros(1, dtype=bool)
    while len(cells) and total < limit:
        outcomes = examine(program, cells, registers)
        total, examined = total + weight * len(cells), examined + len(cells)
        leaves.append(cells[outcomes == PROVED, : 2 * axes])
        multiplicity.append(np.full(len(leaves[-1]), weight))
        if (lost := given_up(cells, outcomes, axes)).any():
            break
        kept = np.flatnonzero(outcomes != PROVED)
        if len(kept) > width:
            # Evenly spaced in the tree's order, which spreads them over the box.
            weight *= len(kept) / width
            kept = kept[((np.arange(width) + generator.random(width)) * len(kept) / width).astype(int)]
        cells = halves(cells[kept], outcomes[kept], axes)
    stuck = cells[np.flatnonzero(lost), :axes]
    return Survey(
        np.inf if len(cells) else total, examined, np.concatenate(leaves), np.concatenate(multiplicity), stuck
    )
