"""The text view of an NMPC design check."""

import numpy as np

from ..certify.nmpc_design import Design, Inequality
from . import facts, wording
from .layout import joined, labelled, paragraphs, table, wrapped

_TAIL = "M is the number of steps that the terminal cost simulates beyond the horizon, with the input held."
_COVERS = "This covers the model with its state known."


def design_text(design: Design) -> str:
    result, name = design.result, design.result.path or "the model"
    lead, model = [_outcome(design, wording.subject(name, result))], wording.claim(name, result)
    if result.constants is None:
        return joined([*lead, model], labelled(facts.origin(result.model)), paragraphs(design.notes))
    rows = [
        ("Weights", facts.weights_text(design.q, design.r, design.s)),
        ("Least M", _horizons(design)),
        ("For M = 1", _terminal_weight(design)),
        ("Model", f"{wording.constants_text(result.constants)} ({design.basis})"),
        *facts.scope(result),
    ]
    return joined(
        [*lead, *wrapped(_TAIL)],
        table([("", "inequality", "margin", ""), *(_row(one, design) for one in design.inequalities)]),
        labelled(rows),
        paragraphs([*design.notes, _COVERS, wording.ACCURACY_NOT_CHECKED]),
    )


def _outcome(design: Design, name: str) -> str:
    broken = [inequality.name for inequality in design.broken]
    if design.passed:
        label = "PASSED" if design.basis == "proved" else "PASSED (statistical)"
        return (
            f"{label}: the NMPC on {name} is nominally stable with M = {design.m:,}, for any horizon N ≥ 1."
        )
    if design.basis is None:
        return f"FAILED: {name} is {design.result.verdict}, so no design can be checked on it."
    if broken == ["horizon"] and design.m_min is not None:
        return f"FAILED: M = {design.m:,} is too short for the NMPC on {name}. Use M ≥ {design.m_min:,}."
    if broken:
        return f"FAILED: these weights do not show the NMPC on {name} to be stable ({', '.join(broken)})."
    return f"FAILED: the design for {name} holds only with statistical constants, and a proof is required."


def _row(inequality: Inequality, design: Design) -> tuple[str, ...]:
    # A tie fails by the width of the outward rounding, which is of no interest to the reader.
    noise = 1e-12 * np.abs(design.s).max() + 1e-140
    margin = 0.0 if -noise < inequality.margin < 0 else inequality.margin
    status = "holds" if inequality.holds else "FAILS" if inequality.required else "fails"
    return (
        status,
        inequality.statement,
        f"{margin:.4g}",
        "" if inequality.required else "published, not required",
    )


def _horizons(design: Design) -> str:
    if design.m_min is None:
        return "none is enough with these weights; raise S above Q"
    if design.m_published is None:
        return f"{design.m_min:,}; the published bound gives none, as it needs σ_max(Q) < σ_min(S)"
    return f"{design.m_min:,}; the published bound asks for {design.m_published:,}"


def _terminal_weight(design: Design) -> str:
    if design.terminal_weight is None:
        return "no S was found: that needs Q ≻ 0 and a proof in a constant metric"
    heavy = facts.weight_summary("S", design.terminal_weight)
    return f"{heavy} is enough, but an S far above Q makes the inputs harsh"
