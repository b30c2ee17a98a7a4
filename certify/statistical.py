"""μ, λ and γ from random pairs of trajectories, with a scenario bound on how often they fail.

A pilot sample fixes λ and the horizon. Then μ and γ are the largest values over fresh samples: two numbers
fitted to enclose them. See docs/statistical.md.
"""

from dataclasses import dataclass
from math import ceil, log

import numpy as np

from ..models.box import Array, Box
from ..models.graph import Affine, Model
from ..models.progress import Progress, silent
from ..models.simulation import respond
from .pairs import PairSampler, Separation
from .scenario import DEFAULT_BETA, DEFAULT_EPSILON, sample_count

FORGOTTEN = 1e-2
"""μλᴷ must be this small at the horizon K, since any λ fits a finite horizon with a large enough μ."""

_PLANNED = 1e-4
"""The pilot's μλᴷ, which leaves room for a larger μ on the fresh samples."""
_PILOT_SAMPLES = 96
_ATTEMPTS = (0.9, 0.09, 0.01)
"""The share of β that each fresh sample spends, so that trying again keeps the confidence."""
_WORK = 3e11
"""The multiplications that one fresh sample may take at the quick effort, which limits the horizon."""
_TASK = "Sampling pairs of trajectories"


@dataclass(frozen=True)
class StatisticalConstants:
    """With confidence 1 − β, at most a share ε of `distribution` breaks the δISS bound within `horizon`."""

    mu: float
    rate: float
    gain: float
    epsilon: float
    beta: float
    samples: int
    horizon: int
    seed: int
    distribution: str


@dataclass(frozen=True, eq=False)
class NoConstants:
    """Why sampling gave no constants, with the pair that merged least, for the search for orbits."""

    reason: str
    states: Array
    """Where the two trajectories ended, with shape (2, n). After an overflow it is empty or not finite."""
    inputs: Array
    """Their common inputs, with shape (horizon, m)."""


def estimate_constants(
    model: Model,
    input_range: Box,
    state_box: Box,
    *,
    rate_floor: float | None = None,
    epsilon: float = DEFAULT_EPSILON,
    beta: float = DEFAULT_BETA,
    seed: int = 0,
    effort: str = "quick",
    progress: Progress = silent,
) -> StatisticalConstants | NoConstants:
    """Constants with λ above `rate_floor`, a known lower bound on every valid rate."""
    sample_count(epsilon, beta, 2)  # Refuses bad levels before any work is done.
    floor = min(rate_floor or 0.0, 1 - 1e-12)
    limit = _horizon_limit(model, effort)
    horizon = min(max(64, _horizon(1.0, max(floor, 0.5))), limit)
    sampler = PairSampler(model, input_range, state_box, np.random.default_rng(seed), horizon)
    progress(_TASK, 0.0)
    found = sampler.measure(_PILOT_SAMPLES, horizon)
    for share in _ATTEMPTS:
        while found.envelope[-1] > _PLANNED:
            if (failure := _refusal_to_merge(model, found, limit)) is not None:
                return failure
            horizon = min(3 * horizon, limit)
            found = sampler.measure(_PILOT_SAMPLES, horizon)
        rate = _choose_rate(found.envelope, floor)
        horizon = _horizon(_overshoot(found.envelope, rate), rate)
        if horizon > limit:
            return NoConstants(
                f"The model forgets so slowly (λ ≈ {rate:.6g}) that sampling would need {horizon:,} steps, "
                f"and its limit for this model and effort is {limit:,}.",
                found.last_states,
                found.last_inputs,
            )
        count = sample_count(epsilon, share * beta, 2)
        found = sampler.measure(count, horizon, lambda done: progress(_TASK, done))
        mu = _overshoot(found.envelope, rate)
        if mu * rate**horizon <= FORGOTTEN and np.isfinite(found.gain):
            return StatisticalConstants(
                mu, rate, found.gain, epsilon, beta, count, horizon, seed, str(sampler)
            )
    return NoConstants(
        "Each fresh sample held trajectories that merged far more slowly than any before, or overflowed.",
        found.last_states,
        found.last_inputs,
    )


@np.errstate(all="ignore")
def _refusal_to_merge(model: Model, found: Separation, limit: int) -> NoConstants | None:
    """Follow the slowest pair for `limit` steps, repeating its inputs.

    A rare pair that never merges must not be forgotten because the next sample happens to miss it.
    """
    states, period = found.last_states, len(found.last_inputs)
    repeats = limit // period if period < limit else 0
    states, _ = respond(model, np.tile(found.last_inputs, (repeats, 1)), states)
    before, after = (np.linalg.norm(pair[0] - pair[1]) for pair in (found.last_states, states))
    left, steps = found.envelope[-1] * after / before, (1 + repeats) * period
    if left <= _PLANNED:
        return None
    if not np.isfinite(left):
        return NoConstants(
            f"Simulated trajectories overflowed within {steps:,} steps.", states[:0], found.last_inputs
        )
    return NoConstants(
        f"Two trajectories with the same input did not merge: after {steps:,} steps their distance "
        f"was still {left:.2g} times what it had been.",
        states,
        found.last_inputs,
    )


@np.errstate(divide="ignore", over="ignore")
def _overshoot(envelope: Array, rate: float) -> float:
    """The least μ with envelope[k] ≤ μλᵏ."""
    return float(np.exp(np.max(np.log(envelope) - np.arange(len(envelope)) * log(rate))))


def _horizon(mu: float, rate: float) -> int:
    return ceil(log(_PLANNED / mu) / log(rate))


def _choose_rate(envelope: Array, floor: float) -> float:
    """Just above the smallest λ whose bound forgets nearly as soon as the best one does.

    A deadbeat model would trade λ → 0 for μ → ∞, so μ may be at most a hundred times the peak.
    """
    rates = 1 - (1 - max(floor, 1e-3)) * np.geomspace(1, 1e-6, 1500)
    horizons = []
    for rate in rates:
        mu = _overshoot(envelope, rate)
        horizons.append(_horizon(mu, rate) if mu <= 100 * envelope.max() else np.inf)
        if horizons[-1] > 2 * min(horizons) and horizons[-1] < np.inf:
            break
    rate = float(rates[np.argmax(np.array(horizons) <= 1.1 * min(horizons))])
    return rate + min(0.005, (1 - rate) / 10)


def _horizon_limit(model: Model, effort: str) -> int:
    # An element of a signal costs about as much as ten weights, and a sample holds three trajectories.
    weights = sum(
        w.size for node in model.nodes if isinstance(node, Affine) and node.trainable for w in node.weights
    )
    step = 3 * (weights + 10 * sum(node.size for node in model.nodes))
    affordable = _WORK / (step * sample_count(DEFAULT_EPSILON, DEFAULT_BETA, 2))
    return int(np.clip(affordable, 2_000, 100_000)) * (5 if effort == "thorough" else 1)
