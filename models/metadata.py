"""What our own files record about a model beside its mathematics."""

from __future__ import annotations

from dataclasses import replace

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from .box import parse_range
from .errors import InputError
from .graph import Model

ONNX_KEY = "rnncert"
"""The entry of an ONNX file's `metadata_props` that holds the metadata, as JSON."""


class Metadata(BaseModel, frozen=True, allow_inf_nan=False):
    input_names: tuple[str, ...] | None = None
    output_names: tuple[str, ...] | None = None
    input_range: tuple[tuple[FiniteFloat, FiniteFloat], ...] | None = None
    sample_time: PositiveFloat | None = None
    states: tuple[tuple[str, str], ...] | None = None
    """The layer and the name of each state block."""

    @staticmethod
    def of(model: Model) -> Metadata:
        info = model.info
        return Metadata(
            input_names=info.input_names,
            output_names=info.output_names,
            input_range=None if info.input_range is None else tuple(info.input_range.pairs()),
            sample_time=info.sample_time,
            states=tuple((block.layer, block.name) for block in model.states),
        )

    def applied_to(self, model: Model) -> Model:
        outputs = None if model.output is None else self.output_names
        for names, size in [(self.input_names, model.input_size), (outputs, model.output_size)]:
            if names is not None and len(names) != size:
                raise InputError(
                    f"Its metadata names {len(names)} signals where the model has {size}. Export it again."
                )
        if self.states is not None and len(self.states) == len(model.states):
            named = zip(model.states, self.states, strict=True)
            model = replace(model, states=tuple(replace(b, layer=layer, name=n) for b, (layer, n) in named))
        return model.with_info(
            input_names=self.input_names,
            output_names=outputs,
            input_range=None if self.input_range is None else parse_range(self.input_range, model.input_size),
            sample_time=self.sample_time,
        )
