"""Traced tensors: arrays that say, for each element, which value it is, at which step and of which sample.

They have concrete shapes, so NumPy itself transposes, slices and joins them. Arithmetic works row by row,
and marks any row that draws on several steps or samples.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np

from ...errors import InputError
from .terms import Term, Terms

ELEMENT = np.dtype([("slot", np.int32), ("time", np.int32), ("sample", np.int32)])
ANY = -1
"""The time or sample of a value that is the same for all of them."""
MAX_ELEMENTS = 2**25

Tensor: TypeAlias = np.ndarray


@dataclass(frozen=True)
class Unknown:
    """A value of which not even the shape is known."""

    reason: str


class Unsupported(Exception):
    """This use of an operator has no counterpart in the model graph. The message completes "The node ..."."""


def is_traced(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == ELEMENT


def is_constant(value: object) -> bool:
    return not (is_traced(value) or isinstance(value, Unknown))


def require_small(shape: Sequence[Any]) -> tuple[int, ...]:
    sizes = tuple(int(size) for size in shape)
    if prod(max(abs(size), 1) for size in sizes) > MAX_ELEMENTS:
        raise InputError(
            f"It computes a tensor of shape {sizes}, and the limit is {MAX_ELEMENTS:,} elements. "
            "Export it with a batch of 1 and a short or dynamic sequence."
        )
    return sizes


def shifted(tensor: Tensor, steps: int | np.ndarray) -> Tensor:
    """The same values, some steps later."""
    later = tensor.copy()
    later["time"] += np.where(tensor["time"] == ANY, 0, steps).astype(np.int32)
    return later


class Trace:
    """Gives each entry of each term a slot number, by which tensors refer to it."""

    def __init__(self) -> None:
        self.terms = Terms()
        self.first_slots: dict[Term, int] = {}
        self.placed: list[Term] = []
        self.starts = np.zeros(16, np.int64)
        self.place = ""
        """The node being traced, for messages."""
        self.unrolled = False
        """Whether a value may be used at a later step."""

    def slots(self, term: Term) -> np.ndarray:
        if term.kind == "join":
            return np.concatenate([self.slots(part) for part in term.operands])
        if term.kind == "pick":
            return self.slots(term.operands[0])[term.data]
        if term not in self.first_slots:
            count = len(self.placed)
            if count + 1 == len(self.starts):
                self.starts = np.concatenate([self.starts, self.starts])
            self.first_slots[term] = int(self.starts[count])
            self.starts[count + 1] = require_small([self.starts[count] + term.size])[0]
            self.placed.append(term)
        return self.first_slots[term] + np.arange(term.size)

    def term(self, slots: np.ndarray) -> Term:
        return self.terms.gather(self.placed, self.starts[: len(self.placed)], slots.ravel())

    def tensor(self, slots: Any, time: Any = ANY, sample: Any = ANY) -> Tensor:
        tensor = np.empty(require_small(np.broadcast(slots, time, sample).shape), ELEMENT)
        tensor["slot"], tensor["time"], tensor["sample"] = slots, time, sample
        return tensor

    def fill(self, term: Term, shape: Sequence[int], time_axis: int | None, batch_axis: int | None) -> Tensor:
        """The tensor that holds `term` at every step and for every sample."""
        grid = np.indices(require_small(shape), sparse=True)
        features = [1 if axis in (time_axis, batch_axis) else size for axis, size in enumerate(shape)]
        stamps = [ANY if axis is None else grid[axis] for axis in (time_axis, batch_axis)]
        return self.tensor(self.slots(term).reshape(features), *stamps)

    def opaque(self, reason: str, shape: Sequence[int]) -> Tensor:
        return np.broadcast_to(self.tensor(self.slots(self.terms.opaque(reason, 1))[0]), require_small(shape))

    def lift(self, tensor: Tensor) -> Tensor:
        """A constant as a traced tensor."""
        if is_traced(tensor):
            return tensor
        if not tensor.size:
            return np.empty(tensor.shape, ELEMENT)
        rows = tensor.reshape(-1, tensor.shape[-1] if tensor.ndim else 1)
        return self.tensor(np.reshape([self.slots(self.terms.constant(row)) for row in rows], tensor.shape))

    def fault(self, value: Tensor | Unknown) -> str | None:
        if isinstance(value, Unknown):
            return value.reason
        if not is_traced(value) or not value.size:
            return None
        owners = np.searchsorted(self.starts[: len(self.placed)], value["slot"].ravel(), side="right") - 1
        return next(
            (self.placed[o].fault for o in np.flatnonzero(np.bincount(owners)) if self.placed[o].fault), None
        )

    def elementwise(self, function: Callable[..., Term], *operands: Tensor) -> Tensor:
        """Apply a function of terms and constant vectors, along an axis within one step and sample."""
        require_small(np.broadcast_shapes(*(operand.shape for operand in operands)))
        tensors = list(np.broadcast_arrays(*operands))
        for axis in reversed(range(tensors[0].ndim)):
            if tensors[0].shape[axis] > 1 and all(is_feature_axis(t, axis) for t in tensors if is_traced(t)):
                return np.moveaxis(
                    self.rowwise(function, *(np.moveaxis(t, axis, -1) for t in tensors)), -1, axis
                )
        return self.rowwise(function, *(tensor[..., None] for tensor in tensors))[..., 0]

    def rowwise(self, function: Callable[..., Term], *operands: Tensor) -> Tensor:
        """Apply a function to the rows along the last axis, once for each distinct row."""
        rows = [operand.reshape(-1, operand.shape[-1]) for operand in operands]
        traced = [row for row in rows if is_traced(row)]
        time, sample = (np.max([r[key].max(axis=1) for r in traced], axis=0) for key in ("time", "sample"))
        views: list[list[np.ndarray]] = []
        for row in rows:
            if is_traced(row):
                lags = np.where(row["time"] == ANY, 0, time[:, None] - row["time"])
                views.append([row["slot"], lags, (row["sample"] != ANY) & (row["sample"] != sample[:, None])])
            else:
                views.append([row])
        examples, kinds = _distinct_rows([array for view in views for array in view])
        slots = []
        for index in examples:
            arguments = [
                self._row_term(*(array[index] for array in view))
                if len(view) > 1
                else view[0][index].astype(float)
                for view in views
            ]
            slots.append(self.slots(function(*arguments)))
        result = self.tensor(np.array(slots)[kinds], time[:, None], sample[:, None])
        return result.reshape(*operands[0].shape[:-1], -1)

    def _row_term(self, slots: np.ndarray, lags: np.ndarray, foreign: np.ndarray) -> Term:
        if foreign.any() or (lags.any() and not self.unrolled):
            mixed = "samples of the batch" if foreign.any() else "time steps"
            return self.terms.opaque(
                self.term(slots).fault or f"{self.place} mixes different {mixed}", len(slots)
            )
        if not lags.any():
            return self.term(slots)
        cuts = np.flatnonzero(np.diff(lags)) + 1
        parts = [
            (self.term(run), int(lag))
            for run, lag in zip(np.split(slots, cuts), lags[[0, *cuts]], strict=True)
        ]
        return self.terms.join([self.terms.make("delay", t.size, [t], lag) if lag else t for t, lag in parts])

    def at_each_step(self, tensor: Tensor) -> Term | None:
        """The term that a (time, batch, features) tensor holds at each step and sample in order, if any."""
        times, samples = np.arange(len(tensor))[:, None, None], np.arange(tensor.shape[1])[:, None]
        regular = (
            (tensor["slot"] == tensor["slot"][0, 0]).all()
            and ((tensor["time"] == times) | (tensor["time"] == ANY)).all()
            and ((tensor["sample"] == samples) | (tensor["sample"] == ANY)).all()
        )
        return self.term(tensor["slot"][0, 0]) if regular else None


def is_feature_axis(tensor: Tensor, axis: int) -> bool:
    stamps = (tensor["time"], tensor["sample"])
    return all(((stamp == stamp.max(axis, keepdims=True)) | (stamp == ANY)).all() for stamp in stamps)


def _distinct_rows(arrays: list[np.ndarray]) -> tuple[list[int], np.ndarray]:
    """One example of each kind of row, and the kind of every row."""
    varying = [array for array in arrays if len(array) > 1 and (array != array[0]).any()]
    if not varying:
        return [0], np.zeros(len(arrays[0]), int)
    first: dict[bytes, int] = {}
    firsts = [first.setdefault(row.tobytes(), index) for index, row in enumerate(np.hstack(varying))]
    examples = list(first.values())
    return examples, np.searchsorted(examples, firsts)
