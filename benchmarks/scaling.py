"""Each command as a whole process, on stock torch networks and data files from small to large."""

import json
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from timing import print_table, run_command

# Cell, units, layers, inputs, and the factor on torch's initial recurrent and input weights.
NETWORKS = [
    ("GRU", 4, 1, 1, 0.5),
    ("GRU", 32, 1, 4, 0.3),
    ("LSTM", 64, 1, 12, 1.0),
    ("GRU", 32, 4, 4, 0.3),
    ("LSTM", 64, 4, 4, 1.0),
    ("RNN", 256, 1, 12, 1.0),
    ("GRU", 256, 1, 12, 0.15),
    ("LSTM", 256, 1, 12, 1.0),
]


class Network(torch.nn.Module):
    def __init__(self, cell: str, units: int, layers: int, inputs: int) -> None:
        super().__init__()
        self.rnn, self.head = getattr(torch.nn, cell)(inputs, units, layers), torch.nn.Linear(units, 1)

    def forward(self, sequence: torch.Tensor) -> torch.Tensor:
        return self.head(self.rnn(sequence)[0])


def write_network(folder: Path, cell: str, units: int, layers: int, inputs: int, factor: float) -> Path:
    torch.manual_seed(units + layers)
    network, path = Network(cell, units, layers, inputs), folder / f"{cell}-{layers}x{units}.onnx"
    for weight in network.rnn.parameters():
        weight.data *= factor
    with warnings.catch_warnings(action="ignore"):
        axes = {"u": {0: "time"}}
        torch.onnx.export(
            network, (torch.zeros(3, 1, inputs),), path, input_names=["u"], dynamic_axes=axes, dynamo=False
        )
    return path


def timed(*arguments: object) -> str:
    run = run_command(*arguments)
    return f"{run.seconds:.1f} s, {run.megabytes:.0f} MB" + (" (error)" if run.exit_code > 1 else "")


def network_rows(folder: Path) -> Iterator[tuple]:
    for shape in NETWORKS:
        path = write_network(folder, *shape)
        subject, certificate = (path, "--input-range=-1:1"), path.with_suffix(".cert.json")
        checked = timed("check", *subject, "--certificate", certificate, "--json", folder / "out.json")
        verdict = json.loads((folder / "out.json").read_text())["models"][0]["verdict"]
        verified = timed("verify", certificate, path) if certificate.exists() else ""
        others = ["", ""]
        if verdict == "proved":
            exported = ("export", *subject, "--certificate", certificate, "-o", folder / "out.c")
            others = [timed("design", *subject, "--q=1", "--r=1", "--s=2"), timed(*exported)]
        yield f"{path.stem}, {shape[3]} inputs", verdict, checked, verified, timed("reach", *subject), *others


def data_rows(folder: Path) -> Iterator[tuple]:
    path = write_network(folder, "GRU", 16, 1, 2, 0.3)
    for samples in (10**3, 10**5, 10**6):
        data = folder / "data.csv"
        values = np.random.default_rng(0).uniform(-1, 1, (samples, 3))
        np.savetxt(data, values, "%.5f", ",", header="a,b,y", comments="")
        yield (
            f"{samples:,}",
            timed("simulate", path, data, "--inputs=a,b", "-o", folder / "out.csv"),
            timed("check", path, "--input-range=-1:1", "--data", data, "--inputs=a,b", "--outputs=y"),
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands = ["check", "verify", "reach", "design", "export"]
        print_table(["network", "verdict", *commands], network_rows(Path(folder)))
        print_table(["samples", "simulate", "check --data"], data_rows(Path(folder)))


if __name__ == "__main__":
    main()
