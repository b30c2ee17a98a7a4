"""Run the jobs of a check here, in other processes, or on a Dask cluster."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import contextmanager, nullcontext

from ...models.errors import InputError
from ...models.progress import Progress
from .examination import examine, unchecked
from .plan import Job
from .results import ModelCheck

CONNECT_SECONDS = 10


def run_jobs(
    work: Sequence[Job], *, jobs: int, scheduler: str | None, executor: Executor | None, progress: Progress
) -> list[ModelCheck]:
    """One check for each job, in order. A job that fails leaves the others alone."""
    sent = list(work)
    if executor is not None:
        opened = nullcontext(executor)
    elif scheduler is not None:
        opened = _dask_executor(scheduler)
    else:
        sent = [job for job in work if not job.light]
        processes = min(jobs, len(sent))
        sent, opened = (sent, _process_pool(processes)) if processes > 1 else ([], nullcontext(Executor()))

    done: dict[Job, ModelCheck] = {}

    def step(job: Job, task: str, share: float) -> None:
        overall = (len(done) + share) / len(work)
        progress(f"{job.name}: {task}" if len(work) > 1 else task, overall)

    with opened as pool:
        futures = {pool.submit(examine, job): job for job in sent}
        try:
            for job in (job for job in work if job not in sent):
                done[job] = examine(job, lambda task, share, job=job: step(job, task, share))
            if futures:
                progress(f"Checking {len(work)} models", len(done) / len(work))
            for future in as_completed(futures):
                done[futures[future]] = _outcome(future, futures[future])
                progress(f"Checked {len(done)} of {len(work)} models", len(done) / len(work))
        finally:
            for future in futures:
                future.cancel()
    return [done[job] for job in work]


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
