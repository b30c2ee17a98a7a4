"""What the benchmarks share: timing, the reference cases and Markdown tables."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    megabytes: float
    exit_code: int


def shared_folder() -> Path:
    """The reference cases and third-party files. A benchmark that needs them stops quietly without them."""
    if not (folder := os.environ.get("RNNCERT_SHARED")):
        print("Skipped: RNNCERT_SHARED is not set.")
        raise SystemExit(0)
    return Path(folder)


def median_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The median wall time after one call that warms the caches."""
    work()
    return statistics.median(seconds_of(work) for _ in range(repeats))


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_command(*arguments: object, environment: dict[str, str] | None = None) -> Run:
    """Run `rnncert` as a process of its own, and measure its wall time and peak memory."""
    command = [str(Path(sys.executable).with_name("rnncert")), *map(str, arguments)]
    # A child's peak memory starts at its parent's, so a small process in between does the measuring.
    report = subprocess.check_output(
        [sys.executable, __file__, *command], env=os.environ | (environment or {})
    )
    return Run(*json.loads(report))


def _measured(command: Sequence[str]) -> Run:
    start = time.perf_counter()
    exit_code = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
    return Run(time.perf_counter() - start, getrusage(RUSAGE_CHILDREN).ru_maxrss / 1024, exit_code)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they arrive."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
    print()


if __name__ == "__main__":
    print(json.dumps(_measured(sys.argv[1:])))
