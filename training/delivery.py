"""Hand a fitted model to the one door."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..certify.door import Export, export
from ..certify.results import ModelResult
from ..models.box import Box
from ..models.errors import InputError
from ..models.graph import Model
from ..models.progress import Progress
from .conditions import Condition
from .fitting import Fit
from .small_gain_condition import SmallGainCondition


@dataclass(frozen=True, eq=False)
class Delivered:
    export: Export

    @property
    def passed(self) -> bool:
        return self.export.passed

    @property
    def result(self) -> ModelResult:
        return self.export.result

    @property
    def model(self) -> Model:
        """With its weights rounded as in the file."""
        return self.export.result.model


def require_destination(path: str | os.PathLike[str] | None) -> Path | None:
    """Refuse a path that cannot be written now, and not after a minute of training."""
    if path is None:
        return None
    path = Path(path)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(
            f"Cannot write the model to {path}. Name a file such as model.onnx; "
            "`rnncert export` makes the other formats from it."
        )
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder. Choose another path.")
    return path


def deliver(
    found: Fit,
    condition: Condition | None,
    input_range: Box,
    path: Path | None,
    max_rate: float | None,
    max_gain: float | None,
    progress: Progress,
) -> Export:
    """The certifier starts from the trained metric, but proves everything anew."""
    # Untrained weights are easily proved, and must not replace an earlier model.
    early = found.interrupted and not found.epoch.holds
    done = export(
        found.model,
        input_range,
        to="onnx",
        path=None if early else path,
        warm_start=condition.evidence(found.variables) if isinstance(condition, SmallGainCondition) else None,
        max_rate=max_rate,
        max_gain=max_gain,
        progress=progress,
    )
    return Export(done.result, "training was interrupted before it had a model") if early else done
