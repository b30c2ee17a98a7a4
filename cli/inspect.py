"""`rnncert inspect`."""

from collections.abc import Iterator, Sequence

from ..models.errors import InputError
from ..models.graph import Model
from ..models.inspection import Inspection, inspect
from ..models.options import ReadOptions
from ..reports.layout import joined, labelled, paragraphs, table, wrapped
from .options import JsonFile, ModelArgument, reads_model
from .output import require_separate, show, write_json


@reads_model
def command(model: ModelArgument, json: JsonFile = None, *, options: ReadOptions) -> None:
    """Show the layers in a model file, what had to be assumed, and the names that --layer accepts.

    Exits 0 if the model, or a part of it, can be read.
    """
    require_separate([json], [model])
    result = inspect(model, options)
    write_json(json, result.document())
    show(joined(*_blocks(result)))
    if result.refusal and (options.layer or not result.parts):
        raise InputError(f"{model}: {result.refusal}")
    if result.refusal:
        show("\n" + joined(wrapped(f"It cannot be checked whole as it stands. {result.refusal}")))


def _blocks(result: Inspection) -> Iterator[list[str]]:
    part = result.model and result.model.info.part
    yield [f"{result.path}: {result.file_format}" + (f', only the part "{part}"' if part else "")]
    yield _section("Layers", table([(layer.name, layer.description) for layer in result.layers]))
    if result.model:
        yield _section("Read as", labelled(_reading(result.model)))
        yield _section("Assumed", paragraphs(result.model.info.assumptions, "  - "))
    yield _section("--layer accepts", [f"  {name}" for name in result.parts])


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return [title, *lines] if lines else []


def _names(names: Sequence[str]) -> str:
    return f"{len(names)}: " + ", ".join(names if len(names) <= 8 else [*names[:3], "...", names[-1]])


def _reading(model: Model) -> Iterator[tuple[str, str]]:
    info = model.info
    blocks = ", ".join(f"{block.layer}.{block.name} ({len(block.initial)})" for block in model.states)
    yield "inputs", _names(model.input_names)
    yield "states", f"{model.state_size}: {blocks}"
    if model.output is None:
        yield "outputs", f"unavailable, though stability can be checked. {info.no_output_reason or ''}"
    else:
        yield "outputs", _names(model.output_names)
        yield "timing", f"u(k) acts on {'y(k)' if model.feedthrough else 'y(k+1), not on y(k)'}"
    if info.input_range:
        yield "input range", str(info.input_range)
    if info.sample_time:
        yield "sample time", f"{info.sample_time:g}"
    yield "replay", info.replay or "none: no runtime of the source could be loaded"
