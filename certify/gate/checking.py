"""`check`: one or many models against their requirements."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...models.box import RangeLike
from ...models.errors import InputError
from ...models.loading import ModelSource
from ...models.options import ReadOptions
from ...models.progress import Progress, silent
from ..results import Effort, Requirement
from . import findings
from .examination import unchecked
from .jobs import Job, JobReader
from .policy import Policy, find_policy, read_policy
from .results import CheckResult, Finding, ModelCheck
from .settings import Settings, parse_settings
from .store import store
from .targets import Target, list_targets
from .workers import run_jobs

if TYPE_CHECKING:
    from ...models.data import DataSource


def check(
    models: ModelSource | Iterable[ModelSource] | None = None,
    input_range: RangeLike | None = None,
    *,
    require: Requirement | None = None,
    effort: Effort | None = None,
    data: DataSource | None = None,
    certificate: str | os.PathLike[str] | None = None,
    options: ReadOptions | None = None,
    policy: str | os.PathLike[str] | bool = True,
    jobs: int = 1,
    scheduler: str | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> CheckResult:
    """Prove or refute that models are δISS, and hold them to their other requirements.

    Parameters
    ----------
    models
        A path, glob, torch module, state dict or `Model`, or a list of them. Without any, the policy's.
        In a list, a model that cannot be checked is one entry of the result; alone, it raises `InputError`.
    input_range, require, effort, data, certificate, options, **settings
        The flags of `rnncert check` with underscores, such as `max_lambda=0.99`, `min_fit=80` or
        `layer="gru"`. They override the policy.
    policy
        A policy file, True for the nearest one if there is one, or False for none.
    jobs, scheduler, executor
        Where several models are checked: in this many processes, on the Dask scheduler at this address, or
        on any `concurrent.futures.Executor`. The results are the same.
    """
    if jobs < 1:
        raise InputError(f"`jobs` cannot be {jobs}. Give a number of processes from 1.")
    several = isinstance(models, list | tuple | Iterator)
    sources: list[Any] = list(models) if several else [] if models is None else [models]
    if several and not sources:
        raise InputError("The list of models is empty. Name a model, or pass none to run the policy.")
    named = {"input_range": input_range, "require": require, "effort": effort, "data": data}
    stated = parse_settings(named | {"certificate": certificate, "options": options} | settings)
    rules = _policy(policy, sources)
    targets = list_targets(sources, stated, rules, policy_must_cover=policy is not True)

    reader = JobReader(stated)
    prepared: list[Job | ModelCheck] = []

    def ready() -> Iterator[Job]:
        for target in targets:
            progress(f"Reading {target.name}", len(prepared) / len(targets))
            prepared.append(job := _read(reader, target))
            if isinstance(job, Job):
                yield job

    done = run_jobs(
        ready(),
        len(targets),
        _with_certificate,
        jobs=jobs,
        scheduler=scheduler,
        executor=executor,
        progress=progress,
    )
    checks = tuple(done[job] if isinstance(job, Job) else job for job in prepared)
    if models is not None and not several and len(checks) == 1 and checks[0].result is None:
        raise InputError(checks[0].error)
    applied = rules if any(target.from_policy for target in targets) else None
    return CheckResult(checks, applied, _command(sources, stated, policy))


def _policy(policy: str | os.PathLike[str] | bool, sources: Sequence[object]) -> Policy | None:
    if not isinstance(policy, bool):
        return read_policy(policy)
    could_apply = not sources or any(isinstance(source, str | os.PathLike) for source in sources)
    return find_policy() if policy and could_apply else None


def _read(reader: JobReader, target: Target) -> Job | ModelCheck:
    try:
        return reader.read(target)
    except Exception as error:
        return unchecked(target.name, target.settings, error)


def _with_certificate(job: Job, checked: ModelCheck) -> ModelCheck:
    """Store new evidence at once, for an interrupted run to keep. Only the calling process writes files."""
    if job.stored is None or checked.result is None or (file := checked.certificate_file) is None:
        return checked
    evidence = checked.result.certificate
    try:
        if evidence is not None and evidence != job.stored.certificate:
            file = store(file, evidence)
        finding = findings.certificate(file)
    except InputError as error:
        finding = Finding("certificate", "error", "The evidence is stored", str(error))
    return replace(checked, certificate_file=file, findings=(*checked.findings, finding))


def _command(
    sources: Sequence[Any], stated: Settings, policy: str | os.PathLike[str] | bool
) -> tuple[str, ...] | None:
    if (flags := stated.flags()) is None or not all(isinstance(one, str | os.PathLike) for one in sources):
        return None
    if policy is not True:
        flags.append("--no-policy" if policy is False else f"--policy={os.fspath(policy)}")
    names = [os.fspath(source) for source in sources]
    return ("rnncert", "check", *(f"./{name}" if name.startswith("-") else name for name in names), *flags)
