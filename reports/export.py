"""The terminal's view of an export."""

from ..certify.door import Export
from .wording import claim, constants_text, meaning


def export_text(name: str, export: Export) -> str:
    result = export.result
    lines = [f"{result.verdict.upper()}: {claim(name, result)}", meaning(result)]
    if not export.passed:
        return "\n".join([*lines, "", f"Nothing was written: {export.refusal}.", *result.advice[:1]])
    if result.constants is not None:
        lines.append(f"{constants_text(result.constants)}, for the weights as written (float32).")
    model, certificate = export.files[-2:]
    written = (f"Wrote {file}" for file in export.files)
    return "\n".join([*lines, "", *written, f"To check it again: rnncert verify {certificate} {model}"])
