"""`repair` on the ordinarily trained reference models. Name models on the command line to run only those.

Beside repair's own figure stands one on inputs that it never draws: 2,000 samples of steps held 5 to 40.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
from timing import print_table, shared_folder

from rnncert.certify import Steps
from rnncert.models.simulation import respond
from rnncert.training import repair

TARGET = 0.03


def rows(wanted: list[str], met: list[bool]) -> Iterator[list[object]]:
    for path in sorted((shared_folder() / "cases" / "ordinary").glob("*.onnx")):
        if wanted and path.stem not in wanted:
            continue
        start = time.process_time()
        done = repair(path, "-1:1")
        seconds = time.process_time() - start
        inputs = Steps((5, 40)).draw(np.random.default_rng(7), 32, 2000, done.result.input_range)
        original, twin = (respond(model, inputs)[1] for model in (done.original.model, done.model))
        other = np.max(np.sqrt(np.mean((twin - original) ** 2, axis=(0, 1))) / original.std(axis=(0, 1)))
        met.append(done.passed and max(done.deviation.relative, other) <= TARGET)
        yield [
            path.stem,
            done.method,
            done.result.verdict,
            f"{done.deviation.relative:.2%}",
            f"{other:.2%}",
            round(seconds),
        ]


def main() -> None:
    met: list[bool] = []
    print_table(["model", "twin", "verdict", "deviation", "on long runs", "CPU s"], rows(sys.argv[1:], met))
    print(f"{sum(met)} of {len(met)} are proved and within {TARGET:.0%} by both figures.")


if __name__ == "__main__":
    main()
