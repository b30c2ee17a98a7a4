"""The published residual ν(Φ) < 0 and the plain ISS condition, layer by layer.

These are plain floating-point figures for the report. Only `verification.norm_bound` turns them into a proof.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from ..models.box import Array, Box
from ..models.cells import Gate
from ..models.functions import SIGMOID
from ..models.graph import Model
from ..models.recognise import CellKind, PlainLayer, recognise
from ..verification.enclosure import signal_ranges
from ..verification.interval import Interval


class Term(NamedTuple):
    name: str
    value: float


@dataclass(frozen=True)
class LayerResidual:
    """ν of one layer. Where it does not apply, `nu` is None and `reason` says why."""

    layer: str
    cell: CellKind | None
    nu: float | None = None
    reason: str | None = None
    terms: tuple[Term, ...] = ()
    """They sum to ν + 1 (GRU, Elman) or to tr A ≥ ν + 1 (LSTM). An NNARX's are factors."""
    iss: float | None = None
    """The residual of the plain ISS condition of a GRU or an LSTM, which holds if it is negative."""
    mu: float | None = None
    rate: float | None = None
    """The published μ and λ, if ν < 0."""

    @property
    def passed(self) -> bool:
        return self.nu is not None and self.nu < 0

    @property
    def largest_term(self) -> Term | None:
        return max(self.terms, key=lambda term: term.value, default=None)


class Operations:
    """All that the formulas need beside + − × ÷, so that training can differentiate the same code."""

    def row_norm(self, *parts: Any) -> Any:
        """‖[parts]‖∞ of matrices and column vectors side by side."""
        return np.abs(np.column_stack(parts)).sum(axis=1).max()

    def norm(self, matrix: Any) -> Any:
        return np.linalg.norm(matrix, 2)

    def sigmoid(self, value: Any) -> Any:
        return np.exp(-np.logaddexp(0.0, -value))

    def tanh(self, value: Any) -> Any:
        return np.tanh(value)

    def sqrt(self, value: Any) -> Any:
        return np.sqrt(value)


class Formula(NamedTuple):
    """A cell's figures, in the number type of the operations. `mu` and `rate` hold only if ν < 0."""

    nu: Any
    terms: dict[str, Any]
    iss: Any
    mu: Any
    rate: Any


FLOATS = Operations()


def published_residuals(model: Model, input_range: Box, state_box: Box) -> tuple[LayerResidual, ...]:
    """One entry for each plain cell and each other layer. An upper layer's inputs range over `state_box`."""
    ranges = signal_ranges(model, Interval.of(state_box), Interval.of(input_range), update_only=True)
    cells = recognise(model)
    found = {cell.before: _residual(cell, [ranges[signal] for signal in cell.inputs]) for cell in cells}
    taken = {block.signal for cell in cells for block in cell.blocks}
    for name in model.layers:
        if rest := [b.signal for b in model.states if b.layer == name and b.signal not in taken]:
            found[rest[0]] = LayerResidual(
                name, None, reason="it is not a plain Elman, GRU, LSTM or NNARX cell"
            )
    return tuple(found[signal] for signal in sorted(found))


def scaled_gate(gate: Gate, centre: Array, radius: Array) -> Gate:
    """The same gate for an input that is scaled to [-1, 1]."""
    weight, bias = np.asarray(gate.input_weight), np.asarray(gate.bias)
    return Gate(weight * radius, gate.state_weight, bias + weight @ centre)


@np.errstate(all="ignore")
def _residual(cell: PlainLayer, inputs: list[Interval]) -> LayerResidual:
    gates = cell.gates
    if cell.kind not in ("elman", "nnarx"):
        seen = Interval.concatenate([np.zeros(0), *inputs]).box()
        if not seen.bounded:
            return LayerResidual(cell.name, cell.kind, reason="the layer below it has no bounded output")
        gates = {name: scaled_gate(gate, seen.centre, seen.radius) for name, gate in gates.items()}
        limits = (1.0, _cell_bound(gates, FLOATS)) if cell.kind == "lstm" else (1.0,)
        if any(np.abs(block.initial).max() > limit for block, limit in zip(cell.blocks, limits, strict=True)):
            return LayerResidual(cell.name, cell.kind, reason="its initial state is outside the standard box")
    formula = cell_formula(cell, gates, cell.inner_bias)
    # A gate that saturates in floating point gives ∞, and 0·∞ where a weight is zero.
    nu = _finite(formula.nu)
    return LayerResidual(
        cell.name,
        cell.kind,
        nu,
        terms=tuple(Term(name, _finite(value)) for name, value in formula.terms.items()),
        iss=None if formula.iss is None else _finite(formula.iss),
        mu=_finite(formula.mu) if nu < 0 else None,
        rate=float(formula.rate) if nu < 0 else None,
    )


def _finite(value: float) -> float:
    return float(np.fmin(value, np.finfo(float).max))


