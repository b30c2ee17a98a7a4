"""The view for a terminal or a log."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from ..certify.gate.results import CheckResult, Finding, ModelCheck
from ..certify.results import ModelResult, Verification
from . import wording
from .escaping import printable

WIDTH = 110
_LABEL_WIDTH = 15


def to_text(result: CheckResult) -> str:
    """One model in full, or several in brief."""
    if len(result.models) == 1:
        blocks = [*_in_full(result.models[0]), [wording.outcome(result)]]
    else:
        blocks = [[wording.outcome(result)], *map(_in_brief, result.models)]
        checked = [model for model in result.models if model.result is not None]
        closing = ["For the details of one model, check it alone or add --html FILE."]
        if unmeasured := sum(not wording.accuracy_checked(model) for model in checked):
            closing.insert(0, f"Accuracy was not checked for {wording.counted(unmeasured, 'model')}.")
        blocks.append(closing)
    if result.policy is not None:
        blocks[-1].append(f"The policy is {result.policy.path}.")
    return _joined(blocks)


def verification_text(name: str, certificate: str, verification: Verification) -> str:
    if (result := verification.result) is not None:
        rows = [*wording.evidence(result), *wording.scope(result), ("Accuracy", wording.ACCURACY_NOT_CHECKED)]
        lead = _lead(name, result)
        return _joined([[f"The certificate {certificate} holds. {lead[0]}", *lead[1:]], _rows(rows)])
    if (narrow := verification.around) is not None:
        lead = f"The certificate {certificate} holds for {name}, but not for its whole input range."
        return _joined([[lead, *_wrapped(wording.narrow_claim(narrow)), wording.ACCURACY_NOT_CHECKED]])
    lead = f"REJECTED: the certificate {certificate} does not hold for {name}."
    advice = "This says nothing about the model's stability. Run `rnncert check` to search for new evidence."
    return _joined([[lead, *_wrapped(verification.reason or ""), advice]])


def _in_full(model: ModelCheck) -> list[list[str]]:
    if (result := model.result) is None:
        return [_in_brief(model)]
    rows = [*wording.evidence(result), *wording.scope(result, model.range_source)]
    if not wording.accuracy_checked(model):
        rows.append(("Accuracy", wording.ACCURACY_NOT_CHECKED))
    blocks = [_lead(model.name, result), _rows(rows), _findings(model.findings)]
    if steps := wording.next_steps(model):
        # These are not wrapped, since they hold commands to copy.
        blocks.append(["Next:", *(f"  - {step}" for step in steps)])
    return blocks


def _in_brief(model: ModelCheck) -> list[str]:
    if (result := model.result) is None:
        return [f"ERROR: {model.name} could not be checked.", *_wrapped(model.error or "", "  ")]
    info = result.model.info
    facts = [
        f"range {wording.RANGE_SOURCES[model.range_source or 'argument']}",
        f"layers {', '.join(result.model.layers)}",
        f"SHA-256 {(info.file_sha256 or result.model.digest)[:12]}",
    ]
    if result.constants is not None:
        facts.insert(0, wording.constants_text(result.constants))
    notes = [wording.meaning(result), "; ".join(facts), *(f"Assumed: {note}" for note in info.assumptions)]
    if result.around is not None:
        notes.append(wording.narrow_claim(result.around))
    notable = [f for f in model.findings if f.id != "stability" or f.status != "passed"]
    return [
        _lead(model.name, result)[0],
        *(line for n in notes for line in _wrapped(n, "  ")),
        *_findings(notable),
    ]


def _lead(name: str, result: ModelResult) -> list[str]:
    return [f"{result.verdict.upper()}: {wording.claim(name, result)}", *_wrapped(wording.meaning(result))]


def _findings(findings: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        required = f"Required: {finding.requirement}. " if finding.status in ("passed", "failed") else ""
        status = (
            finding.status.upper() if finding.status in ("failed", "error", "warning") else finding.status
        )
        label = f"  {status:<9}{finding.id:<{_LABEL_WIDTH}}"
        lines += _wrapped(f"{required}{finding.evidence.removesuffix('.')}.", label)
    return lines


def _rows(rows: Iterable[tuple[str, str]]) -> list[str]:
    lines, previous = [], None
    for label, text in rows:
        lines += _wrapped(text, f"  {'' if label == previous else label:<{_LABEL_WIDTH - 2}}")
        previous = label
    return lines


def _wrapped(text: str, lead: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _joined(blocks: Iterable[Iterable[str]]) -> str:
    # Line by line, so that a line break in a name cannot start a line of its own.
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks)
