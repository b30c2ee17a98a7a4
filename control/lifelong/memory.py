"""The term of an update's loss that keeps the responses which its window does not show."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from ...certify.excitation import Steps
from ...models.box import Array, Box
from ...models.graph import Model
from ...models.simulation import respond
from ...training.fitting import Term
from ...training.records import Record
from ...training.windows import LANES

Drift: TypeAlias = Literal["global", "local"]

_PATTERN_PRICE = 3e-4
"""What a change along a global pattern costs, against any other of its size."""
_NUDGE = 1e-3


def memory(
    model: Model,
    input_range: Box,
    window: Record,
    strength: float,
    drift: Drift,
    generator: np.random.Generator,
) -> Term:
    """strength × the mean square of how far the responses move, on random steps across the whole input range.

    A small move of the weights can reverse a gain that the window does not show.
    """
    from ...models.kernel.batches import Run

    length = len(window.inputs)
    probes = Steps((length // 10, length // 2)).draw(generator, LANES, length, input_range)
    remembered = respond(model, probes, window.initial)[1]
    span = np.ptp(remembered, axis=(0, 1))
    patterns = np.empty((0, remembered.size))
    if drift == "global":
        patterns = _global_patterns(
            lambda u: respond(model, u, window.initial)[1] / span, probes, input_range
        )
    # What is left of a move after ridge regression on the patterns is charged in full.
    explain = np.linalg.solve(patterns @ patterns.T + _PATTERN_PRICE * np.eye(len(patterns)), patterns)

    def term(weights: Array) -> tuple[float, Array]:
        run = Run(model, probes, window.initial, weights=weights)
        moved = ((run.outputs - remembered) / span).ravel()
        charged = strength / len(moved) * (moved - explain @ moved @ patterns)
        by_weights = run.gradient(None, charged.reshape(remembered.shape) / span)[2]
        return float(moved @ charged), 2 * np.asarray(by_weights)

    return term


def _global_patterns(response: Callable[[Array], Array], probes: Array, input_range: Box) -> Array:
    """How the responses move if one sensor or actuator gets another offset or gain, as unit rows."""
    outputs, moves = response(probes), []
    for one in np.eye(outputs.shape[-1]):
        moves += [one * np.ones_like(outputs), one * (outputs - outputs.mean(axis=(0, 1)))]
    for one in _NUDGE * np.eye(len(input_range)):
        nudges = one * input_range.radius, one * (probes - input_range.centre)
        moves += [response(probes + nudge) - outputs for nudge in nudges]
    return np.array([move.ravel() / np.linalg.norm(move) for move in moves if move.any()])
