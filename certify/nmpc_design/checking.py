"""Evaluate the inequalities of a design, with the tests of `verification.terminal_cost`."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ...models.box import Array, RangeLike
from ...models.errors import InputError
from ...models.graph import Model
from ...models.loading import ModelSource
from ...models.options import ReadOptions
from ...models.progress import Progress, silent
from ...verification.constant_metric import ConstantMetric
from ...verification.constants import Constants
from ...verification.matrices import eigenvalue_upper
from ...verification.terminal_cost import (
    TailTest,
    difference_test,
    eigenvalue_lower,
    metric_test,
    published_test,
)
from ..cost_weights import WeightLike, weight_matrix
from ..results import Effort, ModelResult, Requirement
from ..reuse import CertificateSource, Checked, find_basis, model_result, require_level
from ..saturation import saturation_notes
from .results import Design, Inequality
from .terminal_weights import gentle_weight, metrics_of, one_step_weight

MAX_HORIZON = 10**9


class _Route(NamedTuple):
    test: TailTest
    statement: str


def design(
    source: ModelSource | Checked,
    input_range: RangeLike | None = None,
    *,
    q: WeightLike,
    r: WeightLike,
    s: WeightLike | None = None,
    m: int | None = None,
    require: Requirement = "proved",
    certificate: CertificateSource | None = None,
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Design:
    """Check the model, and then the design. Each weight is a number, a diagonal or a matrix.

    Without `s`, that of `suggest_design` is taken. The result of a check in place of the model, or a
    `certificate` that the checker accepts, saves the search for a proof.
    """
    from ..verdict import check_model

    basis = find_basis(source, input_range, certificate, options, progress)
    q, r = _validated(basis.model, q, r, m, require)
    s = None if s is None else weight_matrix(s, len(q), "S")
    result = basis.result or check_model(
        basis.model, basis.input_range, effort=effort, options=options, seed=seed, progress=progress
    )
    if s is None:
        found = suggest_design(result, q, r, m, require=require)
    else:
        found = check_design(result, q, r, s, m, require=require)
    return replace(found, notes=(*found.notes, *basis.notes))


def check_design(
    result: Checked,
    q: WeightLike,
    r: WeightLike,
    s: WeightLike,
    m: int | None = None,
    *,
    require: Requirement = "proved",
) -> Design:
    """Check a design against a model's result. Without `m`, it passes if some M is enough."""
    result = model_result(result)
    q, r = _validated(result.model, q, r, m, require)
    s = weight_matrix(s, len(q), "S")
    required = [
        Inequality(f"{name.lower()}-positive", f"0 < σ_min({name})", 0.0, eigenvalue_lower(weight))
        for name, weight in (("Q", q), ("R", r), ("S", s))
    ]
    required.append(Inequality("s-above-q", "0 < σ_min(S − Q)", 0.0, difference_test(1, 0, q, s).allowance))
    sides = eigenvalue_upper(q), eigenvalue_lower(s)
    published = [Inequality("published-weights", "σ_max(Q) < σ_min(S)", *sides, required=False)]
    m_published = m_min = terminal_weight = None
    if (constants := result.constants) is not None:
        metrics = metrics_of(result)
        routes = _routes(constants, metrics, q, s)
        horizons = [route.test.least_horizon() for route in routes]
        m_published, m_min = horizons[-1], min((h for h in horizons if h is not None), default=None)
        required.append(_horizon_inequality("horizon", routes, m_min if m is None else m))
        stock = _horizon_inequality("published-horizon", routes[-1:], m_published if m is None else m)
        published.append(replace(stock, required=False))
        terminal_weight = one_step_weight(constants, metrics, q)
    m = m_min if m is None else int(m)
    notes = (*_notes(result, require, m), *saturation_notes(result.model, result.input_range))
    return Design(
        result, require, q, r, s, m, (*required, *published), m_published, m_min, terminal_weight, notes
    )


def suggest_design(
    result: Checked,
    q: WeightLike = 1.0,
    r: WeightLike = 1.0,
    m: int | None = None,
    *,
    require: Requirement = "proved",
) -> Design:
    """A design for this Q and R, with an S just heavy enough for M.

    Without `m`, the tail is so long that S is at most about 2Q in size. A short tail needs a heavy S, which
    chases states that Q hardly weighs and makes the inputs harsh.
    """
    result = model_result(result)
    q, r = _validated(result.model, q, r, m, require)
    if result.constants is None:
        return check_design(result, q, r, 2 * q, m, require=require)
    s, m = gentle_weight(result.constants, metrics_of(result), q, m)
    return check_design(result, q, r, s, min(m, MAX_HORIZON), require=require)


def published_horizon(mu: float, rate: float, q: Array, s: Array) -> int | None:
    """The least M > ½ log_λ[(σ_min(S) − σ_max(Q)) / (μ² σ_max(S))] − 1, if σ_max(Q) < σ_min(S)."""
    return published_test(mu, rate, q, s).least_horizon()


def _validated(
    model: Model, q: WeightLike, r: WeightLike, m: int | None, require: str
) -> tuple[Array, Array]:
    if m is not None and not (isinstance(m, Integral) and 0 <= m <= MAX_HORIZON):
        raise InputError(f"M is {m}. Give a whole number of steps from 0 to {MAX_HORIZON:,}.")
    require_level(require)
    return weight_matrix(q, model.state_size, "Q"), weight_matrix(r, model.input_size, "R")


def _routes(constants: Constants, metrics: list[ConstantMetric], q: Array, s: Array) -> list[_Route]:
    """Each test that applies, with the published one last."""
    mu, rate = constants.mu, constants.rate
    return [
        *(_Route(metric_test(*metric, q, s), "λ^(2M+2) s P ≺ S − Q, in the metric P") for metric in metrics),
        _Route(difference_test(mu, rate, q, s), "μ² σ_max(S) λ^(2M+2) < σ_min(S − Q)"),
        _Route(published_test(mu, rate, q, s), "μ² σ_max(S) λ^(2M+2) < σ_min(S) − σ_max(Q)"),
    ]


def _horizon_inequality(name: str, routes: list[_Route], m: int | None) -> Inequality:
    """The route with the most room at this M. Where no M is enough, the tail is taken in the limit."""
    sides = [
        (0.0 if m is None else route.test.tail(int(m)), route.test.allowance, route.statement)
        for route in routes
    ]
    tail, allowance, statement = min(sides, key=lambda side: side[0] / side[1] if side[1] > 0 else np.inf)
    if m is None and allowance > 0:
        tail = np.inf
    return Inequality(name, statement, tail, allowance)


def _notes(result: ModelResult, require: Requirement, m: int | None) -> list[str]:
    notes = []
    if result.verdict == "refuted":
        notes.append("The model is not δISS, so no M is enough. `rnncert check` shows the counterexample.")
    elif result.verdict == "unknown":
        notes.append("The model has no constants to design with. `rnncert check` says what to try next.")
    elif (sampled := result.statistics) is not None and result.verdict == "statistical":
        notes.append(
            f"This design is statistical: μ and λ may fail on a share ε = {sampled.epsilon:g} of the sampled "
            f"pairs of trajectories, with confidence 1 − {sampled.beta:g}."
        )
        if m is not None and m + 1 > sampled.horizon:
            notes.append(
                f"The samples cover {sampled.horizon} steps, and the bound is extrapolated to {m + 1}."
            )
        if require == "proved":
            notes.append("It can pass only with --require statistical.")
    if result.around is not None and result.verdict != "proved":
        notes.append(
            "The proof around one operating point does not count: the NMPC may use the whole input range."
        )
    return notes
