"""What a result means, in sentences that every view shares."""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..certify.gate.figures import at_least, at_most, percent, range_text, rate_text
from ..certify.gate.results import CheckResult, Finding, ModelCheck
from ..certify.gate.settings import REACH_SETTINGS, as_flags
from ..certify.results import ModelResult, NarrowClaim
from ..verification.constants import Constants

if TYPE_CHECKING:
    from ..certify.reachability.results import Reachability

ACCURACY_NOT_CHECKED = "Accuracy was not checked: a model can be stable and still predict nothing."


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
    found = (finding for model in result.models for finding in model.findings)
    if warnings := sorted({finding.id for finding in found if finding.status == "warning"}):
        line += f" See the warning{'s' * (len(warnings) > 1)} ({', '.join(warnings)})."
    return line


def _outcome_of(model: ModelCheck) -> str:
    if model.result is None:
        return "ERROR: the model could not be checked."
    if model.passed:
        return "PASSED: the model meets every requirement."
    names = [finding.id for finding in model.findings if finding.status == model.status]
    listed = f"{counted(len(names), 'requirement')} ({', '.join(names)})"
    return f"ERROR: {listed} could not be checked." if model.error else f"FAILED: the model misses {listed}."


def subject(name: str, result: ModelResult | Reachability | None) -> str:
    """The model's name, which has to say so if only a part of the file was checked."""
    part = None if result is None else result.model.info.part
    return f"{name} (only the part {part})" if part else name


def headline(name: str, result: ModelResult) -> str:
    return f"{result.verdict.upper()}: {claim(name, result)}"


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


def worst_first(result: CheckResult) -> list[ModelCheck]:
    return sorted(result.models, key=lambda model: ("error", "failed", "passed").index(model.status))


def accuracy_gap(result: CheckResult) -> str | None:
    """The reminder that stability is not accuracy, if any model needs it."""
    count = sum(model.result is not None and not accuracy_checked(model) for model in result.models)
    if 0 < count < len(result.models):
        return ACCURACY_NOT_CHECKED.replace(":", f" for {counted(count, 'model')}:")
    return ACCURACY_NOT_CHECKED if count else None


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
    settings, steps = model.settings, _data_advice(model)
    repair = _command("repair", model, {"output": "twin.onnx"})
    steps += [step.replace("`rnncert repair`", f"`{repair}`") for step in result.advice]
    if result.passes(settings.require):
        steps = [step for step in steps if "--require statistical" not in step]
    failed = {finding.id for finding in model.findings if finding.status == "failed"}
    if failed & {"max-lambda", "max-gain"} and result.verdict == "proved":
        steps.append("For smaller constants, try --effort thorough, or train the model under these limits.")
    if model.reach is not None and model.reach.violation is not None:
        flags = settings.model_dump(include=REACH_SETTINGS, exclude_defaults=True)
        steps.append(f"To save the unsafe run for replay: {_command('reach', model, flags)}")
    elif model.reach is not None and "safe-outputs" in failed and model.reach.safety == "statistical":
        steps.append("To accept safe outputs without a proof, pass --require-safety statistical.")
    if not accuracy_checked(model):
        steps.append("To check accuracy, add --data FILE --inputs COLS --outputs COLS.")
    if result.accepted is not None and model.certificate_file is None:
        steps.append("To keep the evidence for `rnncert verify`, add --certificate FILE.")
    return steps


def _data_advice(model: ModelCheck) -> list[str]:
    """A mix-up of units or columns makes every other next step a waste of time."""
    if (accuracy := model.accuracy) is None:
        return []
    if accuracy.inside == 0:
        return [
            "No sample lies in the input range. Check the order and the units of the range and the columns."
        ]
    if any(output.fit is not None and output.fit <= 0 for output in accuracy.outputs):
        return [
            "The model predicts worse than a constant. Check the columns' order, and any scalers it needs."
        ]
    return []


def _command(name: str, model: ModelCheck, more: dict[str, object]) -> str:
    """Another command on the same model and range."""
    assert model.result is not None
    flags = {"input_range": model.result.input_range} | asdict(model.settings.options) | more
    return shlex.join(["rnncert", name, model.result.path or "MODEL", *as_flags(flags)])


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
