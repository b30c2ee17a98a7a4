"""The views of `check` and `verify` for a terminal or a log."""

import re
from collections.abc import Iterable

from ..certify.gate.results import CheckResult, Finding, ModelCheck
from ..certify.results import Verification
from . import facts, wording
from .layout import joined, labelled, paragraphs, wrapped

_MOST_NAMED = 5


def check_text(result: CheckResult) -> str:
    """One model in full, or several in brief. Either way the last line says whether they passed."""
    closing = [wording.accuracy_gap(result), result.policy and f"The policy is {result.policy.path}."]
    if len(result.models) == 1:
        blocks = _in_full(result.models[0])
        closing.append(wording.outcome(result))
    else:
        blocks = [[wording.outcome(result)], *map(_in_brief, wording.worst_first(result))]
        closing += ["For the details of one model, check it alone or add --html FILE.", _last_word(result)]
    return joined(*blocks, list(filter(None, closing)))


def verification_text(name: str, certificate: str, verification: Verification) -> str:
    if (result := verification.result) is not None:
        return joined(
            [wording.headline(name, result), *wrapped(wording.meaning(result))],
            labelled([*facts.evidence(result), *facts.scope(result)]),
            [wording.ACCURACY_NOT_CHECKED, f"The certificate {certificate} holds."],
        )
    if (narrow := verification.around) is not None:
        lead = f"The certificate {certificate} holds for {name}, but not for its whole input range."
        return joined([lead, *wrapped(wording.narrow_claim(narrow)), wording.ACCURACY_NOT_CHECKED])
    lead = f"REJECTED: the certificate {certificate} does not hold for {name}."
    advice = "This says nothing about the model's stability. Run `rnncert check` to search for new evidence."
    return joined([lead, *labelled([("Reason", verification.reason or "")]), *wrapped(advice)])


def _in_full(model: ModelCheck) -> list[list[str]]:
    if (result := model.result) is None:
        return [_in_brief(model)]
    # These are not wrapped, since they hold commands to copy.
    steps = [f"  - {step}" for step in wording.next_steps(model)]
    return [
        [wording.headline(model.name, result), *wrapped(wording.meaning(result))],
        labelled([*facts.evidence(result), *facts.scope(result, model.range_source)]),
        _findings(model.findings),
        ["Next:", *steps] if steps else [],
    ]


def _in_brief(model: ModelCheck) -> list[str]:
    if (result := model.result) is None:
        return [f"ERROR: {model.name} could not be checked.", *wrapped(model.error or "", "  ")]
    info = result.model.info
    figures = [
        f"range {facts.RANGE_SOURCES[model.range_source or 'argument']}",
        f"layers {', '.join(result.model.layers)}",
        f"SHA-256 {(info.file_sha256 or result.model.digest)[:12]}",
    ]
    if result.constants is not None:
        figures.insert(0, wording.constants_text(result.constants))
    notes = [] if result.verdict == "proved" else [wording.meaning(result)]
    notes += ["; ".join(figures), *(f"Assumed: {note}" for note in info.assumptions)]
    if result.around is not None:
        notes.append(wording.narrow_claim(result.around))
    return [wording.headline(model.name, result), *paragraphs(notes, "  "), *_findings(model.findings)]


def _last_word(result: CheckResult) -> str:
    """The end of a log is read first."""
    names = [model.name for model in wording.worst_first(result) if not model.passed]
    if not names:
        return "Every model passed."
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"Not passed: {', '.join(names[:_MOST_NAMED])}{more}."


def _findings(findings: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        if (finding.id, finding.status) == ("stability", "passed"):
            continue  # The headline has said so.
        wanted = re.sub("^[A-Z](?![A-Z])", lambda capital: capital[0].lower(), finding.requirement)
        required = f" Required: {wanted}." if finding.status in ("passed", "failed") else ""
        status = finding.status if finding.status in ("passed", "reported") else finding.status.upper()
        lines += wrapped(f"{finding.evidence.removesuffix('.')}.{required}", f"  {status:<9}{finding.id:<15}")
    return lines
