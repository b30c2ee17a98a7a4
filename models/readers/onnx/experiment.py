"""Simulate a reading from random inputs and states, to compare it with a runtime on the same values."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...box import Array
from ...errors import InputError
from ...simulation import rollout
from .layers import Port
from .protos import TensorProto, to_dtype
from .readings import Reading
from .tensors import ANY, Tensor, is_traced
from .terms import Term

_SAMPLES = 3
"""A larger batch repeats these."""
_TOLERANCE = 1e-5
_ROUNDING = 1e-6
"""A nudge of about ten float32 roundings, to learn how much the model magnifies them."""


class Mismatch(InputError):
    """A runtime computes something else than the model that was read."""


class Experiment:
    """A table of values by sample, step and slot, from which a traced tensor can be filled in.

    `ports` are stored states that the runtime takes as further inputs.
    """

    def __init__(self, reading: Reading, ports: Mapping[str, Port] | None = None) -> None:
        self.reading, self.run, random = reading, reading.run, np.random.default_rng(0)
        model, run = reading.model, reading.run
        signals = {feed.name: run.scope[feed.name] for feed in run.signals}
        starts = {feed.name: run.scope[feed.name] for feed in run.states}
        starts |= {name: port.template for name, port in (ports or {}).items()}
        groups = [
            self._slots([reading.source]),
            self._slots(state.before for state in reading.carried),
            self._slots(state.after for state in reading.carried),
            self._slots([reading.head.term] if reading.head.term else []),
        ]
        self.slots = np.unique(np.concatenate([*groups, *(t["slot"].ravel() for t in starts.values())]))
        self._groups = tuple(map(self._columns, groups))
        source, before, *_ = self._groups

        self.table = np.zeros((min(run.samples, _SAMPLES), run.layout.steps + 1, len(self.slots)))
        self.table[..., before] = model.initial_state
        # A rolled-up graph is only known to match from its own start.
        moved = bool(starts) and not run.trace.unrolled
        self.conditions = "from random non-zero states" if moved else "on random inputs"
        for tensor in (signals | starts if moved else signals).values():
            self._store(tensor, random.uniform(-1, 1, tensor.shape).astype(np.float16))
        supplied = list(starts.values())
        for port in run.ports:
            if port.given is not None:
                self._store(port.template, self._values(self.table, port.given))
                supplied.append(port.template)
        self._kept = ~np.isin(groups[1], [slot for tensor in supplied for slot in tensor["slot"].flat])
        if box := model.info.input_range:
            self.table[..., source] = box.centre + box.radius * self.table[..., source]
        dtype = to_dtype(run.element_type)
        self.feeds = {
            name: self._values(self.table, t).astype(dtype) for name, t in (signals | starts).items()
        }

        self.nudged = self.table + _ROUNDING * (1 + abs(self.table)) * random.normal(size=self.table.shape)
        self._simulate()

    def carry_on(self) -> None:
        """Move to the next call on the same feeds. States that are not fed start where they ended."""
        _, before, after, _ = self._groups
        for table in (self.table, self.nudged):
            table[:, 0, before[self._kept]] = table[:, self.run.layout.steps - 1, after[self._kept]]
        self._simulate()

    def _simulate(self) -> None:
        source, before, after, output = self._groups
        for table in (self.table, self.nudged):
            states, outputs = rollout(self.reading.model, table[..., source], table[:, 0, before])
            table[..., before], table[..., after] = states[:, :-1], states[:, 1:]
            table[..., output] = outputs

    def covers(self, value: Any) -> bool:
        return is_traced(value) and value.size > 0 and bool(np.isin(value["slot"], self.slots).all())

    def compare(
        self, results: Mapping[str, Any], runtime: str, expected: Mapping[str, Tensor] | None = None
    ) -> float:
        """The largest relative difference. Raises `Mismatch` if rounding cannot explain it."""
        slack = 1e3 if self.run.element_type == TensorProto.FLOAT16 else 10.0
        worst = 0.0
        for name, result in results.items():
            tensor: Any = (expected or self.run.scope)[name]
            if not self.covers(tensor):
                continue
            ours, nudged = (self._values(table, tensor).ravel() for table in (self.table, self.nudged))
            theirs, size = np.asarray(result, np.float64).ravel(), 1 + abs(ours).max()
            if not size < np.finfo(np.float32).max ** 0.5:
                continue  # The model diverges, and the runtime may have overflowed.
            error = abs(ours - theirs).max() / size if ours.size == theirs.size else np.inf
            if not error <= slack * (_TOLERANCE + abs(nudged - ours).max() / size):
                raise Mismatch(
                    f"Our reading of {name!r} differs from {runtime} by {error:.2g}, so it is not checked. "
                    "Please report this, and export the model another way meanwhile."
                )
            worst = max(worst, error)
        return worst

    def _slots(self, terms: Iterable[Term]) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *map(self.run.trace.slots, terms)])

    def _columns(self, slots: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.slots, slots)

    def _store(self, tensor: Tensor, values: np.ndarray) -> None:
        """An element of any step or sample goes to all of them."""
        flat = tensor.ravel()
        sample, time = (
            every if (flat[key] == ANY).all() else flat[key]
            for key, every in zip(("sample", "time"), np.indices(self.table.shape, sparse=True), strict=False)
        )
        self.table[sample % len(self.table), time, self._columns(flat["slot"])] = values.ravel()

    def _values(self, table: Array, tensor: Tensor) -> Array:
        sample, time = np.maximum(tensor["sample"], 0) % len(table), np.maximum(tensor["time"], 0)
        return table[sample, time, self._columns(tensor["slot"])]
