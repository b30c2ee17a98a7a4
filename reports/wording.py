"""What a result means, in sentences that every view shares."""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import asdict

import numpy as np

from ..certify.gate.figures import at_least, at_most, box_text, percent, range_text, rate_text
from ..certify.gate.results import CheckResult, Finding, ModelCheck
from ..certify.results import ModelResult, NarrowClaim
from ..models.box import Box
from ..verification.constants import Constants

ACCURACY_NOT_CHECKED = "Accuracy was not checked: a model can be stable and still predict nothing."
RANGE_SOURCES = {
    "argument": "as given",
    "policy": "from the policy",
    "metadata": "from the model's metadata",
    "data": "from the data",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def outcome(result: CheckResult) -> str:
    """The gate's answer in a line."""
    counts = Counter(model.status for model in result.models)
    total = len(result.models)
    if total == 1:
        line = _outcome_of(result.models[0])
    elif result.passed:
        line = f"PASSED: all {total} models meet every requirement."
    else:
        labels = {"passed": "passed", "failed": "did not pass", "error": "could not be checked"}
        parts = [f"{counts[status]} {label}" for status, label in labels.items() if counts[status]]
        line = f"{'ERROR' if counts['error'] else 'FAILED'}: of {total} models, {', '.join(parts)}."
    if partial := sum(bool(model.result and model.result.model.info.part) for model in result.models):
        line += f" Only a part was checked of {counted(partial, 'file')}."
    return line


def _outcome_of(model: ModelCheck) -> str:
    if model.result is None:
        return "ERROR: the model could not be checked."
    if model.passed:
        return "PASSED: the model meets every requirement."
    names = [finding.id for finding in model.findings if finding.status == model.status]
    listed = f"{counted(len(names), 'requirement')} ({', '.join(names)})"
    return f"ERROR: {listed} could not be checked." if model.error else f"FAILED: the model misses {listed}."


def subject(name: str, result: ModelResult | None) -> str:
    """The model's name, which has to say so if only a part of the file was checked."""
    part = result and result.model.info.part
    return f"{name} (only the part {part})" if part else name


def claim(name: str, result: ModelResult) -> str:
    """The verdict as a sentence."""
    predicate = {
        "proved": "is δISS",
        "refuted": "is not δISS",
        "statistical": "looks δISS in random tests, without a proof,",
        "unknown": "is neither proved nor refuted to be δISS",
    }[result.verdict]
    inputs = text if len(text := range_text(result.input_range)) < 80 else "the stated range"
    return f"{subject(name, result)} {predicate} for inputs in {inputs}."


def meaning(result: ModelResult) -> str:
    """What the verdict means for someone who runs the model."""
    if result.witness is not None:
        reached = {
            True: " It can get there from its own initial state.",
            False: " No tested input took it there from its own initial state, but a disturbance may.",
            None: "",
        }[result.witness.reachable]
        return result.witness.description + reached
    if result.constants is None:
        return "It may be stable or not. Do not rely on it to forget its initial state."
    forgets = _forgetting(result.constants, result.model.info.sample_time)
    if result.verdict == "proved":
        return f"Whatever the inputs do in that range, it {forgets}."
    return f"In the sampled runs it {forgets}. A rare input may behave otherwise."


def _forgetting(constants: Constants, sample_time: float | None) -> str:
    steps = max(constants.settling_steps, 1)
    duration = f" ({at_most(steps * sample_time)} time units)" if sample_time else ""
    return f"forgets 99% of an initial error within {counted(steps, 'step')}{duration}"


def constants_text(constants: Constants) -> str:
    return f"μ = {at_most(constants.mu)}, λ = {rate_text(constants.rate)}, γ = {at_most(constants.gain)}"


def narrow_claim(narrow: NarrowClaim) -> str:
    ends = " × ".join(f"[{at_most(low, 6)}, {at_least(high, 6)}]" for low, high in narrow.input_range.pairs())
    share = "" if narrow.share is None else f" ({percent(100 * narrow.share)} of the range)"
    return (
        f"Proved only for inputs in {ends}{share} and states near their "
        f"equilibrium, with {constants_text(narrow.constants)}. This narrower claim passes no gate."
    )


def evidence(result: ModelResult) -> list[tuple[str, str]]:
    """The figures behind the verdict, each under a label."""
    rows = []
    if result.constants is not None:
        bound = "‖Δx_k‖ ≤ μ λ^k ‖Δx_0‖ + γ max‖Δu‖"
        rows.append(("Bound", f"{constants_text(result.constants)} in {bound}"))
    rates = []
    if result.lambda_min is not None and result.verdict == "proved":
        rates.append(f"the smallest proved λ, with any μ, is {rate_text(result.lambda_min)}")
    if result.lambda_lower is not None and result.lambda_lower > 0:
        rates.append(f"no λ below {rate_text(result.lambda_lower, at_least)} can hold")
    if rates:
        rows.append(("Rate", "; ".join(rates)))
    if result.accepted is not None:
        rows.append(("Method", f"{result.method}, accepted by the checker with rounding accounted for"))
    elif (sample := result.statistics) is not None:
        level = f"with confidence 1 − {sample.beta:g}, "
        level += f"at most {100 * sample.epsilon:g}% of samples break the bound"
        drawn = f"{sample.samples:,} samples of {sample.horizon:,} steps (seed {sample.seed})"
        rows += [("Method", f"{drawn}; {level}"), ("Samples", sample.distribution)]
    if result.accepted is None:
        rows += [("Tried", attempt) for attempt in result.attempts]
    if result.around is not None:
        rows.append(("Around", narrow_claim(result.around)))
    return rows + [("Published ν", line) for line in residuals(result)]


def residuals(result: ModelResult) -> list[str]:
    lines = []
    for layer in result.layers:
        if layer.nu is None:
            lines.append(f"{layer.layer}: does not apply, as {layer.reason}")
        elif layer.mu is not None and layer.rate is not None:
            published = f"μ = {at_most(layer.mu)}, λ = {rate_text(layer.rate)}"
            lines.append(f"{layer.layer}: ν = {layer.nu:.4g}, which passes with {published}")
        else:
            term = layer.largest_term
            largest = f"; its largest term is {term.value:.4g} ({term.name})" if term else ""
            lines.append(f"{layer.layer}: ν = {layer.nu:.4g}, not below 0, so it decides nothing{largest}")
    return lines


def scope(result: ModelResult, range_source: str | None = None) -> list[tuple[str, str]]:
    """What the verdict covers."""
    model, info = result.model, result.model.info
    source = f" ({RANGE_SOURCES[range_source]})" if range_source else ""
    names = ", ".join(model.input_names[:8]) + ", …" * (model.input_size > 8)
    whole = f"only the part {info.part} of the file" if info.part else "the whole model"
    rows = [
        ("Inputs", f"{names} in {range_text(result.input_range)}{source}"),
        ("States", _state_set(result)),
        ("Layers", f"{', '.join(model.layers)} ({whole})"),
        ("File", f"SHA-256 {info.file_sha256}")
        if info.file_sha256
        else ("Weights", f"SHA-256 {model.digest}"),
    ]
    if info.replay:
        rows.append(("Replay", info.replay))
    return rows + [("Assumed", assumption) for assumption in info.assumptions]


def _state_set(result: ModelResult) -> str:
    box, count = result.state_box, counted(result.model.state_size, "state")
    hull = Box(box.low.min(keepdims=True), box.high.max(keepdims=True))
    if not box.bounded:
        return f"{count}, in an unbounded invariant set within {box_text(hull)}"
    return f"{count}, in an invariant box within {box_text(hull)} that holds the initial state"


def accuracy_checked(model: ModelCheck) -> bool:
    return model.accuracy is not None and bool(model.accuracy.outputs)


def not_covered(model: ModelCheck) -> list[str]:
    """What a reader might take as checked, and was not."""
    if (result := model.result) is None:
        return []
    gaps = [] if accuracy_checked(model) else [ACCURACY_NOT_CHECKED]
    if result.model.info.part:
        gaps.append("The rest of the file, outside the named part.")
    if model.accuracy is not None and model.accuracy.inside < 100:
        gaps.append("Some measured inputs: they lie outside the certified range.")
    if result.verdict == "statistical":
        gaps.append("Inputs unlike the random ones: a statistical verdict is not a proof.")
    if model.reach is None:
        gaps.append("Limits on the outputs.")
    elif model.reach.safety == "statistical":
        gaps.append("A proof that the outputs stay safe: they were only sampled and optimised.")
    if model.design is None:
        gaps.append("Stability of a control loop around the model.")
    if result.model.info.assumptions:
        gaps.append("Whether the assumptions listed below are true.")
    return [*gaps, "Inputs outside the stated range.", "The real plant, and rounding in the deployed code."]


def next_steps(model: ModelCheck) -> list[str]:
    if (result := model.result) is None:
        return []
    settings, steps = model.settings, list(result.advice)
    if result.passes(settings.require):
        steps = [step for step in steps if "--require statistical" not in step]
    failed = {finding.id for finding in model.findings if finding.status == "failed"}
    if failed & {"max-lambda", "max-gain"} and result.verdict == "proved":
        steps.append("For smaller constants, try --effort thorough, or train the model under these limits.")
    if model.reach is not None and model.reach.violation is not None:
        steps.append(f"To save the unsafe run for replay: {_reach_command(model)}")
    elif model.reach is not None and "safe-outputs" in failed and model.reach.safety == "statistical":
        steps.append("To accept safe outputs without a proof, pass --require-safety statistical.")
    if not accuracy_checked(model):
        steps.append("To check accuracy, add --data FILE --inputs COLS --outputs COLS.")
    if result.accepted is not None and model.certificate_file is None:
        steps.append("To keep the evidence for `rnncert verify`, add --certificate FILE.")
    return steps


def _reach_command(model: ModelCheck) -> str:
    assert model.result is not None
    flags = {"input_range": model.result.input_range} | asdict(model.settings.options)
    flags |= model.settings.model_dump(include={"safe_outputs", "epsilon", "beta", "horizon", "seed"})
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value is not None]
    return shlex.join(["rnncert", "reach", model.result.path or "MODEL", *words])


