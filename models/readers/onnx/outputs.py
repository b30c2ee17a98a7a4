"""Read a graph's outputs as the output y of one step."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from .tensors import Tensor, Trace, is_feature_axis, is_traced
from .terms import Term


class Head(NamedTuple):
    """The output, or the reason why there is none."""

    term: Term | None
    reason: str | None
    names: tuple[str, ...]


def step_rows(tensor: Tensor) -> Tensor:
    """One row for each step and sample."""
    across = [axis for axis in range(tensor.ndim) if not is_feature_axis(tensor, axis)]
    moved = np.moveaxis(tensor, across, range(len(across)))
    return moved.reshape(int(np.prod(moved.shape[: len(across)])), -1)


def read_head(trace: Trace, outputs: Mapping[str, Any]) -> Head:
    terms = {}
    for name, value in outputs.items():
        fault = "it is a sequence of tensors" if isinstance(value, list) else trace.fault(value)
        if fault is None and isinstance(value, np.ndarray) and is_traced(value):
            if not value.size:
                raise InputError(f"Its output {name!r} is empty. Export it again.")
            slots = step_rows(value)["slot"]
            terms[name] = trace.term(slots[0])
            fault = None if (slots == slots[0]).all() else "it is not the same function at each step"
        if fault:
            return Head(None, f"The output {name!r} cannot be bounded, because {fault}.", ())
    if not terms:
        return Head(None, "No output depends on the input or the state.", ())
    return Head(trace.terms.join(list(terms.values())), None, tuple(terms))
