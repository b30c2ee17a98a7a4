"""Prove a program's claim on the whole box [−1, 1]ᵈ, by halving every cell on which it cannot be shown."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from ...models.box import Array
from ...models.cores import usable_cores
from .kernel import FALSE, PROVED, Examiner
from .program import Program

NARROWEST = 2.0**-24
"""A cell is given up at this radius, long before its centre could be rounded."""
_PIECE, _ROUND = 2048, 16
"""The cells that one thread takes at a time, and the pieces between two looks at the budget."""
_CROWDED = 2**29


@dataclass(frozen=True, eq=False)
class Bisection:
    """How far a proof got. It is complete if and only if no cell is left."""

    complete: bool
    cells: int
    share: float
    """Of the box's volume."""
    stuck: Array
    """The centres of cells that were given up."""


_completed: dict[bytes, Bisection] = {}


def prove(program: Program, budget: int, report: Callable[[float], None] | None = None) -> Bisection:
    """`bisect`, but a program that this process has proved before is not proved again."""
    tables = (program.operations, program.terms, program.weights)
    heading = repr((program.axes, program.live_axes, program.order, [table.shape for table in tables]))
    key = hashlib.sha256(heading.encode() + b"".join(table.tobytes() for table in tables)).digest()
    if key in _completed and _completed[key].cells <= budget:
        return _completed[key]
    outcome = bisect(program, budget, report)
    if outcome.complete:
        _completed[key] = outcome
    return outcome


def bisect(
    program: Program, budget: int, report: Callable[[float], None] | None = None, threads: int | None = None
) -> Bisection:
    """Work depth first in rounds of a fixed size, so that the number of threads changes nothing."""
    own = threading.local()

    def advance(cells: Array) -> tuple[Array, Array, float]:
        if not hasattr(own, "examine"):
            own.examine = Examiner(program)
        outcomes = own.examine(cells)
        lost = given_up(cells, outcomes, program.axes)
        volumes = reduce(np.multiply, cells.T[program.axes : program.axes + program.live_axes])
        children = halves(cells, outcomes, np.flatnonzero((outcomes != PROVED) & ~lost), program.axes)
        return children, cells[lost, : program.axes], volumes[outcomes == PROVED].sum()

    pending, cells, share, stuck = [whole_box(program)], 0, 0.0, np.empty((0, program.axes))
    with ThreadPoolExecutor(threads or min(usable_cores(), _ROUND)) as pool:
        while pending and cells < budget and not len(stuck):
            pieces = _take_round(pending)
            cells += sum(map(len, pieces))
            for children, lost, volume in (pool.map if len(pieces) > 1 else map)(advance, pieces):
                pending += [children] if len(children) else []
                share, stuck = share + float(volume), np.concatenate([stuck, lost])
            if report:
                report(share)
    return Bisection(not pending and not len(stuck), cells, share, stuck)


def whole_box(program: Program) -> Array:
    radii = np.where(np.arange(program.axes) < program.live_axes, 1.0, 0.0)
    return np.concatenate([np.zeros(program.axes), radii, np.eye(program.order).ravel()])[None]


def given_up(cells: Array, outcomes: NDArray[np.int64], axes: int) -> NDArray[np.bool_]:
    narrow = cells[np.arange(len(cells)), axes + outcomes] < NARROWEST
    return (outcomes == FALSE) | (narrow & (outcomes != PROVED))


def halves(cells: Array, outcomes: NDArray[np.int64], chosen: NDArray[np.intp], axes: int) -> Array:
    """Both halves of each chosen cell, cut along its outcome's axis. Powers of two keep this exact."""
    children = cells.take(chosen.repeat(2), axis=0)
    numbers, centres = (
        children.reshape(-1),
        np.arange(len(children)) * cells.shape[1] + outcomes[chosen].repeat(2),
    )
    radii = numbers[centres + axes] = numbers[centres + axes] / 2
    numbers[centres[::2]] += radii[::2]
    numbers[centres[1::2]] -= radii[1::2]
    return children


def _take_round(pending: list[Array]) -> list[Array]:
    """The newest cells, in pieces. Scraps are joined, since each piece has a fixed cost."""
    pieces, count = [], 0
    # Where nothing can be proved, a narrow dive reaches the smallest cells without filling the memory.
    wanted = _PIECE * _ROUND if sum(cells.nbytes for cells in pending) < _CROWDED else 1
    while pending and count < wanted:
        cells = pending.pop()
        while pending and 2 * len(cells) < _PIECE:
            cells = np.concatenate([pending.pop(), cells])
        pieces += np.array_split(cells, -(-len(cells) // _PIECE))[::-1]
        count += len(cells)
    return pieces[::-1]
