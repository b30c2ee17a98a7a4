"""Propose norms for `verification.norm_bound`: the proof of a passing ν, and a cheap one for large layers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..models.box import Array, Box
from ..models.graph import Affine, Blend, Model, Product
from ..verification.constants import settling_time
from ..verification.enclosure import signal_ranges
from ..verification.evidence import Rejected
from ..verification.interval import Interval
from ..verification.norm_bound import NormEvidence, block_gains, check_norm, entry_bounds

_POWER_STEPS = 30
_MOST_BLOCKS = 16


class _Candidate(NamedTuple):
    evidence: NormEvidence
    mu: float
    rate: float


@np.errstate(all="ignore")
def propose_norms(model: Model, input_range: Box, state_box: Box) -> tuple[NormEvidence, ...]:
    """No evidence, or that which forgets soonest and then that with the smallest rate, if it is another."""
    ranges = signal_ranges(model, Interval.of(state_box), Interval.of(input_range), update_only=True)
    tried = [
        *_max_norms(model, ranges),
        *_block_norms(model, ranges),
        *_delay_norm(model, input_range, state_box),
    ]
    found = [candidate for candidate in tried if candidate.rate < 1 - 1e-12]
    if not found:
        return ()
    soonest = min(found, key=lambda candidate: settling_time(candidate.mu, candidate.rate))
    fastest = min(found, key=lambda candidate: candidate.rate)
    return (soonest.evidence,) if soonest.rate <= fastest.rate else (soonest.evidence, fastest.evidence)


def _max_norms(model: Model, ranges: list[Interval]) -> Iterator[_Candidate]:
    """Equal weights, as published for a GRU, and then a power iteration towards the best ones."""
    weights = np.ones(model.state_size)
    for _ in range(_POWER_STEPS):
        bounds = entry_bounds(model, ranges, weights)
        ratios = bounds[0] / weights
        if not (np.isfinite(bounds).all() and ratios.min() < 1):
            return
        evidence = NormEvidence(norm="max", weights=weights.tolist())
        yield _Candidate(evidence, float(np.linalg.norm(weights) / weights.min()), ratios.max())
        weights = bounds[0] / ratios.max() + 0.1 * weights
        weights = np.maximum(weights / weights.max(), 1e-6)


def _block_norms(model: Model, ranges: list[Interval]) -> Iterator[_Candidate]:
    if len(model.states) > _MOST_BLOCKS:
        return
    gains = block_gains(model, ranges)
    if not (np.isfinite(gains).all() and np.abs(np.linalg.eigvals(gains[:, :-1])).max() < 1):
        return

    def candidate(logarithms: Array) -> _Candidate:
        weights = np.exp(logarithms)
        rate = np.linalg.norm(weights[:, None] * gains[:, :-1] / weights, 2)
        evidence = NormEvidence(norm="blocks", weights=weights.tolist())
        return _Candidate(evidence, weights.max() / weights.min(), float(rate))

    def cost(logarithms: Array, *, settling: bool) -> float:
        _, mu, rate = candidate(logarithms)
        return settling_time(mu, rate) if settling else rate

    fastest = _compass_search(partial(cost, settling=False), np.zeros(len(gains)))
    yield candidate(fastest)
    yield candidate(_compass_search(partial(cost, settling=True), fastest))


def _compass_search(cost: Callable[[Array], float], point: Array) -> Array:
    moves = np.concatenate([np.zeros((1, len(point))), np.eye(len(point))[1:], -np.eye(len(point))[1:]])
    for length in np.repeat(2.0 ** np.arange(1, -10, -1), 3):
        point = min(point + length * moves, key=cost)
    return point


def _delay_norm(model: Model, input_range: Box, state_box: Box) -> Iterator[_Candidate]:
    """The published weights of an NNARX: √N for the newest of N taps, down to 1 for the oldest."""
    nodes = [model.nodes[signal] for signal in model.update_signals]
    if any(isinstance(node, Product | Blend) for node in nodes):
        return
    sources, ages = _copied_states(model), np.zeros(model.state_size)
    for _ in range(model.state_size):
        ages = np.where(sources >= 0, ages[sources] + 1, 0)
    evidence = NormEvidence(norm="delay", weights=np.sqrt(ages.max() + 1 - ages).tolist())
    try:
        found = check_norm(evidence, model, state_box, input_range)
    except Rejected:
        return
    yield _Candidate(evidence, found.upper / found.lower, found.rate)


def _copied_states(model: Model) -> np.ndarray:
    """For each state, the one state that its next value depends on through affine nodes alone, or −1."""
    sources = {
        b.signal: np.arange(model.state_size)[at]
        for b, at in zip(model.states, model.state_slices, strict=True)
    }
    for signal in model.update_signals:
        node = model.nodes[signal]
        if signal not in sources:
            sources[signal] = np.full(node.size, -1)
        if isinstance(node, Affine) and node.sources:
            reads = np.hstack(node.weights) != 0
            origins = np.concatenate([sources[source] for source in node.sources])
            sources[signal] = np.where(reads.sum(axis=1) == 1, origins[reads.argmax(axis=1)], -1)
    return np.concatenate([sources[block.next] for block in model.states])
