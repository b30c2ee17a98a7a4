"""The varying metric: the kernel's speed, and what `check --effort thorough` proves.

`python benchmarks/metric.py NAME...` checks those ordinary cases instead of the ones of up to four states.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import print_table, run_command, shared_folder

from rnncert.certify.metric.search import search_metric
from rnncert.models import Box, load
from rnncert.verification.invariant import state_box
from rnncert.verification.metric.bisection import bisect
from rnncert.verification.metric.arrays import Metric
from rnncert.verification.metric.claims import contraction_claim


def kernel_rows(folder: Path) -> Iterator[tuple]:
    """Whole bisections on one thread, with the metric that the search itself finds."""
    for name in ("lag-rnn4", "ph-gru4", "spring-gru4", "spring-lstm2"):
        model = load(folder / f"{name}.onnx")
        inputs = Box(-np.ones(model.input_size), np.ones(model.input_size))
        states = state_box(model, inputs)
        if evidence := search_metric(model, inputs, states, effort="thorough").evidence:
            metric = Metric(*(np.array(getattr(evidence, field)) for field in Metric._fields))
            claim, seconds = contraction_claim(metric, model, states, inputs, evidence.rate), []
            for _ in range(3):
                start = time.process_time()
                cells = bisect(claim, evidence.cells, threads=1).cells
                seconds.append(time.process_time() - start)
            yield name, f"{cells:,}", f"{round(cells / np.median(seconds), -3):,.0f}"


def verdict_rows(paths: list[Path], scratch: Path) -> Iterator[tuple]:
    output, certificate = scratch / "out.json", scratch / "certificate.json"
    for path in paths:
        certificate.unlink(missing_ok=True)
        arguments = ("check", path, "--input-range=-1:1", "--json", output)
        quick = run_command(*arguments)
        quick_verdict = json.loads(output.read_text())["models"][0]["verdict"]
        thorough = run_command(*arguments, "--effort=thorough", "--certificate", certificate)
        result = json.loads(output.read_text())["models"][0]
        stored = ("", "")
        if result["verdict"] == "proved":
            replay = run_command("verify", certificate, path)
            stored = (
                f"{certificate.stat().st_size / 1000:.0f}",
                f"{replay.seconds:.1f}" if not replay.exit_code else "failed",
            )
        yield (
            path.stem,
            f"{quick_verdict}, {quick.seconds:.1f}",
            f"{result['verdict']}, {thorough.seconds:.1f}",
            f"{thorough.megabytes:.0f}",
            *(result[key] for key in ("lambda_lower", "lambda", "mu", "gain")),
            *stored,
        )


def main() -> None:
    cases = shared_folder() / "cases"
    expected = json.loads((cases / "expected.json").read_text())
    small = [cases / name for name, known in expected.items() if "ordinary" in name and known["states"] <= 4]
    paths = [cases / "ordinary" / f"{name}.onnx" for name in sys.argv[1:]] or small
    threadpool_limits(1)  # As in `check`. Idle BLAS threads would count as the kernel's time.
    print_table(["model", "cells", "cells a second on one core"], kernel_rows(cases / "ordinary"))
    with tempfile.TemporaryDirectory() as scratch:
        header = [
            "model",
            "quick, s",
            "thorough, s",
            "MB",
            "floor",
            "λ",
            "μ",
            "γ",
            "certificate kB",
            "verify s",
        ]
        print_table(header, verdict_rows(paths, Path(scratch)))


if __name__ == "__main__":
    main()