def cell_formula(
    cell: PlainLayer, gates: Mapping[str, Gate], inner_bias: Any = None, ops: Operations = FLOATS
) -> Formula:
    """The formula for a cell of this kind, with the given weights and inputs scaled to [-1, 1]."""
    match cell.kind:
        case "elman":
            norm = ops.norm(gates["candidate"].state_weight)
            return Formula(norm - 1, {"‖U‖": norm}, None, 1.0, norm)
        case "gru_before" | "gru_after":
            return _gru(gates, inner_bias, ops)
        case "lstm":
            return _lstm(gates, ops)
        case "nnarx":
            return _nnarx(
                gates, cell.lags, prod(0.25 if f == SIGMOID else 1.0 for f in cell.activations), ops
            )


def _gru(gates: Mapping[str, Gate], inner_bias: Any, ops: Operations) -> Formula:
    inner = () if inner_bias is None else (inner_bias,)
    u_z, u_f, u_r = (ops.row_norm(gates[name].state_weight) for name in ("update", "reset", "candidate"))
    s_z = ops.row_norm(*gates["update"])
    sigma_z, rest_z = ops.sigmoid(s_z), ops.sigmoid(-s_z)
    sigma_f = ops.sigmoid(ops.row_norm(*gates["reset"]))
    phi_r = ops.tanh(ops.row_norm(*gates["candidate"], *inner))
    by_candidate = sigma_f * u_r
    by_reset = ops.row_norm(gates["candidate"].state_weight, *inner) * u_f / 4
    by_update = (1 + phi_r) * u_z / 4
    terms = {
        "candidate, σ_f‖U_r‖": by_candidate,
        f"reset gate, ¼‖{'[U_r b_h]' if inner else 'U_r'}‖‖U_f‖": by_reset,
        "update gate, ¼(1 + φ_r)‖U_z‖/(1 − σ_z)": by_update / rest_z,
    }
    # ν < 0 puts the candidate's gain below 1, so the larger end of z is the slower one.
    rate = sigma_z + rest_z * (by_candidate + by_reset) + by_update
    return Formula(sum(terms.values()) - 1, terms, by_candidate - 1, sqrt(gates["update"].units), rate)


def _cell_bound(gates: Mapping[str, Gate], ops: Operations) -> Any:
    """c̄ = σ_i φ_g / (1 − σ_f)."""
    written = ops.sigmoid(ops.row_norm(*gates["input"])) * ops.tanh(ops.row_norm(*gates["candidate"]))
    return written / ops.sigmoid(-ops.row_norm(*gates["forget"]))


def _lstm(gates: Mapping[str, Gate], ops: Operations) -> Formula:
    u_i, u_f, u_o, u_g = (ops.norm(gates[j].state_weight) for j in ("input", "forget", "output", "candidate"))
    sigma_i, sigma_f, sigma_o = (ops.sigmoid(ops.row_norm(*gates[j])) for j in ("input", "forget", "output"))
    phi_g, c_bar = ops.tanh(ops.row_norm(*gates["candidate"])), _cell_bound(gates, ops)
    by_forget, by_candidate, by_input = u_f * c_bar / 4, sigma_i * u_g, u_i * phi_g / 4
    alpha, by_output = by_forget + by_candidate + by_input, ops.tanh(c_bar) * u_o / 4
    terms = {
        "memory, σ_f": sigma_f,
        "forget gate, ¼σ_o‖U_f‖c̄": sigma_o * by_forget,
        "candidate, σ_oσ_i‖U_g‖": sigma_o * by_candidate,
        "input gate, ¼σ_o‖U_i‖φ_g": sigma_o * by_input,
        "output gate, ¼tanh(c̄)‖U_o‖": by_output,
    }

    def radius(alpha: Any) -> Any:
        """ρ(A) for A = [[σ_f, α], [σ_o σ_f, σ_o α + ¼ tanh(c̄)‖U_o‖]]."""
        mean = (sigma_f + sigma_o * alpha + by_output) / 2
        return mean + ops.sqrt((sigma_f - mean) * (sigma_f - mean) + alpha * sigma_o * sigma_f)

    # A diagonal scaling makes A symmetric, and its condition number is μ. That needs α away from zero.
    nu = radius(alpha) - 1
    coupling = _larger(alpha, nu * nu / 256)
    scaling = ops.sqrt(coupling / (sigma_o * sigma_f))
    iss = sigma_f + sigma_o * by_candidate - 1
    return Formula(nu, terms, iss, _larger(scaling, 1 / scaling), radius(coupling))


def _larger(first: Any, second: Any) -> Any:
    return (first + second + abs(first - second)) / 2


def _nnarx(gates: Mapping[str, Gate], lags: int, slope: float, ops: Operations) -> Formula:
    norms = {f"‖U_{index}‖": ops.norm(gate.state_weight) for index, gate in enumerate(gates.values())}
    gain = prod(norms.values())
    rate = ops.sqrt(1 - 1 / lags + (gain * slope) * (gain * slope))
    return Formula(gain - 1 / (sqrt(lags) * slope), norms, None, sqrt(lags), rate)
