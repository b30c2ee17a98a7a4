"""What the training benchmarks share: independent runs, two at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

NOTE = "Runs go two at a time, each in a process with one thread. Seconds are wall time for one run.\n"


def two_at_a_time(work: Callable, jobs: Iterable) -> Iterator:
    """The results of `work` for each job, in order."""
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield from pool.map(work, jobs)
