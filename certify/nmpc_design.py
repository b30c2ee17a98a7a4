"""Check the weights and the tail length M of an NMPC against a model's δISS constants.

The cost is Σ_{τ<N} (‖x_τ − x̄‖²_Q + ‖u_τ − ū‖²_R) + Σ_{h=0}^{M} ‖x_{N+h} − x̄‖²_S, with ū held after step N.
See docs/nmpc-design.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np

from ..models.box import Array, RangeLike
from ..models.errors import InputError
from ..models.graph import Model
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.progress import Progress, silent
from ..verification.constant_metric import ConstantMetric, constant_metrics
from ..verification.matrices import eigenvalue_upper
from ..verification.terminal_cost import (
    TailTest,
    difference_test,
    eigenvalue_lower,
    metric_test,
    published_test,
)
from .cost_weights import WeightLike, weight_matrix
from .results import Effort, ModelResult, Requirement
from .verdict import check_model

MAX_HORIZON = 10**9
_CLEARANCE = 1.05
"""A suggested terminal weight is this much above the least that passes."""


@dataclass(frozen=True)
class Inequality:
    """left < right, with both sides rounded against it."""

    name: str
    statement: str
    left: float
    right: float
    required: bool = True
    """False for the published tests, which suffice but are not needed."""

    @property
    def holds(self) -> bool:
        return self.left < self.right

    @property
    def margin(self) -> float:
        return self.right - self.left


@dataclass(frozen=True, eq=False)
class Design:
    """Whether an NMPC with these weights is nominally stable for every prediction horizon N ≥ 1."""

    result: ModelResult
    require: Requirement
    q: Array
    r: Array
    s: Array
    m: int | None
    """The M that was checked: the one given, or else `m_min`."""
    inequalities: tuple[Inequality, ...]
    m_published: int | None
    m_min: int | None
    """The least M that any test allows. It and `m_published` are None where no M is enough."""
    terminal_weight: Array | None
    """An S with which M = 1 is enough for this Q, if the constants give one."""
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        required = (inequality.holds for inequality in self.inequalities if inequality.required)
        return self.result.passes(self.require) and all(required)

    @property
    def basis(self) -> Literal["proved", "statistical"] | None:
        """What the constants rest on. None if the model has none."""
        return self.result.verdict if self.result.verdict in ("proved", "statistical") else None

    @property
    def mu(self) -> float | None:
        return self.result.constants.mu if self.result.constants else None

    @property
    def rate(self) -> float | None:
        return self.result.constants.rate if self.result.constants else None

    def as_json(self) -> dict[str, object]:
        return {
            "format": 1,
            "passed": self.passed,
            "mu": self.mu,
            "lambda": self.rate,
            "m_published": self.m_published,
            "m_min": self.m_min,
            "m": self.m,
            "path": self.result.path,
            "verdict": self.result.verdict,
            "basis": self.basis,
            "require": self.require,
            "scope": self.result.scope,
            "inequalities": [{**vars(i), "margin": i.margin, "holds": i.holds} for i in self.inequalities],
            "terminal_weight": None if self.terminal_weight is None else self.terminal_weight.tolist(),
            "notes": list(self.notes),
        }


class _Route(NamedTuple):
    test: TailTest
    statement: str


def design(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    q: WeightLike,
    r: WeightLike,
    s: WeightLike,
    m: int | None = None,
    require: Requirement = "proved",
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Design:
    """Check the model, and then the design. Each weight is a number, a diagonal or a matrix."""
    model = load(source, options)
    q, r, s = _validated(model, q, r, s, m, require)
    result = check_model(model, input_range, effort=effort, options=options, seed=seed, progress=progress)
    return check_design(result, q, r, s, m, require=require)


def check_design(
    result: ModelResult,
    q: WeightLike,
    r: WeightLike,
    s: WeightLike,
    m: int | None = None,
    *,
    require: Requirement = "proved",
) -> Design:
    """Check a design against a model's result. Without `m`, it passes if some M is enough."""
    q, r, s = _validated(result.model, q, r, s, m, require)
    inequalities = [
        Inequality(f"{name.lower()}-positive", f"0 < σ_min({name})", 0.0, eigenvalue_lower(weight))
        for name, weight in (("Q", q), ("R", r), ("S", s))
    ]
    inequalities.append(
        Inequality("s-above-q", "0 < σ_min(S − Q)", 0.0, difference_test(1, 0, q, s).allowance)
    )
    published = [
        Inequality(
            "published-weights", "σ_max(Q) < σ_min(S)", eigenvalue_upper(q), eigenvalue_lower(s), False
        )
    ]
    m_published = m_min = terminal_weight = None
    if (constants := result.constants) is not None:
        proofs = result.accepted.proofs if result.accepted else ()
        metrics = [metric for proof in proofs for metric in constant_metrics(result.model, proof)]
        stock = _Route(
            published_test(constants.mu, constants.rate, q, s), "μ² σ_max(S) λ^(2M+2) < σ_min(S) − σ_max(Q)"
        )
        routes = [
            *(
                _Route(metric_test(metric, rate, q, s), "λ^(2M+2) s P ≺ S − Q, in the metric P")
                for metric, rate in metrics
            ),
            _Route(
                difference_test(constants.mu, constants.rate, q, s), "μ² σ_max(S) λ^(2M+2) < σ_min(S − Q)"
            ),
            stock,
        ]
        horizons = [route.test.least_horizon() for route in routes]
        m_published, m_min = horizons[-1], min((h for h in horizons if h is not None), default=None)
        published.append(
            _horizon_inequality("published-horizon", [stock], m_published if m is None else m, False)
        )
        inequalities.append(_horizon_inequality("horizon", routes, m_min if m is None else m, True))
        terminal_weight = _one_step_weight(constants.mu, constants.rate, metrics, q)
    m = m_min if m is None else int(m)
    notes = tuple(_notes(result, require, m))
    return Design(
        result, require, q, r, s, m, (*inequalities, *published), m_published, m_min, terminal_weight, notes
    )


