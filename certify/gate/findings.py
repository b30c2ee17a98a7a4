"""Hold what was found against each requirement."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

import numpy as np

from ...models.graph import Model
from ..results import CrossCheck, ModelResult
from .figures import at_least, at_most, box_text, percent, range_text, rate_text
from .results import CertificateFile, Finding, FindingId, Status
from .settings import Settings

if TYPE_CHECKING:
    from ..accuracy import Accuracy
    from ..nmpc_design import Design
    from ..reachability.results import Reachability

_SAMPLE_TIME_TOLERANCE = 0.02


def _status(passed: bool) -> Status:
    return "passed" if passed else "failed"


def stability(result: ModelResult, settings: Settings) -> Finding:
    wanted = "A proof of δISS" + ("" if settings.require == "proved" else ", or a statistical bound")
    if result.statistics is not None and result.verdict == "statistical":
        found = result.statistics
        evidence = (
            f"No proof and no counterexample; {found.samples:,} samples "
            f"at ε = {found.epsilon:g}, β = {found.beta:g}"
        )
    else:
        evidence = {
            "proved": f"The checker accepted a certificate ({result.method})",
            "refuted": f"The checker accepted a counterexample ({result.method})",
            "unknown": "No proof, no counterexample and no statistical bound",
        }[result.verdict]
    passed = result.passes(settings.require)
    margin = 1 - result.constants.rate if passed and result.constants else None
    return Finding("stability", _status(passed), wanted, evidence, margin)


def limits(result: ModelResult, settings: Settings) -> list[Finding]:
    """λ and γ against their limits. Constants count only if their verdict is good enough."""
    constants = result.constants
    found = []
    rows: list[tuple[FindingId, str, float | None, float | None]] = [
        ("max-lambda", "λ", settings.max_lambda, constants and constants.rate),
        ("max-gain", "γ", settings.max_gain, constants and constants.gain),
    ]
    for name, symbol, limit, value in rows:
        if limit is None:
            continue
        wanted = f"{symbol} ≤ {limit:.12g}"
        if value is None:
            found.append(
                Finding(name, "failed", wanted, f"The verdict is {result.verdict}, so there is no {symbol}")
            )
            continue
        evidence = (
            f"{symbol} = {rate_text(value) if name == 'max-lambda' else at_most(value)} ({result.verdict})"
        )
        if name == "max-lambda" and (result.lambda_lower or 0) > limit:
            evidence += f"; no λ below {rate_text(result.lambda_lower or 0, at_least)} can hold"
        counts = result.passes(settings.require)
        if not counts:
            evidence += ", but a proof is required"
        margin = limit - value if counts else None
        found.append(Finding(name, _status(counts and value <= limit), wanted, evidence, margin))
    return found


def accuracy(measured: Accuracy, model: Model, settings: Settings) -> list[Finding]:
    found = [_fit(measured, settings)] if measured.outputs else []
    outside = [signal for signal in measured.inputs if signal.inside < 100]
    evidence = f"{percent(measured.inside)} of {measured.samples:,} samples are inside" + "".join(
        f"; {signal.name} runs from {signal.low:.6g} to {signal.high:.6g}" for signal in outside
    )
    inside = ("of the data lie in the certified range", "The data lie in the certified range")
    found.append(_share("data-inside", inside, evidence, measured.inside, settings.min_inside, bool(outside)))
    evidence = "; ".join(
        f"{signal.name} spans {percent(signal.coverage)} of its range and visits {percent(signal.visited)}"
        for signal in measured.inputs
    )
    least = min(signal.coverage for signal in measured.inputs)
    covered = ("of the certified range is spanned by the data", "The data cover the certified range")
    found.append(_share("data-coverage", covered, evidence, least, settings.min_coverage, False))
    own, theirs = model.info.sample_time, measured.sample_time
    if own and theirs and abs(theirs / own - 1) > _SAMPLE_TIME_TOLERANCE:
        evidence = f"The data's sample time is {theirs:.6g}, but the model's is {own:.6g}"
        found.append(Finding("sample-time", "warning", "The data have the model's sample time", evidence))
    return found


def _share(
    name: FindingId,
    wording: tuple[str, str],
    evidence: str,
    value: float,
    least: float | None,
    doubtful: bool,
) -> Finding:
    if least is None:
        return Finding(name, "warning" if doubtful else "reported", wording[1], evidence)
    return Finding(
        name, _status(value >= least), f"At least {least:g}% {wording[0]}", evidence, value - least
    )


def _fit(measured: Accuracy, settings: Settings) -> Finding:
    parts = []
    for output in measured.outputs:
        if output.rmse is None:
            parts.append(f"{output.name}: the prediction overflows")
        else:
            fit = "no FIT, as it is constant" if output.fit is None else f"FIT {percent(output.fit)}"
            parts.append(f"{output.name}: {fit}, RMSE {output.rmse:.4g}")
    evidence = f"{'; '.join(parts)} (free run, after {measured.washout} samples)"
    fits = np.array([-inf if output.fit is None else output.fit for output in measured.outputs])
    if settings.min_fit is None:
        # Below zero, the mean of the data predicts better than the model.
        return Finding(
            "fit", "reported" if fits.min() > 0 else "warning", "The model predicts the data", evidence
        )
    least = np.atleast_1d(settings.min_fit)
    margin = float((fits - least).min())
    wanted = f"FIT ≥ {', '.join(f'{value:g}%' for value in least)}"
    return Finding("fit", _status(margin >= 0), wanted, evidence, margin if margin > -inf else None)


def safe_outputs(reach: Reachability) -> Finding:
    require, safe = reach.require, reach.safe_outputs
    assert safe is not None
    wanted = f"Outputs within {range_text(safe)}" + (", by proof" if require == "proved" else "")
    box = reach.guaranteed if reach.safety == "proved" or require == "proved" else reach.attained
    if (run := reach.violation) is not None:
        box = reach.attained
        name = reach.model.output_names[run.output]
        evidence = f"Unsafe: an input in the range drives {name} to {run.value:.6g} at step {run.step:,}"
    elif reach.safety == "proved":
        evidence = f"Safe by proof: the outputs never leave {box_text(box)}"
    elif reach.safety == "statistical":
        level = f"Safe at ε = {reach.epsilon:g}, β = {reach.beta:g}" if reach.passed else "Not proved"
        evidence = (
            f"{level}: {reach.samples:,} random runs and the optimised ones stay in "
            f"{box_text(reach.attained)}, but the guaranteed bound is {box_text(reach.guaranteed)}"
        )
    else:
        evidence = "Undecided: the simulations overflow"
    with np.errstate(invalid="ignore"):
        margin = float(np.fmin.reduce([*(box.low - safe.low), *(safe.high - box.high)]))
    return Finding(
        "safe-outputs",
        _status(reach.passed),
        wanted,
        evidence,
        margin if np.isfinite(margin) else None,
    )


def nmpc_design(design: Design) -> Finding:
    wanted = "A nominally stable NMPC" + ("" if design.m is None else f" with M = {design.m:,}")
    if design.basis is None:
        return Finding(
            "nmpc-design", "failed", wanted, f"The verdict is {design.result.verdict}, so no M is known"
        )
    if [one.name for one in design.broken] == ["horizon"] and design.m_min is not None:
        evidence = f"M = {design.m:,} is too short"
    elif design.broken:
        evidence = f"This does not hold: {'; '.join(one.statement for one in design.broken)}"
    else:
        evidence = f"Every inequality holds with the {design.basis} constants"
        evidence += "" if design.passed else ", but a proof is required"
    if design.m_min is None:
        return Finding("nmpc-design", "failed", wanted, f"{evidence}. No M is enough with these weights")
    evidence += f". The least M is {design.m_min:,}"
    if design.m_published is not None:
        evidence += f"; the published bound asks for {design.m_published:,}"
    return Finding("nmpc-design", _status(design.passed), wanted, evidence, (design.m or 0) - design.m_min)


def cross_check(second: CrossCheck) -> Finding:
    answer = "feasible" if second.feasible else "not feasible"
    evidence = f"{second.solver} finds the small-gain inequality {answer} at λ = {rate_text(second.rate)}"
    if not second.agrees:
        evidence += ", unlike the gradient search. The verdict rests on the checker alone"
    return Finding(
        "cross-check", "reported" if second.agrees else "warning", "A second solver agrees", evidence
    )


def certificate(file: CertificateFile) -> Finding:
    sentences = [f"{file.path} was stale: {file.stale}"] if file.stale else []
    if file.action == "verified":
        sentences.append(f"Verified {file.path}")
    elif file.action == "written":
        sentences.append("Wrote a new one" if file.stale else f"Wrote {file.path}")
    else:
        sentences.append("It was left in place" if file.stale else f"Nothing new to store in {file.path}")
    if file.set_aside is not None:
        sentences.append(f"The old one is kept as {file.set_aside}")
    status = "warning" if file.stale else "reported"
    return Finding("certificate", status, "The stored evidence is current", ". ".join(sentences))
