"""Predict the size of a bisection from a random part of its tree."""

from dataclasses import dataclass

import numpy as np

from ...models.box import Array
from ...verification.metric.bisection import given_up, halves, whole_box
from ...verification.metric.kernel import PROVED, Examiner
from ...verification.metric.program import Program
from ...verification.metric.taylor import register_length


@dataclass(frozen=True, eq=False)
class Survey:
    cells: float
    """The predicted number of cells that the bisection examines; infinite if it fails or passes the limit."""
    hardest: Array
    """The centres of cells that failed, or else of the smallest ones."""


def cell_work(program: Program) -> int:
    """About the time that one cell takes, in units of which a core does 10¹⁰ a second."""
    kinds, ends = program.operations[:, 0], program.operations[:, 3:]
    scalings, products = np.diff(ends).sum(axis=0)[2:]
    steps = 0.4 * scalings + 1.4 * products + 1.2 * (kinds == 2).sum() + 4 * (kinds == 3).sum()
    return int(steps * register_length(program.axes)) + 2**program.axes * program.order**3 // 4


def survey(program: Program, width: int, generator: np.random.Generator, limit: float = np.inf) -> Survey:
    """Follow at most `width` open cells, drawn at random, from each level to the next. This is unbiased."""
    axes, cells, examine = program.axes, whole_box(program), Examiner(program)
    total, weight, deepest = 0.0, 1.0, cells[:, :axes]
    while len(cells) and total < min(limit, 1e14):
        outcomes = examine(cells)
        if (lost := given_up(cells, outcomes, axes)).any():
            return Survey(np.inf, cells[lost, :axes])
        total += weight * len(cells)
        kept = np.flatnonzero(outcomes != PROVED)
        deepest = np.concatenate([cells[kept, :axes], deepest])[:width]
        if len(kept) > width:
            # Evenly spaced in the tree's order, which spreads them over the box.
            weight *= len(kept) / width
            kept = kept[((np.arange(width) + generator.random(width)) * len(kept) / width).astype(int)]
        cells = halves(cells, outcomes, kept, axes)
    return Survey(np.inf if len(cells) else total, deepest)
