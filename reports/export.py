"""The terminal's view of an export."""

from dataclasses import replace

from ..certify.door import Export
from ..certify.saturation import saturation_notes
from .layout import joined, labelled, paragraphs
from .wording import constants_text, headline, meaning


def export_text(name: str, export: Export) -> str:
    # The written file is whole, but `name` may be that of a source from which one layer was taken.
    result = replace(export.result, model=export.result.model.with_info(part=export.origin.part))
    verdict = [headline(name, result), *paragraphs([meaning(result)])]
    if not export.passed:
        return joined(verdict, paragraphs([f"Nothing was written: {export.refusal}.", *result.advice[:1]]))
    if result.constants is not None:
        verdict.append(f"{constants_text(result.constants)}, for the weights as written (float32).")
    warnings = [("Warning", note) for note in saturation_notes(result.model, result.input_range)]
    remarks = labelled([*warnings, *(("Assumed", sentence) for sentence in export.origin.assumptions)])
    model, certificate = export.files[-2:]
    written = [f"Wrote {file}" for file in export.files]
    return joined(verdict, remarks, [*written, f"To check it again: rnncert verify {certificate} {model}"])
