"""Ways to read the axes of a graph's inputs. A file does not name its time axis, so each way is tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from ...errors import InputError
from ...limits import require_at_most
from .file import declared_shape
from .protos import ValueInfoProto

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
        fits = all(size in (None, sizes.get(axis, size)) for axis, size in enumerate(declared))
        if timed and fits and len(declared) == self.rank:
            axes = (self.time_axis, self.batch_axis)
        else:
            fitting = [a for a, n in enumerate(declared[:-1]) if n == self.samples and not self.free_samples]
            dynamic = [a for a, n in enumerate(declared) if n is None]
            axes = (None, next(reversed(dynamic or fitting), None))
        shape = [n or (self.steps if axis == axes[0] else self.samples) for axis, n in enumerate(declared)]
        if any(n is None and axis not in axes for axis, n in enumerate(declared)):
            raise _too_dynamic(value)
        return Feed(value, tuple(shape), *axes)


def _too_dynamic(value: ValueInfoProto) -> InputError:
    return InputError(
        f"The input {value.name!r} has too many dynamic axes. Export it with fixed feature sizes."
    )


def main_input(signals: Sequence[ValueInfoProto]) -> ValueInfoProto:
    return max(signals, key=lambda value: len(declared_shape(value)))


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
        raise _too_dynamic(main)
    pairs.sort(key=lambda pair: (size(pair[0], 2) == 1, pair[0] == len(declared) - 1))
    return [
        Layout(len(declared), t, b, size(t, _STEPS), size(b, _SAMPLES), t in dynamic, b in dynamic)
        for t, b in pairs
    ]
