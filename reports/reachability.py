"""The text and JSON views of a reachability result."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import NamedTuple

from ..certify.gate.figures import at_least, at_most
from ..certify.reachability_result import Reachability
from ..certify.results import Requirement
from ..models.options import ReadOptions


class SavedViolation(NamedTuple):
    """The two files that hold an unsafe run."""

    inputs: Path
    initial_state: Path

    @staticmethod
    def beside(inputs: Path) -> SavedViolation:
        return SavedViolation(inputs, inputs.parent / f"{inputs.stem}-state.csv")


def reach_document(result: Reachability, require: Requirement, saved: SavedViolation) -> dict[str, object]:
    model, conditions, run = result.model, result.conditions, result.violation
    violation = run and {
        "output": model.output_names[run.output],
        "value": run.value,
        "step": run.step,
        "inputs_file": str(saved.inputs),
        "input_columns": result.input_columns,
        "initial_state_file": str(saved.initial_state),
    }
    return {
        "format": 1,
        "samples": result.samples,
        "sampled": result.sampled,
        "attained": result.attained,
        "guaranteed": result.guaranteed,
        "passed": result.passes(require),
        "safety": result.safety,
        "safe_outputs": result.safe_outputs,
        "violation": violation,
        "outputs": model.output_names,
        "path": model.info.path,
        "file_sha256": model.info.file_sha256,
        "part": model.info.part,
        "input_range": conditions.input_range,
        "rate_limit": conditions.rate_limit,
        "initial_states": conditions.initial_states,
        "horizon": conditions.horizon,
        "washout": conditions.washout,
        "distribution": result.distribution,
        "epsilon": result.epsilon,
        "beta": result.beta,
        "seed": result.seed,
        "uses_certificate": result.uses_certificate,
    }


def reach_text(
    result: Reachability, require: Requirement, saved: SavedViolation, options: ReadOptions
) -> str:
    model, conditions = result.model, result.conditions
    part = f" (only the part {model.info.part})" if model.info.part else ""
    starts = conditions.initial_states
    if starts.radius.any():
        start = "anywhere in a box of states"
    else:
        start = "the model's own initial state" if starts.contains(model.initial_state) else "the given state"
    rates = conditions.rate_limit
    slew = (
        "" if rates is None else f", changing by at most {', '.join(f'{rate:g}' for rate in rates)} a sample"
    )
    basis = "the δISS certificate and the state box" if result.uses_certificate else "the invariant state box"
    lines = [
        f"{model.info.path or 'The model'}{part}: {_headline(result)}",
        "",
        *_table(result),
        "",
        f"  Runs        inputs in {conditions.input_range}{slew}; from {start}; "
        f"outputs at steps {conditions.washout:,} to {conditions.horizon - 1:,}",
        f"  Sampled     {result.samples:,} runs of {result.distribution} (seed {result.seed}).",
        f"              With confidence 1 − {result.beta:g}, "
        f"at most {100 * result.epsilon:g}% of such runs leave this box.",
        "  Attained    An optimised input reaches these values.",
        f"  Guaranteed  No input in the range ever leaves these, by {basis}.",
        *(f"  Assumed     {assumption}" for assumption in model.info.assumptions),
        "  Accuracy was not checked: these are the model's outputs, not the plant's.",
    ]
    if result.violation is not None:
        lines += ["", "Replay the unsafe run with:", f"  {_replay(result, saved, options)}"]
    elif not result.passes(require) and result.safety == "statistical":
        lines += [
            "",
            "A proof was required. Widen the safe outputs to the guaranteed box, or narrow the inputs.",
        ]
    return "\n".join(lines)


def _headline(result: Reachability) -> str:
    if (run := result.violation) is not None and result.safe_outputs is not None:
        return (
            f"UNSAFE. {result.model.output_names[run.output]} reaches {run.value:.8g} at step {run.step:,}, "
            f"{'above' if run.sign > 0 else 'below'} its limit of {run.limit(result.safe_outputs):.8g}."
        )
    match result.safety:
        case "proved":
            return "SAFE by proof. No input in the range takes an output past its limits."
        case "statistical":
            return (
                f"SAFE at ε = {result.epsilon:g}, β = {result.beta:g}. "
                "No random or optimised run left the limits, but this is not a proof."
            )
        case "unknown":
            return "UNKNOWN. Simulations overflowed, so the model is unstable. Run `rnncert check` on it."
        case _:
            return "reachable outputs. To check them against limits, pass --safe-outputs LO:HI."


def _table(result: Reachability) -> list[str]:
    columns = [["output", *result.model.output_names]]
    for name, box in (
        ("sampled", result.sampled),
        ("attained", result.attained),
        ("guaranteed", result.guaranteed),
    ):
        columns.append([name, *(f"{at_least(low, 6)} to {at_most(high, 6)}" for low, high in box.pairs())])
    if result.safe_outputs is not None:
        columns.append(["safe", *(f"{low:.8g} to {high:.8g}" for low, high in result.safe_outputs.pairs())])
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  " + "   ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _replay(result: Reachability, saved: SavedViolation, options: ReadOptions) -> str:
    words = ["rnncert", "simulate", result.model.info.path or "MODEL", str(saved.inputs)]
    words += ["--inputs", ",".join(result.input_columns), "--initial-state", str(saved.initial_state)]
    for name, value in vars(options).items():
        if value is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)
