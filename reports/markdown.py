"""The view for a CI job's summary or a pull request."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..certify.gate.figures import range_text
from ..certify.gate.results import CheckResult, ModelCheck
from . import facts, wording
from .escaping import markdown_text

MOST_DETAILED = 100
"""GitHub drops a job summary of more than 1 MiB, which the details of some 700 models would fill."""
_MARKS = {"passed": "✅", "failed": "❌", "error": "⛔", "warning": "⚠️", "reported": "ℹ️"}


def to_markdown(result: CheckResult) -> str:
    blocks = [f"## rnncert: {markdown_text(wording.outcome(result))}"]
    header = ["Model", "Result", "Verdict", "Input range", "Constants", "Accuracy"]
    blocks.append(_table(header, map(_summary, result.models)))
    if gap := wording.accuracy_gap(result):
        blocks.append(gap)
    for model in wording.worst_first(result)[:MOST_DETAILED]:
        blocks += _details(model)
    if len(result.models) > MOST_DETAILED:
        blocks.append(
            f"Details are shown for {MOST_DETAILED} models, the worst first. The other reports have all."
        )
    if result.policy is not None:
        blocks.append(markdown_text(f"The policy is {result.policy.path} (SHA-256 {result.policy.sha256})."))
    return "\n\n".join(blocks) + "\n"


def _summary(model: ModelCheck) -> list[str]:
    result = model.result
    return [
        wording.subject(model.name, result),
        f"{_MARKS[model.status]} {model.status}",
        model.verdict or "",
        range_text(result.input_range) if result else "",
        wording.constants_text(result.constants) if result and result.constants else "",
        wording.accuracy_text(model),
    ]


def _details(model: ModelCheck) -> list[str]:
    blocks = [f"### {_MARKS[model.status]} {markdown_text(wording.subject(model.name, model.result))}"]
    if (result := model.result) is None:
        return [*blocks, markdown_text(f"Could not check {model.error}")]
    blocks.append(f"**{result.verdict.capitalize()}:** {markdown_text(wording.claim(model.name, result))}")
    blocks[-1] += f" {markdown_text(wording.meaning(result))}"
    checks = [
        [f.id, f"{_MARKS[f.status]} {f.status}", f.requirement, f.evidence, wording.margin_text(f)]
        for f in model.findings
    ]
    blocks.append(_table(["Check", "Result", "Requirement", "Evidence", "Margin"], checks))
    rows = [*facts.evidence(result), *facts.scope(result, model.range_source)]
    if not model.passed:
        rows += [("Next", step) for step in wording.next_steps(model)]
    blocks.append("\n".join(f"- **{label}:** {markdown_text(text)}" for label, text in rows))
    return blocks


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([markdown_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
