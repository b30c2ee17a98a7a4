"""The time to read a model and a long data file, beside torch, pandas and NumPy."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import median_seconds, print_table

from rnncert.models.data import read_signals

ROWS = 10**6


def process_seconds(script: str, path: Path) -> float:
    return median_seconds(lambda: subprocess.run([sys.executable, "-c", script, path], check=True), repeats=3)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, table = Path(folder, "lstm.pt"), Path(folder, "log.csv")
        torch.save(torch.nn.LSTM(4, 256).state_dict(), model)
        u, y = np.random.default_rng(0).normal(size=(2, ROWS)).round(6)
        pd.DataFrame({"time": np.arange(ROWS) / 10, "u": u, "y": y}).to_csv(table, index=False)

        loading = process_seconds("import sys, rnncert.models.loading as m; m.load(sys.argv[1])", model)
        in_torch = process_seconds("import sys, torch; torch.load(sys.argv[1])", model)
        reading = median_seconds(lambda: read_signals(table, "u", "y"))
        peers = {
            "pandas.read_csv": median_seconds(lambda: pd.read_csv(table)),
            "numpy.loadtxt": median_seconds(lambda: np.loadtxt(table, delimiter=",", skiprows=1)),
        }
    rows = [("256-unit LSTM, whole process", loading, "torch.load", in_torch, in_torch / loading)]
    rows += [(f"CSV of {ROWS:,} rows", reading, peer, time, time / reading) for peer, time in peers.items()]
    print_table(["task", "rnncert (s)", "peer", "peer (s)", "speed-up"], rows)


if __name__ == "__main__":
    main()
