"""The invariant box X on which every verdict is stated.

Counterexamples must lie in X. Proofs must cover X or a box shrunk from it, and shrinking keeps every isolated
periodic orbit, which is why no model gets both. X itself is shrunk from the whole state space, unless it had
to be grown from the initial state: then it may leave out orbits that the model cannot reach.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ..models.box import Box
from ..models.graph import Affine, Blend, Model, Product, Signal, StateBlock, operands
from .arithmetic import RIGOROUS, Arithmetic
from .enclosure import signal_ranges
from .evidence import require
from .interval import Interval, quietly

_ITERATIONS = 200
_MARGIN = 1e-7
"""Relative slack, so that a box found on one machine is invariant under the rounding of another."""


def state_box(model: Model, input_range: Box, include: Box | None = None) -> Box:
    """An invariant box that holds the initial state. With `include`, it holds that and the box without it."""
    inputs = Interval.of(input_range)
    box = _standard_box(model, inputs, Interval.of(model.initial_state))
    if include is not None and not box.contains(include):
        box = _standard_box(model, inputs, box.hull(include))
    return box.box()


def require_invariant(model: Model, box: Box, input_range: Box) -> None:
    states = Interval.of(box)
    require(box.contains(model.initial_state), "the state box does not hold the model's initial state")
    require(
        states.contains(attracting_range(model, states, Interval.of(input_range))),
        "the state box is not shown to be invariant for this model and input range",
    )


def require_complete(model: Model, box: Box, input_range: Box) -> None:
    """Reject a box around one attractor of a model that may have others."""
    inputs, start = Interval.of(input_range), Interval.of(model.initial_state)
    standard = _standard_box(model, inputs, start)
    # Another machine's box may be smaller by rounding, so go on shrinking with less slack.
    finer = _shrinking_boxes(model, inputs, start, standard, _MARGIN / 4, tolerance=0.0)
    require(
        any(map(Interval.of(box).contains, finer)), "the state box leaves out states that the model can keep"
    )


def attracting_range(model: Model, states: Any, inputs: Any, arithmetic: Arithmetic = RIGOROUS) -> Any:
    """A box T such that `states` is invariant if it contains T.

    It is the one-step image, cut down wherever the update is a weighted mean of the state and a target.
    Periodic orbits in `states` lie in T, except where a hard gate holds a state still.
    """
    ranges = signal_ranges(model, states, inputs, arithmetic, update_only=True)
    parts = []
    for block in model.states:
        target = _target(model, block, ranges, arithmetic)
        parts.append(ranges[block.next] if target is None else ranges[block.next].meet(target))
    return arithmetic.concatenate(parts)


def _target(model: Model, block: StateBlock, ranges: list[Any], arithmetic: Arithmetic) -> Any:
    """The range of t in x⁺ = k∘x + (1 − k)∘t with 0 ≤ k ≤ 1, or None if the update has no such form."""
    update = model.nodes[block.next]
    if isinstance(update, Blend) and block.signal in (update.kept, update.fresh):
        return ranges[update.fresh if update.kept == block.signal else update.kept]
    if (parts := _retained(model, block, ranges, arithmetic)) is None:
        return None
    share, rest = parts
    # Where k may reach 1, the divisor holds zero and the quotient is the whole line.
    return rest / (1.0 - share).clip(0.0, np.inf)


def _retained(
    model: Model, block: StateBlock, ranges: list[Any], arithmetic: Arithmetic
) -> tuple[Any, Any] | None:
    """Ranges (k, rest) with x⁺ = k∘x + rest and k ≥ 0, if a short diagonal path gives them."""

    @cache
    def split(signal: Signal, depth: int) -> tuple[Any, Any] | None:
        node = model.nodes[signal]
        if signal == block.signal:
            return arithmetic.interval(1.0, 1.0), arithmetic.interval(0.0, 0.0)
        if depth and isinstance(node, Product):
            for factor, other in ((node.left, node.right), (node.right, node.left)):
                if (ranges[factor].low >= 0).all() and (parts := split(other, depth - 1)):
                    return ranges[factor] * parts[0], ranges[factor] * parts[1]
        if depth and isinstance(node, Affine):
            share, rest = None, arithmetic.interval(node.bias, node.bias)
            for source, weight in zip(node.sources, node.weights, strict=True):
                parts = split(source, depth - 1) if _is_nonnegative_diagonal(weight) else None
                if parts is None:
                    rest = rest + ranges[source] @ weight.T
                else:
                    rest = rest + parts[1] * weight.diagonal()
                    share = parts[0] * weight.diagonal() + (0.0 if share is None else share)
            return None if share is None else (share, rest)
        return None

    return split(block.next, 6)


def _is_nonnegative_diagonal(weight: Any) -> bool:
    return weight.shape[0] == weight.shape[1] and (weight != 0).sum() == (weight.diagonal() > 0).sum()


def _standard_box(model: Model, inputs: Interval, start: Interval) -> Interval:
    everything = np.full(model.state_size, np.inf)
    *_, box = _shrinking_boxes(model, inputs, start, Interval(-everything, everything))
    if _has_unbounded_product(model, box, inputs):
        *_, box = _shrinking_boxes(model, inputs, start, _grown_box(model, inputs, start, box))
    return box


def _shrinking_boxes(
    model: Model,
    inputs: Interval,
    start: Interval,
    box: Interval,
    margin: float = _MARGIN,
    tolerance: float = 1e-5,
) -> Iterator[Interval]:
    """Nested invariant boxes that hold `start`. The first is `box`, which must be one."""
    for _ in range(_ITERATIONS):
        image = attracting_range(model, box, inputs)
        # In exact arithmetic every box would be invariant, but huge weights amplify rounding past the margin.
        if box.contains(image):
            yield box
        previous, box = box, _padded(image.hull(start), margin).meet(box)
        if _padded(box, tolerance).contains(previous):
            return


def _has_unbounded_product(model: Model, box: Interval, inputs: Interval) -> bool:
    if box.bounded:
        return False
    ranges = signal_ranges(model, box, inputs, update_only=True)
    nodes = (model.nodes[signal] for signal in model.update_signals)
    return any(
        not ranges[s].bounded for node in nodes if isinstance(node, Product | Blend) for s in operands(node)
    )


def _grown_box(model: Model, inputs: Interval, start: Interval, outer: Interval) -> Interval:
    """Bound the open sides of `outer` by growing from `start`, or return `outer` if they never close.

    A gate that sees an unbounded state (a peephole, say) saturates far out, whatever the model does
    where it can really be.
    """
    box = Interval(
        np.where(np.isfinite(outer.low), outer.low, start.low),
        np.where(np.isfinite(outer.high), outer.high, start.high),
    )
    for _ in range(_ITERATIONS):
        image = attracting_range(model, box, inputs)
        if not image.bounded:
            break
        if box.contains(image):
            return box
        box = _padded(image, 1e-3).hull(box).meet(outer)
    return outer


@quietly
def _padded(box: Interval, margin: float) -> Interval:
    size = np.where(np.isfinite(box.low), np.abs(box.low), 0) + np.where(
        np.isfinite(box.high), np.abs(box.high), 0
    )
    return Interval(box.low - margin * (size + 1e-3), box.high + margin * (size + 1e-3))