def accuracy_text(model: ModelCheck) -> str:
    """The worst output's FIT, in a few words."""
    if model.accuracy is None or not model.accuracy.outputs:
        return "not checked"
    fits = [output.fit for output in model.accuracy.outputs if output.fit is not None]
    return f"FIT {percent(min(fits))}" if len(fits) == len(model.accuracy.outputs) else "no FIT"


def margin_text(finding: Finding) -> str:
    if finding.margin is None:
        return ""
    unit = " points" if finding.id in ("fit", "data-inside", "data-coverage") else ""
    return f"{'+' if finding.margin > 0 else ''}{at_least(finding.margin, 3)}{unit}"


def plain_iss(result: ModelResult) -> list[tuple[str, str]]:
    """The published condition for the weaker property that states stay bounded."""
    return [
        ("Plain ISS", f"{layer.layer}: the published residual is {layer.iss:.4g}, {_passing(layer.iss)}")
        for layer in result.layers
        if layer.iss is not None
    ]


def _passing(residual: float) -> str:
    return "which passes" if residual < 0 else "not below 0, so it decides nothing"


def provenance(model: ModelCheck) -> list[tuple[str, str]]:
    """What an assessor needs, beside the scope, to tie a result to its sources."""
    assert model.result is not None
    graph, settings = model.result.model, model.settings
    rows = [("Weights", f"SHA-256 {graph.digest}")] if graph.info.file_sha256 else []
    rows += [("Data", f"{path}, SHA-256 {digest}") for path, digest in model.data_files]
    if (file := model.certificate_file) is not None and file.action != "none":
        rows.append(
            ("Certificate", shlex.join(["rnncert", "verify", str(file.path), graph.info.path or "MODEL"]))
        )
    if graph.output is not None:
        timing = f"an input acts on the output of the {'same' if graph.feedthrough else 'next'} sample"
        sample_time = f"; the sample time is {graph.info.sample_time:.6g}" if graph.info.sample_time else ""
        rows.append(("Timing", timing + sample_time))
    if model.reach is not None:
        rows.append(("Output runs", f"from the model's own initial state, with {model.reach.distribution}"))
    if model.design is not None:
        ends = (
            np.linalg.eigvalsh(weight)[[0, -1]] for weight in (model.design.q, model.design.r, model.design.s)
        )
        spans = (f"{name} in [{low:.4g}, {high:.4g}]" for name, (low, high) in zip("QRS", ends, strict=True))
        rows.append(("NMPC", f"the eigenvalues of the weights: {', '.join(spans)}"))
    stated = [f"{name} {value}" for name, value in asdict(settings.options).items() if value is not None]
    chosen = [f"require {settings.require}", f"effort {settings.effort}", f"seed {settings.seed}", *stated]
    return [*rows, ("Settings", ", ".join(chosen))]
