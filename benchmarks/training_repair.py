"""`repair` on the ordinarily trained reference models. Name models on the command line to run only those.

Beside repair's own figure stands one on inputs that it never draws: 2,000 samples of steps held 5 to 40.
"""

import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import print_table, shared_folder
from training_workers import NOTE, two_at_a_time

from rnncert.certify import Steps
from rnncert.models.simulation import respond
from rnncert.training import repair

TARGET = 0.03


class Outcome(NamedTuple):
    name: str
    method: str
    proved: bool
    deviation: float
    on_long_runs: float
    seconds: float


def run(path: Path) -> Outcome:
    start = time.perf_counter()
    done = repair(path, "-1:1")
    seconds = time.perf_counter() - start
    inputs = Steps((5, 40)).draw(np.random.default_rng(7), 32, 2000, done.result.input_range)
    original, twin = (respond(model, inputs)[1] for model in (done.original.model, done.model))
    other = np.max(np.sqrt(np.mean((twin - original) ** 2, axis=(0, 1))) / original.std(axis=(0, 1)))
    return Outcome(path.stem, done.method, done.passed, done.deviation.relative, other, seconds)


def row(method: str, outcomes: list[Outcome]) -> list[object]:
    names, _, proved, deviations, others, seconds = zip(*outcomes, strict=True)
    largest = f"{max(deviations):.1%} ({names[np.argmax(deviations)]})"
    return [method, f"{sum(proved)} of {len(proved)}", largest, f"{max(others):.1%}", round(max(seconds))]


def main() -> None:
    paths = sorted((shared_folder() / "cases" / "ordinary").glob("*.onnx"))
    outcomes = list(two_at_a_time(run, [p for p in paths if p.stem in sys.argv[1:] or not sys.argv[1:]]))
    methods = sorted({outcome.method for outcome in outcomes}, reverse=True)
    print(NOTE)
    print_table(
        ["twin", "proved", "largest deviation", "on long runs", "most seconds"],
        (row(method, [one for one in outcomes if one.method == method]) for method in methods),
    )
    met = sum(one.proved and max(one.deviation, one.on_long_runs) <= TARGET for one in outcomes)
    print(f"{met} of {len(outcomes)} are proved and within {TARGET:.0%} by both figures.\n")


if __name__ == "__main__":
    main()
