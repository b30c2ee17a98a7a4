"""The text view of an NMPC design check."""

from pathlib import Path

import numpy as np

from ..certify.gate.figures import at_most, rate_text
from ..certify.nmpc_design import Design
from .wording import claim, subject


def design_text(design: Design, saved: Path | None = None) -> str:
    """`saved` is the file that holds the suggested terminal weight, if one was written."""
    result, name = design.result, design.result.path or "The model"
    lines = [_outcome(design, subject(name, result)), claim(name, result)]
    if design.mu is not None and design.rate is not None:
        lines[-1] += f" μ = {at_most(design.mu)} and λ = {rate_text(design.rate)} ({design.basis})."
        lines += ["", *_table(design), "", *_horizons(design), _terminal_weight(design, saved)]
    assumed = [f"Assumed: {assumption}" for assumption in result.model.info.assumptions]
    scope = "This covers the model with its state known. Its accuracy was not checked."
    return "\n".join([*lines, "", *design.notes, *assumed, scope])


def _outcome(design: Design, name: str) -> str:
    broken = [
        inequality.name for inequality in design.inequalities if inequality.required and not inequality.holds
    ]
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


def _table(design: Design) -> list[str]:
    width = max(len(row.statement) for row in design.inequalities)
    # A tie fails by the width of the outward rounding, which is of no interest to the reader.
    noise = 1e-12 * np.abs(design.s).max() + 1e-140
    return [
        f"  {'holds' if row.holds else 'fails'}  {row.statement:{width}}"
        f"  margin {0.0 if -noise < row.margin < 0 else row.margin:.4g}"
        + ("" if row.required else "  (published; sufficient, not required)")
        for row in design.inequalities
    ]


def _horizons(design: Design) -> list[str]:
    if design.m_min is None:
        return ["No M is enough with these weights. Raise S above Q."]
    published = (
        "none, as it needs σ_max(Q) < σ_min(S)" if design.m_published is None else f"{design.m_published:,}"
    )
    return [f"Least M: {design.m_min:,}. By the published bound: {published}."]


def _terminal_weight(design: Design, saved: Path | None) -> str:
    if design.terminal_weight is None:
        return "No terminal weight was found for M = 1: that needs Q ≻ 0 and a proof in a constant metric."
    least, most = np.linalg.eigvalsh(design.terminal_weight)[[0, -1]]
    way = f"It is saved in {saved}: pass that to --s." if saved else "--save-s FILE writes it."
    return f"M = 1 is enough with a terminal weight S of eigenvalues {least:.3g} to {most:.3g}. {way}"
