"""The least and greatest outputs of a model: over random runs, and then over optimised ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...models.box import Array
from ...models.graph import Model
from ...models.kernel.batches import Run
from ...models.progress import Progress
from ...models.simulation import respond
from ...verification.constants import Constants
from ..excitation import Distribution, Steps, block_sizes
from .ascent import BoxAscent, RateLimitedAscent
from .conditions import Conditions
from .rate_limits import slew_limited
from .results import Extreme, box_of

_SCREEN_SAFETY = 30
"""The screen allows for this many times the largest error of single precision in the first block."""
_LANES = 32
_SHORTEST_WINDOW, _LONGEST_WINDOW = 200, 4000
"""The samples after the washout that are optimised. Gradients need the states of every one."""
_ITERATIONS, _PATIENCE = 150, 10


@np.errstate(all="ignore")
def sample_extremes(
    model: Model,
    conditions: Conditions,
    distribution: Distribution,
    count: int,
    generator: np.random.Generator,
    progress: Progress,
) -> tuple[list[Extreme], np.ndarray]:
    """The finite extremes of `count` random runs, and for each output whether it overflowed in any."""
    blank = np.empty(0)
    best = [
        Extreme(i, sign, -sign * np.inf, blank, blank) for i in range(model.output_size) for sign in (-1, 1)
    ]
    overflowed, done, margin = np.zeros(model.output_size, bool), 0, None
    for size in block_sizes(count, conditions.horizon * max(model.input_size, model.output_size)):
        initial, inputs = _draw(conditions, distribution, size, generator)
        if margin is not None:
            # Single precision is twice as fast, and good enough to tell which runs cannot set a record.
            screen = Run(model, inputs, initial, dtype=np.float32, history=False)
            low, high = screen.output_range(conditions.washout)
            record = box_of(best)
            kept = ~np.all((low > record.low + margin) & (high < record.high - margin), axis=1)
            initial, inputs = initial[kept], inputs[kept]
            if kept.mean() > 0.5:
                margin = None  # Long runs all tie with the record, and a screen only adds to their cost.
        if len(inputs):
            _, outputs = respond(model, inputs, initial)
            if not (finite := np.isfinite(outputs)).all():
                overflowed |= ~finite.all(axis=(0, 1))
            best = [_improved(extreme, initial, inputs, outputs, conditions.washout) for extreme in best]
            if not done and size < count:
                rough = Run(model, inputs, initial, dtype=np.float32, history=False).outputs
                margin = _SCREEN_SAFETY * np.abs(rough - outputs).max(axis=(0, 1))
        done += size
        progress("Sampling runs", done / count)
    return best, overflowed


def optimise_extremes(
    model: Model,
    conditions: Conditions,
    extremes: Sequence[Extreme],
    proved: Constants | None,
    generator: np.random.Generator,
    progress: Progress,
) -> list[Extreme]:
    """Push each extreme further, with any inputs in the range and the rate limit."""
    # After three settling times, all but a millionth of what came before is forgotten.
    memory = _LONGEST_WINDOW if proved is None else 3 * proved.settling_steps
    window = min(max(memory, _SHORTEST_WINDOW), _LONGEST_WINDOW)
    conditions = replace(conditions, horizon=min(conditions.horizon, conditions.washout + window))
    starts = int(np.clip(_LANES // model.output_size, 2, _LANES // 2))
    group, found = _LANES // starts, []
    for first in range(0, len(extremes), group):
        progress("Optimising inputs", first / len(extremes))
        found += _climb(model, conditions, extremes[first : first + group], starts, generator)
    return found


def _draw(
    conditions: Conditions, distribution: Distribution, count: int, generator: np.random.Generator
) -> tuple[Array, Array]:
    inputs = distribution.draw(generator, count, conditions.horizon, conditions.input_range)
    if conditions.rate_limit is not None:
        inputs = slew_limited(inputs, conditions.rate_limit)
    return conditions.initial_states.sample(generator, count), inputs


def _improved(extreme: Extreme, initial: Array, inputs: Array, outputs: Array, washout: int) -> Extreme:
    scores = extreme.sign * outputs[:, washout:, extreme.output]
    if not np.isfinite(scores.flat[scores.argmax()]):
        scores[~np.isfinite(scores)] = -np.inf
    run, time = np.unravel_index(scores.argmax(), scores.shape)
    if scores[run, time] <= extreme.sign * extreme.value:
        return extreme
    value = extreme.sign * float(scores[run, time])
    return replace(
        extreme,
        value=value,
        initial_state=initial[run].copy(),
        inputs=inputs[run, : washout + time + 1].copy(),
    )


def _starts(
    conditions: Conditions, extreme: Extreme, count: int, generator: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Initial states, inputs and the time to aim at: the best run, the same delayed, and random runs."""
    horizon = conditions.horizon
    initial, inputs = _draw(conditions, Steps(), count, generator)
    times = np.full(count, horizon - 1)
    # Some aim early, where the initial state and the free first sample still count.
    times[2::3] = (
        conditions.washout - 1 + (horizon - conditions.washout) ** generator.random(len(times[2::3]))
    )
    if len(known := extreme.inputs[-horizon:]):
        spare = horizon - len(known)
        initial[:2], times[0] = extreme.initial_state, len(known) - 1
        inputs[0], inputs[1] = (np.pad(known, (ends, (0, 0)), "edge") for ends in ((0, spare), (spare, 0)))
    return initial, inputs, times


@np.errstate(all="ignore")
def _climb(
    model: Model,
    conditions: Conditions,
    extremes: Sequence[Extreme],
    starts: int,
    generator: np.random.Generator,
) -> list[Extreme]:
    """Gradient ascent from several starts for each extreme, all in one batch."""
    drawn = [_starts(conditions, extreme, starts, generator) for extreme in extremes]
    initial, inputs, times = map(np.concatenate, zip(*drawn, strict=True))
    cotangent = np.zeros((len(inputs), conditions.horizon, model.output_size))
    aims, signs = np.repeat([(extreme.output, extreme.sign) for extreme in extremes], starts, axis=0).T
    cotangent[np.arange(len(inputs)), times, aims] = signs
    box, rate_limit = conditions.input_range, conditions.rate_limit
    input_ascent = BoxAscent(box) if rate_limit is None else RateLimitedAscent(box, rate_limit)
    state_ascent = BoxAscent(conditions.initial_states)
    best, heights, stalled = list(extremes), np.full(len(inputs), -np.inf), 0
    for _ in range(_ITERATIONS):
        run = Run(model, inputs, initial)
        outputs = run.outputs
        for index, extreme in enumerate(best):
            lanes = slice(index * starts, (index + 1) * starts)
            best[index] = _improved(
                extreme, initial[lanes], inputs[lanes], outputs[lanes], conditions.washout
            )
        reached = np.einsum("ltp,ltp->l", cotangent, outputs)
        records = np.repeat([extreme.sign * extreme.value for extreme in best], starts)
        noticeable = 1e-5 * np.ptp(outputs, axis=(0, 1))[aims]
        # Go on while some run climbs fast enough to set a record soon.
        promising = reached + _PATIENCE * (reached - heights) > records + noticeable
        heights, stalled = np.fmax(heights, reached), 0 if promising.any() else stalled + 1
        if stalled == _PATIENCE:
            break
        by_state, by_input, _ = run.gradient(output_cotangent=cotangent)
        initial = state_ascent.step(initial, np.nan_to_num(by_state), reached)
        inputs = input_ascent.step(inputs, np.nan_to_num(by_input), reached)
    return best
