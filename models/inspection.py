"""How a model file is read: its layers, what was assumed, and what --layer accepts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .errors import InputError
from .graph import Model
from .loading import Contents, ModelSource, build, open_source, path_of
from .options import ReadOptions
from .readers.faults import located
from .readers.torch import live


@dataclass(frozen=True)
class LayerSummary:
    name: str
    description: str


@dataclass(frozen=True, eq=False)
class Inspection:
    """Either `model` or `refusal` is set. The layers are listed in both cases."""

    path: str | None
    file_format: str
    layers: tuple[LayerSummary, ...]
    parts: tuple[str, ...]
    """The names that --layer accepts."""
    model: Model | None
    refusal: str | None

    def document(self) -> dict[str, Any]:
        """The same facts as plain JSON."""
        model = self.model
        reading = model and {
            "part": model.info.part,
            "file_sha256": model.info.file_sha256,
            "inputs": model.input_names,
            "outputs": model.output_names,
            "states": [{"layer": b.layer, "name": b.name, "size": len(b.initial)} for b in model.states],
            "feedthrough": model.feedthrough,
            "no_output_reason": model.info.no_output_reason,
            "input_range": model.info.input_range and model.info.input_range.pairs(),
            "sample_time": model.info.sample_time,
            "assumptions": model.info.assumptions,
            "replay": model.info.replay,
        }
        return {
            "format": 1,
            "path": self.path,
            "file_format": self.file_format,
            "layers": [{"name": layer.name, "description": layer.description} for layer in self.layers],
            "parts": self.parts,
            "model": reading,
            "refusal": self.refusal,
        }


def inspect(source: ModelSource, options: ReadOptions | None = None) -> Inspection:
    """What `load` makes of a source. A file that cannot even be opened raises `InputError`.

    Unlike `load`, this imports the source's framework if it is installed, to replay the layers in it.
    """
    options, path = options or ReadOptions(), path_of(source)
    if isinstance(source, Model):
        return Inspection(source.info.path, source.info.file_format or "graph", (), (), source, None)
    with located(path):
        contents = open_source(source, options)
        layers, parts = _listing(source, contents)
    try:
        model, refusal = build(source, contents, options, import_runtime=True), None
    except InputError as error:
        model, refusal = None, str(error)
    summaries = tuple(LayerSummary(*layer) for layer in layers)
    return Inspection(path and str(path), contents.file_format, summaries, tuple(parts), model, refusal)


def _listing(source: Any, contents: Contents) -> tuple[list[tuple[str, str]], list[str]]:
    if isinstance(contents.network, Model):
        return [], []
    if network := contents.network:
        layers = [(layer.name, layer.operation.description) for layer in network.layers if layer.sources]
        return list(dict.fromkeys(layers)), list(network.parts)
    if path := path_of(source):
        from .readers.onnx import onnx_layers

        found = onnx_layers(path)
        return list(found.items()), list(found)
    leaves = [(name, module.kind) for name, module in live.describe(source).walk() if not module.children]
    return leaves, live.live_parts(source)
