"""Refuse a head that may hold a recurrence, since nothing checks the stability of a head.

A graph has no cycles, so a loop shows in one of two ways: it puts together steps that were taken apart, or it
applies a matrix to its own result. A head that works on each step alone does neither, and nor does one that
takes the sequence whole, as pooling and attention do.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from .file import describe, graph_inputs
from .interpreter import Record
from .layers import ALONE
from .moves import MOVES
from .outputs import step_rows
from .readings import Reading, Run
from .tensors import ANY, Tensor, is_constant, is_traced
from .terms import Term, subterms

_CUTS = ("Gather", "GatherElements", "GatherND", "Slice", "Split", "SequenceAt")
_REPEATS = "it applies the same weights to their own result, as a decoder does"


class HiddenState(InputError):
    """An output that may depend on a state which the model lacks."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"Its head may hold a recurrence that would not be checked: {cause}. Export one step of the "
            f"whole model, with every state as an input and an output. {ALONE}"
        )


class _Past(NamedTuple):
    """What a value is made from."""

    pieces: frozenset[tuple[int, ...]] = frozenset()
    """The parts of the sequence: their steps or, where those are not known, a pair that names the cut."""
    matrices: frozenset[bytes] = frozenset()
    loop: str | None = None


def require_stateless_head(reading: Reading) -> Reading:
    if reading.head.term is None:
        cause = _returned_input(reading.run) or loop_in_head(reading)
    else:
        cause = _REPEATS if _repeats_a_matrix(reading.head.term, reading) else None
    if cause:
        raise HiddenState(cause)
    return reading


def _repeats_a_matrix(head: Term, reading: Reading) -> bool:
    checked = set(subterms(state.after for state in reading.carried))
    applied: dict[Term, set[int]] = {}
    for term in (term for term in subterms([head]) if term not in checked):
        applied[term] = {matrix for operand in term.operands for matrix in applied.get(operand, ())}
        if term.kind == "linear" and _is_weight(term.data):
            if id(term.data) in applied[term]:
                return True
            applied[term].add(id(term.data))
    return False


def _is_weight(value: Any) -> bool:
    """A mean is a matrix too."""
    return isinstance(value, np.ndarray) and is_constant(value) and value.ndim > 1 and np.ptp(value) > 0


def _returned_input(run: Run) -> str | None:
    """The caller may close a loop through a further input, and an unread output would not show it."""
    known = [feed.name for feed in (*run.signals, *run.states) if feed not in run.loose_signals]
    for name in (value.name for value in graph_inputs(run.graph) if value.name not in known):
        shape = run.scope[name].shape
        for output, value in run.outputs.items():
            if run.trace.fault(value) and getattr(value, "shape", shape) == shape:
                return f"the output {output!r} cannot be read, and may return as the input {name!r}"
    return None


def loop_in_head(reading: Reading) -> str | None:
    """The first sign of a loop on the way to an output, from the nodes, since the terms do not reach it."""
    run, pasts = reading.run, dict[int, _Past]()
    states = [slot for state in reading.carried for slot in run.trace.slots(state.after)]
    for record in run.records:
        past = _combined(run, record, [pasts[id(value)] for value in record.inputs if id(value) in pasts])
        for index, value in enumerate(record.results):
            if past.matrices and is_traced(value) and np.isin(value["slot"], states).all():
                # All that leads up to a state is checked.
                pasts[id(value)] = _Past(_pieces(run, value) or frozenset())
            elif (pieces := _pieces(run, value)) is not None:
                pasts[id(value)] = past._replace(pieces=pieces)
            elif _may_cut_time(run, record, value, past):
                pasts[id(value)] = past._replace(pieces=frozenset([(id(record), index)]))
            else:
                pasts[id(value)] = past
    return next(filter(None, (pasts.get(id(value), _Past()).loop for value in run.outputs.values())), None)


def _combined(run: Run, record: Record, pasts: Sequence[_Past]) -> _Past:
    node = record.node
    pieces = frozenset(piece for past in pasts for piece in past.pieces)
    earlier = frozenset(matrix for past in pasts for matrix in past.matrices)
    weights = list(filter(_is_weight, record.inputs)) if node.op_type in ("MatMul", "Gemm", "Einsum") else []
    matrices = {matrix.tobytes() for matrix in weights}

    def causes() -> Iterator[str | None]:
        yield from (past.loop for past in pasts)
        if len(pieces) > 1 and node.op_type not in (*MOVES, "ScatterElements"):
            yield f"{describe(node)} joins parts that may have been cut from different steps"
        if matrices & earlier:
            yield _REPEATS
        if any(_is_causal(matrix, run.steps) for matrix in weights):
            yield f"{describe(node)} sums over all earlier steps"

    return _Past(pieces, earlier | matrices, next(filter(None, causes()), None))


def _pieces(run: Run, value: Any) -> frozenset[tuple[int, ...]] | None:
    """The steps that a tensor holds, if it is known to hold the same value at each."""
    if not is_traced(value) or not value.size or run.trace.fault(value):
        return None
    rows = step_rows(value)
    slots, times = rows["slot"], tuple(step for step in np.unique(rows["time"].max(1)) if step != ANY)
    if (slots != slots[0]).any():
        return None
    return frozenset([times] if 0 < len(times) < run.steps else [])


def _may_cut_time(run: Run, record: Record, result: Any, past: _Past) -> bool:
    """A cut takes no steps apart if only one is left, or if it keeps every axis of the sequence's length."""
    is_one_step = run.steps == 1 or [len(piece) for piece in past.pieces] == [1]
    if record.node.op_type not in _CUTS or is_one_step:
        return False
    before, after = (getattr(value, "shape", ()).count(run.steps) for value in (record.inputs[0], result))
    return not 0 < before <= after


def _is_causal(matrix: Tensor, steps: float) -> bool:
    """Whether a matrix is a linear recurrence, multiplied out."""
    if matrix.shape[-2:] != (steps, steps):
        return False
    return np.triu(matrix, 1).any() != np.tril(matrix, -1).any()
