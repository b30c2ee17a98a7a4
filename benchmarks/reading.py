"""The time to read models and data files, and to simulate, beside torch, Keras, pandas and NumPy."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from timing import median_seconds, print_table, run_command, seconds_of

from rnncert.models import read_signals
from rnncert.models.tables.writing import csv_text

os.environ["KERAS_BACKEND"] = "torch"

ROWS, LARGE_MODEL_ROWS, REPEATS = 10**6, 2000, 3
SMALL, LARGE = (1, 8, 1), (12, 256, 4)  # Inputs, units and layers.

LOAD = "import sys, rnncert.models as m; m.load(sys.argv[1])"
PEER_LOADERS = {
    "pt": ("torch.load", "import sys, torch; torch.load(sys.argv[1])"),
    "ts": ("torch.jit.load", "import sys, torch; torch.jit.load(sys.argv[1])"),
    "keras": ("keras.saving.load_model", "import sys, keras; keras.saving.load_model(sys.argv[1])"),
    "safetensors": ("safetensors.numpy", "import sys, safetensors.numpy as s; s.load_file(sys.argv[1])"),
    "json": ("json.load", "import sys, json; json.load(open(sys.argv[1]))"),
}
PEER_SIMULATION = """
import sys, pandas, torch
model, data, columns, output = sys.argv[1:]
inputs = torch.tensor(pandas.read_csv(data)[columns.split(",")].to_numpy("float32"))
with torch.no_grad():
    pandas.DataFrame(torch.jit.load(model)(inputs[:, None])[:, 0].numpy()).to_csv(output, index=False)
"""


class Plant(torch.nn.Module):
    def __init__(self, inputs: int, units: int, layers: int) -> None:
        super().__init__()
        self.rnn, self.head = torch.nn.LSTM(inputs, units, layers), torch.nn.Linear(units, 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.rnn(inputs)[0])


def save_models(name: str, inputs: int, units: int, layers: int) -> None:
    import keras

    plant = Plant(inputs, units, layers).eval()
    weights = plant.state_dict()
    torch.save(weights, f"{name}.pt")
    torch.jit.script(plant).save(f"{name}.ts")
    safetensors.torch.save_file(weights, f"{name}.safetensors")
    Path(f"{name}.json").write_text(json.dumps({key: value.tolist() for key, value in weights.items()}))
    stack = [keras.layers.LSTM(units, return_sequences=True) for _ in range(layers)]
    keras.Sequential([keras.Input((None, inputs)), *stack, keras.layers.Dense(1)]).save(f"{name}.keras")


def save_table(path: str, rows: int, signals: int, *, dated: bool = False) -> None:
    values = np.random.default_rng(0).normal(size=(rows, signals)).round(6)
    frame = pd.DataFrame(values, columns=[f"u{index + 1}" for index in range(signals)])
    frame.insert(0, "time", pd.date_range("2024", periods=rows, freq="s") if dated else np.arange(rows) / 10)
    (frame.to_excel if path.endswith("xlsx") else frame.to_csv)(path, index=False)


def median(work: Callable[[], object]) -> float:
    return statistics.median(seconds_of(work) for _ in range(REPEATS))


def script_seconds(script: str, *arguments: str) -> float:
    command = [sys.executable, "-W", "ignore", "-c", script, *arguments]
    return median(lambda: subprocess.run(command, check=True))


def command_seconds(*arguments: str) -> float:
    runs = [run_command(*arguments) for _ in range(REPEATS)]
    assert not any(run.exit_code for run in runs)
    return statistics.median(run.seconds for run in runs)


def models() -> Iterator[tuple]:
    for suffix, (peer, script) in PEER_LOADERS.items():
        small, large = (script_seconds(LOAD, f"{name}.{suffix}") for name in ("small", "large"))
        theirs = script_seconds(script, f"large.{suffix}")
        yield f".{suffix}", small, large, peer, theirs, theirs / large


def tables() -> Iterator[tuple]:
    loadtxt = partial(np.loadtxt, delimiter=",", skiprows=1)
    for task, path, peer, read in [
        (f"read {ROWS:,} rows of 3", "long.csv", "pandas.read_csv", pd.read_csv),
        ("the same", "long.csv", "numpy.loadtxt", loadtxt),
        (f"read {ROWS // 1000:,} rows of 1,000", "wide.csv", "pandas.read_csv", pd.read_csv),
        (
            f"read {ROWS // 10:,} dated rows",
            "dated.csv",
            "pandas.read_csv",
            partial(pd.read_csv, parse_dates=[0]),
        ),
        (f"read {ROWS // 100:,} rows of a workbook", "book.xlsx", "pandas.read_excel", pd.read_excel),
    ]:
        ours = median_seconds(partial(read_signals, path, "u1", "u2"), REPEATS)
        theirs = median_seconds(partial(read, path), REPEATS)
        yield task, ours, peer, theirs, theirs / ours
    values = np.random.default_rng(0).normal(size=(ROWS, 1))
    ours, theirs = (
        median(lambda: csv_text("y", values)),
        median(lambda: pd.DataFrame(values).to_csv(index=False)),
    )
    yield f"write {ROWS:,} numbers", ours, "DataFrame.to_csv", theirs, theirs / ours


def simulations() -> Iterator[tuple]:
    for name, inputs, data, rows in [
        ("small", SMALL[0], "short.csv", 1000),
        ("small", SMALL[0], "long.csv", ROWS),
        ("large", LARGE[0], "many.csv", LARGE_MODEL_ROWS),
    ]:
        columns = ",".join(f"u{index + 1}" for index in range(inputs))
        ours = command_seconds("simulate", f"{name}.ts", data, "--inputs", columns, "-o", "out.csv")
        theirs = script_seconds(PEER_SIMULATION, f"{name}.ts", data, columns, "out.csv")
        yield name, f"{rows:,}", ours, theirs, theirs / ours


def main() -> None:
    torch.manual_seed(0)
    save_models("small", *SMALL)
    save_models("large", *LARGE)
    save_table("short.csv", 1000, 2)
    save_table("long.csv", ROWS, 2)
    save_table("many.csv", LARGE_MODEL_ROWS, LARGE[0])
    save_table("wide.csv", ROWS // 1000, 999)
    save_table("dated.csv", ROWS // 10, 2, dated=True)
    save_table("book.xlsx", ROWS // 100, 2)

    print("A process that loads an LSTM: small has 8 units, large has 4 layers of 256 and 12 inputs.\n")
    print_table(["file", "small (s)", "large (s)", "peer", "peer, large (s)", "speed-up"], models())
    print("Tables, within a process.\n")
    print_table(["task", "rnncert (s)", "peer", "peer (s)", "speed-up"], tables())
    print("`rnncert simulate` from CSV to CSV, beside a script of pandas and torch in float32.\n")
    print_table(["model", "samples", "rnncert (s)", "peer (s)", "speed-up"], simulations())
    print("`rnncert inspect`, which imports torch to replay the layers.\n")
    print_table(
        ["model", "seconds"], [(n, run_command("inspect", f"{n}.pt").seconds) for n in ("small", "large")]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
