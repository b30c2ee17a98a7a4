"""Each kind of controller on random networks from small to large, and the example loops cold and warm."""

import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from timing import print_table, run_command, seconds_of

from rnncert import control
from rnncert.models import GraphBuilder, Model, cells

LOOPS = Path(__file__).parents[1] / "examples/loops"
COLD = ("nmpc",)
KINDS = ("plain", "disturbance", "integral", "robust", "lifelong", "IMC, 2 epochs")
STEPS = 50


class Network(NamedTuple):
    cell: str
    units: int
    layers: int
    """An NNARX has this many lags instead."""
    inputs: int
    outputs: int
    scale: float
    """The size of the recurrent weights, which is small enough for a proof."""

    def model(self) -> Model:
        generator, graph = np.random.default_rng(self.units + self.layers), GraphBuilder(self.inputs)

        def matrix(rows: int, columns: int, scale: float) -> np.ndarray:
            return scale * generator.normal(size=(rows, columns)) / np.sqrt(columns)

        def gate(source: int) -> cells.Gate:
            weights = matrix(self.units, graph.size(source), 0.5), matrix(self.units, self.units, self.scale)
            return cells.Gate(*weights, 0.1 * generator.normal(size=self.units))

        head, source = cells.Dense(matrix(self.outputs, self.units, 1.0)), graph.input
        if self.cell == "NNARX":
            first = cells.Dense(matrix(self.units, self.layers * (self.inputs + self.outputs), self.scale))
            lags = {"output_lags": self.layers, "input_lags": self.layers}
            return graph.build(cells.nnarx(graph, source, [first, head], **lags).before)
        layers = {
            "RNN": (cells.elman, 1),
            "GRU": (partial(cells.gru, reset_after=True), 3),
            "LSTM": (cells.lstm, 4),
        }
        add, gates = layers[self.cell]
        for layer in range(self.layers):
            source = add(graph, source, *(gate(source) for _ in range(gates)), name=f"layer{layer}").after
        return graph.build(cells.mlp(graph, source, [head]))


NETWORKS = [
    Network("GRU", 4, 1, 1, 1, 0.3),
    Network("NNARX", 32, 4, 3, 2, 0.5),
    Network("LSTM", 32, 1, 4, 3, 0.05),
    Network("GRU", 16, 4, 4, 2, 0.1),
    Network("RNN", 256, 1, 12, 4, 0.4),
]


def network_row(network: Network) -> list[object]:
    """For each kind, the seconds to build it from a certificate and the milliseconds of a median step."""
    from rnncert.certify.verdict import prove
    from rnncert.models.measurement import measured
    from rnncert.models.simulation import respond, step

    model, held = network.model(), np.zeros(network.inputs)
    given = {"certificate": prove(model, "-1:1").certificate, "initial_input": held}
    seen, (start, outputs) = measured(model), respond(model, np.tile(held, (300, 1)))
    rest, setpoint = outputs[-1], respond(model, np.tile(held + 0.4, (300, 1)))[1][-1]
    size = abs(setpoint - rest).max()
    limits = {"output_limits": np.c_[rest - 2 * size, rest + 2 * size], "output_disturbance": 0.02 * size}
    builders = [
        control.nmpc,
        partial(control.nmpc, offset_free="disturbance"),
        partial(control.nmpc, offset_free="integral"),
        partial(control.robust_nmpc, **limits),
        partial(control.lifelong_nmpc, window=STEPS, interval=STEPS),
        partial(control.internal_model_control, epochs=2),
    ]
    figures, update = [], 0.0
    for kind, build in zip(KINDS, builders, strict=True):
        # A model of its own, so that no kind profits from what another has computed.
        began = time.perf_counter()
        controller = build(network.model(), **given)
        built, state, output, seconds = time.perf_counter() - began, start, rest, []
        for _ in range(STEPS):
            began = time.perf_counter()
            inputs = controller.step(output + 0.01 * size, setpoint)
            seconds.append(time.perf_counter() - began)
            state, output = step(seen, state, inputs)
        figures.append(f"{built:.1f} s, {1e3 * np.median(seconds):.2g} ms")
        update = seconds[-1] if kind == "lifelong" else update
    name = f"{network.cell} {network.layers} × {network.units}"
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return [name, f"{network.inputs}, {network.outputs}", *figures, f"{update:.1f}", megabytes]


def two_calls(spec: Path, cache: str | None) -> list[float]:
    """The seconds of a first and a second `loop` in one process."""
    if cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
    return [seconds_of(lambda: control.loop(spec)) for _ in range(1 if cache else 2)]


def in_a_new_process(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def example_rows(folder: str) -> Iterator[list[object]]:
    for spec in sorted(LOOPS.glob("*.toml")):
        command, cold = ("loop", spec, "-o", folder), ["", ""]
        if spec.stem in COLD:
            empty = [tempfile.mkdtemp(dir=folder) for _ in range(2)]
            first = run_command(*command, environment={"NUMBA_CACHE_DIR": empty[0]}).seconds
            cold = [f"{seconds:.1f}" for seconds in (first, *in_a_new_process(two_calls, spec, empty[1]))]
        calls, run = in_a_new_process(two_calls, spec, None), run_command(*command)
        assert run.exit_code == 0
        yield [spec.name, *(f"{each:.1f}" for each in (run.seconds, *calls)), *cold, round(run.megabytes)]


def main() -> None:
    in_a_new_process(network_row, NETWORKS[0])  # Fills Numba's cache.
    header = ["network", "inputs, outputs", *KINDS, "a lifelong update (s)", "most MB"]
    print_table(header, (in_a_new_process(network_row, network) for network in NETWORKS))
    header = ["spec", "command (s)", "Python", "Python, again", "cold: command", "cold: Python", "MB"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, example_rows(folder))


if __name__ == "__main__":
    main()
