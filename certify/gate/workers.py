"""Run the jobs of a check here, in other processes, or on a Dask cluster."""

from __future__ import annotations

import atexit
import gc
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from ...models.errors import InputError
from ...models.progress import Progress
from .examination import examine, unchecked
from .jobs import Job
from .results import ModelCheck

CONNECT_SECONDS = 10
MANY = 24
"""From this many models, even stored certificates repay the start of other processes."""


def run_jobs(
    work: Iterable[Job],
    count: int,
    finish: Callable[[Job, ModelCheck], ModelCheck],
    *,
    jobs: int,
    scheduler: str | None,
    executor: Executor | None,
    progress: Progress,
) -> dict[Job, ModelCheck]:
    """Check each of at most `count` jobs, and pass each answer through `finish` here as it arrives."""
    if executor is not None or scheduler is not None or (jobs > 1 and count >= MANY):
        # Workers start while the later jobs are still being read.
        kept, sent = [], work
    else:
        kept = list(work)
        heavy = [job for job in kept if not job.light]
        sent = heavy if jobs > 1 and len(heavy) > 1 else []
        kept = [job for job in kept if job not in sent]

    done: dict[Job, ModelCheck] = {}
    futures: dict[Future[ModelCheck], Job] = {}

    def step(job: Job, task: str, share: float) -> None:
        total = len(kept) + len(futures)
        progress(f"{job.name}: {task}" if count > 1 else task, (len(done) + share) / total)

    with _pool(min(jobs, count), scheduler, executor) if sent else nullcontext(Executor()) as pool:
        try:
            for job in sent:
                futures[_submit(pool, job)] = job
            for job in kept:
                done[job] = finish(job, examine(job, partial(step, job)))
            if futures:
                progress("Checking the models", len(done) / count)
            for future in as_completed(futures):
                job = futures[future]
                done[job] = finish(job, _outcome(future, job))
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


def _pool(
    processes: int, scheduler: str | None, executor: Executor | None
) -> AbstractContextManager[Executor]:
    if executor is not None:
        return nullcontext(executor)
    if scheduler is not None:
        return _dask_executor(scheduler)
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork would copy the locks of BLAS and torch threads. Processes start only as jobs need them.
    return ProcessPoolExecutor(processes, get_context("spawn"), _start_worker)


def _start_worker() -> None:
    # Ctrl-C is the caller's to report.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # As in the command line: the collector need not walk what the imports made.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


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