def suggest_design(
    result: ModelResult, q: WeightLike = 1.0, r: WeightLike = 1.0, *, require: Requirement = "proved"
) -> Design:
    """A design for this Q and R: M = 1 if a terminal weight allows it, or else S = 2σ_max(Q)."""
    q = weight_matrix(q, result.model.state_size, "Q")
    plain = check_design(result, q, r, 2 * np.linalg.norm(q, 2), require=require)
    if plain.terminal_weight is None:
        return plain
    return check_design(result, q, r, plain.terminal_weight, 1, require=require)


def published_horizon(mu: float, rate: float, q: Array, s: Array) -> int | None:
    """The least M > ½ log_λ[(σ_min(S) − σ_max(Q)) / (μ² σ_max(S))] − 1, if σ_max(Q) < σ_min(S)."""
    return published_test(mu, rate, q, s).least_horizon()


def _validated(
    model: Model, q: WeightLike, r: WeightLike, s: WeightLike, m: int | None, require: str
) -> tuple[Array, Array, Array]:
    if m is not None and not (isinstance(m, Integral) and 0 <= m <= MAX_HORIZON):
        raise InputError(f"M is {m}. Give a whole number of steps from 0 to {MAX_HORIZON:,}.")
    if require not in ("proved", "statistical"):
        raise InputError(f"Cannot require {require!r}. Choose proved or statistical.")
    states, inputs = model.state_size, model.input_size
    return weight_matrix(q, states, "Q"), weight_matrix(r, inputs, "R"), weight_matrix(s, states, "S")


def _horizon_inequality(name: str, routes: list[_Route], m: int | None, required: bool) -> Inequality:
    """The route with the most room at this M. Where no M is enough, the tail is taken in the limit."""
    sides = [
        (0.0 if m is None else route.test.tail(int(m)), route.test.allowance, route.statement)
        for route in routes
    ]
    tail, allowance, statement = min(sides, key=lambda side: side[0] / side[1] if side[1] > 0 else np.inf)
    if m is None and allowance > 0:
        tail = np.inf
    return Inequality(name, statement, tail, allowance, required)


def _one_step_weight(mu: float, rate: float, metrics: list[ConstantMetric], q: Array) -> Array | None:
    """The smallest S = αP that passes at M = 1, as α(1 − λ⁴)P ≻ Q does. Without a metric, P = I may serve."""
    choices = [(metric.T @ metric, 1 - own**4) for metric, own in metrics] + [
        (np.eye(len(q)), 1 - mu**2 * rate**4)
    ]
    found = []
    for shape, room in choices:
        if room > 0:
            weight = (
                _CLEARANCE
                * np.linalg.eigvals(np.linalg.solve(shape, q)).real.max()
                / room
                * (shape + shape.T)
                / 2
            )
            tests = [
                difference_test(mu, rate, q, weight),
                *(metric_test(*pair, q, weight) for pair in metrics),
            ]
            found += [weight] * any(test.factor > 0 and test.tail(1) < test.allowance for test in tests)
    return min(found, key=np.trace, default=None)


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
