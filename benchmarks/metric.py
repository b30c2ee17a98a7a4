"""The varying metric: the kernel's speed, what `check` proves with it, and how far larger models are.

`python benchmarks/metric.py NAME...` only checks those ordinary cases.
"""

import json
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import median_seconds, print_table, run_command, shared_folder

from rnncert.certify.metric.fit import Fit
from rnncert.certify.metric.plans import plan_for
from rnncert.certify.metric.samples import Domain
from rnncert.certify.metric.search import search_metric
from rnncert.certify.metric.survey import cell_work, survey
from rnncert.models import Box, load
from rnncert.verification.invariant import state_box
from rnncert.verification.metric.bisection import bisect
from rnncert.verification.metric.checker import stated_metric
from rnncert.verification.metric.claims import contraction_claim

TIMED = ("ph-gru4", "spring-gru4")
LARGER = ("lag-gru6", "ph-rnn8", "spring-rnn8")
PREDICTED = ("ph-gru8", "spring-gru8", "ph-lstm4", "spring-lstm4")
LONGEST_REPLAY = 15
"""Seconds. Verifying repeats the proof, so it is not timed after a longer check."""


def case(name: str) -> Path:
    return shared_folder() / "cases" / "ordinary" / f"{name}.onnx"


def domain_of(name: str) -> Domain:
    model = load(case(name))
    inputs = Box(-np.ones(model.input_size), np.ones(model.input_size))
    return Domain(model, state_box(model, inputs), inputs)


def kernel_row(name: str) -> tuple:
    """Whole bisections on one thread, with the metric that the search itself finds."""
    domain = domain_of(name)
    model, states, inputs = domain.model, domain.state_box, domain.input_range
    if (evidence := search_metric(model, inputs, states).evidence) is None:
        return name, "not proved", ""
    claim = contraction_claim(stated_metric(evidence, len(states)), model, states, inputs, evidence.rate)
    proof = partial(bisect, claim, evidence.cells, threads=1)
    cells = proof().cells
    return name, f"{cells:,}", f"{round(cells / median_seconds(proof, 3), -3):,.0f}"


def verdict_rows(names: Iterable[str], scratch: Path) -> Iterator[tuple]:
    output = scratch / "out.json"
    for name in names:
        certificate = scratch / f"{name}.json"
        arguments = ("check", case(name), "--input-range=-1:1", "--json", output)
        quick = run_command(*arguments)
        quick_verdict = json.loads(output.read_text())["models"][0]["verdict"]
        thorough = run_command(*arguments, "--effort=thorough", "--certificate", certificate)
        result, size, replay = json.loads(output.read_text())["models"][0], "", ""
        if result["verdict"] == "proved":
            size = f"{certificate.stat().st_size / 1000:.0f}"
            if thorough.seconds < LONGEST_REPLAY:
                run = run_command("verify", certificate, case(name))
                replay = "failed" if run.exit_code else f"{run.seconds:.1f}"
        yield (
            name,
            f"{quick_verdict}, {quick.seconds:.1f}",
            f"{result['verdict']}, {thorough.seconds:.1f}",
            f"{thorough.megabytes:.0f}",
            *(result[key] for key in ("lambda_lower", "lambda", "mu", "gain")),
            size,
            replay,
        )


def predicted_row(name: str) -> tuple:
    """One fit of a shaped metric, and a random part of the tree that its proof would need."""
    domain, generator = domain_of(name), np.random.default_rng(0)
    plan = plan_for(len(domain.box), "thorough")
    attempt = next(attempt for attempt in plan.attempts if attempt.shaping)
    fit, found = Fit(domain, attempt, generator), []
    with np.errstate(all="ignore"):
        for _ in range(attempt.rounds):
            fit.improve()
            found.append((fit.worst, fit.metric))
    worst, metric = min(found, key=lambda pair: pair[0])
    if worst >= 0:
        return name, float(np.exp(worst)), "", ""
    claim = contraction_claim(metric, domain.model, domain.state_box, domain.input_range, 1.0)
    cells = survey(claim, 256, generator).cells
    return name, float(np.exp(worst)), f"{cells:.0e}", f"{cells * cell_work(claim) / plan.proof_work:.0f}"


def print_verdicts(names: Iterable[str]) -> None:
    header = ["model", "quick, s", "thorough, s", "MB", "floor", "λ", "μ", "γ", "certificate kB", "verify s"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, verdict_rows(names, Path(scratch)))


def main() -> None:
    if sys.argv[1:]:
        print_verdicts(sys.argv[1:])
        return
    expected = json.loads((shared_folder() / "cases" / "expected.json").read_text())
    small = [
        Path(path).stem for path, known in expected.items() if "ordinary" in path and known["states"] <= 4
    ]
    threadpool_limits(1)  # As in `check`.
    print_table(["model", "cells", "cells a second on one core"], map(kernel_row, TIMED))
    print_verdicts([*small, *LARGER])
    header = ["model", "largest sampled stretch", "predicted cells", "times the thorough budget"]
    print_table(header, map(predicted_row, PREDICTED))


if __name__ == "__main__":
    main()
