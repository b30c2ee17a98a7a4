"""The computation for one model. It reads and writes no file, so it can run on any worker."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ...models.errors import InputError
from ...models.progress import Progress, silent
from ..advice import advise
from ..results import ModelResult
from ..reuse import confirm
from ..saturation import saturation_notes
from . import findings
from .failures import explain
from .jobs import Job
from .results import CertificateFile, Finding, ModelCheck
from .settings import REACH_SETTINGS, Settings

if TYPE_CHECKING:
    from ..reachability.results import Reachability


def examine(job: Job, progress: Progress = silent) -> ModelCheck:
    try:
        return _examine(job, progress)
    except Exception as error:
        return unchecked(job.name, job.settings, error)


def unchecked(name: str, settings: Settings, error: Exception) -> ModelCheck:
    """The entry of a model that could not be checked."""
    message = explain(error)
    if not message.startswith(f"{name}: "):
        message = f"{name}: {message}"
    return ModelCheck(name, settings, (Finding("read", "error", "The model can be checked", message),))


def _examine(job: Job, progress: Progress) -> ModelCheck:
    settings = job.settings
    result, file = _verdict(job, progress)
    found = [findings.stability(result, settings), *findings.limits(result, settings)]
    for note in saturation_notes(job.model, job.input_range):
        found.append(Finding("saturation", "warning", "The input range suits the model", note))
    accuracy = reach = design = None
    if job.data is not None:
        from ..accuracy import measure_accuracy

        accuracy = measure_accuracy(job.model, job.data, job.input_range, settings.washout)
        # A long prediction for each of many models would fill the memory. The report needs only the excerpt.
        accuracy = replace(accuracy, predictions=())
        found += findings.accuracy(accuracy, job.model, settings)
    if settings.safe_outputs is not None:
        try:
            reach = _reach(result, settings, progress)
            found.append(findings.safe_outputs(reach))
        except InputError as error:
            found.append(Finding("safe-outputs", "error", "Outputs stay safe", f"{job.name}: {error}"))
    if job.weights is not None:
        from ..nmpc_design import check_design

        design = check_design(result, *job.weights, settings.nmpc_m, require=settings.require)
        found.append(findings.nmpc_design(design))
    if result.cross_check is not None:
        found.append(findings.cross_check(result.cross_check))
    return ModelCheck(
        job.name,
        settings,
        tuple(found),
        result,
        job.range_source,
        accuracy,
        job.data_files,
        reach,
        design,
        file,
    )


def _verdict(job: Job, progress: Progress) -> tuple[ModelResult, CertificateFile | None]:
    """Verify the stored certificate, and search only for what it leaves open."""
    stored, settings = job.stored, job.settings
    if stored is None:
        return _search(job, progress), None
    held, stale = None, stored.fault
    if stored.certificate is not None:
        held, stale = confirm(stored.certificate, job.model, job.input_range, progress)
    if held is None:
        return _search(job, progress), CertificateFile(stored.path, "none", stale)

    proved = held.verdict == "proved"
    too_loose = proved and not _within_limits(held, settings)
    if too_loose or (settings.around is not None and not proved) or settings.second_solver is not None:
        searched = _search(job, progress)
        if too_loose and searched.verdict == "proved" and _within_limits(searched, settings):
            return searched, CertificateFile(stored.path, "none", "its constants are above the limits")
        held = replace(held, around=searched.around, cross_check=searched.cross_check)
    return replace(held, advice=advise(held, settings.effort)), CertificateFile(stored.path, "verified")


def _within_limits(result: ModelResult, settings: Settings) -> bool:
    return all(finding.status == "passed" for finding in findings.limits(result, settings))


def _search(job: Job, progress: Progress) -> ModelResult:
    from ..verdict import check_model

    settings = job.settings
    return check_model(
        job.model,
        job.input_range,
        effort=settings.effort,
        options=settings.options,
        around=[settings.around] if isinstance(settings.around, int | float) else settings.around,
        cross_check=settings.second_solver,
        max_rate=settings.max_lambda,
        max_gain=settings.max_gain,
        seed=settings.seed,
        progress=progress,
    )


def _reach(result: ModelResult, settings: Settings, progress: Progress) -> Reachability:
    from ..reachability.boxes import reach

    stated = settings.model_dump(include=REACH_SETTINGS, exclude_none=True)
    require = settings.require_safety or settings.require
    return reach(result, require=require, progress=progress, **stated)
