"""Plain and offset-free NMPC on the tasks of examples/loops/nmpc.toml and ph.toml."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from timing import print_table

from rnncert.control import LoopResult
from rnncert.control.loops.runner import run_spec
from rnncert.control.loops.spec import read_spec

LOOPS = Path(__file__).parents[1] / "examples/loops"
TASKS = {"quadruple tank": "nmpc.toml", "pH": "ph.toml"}
SCHEMES = {"plain": None, "disturbance estimation": "disturbance", "integral action": "integral"}
NOISE = 0.005
"""Its standard deviation, as a share of the output range."""
LAST_SAMPLES = 100


def run(task: str, scheme: str | None, noise: float | list[float]) -> LoopResult:
    spec = read_spec(LOOPS / task)
    changes = {"plant": spec.plant.model_copy(update={"noise": noise}), "controller": {"offset_free": scheme}}
    return run_spec(spec.model_copy(update=changes), LOOPS)


def rows() -> Iterator[list[object]]:
    for (plant, task), (name, scheme) in product(TASKS.items(), SCHEMES.items()):
        quiet = run(task, scheme, 0.0)
        span = 2 * quiet.output_range.radius
        noisy = run(task, scheme, (NOISE * span).tolist())
        misses = (noisy.outputs - noisy.setpoints)[-LAST_SAMPLES:] / span
        violation = max(quiet.input_violation, noisy.input_violation)
        shares = quiet.rmse, quiet.offset, np.sqrt(np.mean(misses**2, axis=0)).max(), violation
        milliseconds = 1e3 * np.median(noisy.step_seconds)
        yield [plant, name, *(f"{100 * share:.2g}%" for share in shares), f"{milliseconds:.2g}"]


def main() -> None:
    errors = ["RMS error", "offset", f"RMS error of the last {LAST_SAMPLES} samples, with noise"]
    print_table(["plant", "scheme", *errors, "input violation", "median step with noise (ms)"], rows())


if __name__ == "__main__":
    main()
