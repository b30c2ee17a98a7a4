"""What to try next after a verdict."""

from .results import Effort, ModelResult

_REPAIR = "`rnncert repair` trains a close twin that is proved."


def advise(result: ModelResult, effort: Effort) -> tuple[str, ...]:
    match result.verdict:
        case "proved":
            return ()
        case "refuted":
            return (
                "If the plant never sees this input, check a narrower --input-range.",
                "If the plant does not behave like this, retrain: " + _REPAIR,
            )
        case "statistical":
            steps = [_REPAIR, "If sampled evidence is enough for you, pass --require statistical."]
        case "unknown":
            steps = ["Check a narrower --input-range.", _REPAIR]
            if effort == "quick" and not result.advice:
                steps.insert(0, "--effort thorough searches longer for a proof and for a counterexample.")
    if result.around is None:
        middle = ",".join(f"{value:g}" for value in result.input_range.centre)
        steps.insert(1, f"--around {middle} looks for a proof near that operating point.")
    return tuple(steps)
