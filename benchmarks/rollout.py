"""Scenario rollouts against batched torch and onnxruntime, each on one thread and at its best batch size."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from numba.core import config
from timing import median_seconds, print_table

from rnncert.models.kernel.batches import Run
from rnncert.models.loading import load
from rnncert.models.simulation import respond

SAMPLES, HORIZON, SIGNALS = 2048, 200, 2
BATCH_SIZES = (64, 256, 2048)


class Network(torch.nn.Module):
    def __init__(self, cell: type[torch.nn.Module], units: int) -> None:
        super().__init__()
        self.layer, self.head = cell(SIGNALS, units), torch.nn.Linear(units, SIGNALS)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.layer(inputs)[0])


def nanoseconds(simulate: Callable[[np.ndarray], object], inputs: np.ndarray, axis: int) -> float:
    """For one step of one sample. Each tool gets contiguous batches in its own layout."""

    def seconds(size: int) -> float:
        batches = [np.ascontiguousarray(part) for part in np.split(inputs, SAMPLES // size, axis)]
        return median_seconds(lambda: [simulate(batch) for batch in batches], repeats=5)

    return 1e9 * min(map(seconds, BATCH_SIZES)) / (SAMPLES * HORIZON)


def compare(cell: type[torch.nn.Module], units: int, path: Path) -> list[object]:
    torch.manual_seed(0)
    network = Network(cell, units).eval()
    inputs = np.random.default_rng(0).uniform(-1, 1, (SAMPLES, HORIZON, SIGNALS)).astype(np.float32)
    by_time = inputs.swapaxes(0, 1).copy()
    with warnings.catch_warnings(action="ignore"):
        example, axes = (torch.zeros(HORIZON, 1, SIGNALS),), {"u": {0: "time", 1: "batch"}}
        torch.onnx.export(network, example, path, dynamo=False, input_names=["u"], dynamic_axes=axes)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session, model = onnxruntime.InferenceSession(path, settings), load(path)

    def single(batch: np.ndarray) -> np.ndarray:
        return Run(model, batch, dtype=np.float32, history=False).outputs

    with torch.inference_mode():
        in_torch = nanoseconds(lambda batch: network(torch.from_numpy(batch)), by_time, 1)
        error = np.abs(single(inputs) - network(torch.from_numpy(by_time)).numpy().swapaxes(0, 1)).max()
    in_runtime = nanoseconds(lambda batch: session.run(None, {"u": batch}), by_time, 1)
    ours, double = nanoseconds(single, inputs, 0), nanoseconds(lambda batch: respond(model, batch), inputs, 0)
    times = (f"{time:.1f}" for time in (ours, double, in_torch, in_runtime))
    return [f"{cell.__name__} {units}", *times, f"{min(in_torch, in_runtime) / ours:.1f}", f"{error:.0e}"]


def main() -> None:
    torch.set_num_threads(1)
    vars(config)["NUMBA_NUM_THREADS"] = 1
    header = [
        "Model",
        "rnncert (ns)",
        "in float64 (ns)",
        "torch (ns)",
        "onnxruntime (ns)",
        "Speed-up",
        "Error",
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        print_table(
            header,
            (compare(cell, units, path) for cell in (torch.nn.GRU, torch.nn.LSTM) for units in (8, 32)),
        )


if __name__ == "__main__":
    main()
