"""Robust and plain NMPC under random and optimised disturbances, on the task of examples/loops/robust.toml.

The plant is the tank's model plus the output disturbance, so that its bound holds exactly.
"""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import print_table

from rnncert.control import Nmpc, check_robust, nmpc, robust_nmpc
from rnncert.models.box import Array, parse_range
from rnncert.models.simulation import step

MODEL = Path(__file__).parents[1] / "examples/loops/quadtank.onnx"
LIMITS = parse_range("0.55:0.85,0.59:0.75", 2)
SETPOINTS = np.repeat([[0.83, 0.7], [0.57, 0.65]], 30, axis=0)
SETTINGS = {"initial_input": [1.63, 2.0], "m": 100}
NOISE = 0.015
CLIMBS = 40
RUNS = {"robust": 1000, "plain": 100}


class Trial:
    """A disturbance has a row for each step, in shares of the bound."""

    def __init__(self, controller: Nmpc) -> None:
        self.controller = controller

    def excess(self, disturbance: Array) -> Array:
        """How far the outputs go past the lower and the upper limits at each step. Negative is inside."""
        self.controller.reset()
        state, outputs = np.array(self.controller.design.blueprint.initial_state), [None]
        for setpoint, row in zip(SETPOINTS, NOISE * disturbance, strict=True):
            inputs = self.controller.step(outputs[-1], setpoint)
            state, output = step(self.controller.design.measured, state, inputs)
            outputs.append(output + row)
        return np.hstack([LIMITS.low - outputs[1:], outputs[1:] - LIMITS.high])

    def random(self, count: int, seed: int) -> Array:
        """Uniform noise, and corners of the box that are held for up to 30 steps, by turns."""
        generator, worst = np.random.default_rng(seed), []
        for index in range(count):
            drawn = generator.uniform(-1, 1, SETPOINTS.shape)
            held = np.repeat(np.sign(drawn), generator.integers(1, 31), axis=0)[: len(drawn)]
            worst.append(self.excess(held if index % 2 else drawn).max())
        return np.array(worst)

    def optimised(self, limits: range) -> Array:
        """For each limit, hill climbing over the box's corners, one stretch of one signal at a time."""
        generator, worst = np.random.default_rng(0), []
        for limit in limits:
            # Mislead the observer first, and then push the other way at the closest approach.
            best = np.zeros(SETPOINTS.shape)
            best[:, limit % 2] = 1 if limit < 2 else -1
            best[self.excess(best)[:, limit].argmax() :, limit % 2] *= -1
            reached = self.excess(best)[:, limit].max()
            for _ in range(CLIMBS):
                trial = best.copy()
                first, last = np.sort(generator.integers(-10, len(best) + 10, 2)).clip(0)
                trial[first:last, generator.integers(2)] = generator.choice([-1, 1])
                if (found := self.excess(trial)[:, limit].max()) > reached:
                    best, reached = trial, found
            worst.append(reached)
        return np.array(worst)


def build(name: str) -> Nmpc:
    if name == "plain":
        return nmpc(MODEL, **SETTINGS)
    return robust_nmpc(MODEL, output_limits=LIMITS, output_disturbance=NOISE, **SETTINGS)


@threadpool_limits.wrap(1)
def half_of_the_runs(name: str, half: int) -> tuple[Array, Array]:
    trial = Trial(build(name))
    return trial.random(RUNS[name] // 2, seed=half), trial.optimised(range(half, 4, 2))


def rows() -> Iterator[list[object]]:
    for name in RUNS:
        with ProcessPoolExecutor(2) as pool:
            halves = pool.map(half_of_the_runs, [name] * 2, range(2))
            random, optimised = map(np.concatenate, zip(*halves, strict=True))
        counts = (f"{(worst > 0).sum()} of {len(worst)}" for worst in (random, optimised))
        yield [name, *counts, 1e3 * float(random.max()), 1e3 * float(optimised.max())]


def main() -> None:
    furthest = ["furthest past a limit, mm: random", "optimised"]
    header = ["NMPC", "random runs that violate", "optimised ones", *furthest]
    print_table(header, rows())
    task = {"output_limits": LIMITS, **SETTINGS}
    check = check_robust(MODEL, output_disturbance=NOISE, **task)
    pushed = check_robust(MODEL, output_disturbance=0, state_disturbance=1e-7, **task)
    largest = check.largest_output_disturbance[0], pushed.largest_state_disturbance[0]
    header = ["tightening, share of the range", "largest output disturbance, m", "largest state disturbance"]
    print_table(header, [[check.tightening_share, *map(float, largest)]])


if __name__ == "__main__":
    main()
