"""`rnncert inspect`."""

from collections.abc import Iterator, Sequence

from ..models.errors import InputError
from ..models.graph import Model
from ..models.inspection import Inspection, inspect
from ..models.options import ReadOptions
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
    show("\n".join(_lines(result)))
    if result.refusal and (options.layer or not result.parts):
        raise InputError(f"{model}: {result.refusal}")
    if result.refusal:
        show(f"\nIt cannot be checked whole as it stands. {result.refusal}")


def _lines(result: Inspection) -> Iterator[str]:
    part = result.model and result.model.info.part
    yield f"{result.path}: {result.file_format}" + (f', only the part "{part}"' if part else "")
    width = max((len(layer.name) for layer in result.layers), default=0)
    yield from _section("Layers", [f"{layer.name:<{width}}  {layer.description}" for layer in result.layers])
    if result.model:
        yield from _section("Read as", list(_reading(result.model)))
        yield from _section("Assumed", result.model.info.assumptions)
    yield from _section("--layer accepts", result.parts)


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *(f"  {line}" for line in lines)] if lines else []


def _names(names: Sequence[str]) -> str:
    return f"{len(names)}: " + ", ".join(names if len(names) <= 8 else [*names[:3], "...", names[-1]])


def _reading(model: Model) -> Iterator[str]:
    info = model.info
    blocks = ", ".join(f"{block.layer}.{block.name} ({len(block.initial)})" for block in model.states)
    yield f"inputs       {_names(model.input_names)}"
    yield f"states       {model.state_size}: {blocks}"
    if model.output is None:
        yield f"outputs      unavailable, though stability can be checked. {info.no_output_reason or ''}"
    else:
        yield f"outputs      {_names(model.output_names)}"
        yield f"timing       u(k) acts on {'y(k)' if model.feedthrough else 'y(k+1), not on y(k)'}"
    if info.input_range:
        yield f"input range  {info.input_range}"
    if info.sample_time:
        yield f"sample time  {info.sample_time:g}"
    yield f"replay       {info.replay or 'none: no runtime of the source could be loaded'}"
