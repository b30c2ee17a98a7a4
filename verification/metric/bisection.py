"""Prove a program's claim on the whole box [−1, 1]ᵈ, by halving every cell on which it cannot be shown."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...models.box import Array
from .kernel import PROVED, examine
from .program import Program

NARROWEST = 2.0**-24
"""A cell is given up at this radius, long before its centre could be rounded."""
_PIECE, _ROUND = 512, 32
"""Cells that one thread takes at a time, and pieces between two looks at the budget."""


@dataclass(frozen=True, eq=False)
class Bisection:
    """How far a proof got. It is complete if and only if no cell is left."""

    complete: bool
    cells: int
    share: float
    """Of the box's volume."""
    stuck: Array
    """The centres of cells that were given up."""


def whole_box(program: Program) -> Array:
    return np.concatenate([np.zeros(program.axes), np.ones(program.axes), np.eye(program.order).ravel()])[
        None
    ]


def halves(cells: Array, chosen: NDArray[np.int64], axes: int) -> Array:
    """Both halves of each cell, cut along its chosen axis. Powers of two keep this exact."""
    children, rows, chosen = cells.repeat(2, axis=0), np.arange(2 * len(cells)), chosen.repeat(2)
    children[rows, axes + chosen] /= 2
    children[rows, chosen] += children[rows, axes + chosen] * (1 - 2 * (rows % 2))
    return children


def bisect(
    program: Program, budget: int, report: Callable[[float], None] | None = None, threads: int | None = None
) -> Bisection:
    """Work depth first, in rounds of a fixed size, so that the outcome is the same for any number of threads."""
    pending, cells, share, stuck = [whole_box(program)], 0, 0.0, np.empty((0, program.axes))
    with ThreadPoolExecutor(threads or min(_usable_cores(), _ROUND)) as pool:
        while pending and cells < budget and not len(stuck):
            pieces = _take_round(pending)
            cells += sum(map(len, pieces))
            for children, volume in (pool.map if len(pieces) > 1 else map)(
                partial(_advance, program), pieces
            ):
                share += volume
                if len(children):
                    pending.append(children)
                    narrow = children[:, program.axes : 2 * program.axes].min(axis=1) < NARROWEST
                    stuck = np.concatenate([stuck, children[narrow, : program.axes]])
            if report:
                report(share)
    return Bisection(not pending, cells, share, stuck)


def _take_round(pending: list[Array]) -> list[Array]:
    taken, count = [], 0
    while pending and count < _PIECE * _ROUND:
        taken.append(pending.pop())
        count += len(taken[-1])
    cells = np.concatenate(taken[::-1])
    return [cells[start : start + _PIECE] for start in range(0, count, _PIECE)]


def _advance(program: Program, cells: Array) -> tuple[Array, float]:
    """The halves of the cells that were not proved, and the share of the volume that was."""
    outcomes = examine(program, cells)
    proved = outcomes == PROVED
    volume = cells[proved, program.axes : 2 * program.axes].prod(axis=1).sum()
    return halves(cells[~proved], outcomes[~proved], program.axes), float(volume)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
