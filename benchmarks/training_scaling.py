"""Time and memory of `train` and `repair`, from small to large networks and data.

A default run of a large network takes too long for a benchmark, so the first table times a few passes in
Python and multiplies. Name `passes`, `train` or `repair` on the command line to run only that table.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from timing import Run, print_table, run_command
from training_workers import NOTE, two_at_a_time

from rnncert.models import Box
from rnncert.models.saved import save
from rnncert.models.weights import weight_vector, with_weights
from rnncert.training import Architecture, Record, Schedule, SmallGainCondition, fit, untrained

SAMPLES, PASSES = 8000, 10
# Cell, units of each layer, and inputs.
TIMED = [
    ("gru", (8,), 1),
    ("gru", (32,), 12),
    ("gru", (64,), 12),
    ("lstm", (64,), 12),
    ("gru", (32,) * 4, 4),
    ("gru", (128,), 12),
    ("gru", (256,), 12),
]
REPAIRED = [("lstm", (256,), 12), ("gru", (32,) * 4, 4), ("gru", (64,), 1)]


def plant_data(samples: int, inputs: int) -> pd.DataFrame:
    """Two noisy lags in series, with a saturation between them, under random steps."""
    generator = np.random.default_rng(0)
    steps = np.repeat(generator.uniform(-1, 1, (samples // 10, inputs)), 10, axis=0)
    inner = lfilter([0, 0.3], [1, -0.7], steps @ generator.normal(size=inputs) / np.sqrt(inputs))
    output = lfilter([0.1], [1, -0.9], np.tanh(3 * inner)) + 0.005 * generator.normal(size=samples)
    return pd.DataFrame(steps).add_prefix("u").assign(y=output)


def network(cell: str, units: tuple[int, ...], inputs: int) -> tuple[str, object, Box]:
    architecture, box = Architecture(cell, units), Box(-np.ones(inputs), np.ones(inputs))
    return str(architecture), untrained(architecture, box, Box([-1.0], [1.0])), box


def pass_row(shape: tuple) -> list[object]:
    name, model, box = network(*shape)
    data = plant_data(SAMPLES, len(box)).to_numpy()
    start = time.perf_counter()
    condition = SmallGainCondition(model, box)
    recorded, times = time.perf_counter() - start, []

    def clock(weights: np.ndarray) -> tuple[float, np.ndarray]:
        times.append(time.perf_counter())
        return 0.0, 0 * weights

    records = [Record(data[:, :-1], data[:, -1:])]
    # Training spends its time inside the condition. Small weights start there without a search for a metric.
    model, variables = with_weights(model, 0.1 * weight_vector(model)), condition.start
    fit(model, records, condition=condition, variables=variables, terms=[clock], schedule=Schedule(1, PASSES))
    seconds = float(np.median(np.diff(times)))
    minutes = seconds * Schedule.epochs * Schedule.evaluations / 60
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return [name, len(box), f"{recorded:.1f}", f"{1000 * seconds:.3g}", f"{minutes:.3g}", megabytes]


def pass_table() -> None:
    header = ["network", "inputs", "set-up (s)", "one pass (ms)", "all 50 epochs (minutes)", "MB"]
    # A process for each row, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print_table(header, pool.map(pass_row, TIMED))


def outcome(run: Run) -> list[object]:
    return [f"{run.seconds:.1f}", round(run.megabytes), run.exit_code]


def train_rows(folder: Path) -> Iterator[list[object]]:
    cold = {"NUMBA_CACHE_DIR": str(folder / "empty")}
    for samples, inputs, flags, environment in [
        (10**3, 1, "--epochs=1", cold),
        (10**3, 1, "--epochs=1", {}),
        (10**3, 1, "", {}),
        (10**5, 1, "", {}),
        (10**6, 1, "", {}),
        (SAMPLES, 12, "--units=32", {}),
    ]:
        data = plant_data(samples, inputs)
        data.to_csv(folder / "data.csv", index=False, float_format="%.5f")
        columns = f"--inputs={','.join(data.columns[:-1])}", "--outputs=y"
        arguments = folder / "data.csv", *columns, *flags.split(), "-o", folder / "model.onnx"
        options = (flags or "none") + ", with an empty Numba cache" * bool(environment)
        yield [
            f"{samples:,}",
            inputs,
            options,
            *outcome(run_command("train", *arguments, environment=environment)),
        ]


def train_table() -> None:
    header = ["samples", "inputs", "options", "`train` (s)", "MB", "exit code"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, train_rows(Path(folder)))


def repair_row(shape: tuple) -> list[object]:
    name, model, box = network(*shape)
    with tempfile.TemporaryDirectory() as folder:
        original, twin = Path(folder, "original.json"), Path(folder, "twin.onnx")
        # Weights this large put it outside the provable set.
        save(with_weights(model, 4 * weight_vector(model)), original)
        run = run_command("repair", original, "--input-range=-1:1", "--epochs=2", "-o", twin)
    return [name, len(box), *outcome(run)]


def repair_table() -> None:
    print(
        NOTE + "The originals have random weights. Exit code 1 means that no twin came close in two epochs.\n"
    )
    header = ["original", "inputs", "`repair --epochs 2` (s)", "MB", "exit code"]
    print_table(header, two_at_a_time(repair_row, REPAIRED))


def main() -> None:
    tables = {"passes": pass_table, "train": train_table, "repair": repair_table}
    for name in sys.argv[1:] or tables:
        tables[name]()


if __name__ == "__main__":
    main()
