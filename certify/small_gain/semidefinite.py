"""The small-gain inequality as a semidefinite program: an exact but slow cross-check of the search."""

import warnings
from typing import Literal

import numpy as np

from ...models.box import Array
from ...models.errors import InputError
from ...verification.small_gain import SmallGainEvidence
from ..proof_search import ProofSearch
from ..results import CrossCheck
from .objectives import Scaling, least_rate
from .search import Search

Solver = Literal["clarabel", "mosek"]

_LARGEST_FORM = {"clarabel": 130, "mosek": 400}
"""States and channels of one layer. Clarabel's memory grows with the fourth power of this."""


def solve_inequality(search: Search, rate: float, solver: Solver = "clarabel") -> Scaling | None:
    """P and D² with Nᵀ diag(P, D²) N ≺ diag(λ²P, D²) by the widest margin, if there are any."""
    import cvxpy as cp

    n, rows = search.states, len(search.matrix)
    top, bottom, identity = search.matrix[:n, :rows], search.matrix[n:, :rows], np.eye(rows)
    metric, squares, margin = (
        cp.Variable((n, n), PSD=True),
        cp.Variable(max(rows - n, 1), nonneg=True),
        cp.Variable(),
    )
    slack = rate**2 * identity[:, :n] @ metric @ identity[:n] - top.T @ metric @ top
    if rows > n:
        slack += identity[:, n:] @ cp.diag(squares) @ identity[n:] - bottom.T @ cp.diag(squares) @ bottom
    constraints = [(slack + slack.T) / 2 >> margin * identity, cp.trace(metric) + cp.sum(squares) == rows]
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            cp.Problem(cp.Maximize(margin), constraints).solve(solver=solver.upper())
    except Exception as error:  # MOSEK raises its own types, for a missing licence among others.
        raise InputError(f"The cross-check with {solver} failed: {error} {_REMEDY[solver]}") from error
    if margin.value is None or np.asarray(margin.value) <= 0:
        return None
    multipliers = np.sqrt(np.maximum(np.asarray(squares.value)[: rows - n], 1e-300))
    scaling = Scaling(_factor(np.asarray(metric.value)), multipliers)
    return Scaling(scaling.metric, scaling.multipliers, least_rate(search.matrix, scaling))


def cross_check_search(proofs: ProofSearch, solver: Solver) -> CrossCheck:
    """Ask the solver, layer by layer, for the best rate that the search showed, or else for λ < 1."""
    if solver not in _LARGEST_FORM:
        raise InputError(f"The solver cannot be {solver!r}. Use clarabel or mosek.")
    checks = []
    for group in proofs.groups:
        form = proofs.checker.form(group)
        if form.matrix.shape[0] > _LARGEST_FORM[solver]:
            raise InputError(
                f"The cross-check with {solver} takes at most {_LARGEST_FORM[solver]} states and channels "
                f"in a layer, and this model has {form.matrix.shape[0]}. {_REMEDY['clarabel']}"
            )
        shown = [
            s.contraction.rate
            for s in proofs.shown.get(group, [])
            if isinstance(s.proof.evidence, SmallGainEvidence)
        ]
        rate = min(shown) + (1 - min(shown)) / 50 if shown else 1 - 1e-6
        found = solve_inequality(Search.on(form), rate, solver) if form.matrix.bounded else None
        feasible = found is not None and found.rate < 1
        checks.append(CrossCheck(solver, rate, feasible, feasible == bool(shown)))
    return max(checks, key=lambda check: (not check.agrees, not check.feasible, check.rate))


_REMEDY = {
    "clarabel": "Leave out --cross-check: no verdict needs it.",
    "mosek": 'Install ".[mosek]" and its licence, or use clarabel.',
}


def _factor(metric: Array) -> Array:
    values, vectors = np.linalg.eigh(metric)
    return (vectors * np.sqrt(np.maximum(values, 1e-16 * values[-1]))).T
