"""What tracing learns about a recurrent node: its states, where they start and how they leave."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...box import Array
from ...errors import InputError
from .file import describe
from .protos import NodeProto
from .tensors import ANY, Tensor, Trace, Unknown, is_constant, is_traced
from .terms import Carried, Term, subterms

RECURRENT = ("RNN", "GRU", "LSTM", "Loop", "Scan")
ALONE = "To check one recurrent layer alone, pass --layer NAME."


class WrongAxes(InputError):
    """A recurrence does not run over the axis that was taken for time."""


@dataclass(frozen=True, eq=False)
class Port:
    """A state as its node takes and returns it."""

    node: NodeProto
    steps: int
    state: Carried
    template: Tensor
    """The state before the update, in the shape that the node takes."""
    given: Tensor | None
    """What the node starts from, if that is not stored in the file."""
    input_index: int
    output_index: int


def layer_name(node: NodeProto) -> str:
    return (node.name or next(filter(None, node.output), node.op_type)).strip("/")


def entries(template: Tensor) -> np.ndarray:
    """For each element of a state's tensor, its position in the state."""
    return template["slot"] - template["slot"].min()


def next_term(trace: Trace, template: Tensor, value: Tensor) -> Term | None:
    """The state's next value, if `value` gives each sample the same function of that sample alone."""
    if value.size != template.size:
        return None
    value = trace.lift(value).reshape(template.shape)
    slots = np.zeros(entries(template).max() + 1, int)
    slots[entries(template)] = value["slot"]
    own_sample = (value["sample"] == ANY) | (value["sample"] == np.maximum(template["sample"], 0))
    regular = (slots[entries(template)] == value["slot"]) & own_sample & (value["time"] <= 0)
    return trace.term(slots) if regular.all() else None


def read_start(
    trace: Trace, node: NodeProto, given: Any, template: Tensor, passed: Collection[Term]
) -> tuple[Array, Tensor | None]:
    """A state's stored initial value, or zero and the part of the `passed` inputs that it starts from."""
    slots = entries(template)
    initial = np.zeros(slots.max() + 1)
    if not is_constant(given):
        parts = [] if isinstance(given, Unknown) else subterms([trace.term(given["slot"])])
        if not parts or not all(part in passed or part.kind in ("pick", "join") for part in parts):
            raise InputError(
                f"The initial state of {describe(node)} is computed from the data, as in an encoder and "
                f"decoder, so the file is not one system over time. {ALONE}"
            )
        return initial, np.asarray(given).reshape(template.shape)
    values = np.broadcast_to(given, template.shape)
    initial[slots] = values
    if not np.array_equal(initial[slots], values, equal_nan=True):
        raise InputError(
            f"Each sample of the batch has its own initial state in {describe(node)}. "
            "Export it with a batch of 1."
        )
    return initial, None


def require_readable(node: NodeProto, fault: str | None) -> None:
    if fault:
        raise InputError(
            f"The state of {describe(node)} cannot be written as a step in time, because {fault}. {ALONE}"
        )


def before_update(trace: Trace, ports: Sequence[Port], parts: Sequence[Tensor], axis: int) -> Tensor | None:
    """Read [initial state, states after each step] as the states before each step, if they are that."""
    if len(parts) != 2 or parts[0].shape[axis] != 1 or not is_traced(parts[1]) or not parts[1].size:
        return None
    start, later = (np.moveaxis(part, axis, 0) for part in parts)
    if later.ndim < 2:
        return None
    start, rows = (tensor.reshape(len(tensor), -1, tensor.shape[-1]) for tensor in (start, later))
    after = trace.at_each_step(rows)
    for port in (port for port in ports if port.state.after is after):
        if port.given is None:
            matches = not is_traced(start) and (start == port.state.initial).all()
        else:
            matches = is_traced(start) and np.array_equal(start.ravel(), port.given.ravel())
        if matches and (later["time"] != ANY).all():
            times = np.arange(len(later) + 1).reshape(-1, *[1] * (later.ndim - 1))
            return np.moveaxis(
                trace.tensor(trace.slots(port.state.before), times, later["sample"][:1]), 0, axis
            )
    return None
