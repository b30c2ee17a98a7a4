"""The small-gain form of a model: its derivative as a linear system closed by bounded diagonal gains.

Every varying coefficient of the derivative is centre + root²·δ with |δ| ≤ 1. With one channel w = δ∘v each,

    δx⁺ = A δx + B w + B_u δu,     v = C δx + E w + E_u δu.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..models.graph import Activation, Affine, Blend, Model, Product, Signal
from .arithmetic import RIGOROUS, Arithmetic
from .enclosure import signal_ranges


@dataclass(frozen=True, eq=False)
class Sum:
    """Σ weight @ operand over differentials; a weight is a matrix, or the number 1 or −1."""

    size: int
    terms: tuple[tuple[Any, "Sum | Channel"], ...] = ()


@dataclass(frozen=True, eq=False)
class Channel:
    """coefficient ∘ source, for a coefficient known only to lie in an interval."""

    size: int
    coefficient: Any
    source: "Sum | Channel"


class SmallGainForm(NamedTuple):
    """`matrix` is [[A, B, B_u], [C, E, E_u]]; E is strictly lower triangular by blocks of `channel_sizes`."""

    matrix: Any
    channel_sizes: tuple[int, ...]


def times(coefficient: Any, operand: Sum | Channel) -> Channel:
    """A chain of diagonal factors is one unknown, which is tighter than one for each."""
    if isinstance(operand, Channel):
        return Channel(operand.size, coefficient * operand.coefficient, operand.source)
    return Channel(operand.size, coefficient, operand)


def differentials(model: Model, ranges: list[Any], arithmetic: Arithmetic) -> dict[Signal, Sum | Channel]:
    """The differential of each signal of the update, by the chain rule."""
    found: dict[Signal, Sum | Channel] = {0: Sum(model.input_size)}
    found.update({block.signal: Sum(len(block.initial)) for block in model.states})

    for signal in model.update_signals:
        match node := model.nodes[signal]:
            case Affine():
                terms = zip(node.weights, (found[source] for source in node.sources), strict=True)
                found[signal] = Sum(node.size, tuple(terms))
            case Activation():
                found[signal] = times(
                    arithmetic.slope(node.function, ranges[node.source]), found[node.source]
                )
            case Product():
                left, right = (
                    times(ranges[node.right], found[node.left]),
                    times(ranges[node.left], found[node.right]),
                )
                found[signal] = Sum(node.size, ((1, left), (1, right)))
            case Blend():
                # With z = σ(a): δ(blend) = δp + (1 − z)(δq − δp) + σ′(a)(p − q) δa, for arms p and q.
                gate, kept = arithmetic.value(node.function, ranges[node.gate]), found[node.kept]
                gap = ranges[node.kept] - ranges[node.fresh]
                inside, outside = [(1, found[node.fresh]), (-1, kept)], [(1, kept)]
                if node.function.kind == "sigmoid":
                    # σ′ = z(1 − z) shares the factor 1 − z.
                    inside.append((1, times(gate * gap, found[node.gate])))
                else:
                    slope = arithmetic.slope(node.function, ranges[node.gate])
                    outside.append((1, times(slope * gap, found[node.gate])))
                outside.append((1, times(1.0 - gate, Sum(node.size, tuple(inside)))))
                found[signal] = Sum(node.size, tuple(outside))
            case _:
                pass
    return found


def evaluation_order(roots: list[Sum | Channel]) -> list[Sum | Channel]:
    """All that the roots depend on, operands first. This is the order of a certificate's multipliers."""
    order: dict[Sum | Channel, None] = {}
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        item, ready = pending.pop()
        if ready:
            order[item] = None
        elif item not in order:
            needs = [item.source] if isinstance(item, Channel) else [operand for _, operand in item.terms]
            pending += [(item, True), *((operand, False) for operand in reversed(needs))]
    return list(order)


def small_gain_form(
    model: Model, states: Any, inputs: Any, arithmetic: Arithmetic = RIGOROUS
) -> SmallGainForm:
    """The form that holds at every point of the boxes `states` and `inputs`."""
    ranges = signal_ranges(model, states, inputs, arithmetic, update_only=True)
    return assemble_form(model, differentials(model, ranges, arithmetic), arithmetic)


def assemble_form(
    model: Model, found: dict[Signal, Sum | Channel], arithmetic: Arithmetic = RIGOROUS
) -> SmallGainForm:
    """Solve the linear relations between the differentials for δx⁺ and v."""
    next_state = [found[block.next] for block in model.states]
    order = evaluation_order(next_state)
    sizes = tuple(item.size for item in order if isinstance(item, Channel))
    width = model.state_size + sum(sizes) + model.input_size

    # Each differential is held transposed: one row for each element of (δx, w, δu).
    values = {found[0]: arithmetic.unit_columns(width, width - model.input_size, model.input_size)}
    for block, place in zip(model.states, model.state_slices, strict=True):
        values[found[block.signal]] = arithmetic.unit_columns(width, place.start, len(block.initial))
    channel_inputs, position = [], model.state_size
    for item in order:
        if isinstance(item, Channel):
            centre, root = arithmetic.centre_and_root(item.coefficient)
            channel_inputs.append(values[item.source] * root)
            values[item] = (
                values[item.source] * centre + arithmetic.unit_columns(width, position, item.size) * root
            )
            position += item.size
        elif item not in values:
            terms = [
                values[operand] * weight if isinstance(weight, int) else values[operand] @ weight.T
                for weight, operand in item.terms
            ]
            values[item] = (
                sum(terms[1:], terms[0]) if terms else arithmetic.unit_columns(width, 0, item.size) * 0
            )
    return SmallGainForm(
        arithmetic.concatenate([values[item] for item in next_state] + channel_inputs).T, sizes
    )
