"""The optimal control problem of a controller, for CasADi."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..models.box import Array
from ..models.errors import InputError
from .controller import Nmpc
from .design import ControllerDesign

if TYPE_CHECKING:
    import casadi


@dataclass(frozen=True, eq=False)
class CasadiProblem:
    """`nlp` is for `nlpsol`: its x is (u_0, …, u_{N−1}), within `lbx` and `ubx`, and its p is (x_0, x̄, ū)."""

    nlp: dict[str, Any]
    lbx: Array
    ubx: Array
    function: casadi.Function
    """(plan, parameters) → (cost, states, outputs), with a column for each step. Its `save` writes a file."""


def casadi_problem(controller: Nmpc) -> CasadiProblem:
    """The problem that the controller solves at each step, once its design has been checked again."""
    from ..models.writers.casadi import to_casadi

    design = ControllerDesign(controller.model, controller.design.certificate, controller.design.blueprint)
    if design.blueprint.robust is not None:
        raise InputError(
            "A robust NMPC's guarantee rests on its fallback plan too, which a CasADi problem cannot hold. "
            "Export it with save_controller."
        )
    step, cost = to_casadi(design.measured), design.cost
    n, m = design.model.state_size, design.model.input_size
    import casadi

    plan, parameters = casadi.MX.sym("plan", cost.horizon * m), casadi.MX.sym("parameters", 2 * n + m)  # pyright: ignore
    start, rest, held = casadi.vertsplit(parameters, [0, n, 2 * n, 2 * n + m])
    inputs = casadi.reshape(plan, m, cost.horizon)
    later, outputs = step.mapaccum(cost.horizon + cost.tail)(
        start, casadi.horzcat(inputs, casadi.repmat(held, 1, cost.tail))
    )
    states = casadi.horzcat(start, later)
    terms = [
        (states[:, : cost.horizon] - rest, cost.state_weight),
        (inputs - held, cost.input_weight),
        (states[:, cost.horizon :] - rest, cost.terminal_weight),
    ]
    total = sum(casadi.dot(errors, casadi.DM(weight) @ errors) for errors, weight in terms)
    function = casadi.Function(
        "nmpc",
        [plan, parameters],
        [total, states, outputs],
        ["plan", "parameters"],
        ["cost", "states", "outputs"],
    )
    low, high = (np.tile(ends, cost.horizon) for ends in (design.input_range.low, design.input_range.high))
    return CasadiProblem({"x": plan, "p": parameters, "f": total}, low, high, function)
