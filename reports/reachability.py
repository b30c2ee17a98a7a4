"""The text view of a reachability result."""

from ..certify.gate.figures import at_least, at_most
from ..certify.reachability.results import Reachability
from . import facts, wording
from .layout import joined, labelled, paragraphs, table, wrapped


def reach_text(result: Reachability) -> str:
    model, conditions = result.model, result.conditions
    level = facts.at_level(result.epsilon, result.beta)
    basis = "the δISS certificate and the state box" if result.uses_certificate else "the invariant state box"
    steps = f"{conditions.washout:,} to {conditions.horizon - 1:,}"
    rows = [
        ("Sampled", f"{result.samples:,} runs of {result.distribution} (seed {result.seed})"),
        ("Sampled", f"{level} of such runs leave this box"),
        ("Attained", "an optimised input reaches these values"),
        ("Guaranteed", f"no input in the range ever leaves this box, by {basis}"),
        ("Inputs", facts.inputs_text(model, conditions.input_range) + _rate_limit(result)),
        ("Runs", f"from {_start(result)}, with outputs at steps {steps}"),
        *facts.origin(model),
    ]
    lead, meaning = _headline(result, wording.subject(model.info.path or "the model", result))
    closing = paragraphs([*_notes(result), wording.ACCURACY_NOT_CHECKED])
    return joined([lead, *wrapped(meaning)], _boxes(result), labelled(rows), closing)


def _headline(result: Reachability, name: str) -> tuple[str, str]:
    """The answer in a line, and what it means."""
    if (run := result.violation) is not None and result.safe_outputs is not None:
        return (
            f"UNSAFE: an input in the range takes an output of {name} past its limits.",
            f"{result.model.output_names[run.output]} reaches {run.value:.8g} at step {run.step:,}, "
            f"{'above' if run.sign > 0 else 'below'} its limit of {run.limit(result.safe_outputs):.8g}.",
        )
    match result.safety:
        case "proved":
            return f"SAFE by proof: no input in the range takes an output of {name} past its limits.", ""
        case "statistical" if result.passed:
            level = f"ε = {result.epsilon:g}, β = {result.beta:g}"
            return (
                f"SAFE at {level}: no run took an output of {name} past its limits.",
                "This is not a proof.",
            )
        case "statistical":
            return (
                f"NOT PROVED: no run took an output of {name} past its limits, but a proof is required.",
                "Widen the safe outputs to the guaranteed box, or narrow the inputs.",
            )
        case "unknown":
            return (
                f"UNKNOWN: simulations of {name} overflowed.",
                "It may be unstable. Run `rnncert check` on it.",
            )
        case _:
            return (
                f"The outputs that {name} can reach.",
                "To check them against limits, add --safe-outputs LO:HI.",
            )


def _boxes(result: Reachability) -> list[str]:
    columns = [["output", *result.model.output_names]]
    boxes = {"sampled": result.sampled, "attained": result.attained, "guaranteed": result.guaranteed}
    for name, box in boxes.items():
        ends = (
            f"{at_least(low, 6)} to {at_most(high, 6)}" if low <= high else "none"
            for low, high in box.pairs()
        )
        columns.append([name, *ends])
    if result.safe_outputs is not None:
        columns.append(["safe", *(f"{low:.8g} to {high:.8g}" for low, high in result.safe_outputs.pairs())])
    return table(list(zip(*columns, strict=True)))


def _start(result: Reachability) -> str:
    starts = result.conditions.initial_states
    if starts.radius.any():
        return "anywhere in a box of states"
    return (
        "the model's own initial state" if starts.contains(result.model.initial_state) else "the given state"
    )


def _rate_limit(result: Reachability) -> str:
    if (rates := result.conditions.rate_limit) is None:
        return ""
    return f", changing by at most {', '.join(f'{rate:g}' for rate in rates)} a sample"


def _notes(result: Reachability) -> list[str]:
    if not result.overflowed:
        return list(result.notes)
    names = ", ".join(result.model.output_names[index] for index in result.overflowed)
    return [
        *result.notes,
        f"Random runs overflowed in {names}, so the sampled box there is the guaranteed one.",
    ]
