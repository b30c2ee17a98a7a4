"""The wired quadruple tank against black boxes of its size, on a tenth of the data."""

import time
import tomllib
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
from timing import print_table
from training_workers import NOTE, two_at_a_time

from rnncert.control.plants import QuadrupleTank, excite
from rnncert.models.simulation import respond
from rnncert.models.weights import weight_vector
from rnncert.training.trainer import train

FLOWS, NOISE = "0.6:2.7,0.8:3.2", 0.001
SAMPLES = 8000
"""These three are the recipe of the example loops' model."""
SEEDS, WASHOUT = range(3), 200
PHYSICS = tomllib.loads((Path(__file__).parent.parent / "examples/quadtank_physics.toml").read_text("utf-8"))
CANDIDATES = {
    "wired, with bounds and signs": {"physics": PHYSICS},
    "wired only": {"physics": {"unit": PHYSICS["unit"]}},
    "Lur'e black box": {"cell": "lure", "lags": 4, "units": 4},
    "GRU black box": {"cell": "gru", "units": 4},
}


def run(job: tuple[str, int]) -> tuple[int, bool, float, float]:
    (name, seed), plant = job, QuadrupleTank()
    test = excite(plant, 4000, input_range=FLOWS, seed=100).to_numpy()
    data = excite(plant, SAMPLES // 10, input_range=FLOWS, noise=NOISE, seed=seed)
    start = time.perf_counter()
    done = train(data, "qa,qb", "h1,h2", input_range=FLOWS, test_share=0, seed=seed, **CANDIDATES[name])
    seconds = time.perf_counter() - start
    misses = (respond(done.model, test[:, 1:3])[1] - test[:, 3:])[WASHOUT:]
    return len(weight_vector(done.model)), done.passed, 1000 * np.sqrt(np.mean(misses**2)), seconds


def rows() -> Iterator[list[object]]:
    results = two_at_a_time(run, product(CANDIDATES, SEEDS))
    for name in CANDIDATES:
        weights, proved, errors, seconds = zip(*islice(results, len(SEEDS)), strict=True)
        each, mean = ", ".join(f"{error:.1f}" for error in errors), f"{np.mean(errors):.1f}"
        yield [name, weights[0], f"{sum(proved)} of {len(SEEDS)}", each, mean, round(np.median(seconds))]


def main() -> None:
    print(NOTE)
    print_table(["model", "weights", "proved", "test RMSE by seed (mm)", "mean", "seconds"], rows())


if __name__ == "__main__":
    main()
