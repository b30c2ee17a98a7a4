"""The one door to export: nothing leaves unless the checker has proved the weights as they are written."""

import os
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from ..models.box import RangeLike
from ..models.errors import InputError
from ..models.files import write_atomically
from ..models.graph import Model, ModelInfo
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.progress import Progress, silent
from ..models.saved import save
from ..models.writers.rounding import single_precision
from ..verification.certificate import Certificate
from .results import Effort, ModelResult
from .reuse import range_with
from .stored import CERTIFICATE_SUFFIX, save_certificate
from .verdict import WarmStart, check_model, input_box

Target: TypeAlias = Literal["onnx", "onnx-step", "c", "casadi", "torch"]

_SUFFIXES: dict[str, Target] = {".onnx": "onnx", ".c": "c", ".casadi": "casadi", ".pt": "torch"}


@dataclass(frozen=True, eq=False)
class Export:
    """`result` is the check of the model as written. If `refusal` is set, nothing was written."""

    result: ModelResult
    refusal: str | None = None
    files: tuple[Path, ...] = ()
    """The export, any header, the file that `verify` reads if that is another, and the certificate."""
    artifact: Any = None
    """The ONNX bytes, the C source, the `casadi.Function` or the `torch.nn.Module`."""
    origin: ModelInfo = field(default_factory=ModelInfo)
    """What is known of the source, such as the part that was taken and what was assumed in reading it."""

    @property
    def passed(self) -> bool:
        return self.refusal is None


class _Draft(NamedTuple):
    model: Model
    """Exactly what the artifact computes."""
    artifact: Any
    contents: str | bytes
    header: str | None = None
    is_onnx: bool = False


def export(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    to: Target | None = None,
    path: str | os.PathLike[str] | None = None,
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    warm_start: WarmStart = None,
    max_rate: float | None = None,
    max_gain: float | None = None,
    progress: Progress = silent,
) -> Export:
    """Round a model to float32, prove it over the whole range, and only then hand it out.

    `to` defaults to what the suffix of `path` says. Without a path, the result holds the artifact alone.
    """
    path = None if path is None else Path(path)
    target = _target(to, path)
    original = load(source, options)
    original.require_output()
    if isinstance(warm_start, Certificate):
        input_range = range_with(warm_start, original, input_range)
    box = input_box(original, input_range)
    draft = _draft(original.with_info(input_range=box), target, path.stem if path else "model")
    digest = draft.model.info.file_sha256 if draft.is_onnx else None
    written = draft.model.with_info(path=original.info.path, part=None, file_sha256=digest)
    result = check_model(
        written,
        box,
        effort=effort,
        warm_start=warm_start,
        max_rate=max_rate,
        max_gain=max_gain,
        progress=progress,
    )
    if refusal := _refusal(result, max_rate, max_gain):
        return Export(result, refusal, origin=original.info)
    if path is None:
        return Export(result, artifact=draft.artifact, origin=original.info)
    files = _write(draft, result, path, original.info.path)
    result = replace(result, model=result.model.with_info(path=str(files[-2])))
    return Export(result, None, files, draft.artifact, original.info)


def _target(to: Target | None, path: Path | None) -> Target:
    if to is None and path is not None:
        to = _SUFFIXES.get(path.suffix.lower())
    if to is None or to not in get_args(Target):
        raise InputError(f"Say what to export with --to: {', '.join(get_args(Target))}.")
    if path is not None and (path.is_dir() or (to == "c" and path.suffix.lower() == ".h")):
        raise InputError(f"Cannot export to {path}. Name the file to write, such as model.onnx or model.c.")
    return to


def _refusal(result: ModelResult, max_rate: float | None, max_gain: float | None) -> str | None:
    constants = result.constants
    if result.verdict != "proved" or constants is None:
        return f"only proved models are exported, and this one is {result.verdict}"
    for symbol, value, limit in (("λ", constants.rate, max_rate), ("γ", constants.gain, max_gain)):
        if limit is not None and not value <= limit:
            return f"the proved {symbol} is {value:.6g}, above the limit of {limit:g}"
    return None


def _write(draft: _Draft, result: ModelResult, path: Path, source: str | None) -> tuple[Path, ...]:
    header = path.with_suffix(".h") if draft.header else None
    # `verify` cannot read C, CasADi or a pickled module, so those get the same model beside them.
    graph = None if draft.is_onnx else path.with_name(f"{path.name}.model.json")
    certificate = path.with_name(path.name + CERTIFICATE_SUFFIX)
    files = tuple(file for file in (path, header, graph, certificate) if file)
    if source is not None and Path(source).resolve() in [file.resolve() for file in files]:
        raise InputError(f"The export would replace its own source, {source}. Choose another path.")
    if header and header.is_file() and b"written by rnncert" not in header.read_bytes()[:100]:
        raise InputError(f"The export would replace {header}, which it did not write. Choose another path.")
    # The export itself comes last, so that it never stands there without its certificate.
    assert result.certificate is not None
    save_certificate(result.certificate, certificate)
    if graph:
        save(result.model, graph)
    if header and draft.header:
        write_atomically(header, draft.header)
    write_atomically(path, draft.contents)
    return files


def _draft(model: Model, target: Target, stem: str) -> _Draft:
    """Each writer is imported here, since most load a heavy package."""
    match target:
        case "onnx" | "onnx-step":
            from ..models.writers.onnx import to_onnx, to_onnx_step

            data = to_onnx(model) if target == "onnx" else to_onnx_step(model)
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "export.onnx")).write_bytes(data)
                return _Draft(load(file), data, data, is_onnx=True)
        case "c":
            from ..models.writers.c import c_name, to_c, to_c_header

            model, name = single_precision(model), c_name(stem)
            source = to_c(model, name)
            return _Draft(model, source, source, to_c_header(model, name))
        case "casadi":
            from ..models.writers.casadi import casadi_file, to_casadi

            model = single_precision(model)
            function = to_casadi(model)
            return _Draft(model, function, casadi_file(function))
        case "torch":
            from ..models.writers.torch import to_torch, torch_file

            # ONNX's recurrent nodes have torch's structure, so their rounded weights are the module's too.
            model = single_precision(_draft(model, "onnx", stem).model)
            module = to_torch(model)
            return _Draft(model, module, torch_file(module))
