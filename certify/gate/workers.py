"""Run the jobs of a check here, in other processes, or on a Dask cluster."""

from __future__ import annotations

import signal
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import contextmanager, nullcontext
from functools import partial

from ...models.errors import InputError
from ...models.progress import Progress
from .examination import examine, unchecked
from .plan import Job
from .results import ModelCheck

CONNECT_SECONDS = 10
MANY = 24
"""From this many models, even stored certificates repay the start of other processes."""


def run_jobs(
    work: Iterable[Job],
    count: int,
    *,
    jobs: int,
    scheduler: str | None,
    executor: Executor | None,
    progress: Progress,
) -> dict[Job, ModelCheck]:
    """Check each of at most `count` jobs. Workers start while the caller still reads the later ones."""
    kept: list[Job] = []
    if executor is not None:
        opened = nullcontext(executor)
    elif scheduler is not None:
        opened = _dask_executor(scheduler)
    elif jobs > 1 and count >= MANY:
        opened = _process_pool(jobs)
    else:
        kept = list(work)
        work = [job for job in kept if not job.light]
        if min(jobs, len(work)) > 1:
            kept, opened = [job for job in kept if job.light], _process_pool(min(jobs, len(work)))
        else:
            work, opened = [], nullcontext(Executor())

    done: dict[Job, ModelCheck] = {}
    futures: dict[Future[ModelCheck], Job] = {}

    def step(job: Job, task: str, share: float) -> None:
        progress(
            f"{job.name}: {task}" if count > 1 else task, (len(done) + share) / (len(kept) + len(futures))
        )

    with opened as pool:
        try:
            for job in work:
                futures[_submit(pool, job)] = job
            for job in kept:
                done[job] = examine(job, partial(step, job))
            if futures:
                progress("Checking the models", len(done) / count)
            for future in as_completed(futures):
                done[futures[future]] = _outcome(future, futures[future])
                progress(f"Checked {len(done)} of {count} models", len(done) / count)
        finally:
            for future in futures:
                future.cancel()
    return done


def _submit(pool: Executor, job: Job) -> Future[ModelCheck]:
    try:
        return pool.submit(examine, job)
    except BrokenExecutor as error:
        refused: Future[ModelCheck] = Future()
        refused.set_exception(error)
        return refused


def _outcome(future: Future[ModelCheck], job: Job) -> ModelCheck:
    try:
        return future.result()
    except Exception as error:
        # `examine` reports its own failures, so this is the worker: killed for its memory, or lost.
        cause = f"{job.name}: Its worker stopped ({type(error).__name__}: {error})."
        return unchecked(job.name, job.settings, InputError(f"{cause} Run it again with --jobs 1."))


def _process_pool(processes: int) -> Executor:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork would copy the locks of BLAS and torch threads.
    return ProcessPoolExecutor(processes, get_context("spawn"), _end_quietly_on_interrupt)


def _end_quietly_on_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, TimeoutError
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install rnncert with its `dask` extra.") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, TimeoutError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}. "
            "Check the address, or leave --scheduler out."
        ) from error
    with client:
        yield client.get_executor(pure=False)
