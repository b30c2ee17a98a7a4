"""Ways to read the axes of a graph's inputs. A file does not name its time axis, so each way is tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ...errors import InputError
from ...limits import MAX_WIDTH, require_at_most
from .arithmetic import FLOAT_TYPES
from .file import declared_shape
from .protos import GraphProto, ValueInfoProto
from .tensors import Trace
from .terms import Term

_STEPS, _SAMPLES = 5, 3
"""The sizes at which dynamic axes are traced."""


@dataclass(frozen=True)
class Feed:
    """One input of the graph, with a size for each dynamic axis."""

    value: ValueInfoProto
    shape: tuple[int, ...]
    time_axis: int | None
    batch_axis: int | None

    @property
    def name(self) -> str:
        return self.value.name

    @property
    def size(self) -> int:
        return prod(n for axis, n in enumerate(self.shape) if axis not in (self.time_axis, self.batch_axis))


@dataclass(frozen=True)
class Layout:
    """The time and batch axes of the main input, and their sizes."""

    rank: int
    time_axis: int | None
    batch_axis: int | None
    steps: int
    samples: int
    free_steps: bool
    free_samples: bool

    def feed(self, value: ValueInfoProto, *, timed: bool = True) -> Feed:
        """Another input has the main input's axes if they fit, and otherwise no time axis."""
        declared = declared_shape(value)
        sizes = {self.time_axis: self.steps, self.batch_axis: self.samples}
        if (
            timed
            and len(declared) == self.rank
            and all(n in (None, sizes.get(a, n)) for a, n in enumerate(declared))
        ):
            axes = (self.time_axis, self.batch_axis)
        else:
            fitting = [a for a, n in enumerate(declared[:-1]) if n == self.samples and not self.free_samples]
            dynamic = [a for a, n in enumerate(declared) if n is None]
            axes = (None, next(reversed(dynamic or fitting), None))
        shape = [n or (self.steps if axis == axes[0] else self.samples) for axis, n in enumerate(declared)]
        if any(n is None and axis not in axes for axis, n in enumerate(declared)):
            raise InputError(
                f"The input {value.name!r} has too many dynamic axes. Export it with fixed feature sizes."
            )
        return Feed(value, tuple(shape), *axes)


def is_float(value: ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type in FLOAT_TYPES


def layouts(main: ValueInfoProto, *, timed: bool = True) -> list[Layout]:
    """The likeliest first."""
    declared = declared_shape(main)
    require_at_most(len(declared), 5, "axes in one input")
    axes = [*range(len(declared)), None]
    dynamic = {axis for axis, size in enumerate(declared) if size is None}

    def size(axis: int | None, probe: int) -> int:
        return 1 if axis is None else declared[axis] or probe

    pairs = [
        (t, b)
        for t, b in product(axes if timed else [None], axes)
        if (t != b or t is None) and dynamic <= {t, b}
    ]
    if not pairs:
        raise InputError(
            f"The input {main.name!r} has too many dynamic axes. Export it with fixed feature sizes."
        )
    pairs.sort(key=lambda pair: (size(pair[0], 2) == 1, pair[0] == len(declared) - 1))
    return [
        Layout(
            len(declared),
            time,
            batch,
            size(time, _STEPS),
            size(batch, _SAMPLES),
            time in dynamic,
            batch in dynamic,
        )
        for time, batch in pairs
    ]


def feed_signals(trace: Trace, feeds: Sequence[Feed], scope: dict[str, Any]) -> Term:
    """Put the model's input u, which is these inputs side by side, into the scope."""
    size = sum(feed.size for feed in feeds)
    require_at_most(size, MAX_WIDTH, "inputs")
    source = trace.terms.source("input", size)
    start = 0
    for feed in feeds:
        part = trace.terms.pick(source, np.arange(start, start + feed.size))
        scope[feed.name] = trace.fill(part, feed.shape, feed.time_axis, feed.batch_axis)
        start += feed.size
    return source


def feed_states(trace: Trace, feeds: Sequence[Feed], scope: dict[str, Any]) -> list[Term]:
    """Inputs that may do nothing but start a state."""
    terms = []
    for feed in feeds:
        reason = f"the input {feed.name!r} has no time axis and is not just an initial state"
        terms.append(trace.terms.make("opaque", feed.size, data=reason))
        scope[feed.name] = trace.fill(terms[-1], feed.shape, None, feed.batch_axis)
    return terms


def feed_others(trace: Trace, graph: GraphProto, layout: Layout, scope: dict[str, Any]) -> None:
    for value in graph.input:
        if value.name not in scope and not is_float(value):
            shape = [size or layout.samples for size in declared_shape(value)]
            scope[value.name] = trace.opaque(f"the input {value.name!r} is not a real number", shape)
