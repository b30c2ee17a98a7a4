"""A finished run, and its tracking figures."""

from dataclasses import dataclass

import numpy as np

from ...models.box import Array, Box
from ...models.tables.writing import csv_text
from ..conditions import Conditions
from .kinds import Controller, Findings


@dataclass(frozen=True, eq=False)
class LoopResult:
    """Arrays have a row for each sample. A figure is the worst signal's, as a share of its range."""

    controller: Controller
    conditions: Conditions
    findings: Findings
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    input_range: Box
    output_range: Box
    output_limits: Box | None
    sample_time: float | None
    setpoints: Array
    inputs: Array
    outputs: Array
    """The plant's outputs, with disturbances but without measurement noise."""
    measurements: Array
    step_seconds: Array

    @property
    def times(self) -> Array:
        return np.arange(len(self.inputs), dtype=np.float64) * (self.sample_time or 1.0)

    @property
    def rmse(self) -> float:
        return _worst(np.sqrt(np.mean((self.outputs - self.setpoints) ** 2, axis=0)), self.output_range)

    @property
    def offset(self) -> float:
        """The tracking error at the last sample."""
        return _worst(abs(self.outputs[-1] - self.setpoints[-1]), self.output_range)

    @property
    def input_violation(self) -> float:
        return _worst(_excess(self.inputs, self.input_range), self.input_range)

    @property
    def output_violation(self) -> float:
        limits = self.output_limits
        return 0.0 if limits is None else _worst(_excess(self.outputs, limits), self.output_range)

    @property
    def passed(self) -> bool:
        """Whether every signal kept to its limits."""
        return self.input_violation == 0 and self.output_violation == 0

    def as_json(self) -> dict[str, object]:
        return {
            "format": 1,
            "rmse": self.rmse,
            "offset": self.offset,
            "input_violation": self.input_violation,
            "output_violation": self.output_violation,
            "passed": self.passed,
            "steps": len(self.inputs),
            "input_range": self.input_range.pairs(),
            "output_range": self.output_range.pairs(),
            "median_step_seconds": float(np.median(self.step_seconds)),
            "checked": list(self.conditions.checked),
            "assumed": list(self.conditions.assumed),
            "notes": list(self.findings.notes),
            **self.findings.figures,
        }

    def as_csv(self) -> str:
        extra = [f"{name}_{role}" for role in ("setpoint", "measured") for name in self.output_names]
        names = ["time" if self.sample_time else "sample", *self.input_names, *self.output_names, *extra]
        return csv_text(
            names, np.column_stack([self.times, self.inputs, self.outputs, self.setpoints, self.measurements])
        )


def _worst(sizes: Array, ranges: Box) -> float:
    return float((sizes / (2 * ranges.radius)).max())


def _excess(values: Array, limits: Box) -> Array:
    return abs(values - np.clip(values, limits.low, limits.high))
