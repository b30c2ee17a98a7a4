"""Each command and its Python function, on stock torch networks and data files from small to large."""

import json
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from timing import print_table, run_command, seconds_of

from rnncert.certify import check, design, export, load_certificate, reach, verify
from rnncert.models import simulate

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
    ("GRU", 256, 4, 12, 1.0),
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


def timed(arguments: Sequence[object], function: Callable[[], object]) -> str:
    """Seconds as a command and as a call in this process, and the command's memory."""
    run = run_command(*arguments)
    assert run.exit_code <= 1, arguments
    return f"{run.seconds:.1f} / {seconds_of(function):.2g} / {run.megabytes:.0f}"


def network_row(folder: Path, shape: tuple) -> tuple:
    path, report, exported = write_network(folder, *shape), folder / "out.json", folder / "out.c"
    certificate, subject = path.with_suffix(".cert.json"), (path, "--input-range=-1:1")
    checked = timed(
        ("check", *subject, "--certificate", certificate, "--json", report), lambda: check(path, "-1:1")
    )
    name, verdict = f"{path.stem}, {shape[3]} in", json.loads(report.read_text())["models"][0]["verdict"]
    if verdict != "proved":
        return name, verdict, checked, "", timed(("reach", *subject), lambda: reach(path, "-1:1")), "", ""
    stored = (*subject, "--certificate", certificate)
    return (
        name,
        verdict,
        checked,
        timed(("verify", certificate, path), lambda: verify(certificate, path)),
        timed(("reach", *stored), lambda: reach(path, "-1:1", certificate=certificate)),
        timed(
            ("design", *stored, "--q=1", "--r=1", "--s=2"),
            lambda: design(path, "-1:1", q=1, r=1, s=2, certificate=certificate),
        ),
        timed(
            ("export", *stored, "-o", exported),
            lambda: export(path, "-1:1", path=exported, warm_start=load_certificate(certificate)),
        ),
    )


def data_row(folder: Path, samples: int) -> tuple:
    path, data, out = write_network(folder, "GRU", 16, 1, 2, 0.3), folder / "data.csv", folder / "out.csv"
    values = np.random.default_rng(0).uniform(-1, 1, (samples, 3))
    np.savetxt(data, values, "%.5f", ",", header="a,b,y", comments="")
    return (
        f"{samples:,}",
        timed(
            ("simulate", path, data, "--inputs=a,b", "-o", out), lambda: simulate(path, data, "a,b").save(out)
        ),
        timed(
            ("check", path, "--input-range=-1:1", "--data", data, "--inputs=a,b", "--outputs=y"),
            lambda: check(path, "-1:1", data=data, inputs="a,b", outputs="y"),
        ),
    )


def main() -> None:
    print("Each cell: seconds as a command / seconds as a warm Python call / MB of the command.\n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        network_row(folder, ("GRU", 5, 1, 1, 0.5))  # Loads and compiles what the functions need.
        data_row(folder, 100)
        header = ["network", "verdict", "check", "verify", "reach", "design", "export"]
        print_table(header, (network_row(folder, shape) for shape in NETWORKS))
        print_table(["samples", "simulate", "check --data"], (data_row(folder, 10**k) for k in (3, 5, 6)))


if __name__ == "__main__":
    main()
