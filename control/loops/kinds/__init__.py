"""The controllers that a loop can run. Each module here has a class `Settings(Kind)`."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import ArrayLike

from ....models.box import Array, Box
from ....models.errors import InputError
from ....models.graph import Model
from ....models.progress import Progress
from ....models.sections import Section, validated
from ...conditions import Conditions

KINDS = {
    "nmpc": ".nmpc",
    "robust": ".robust",
    "imc": ".imc",
    "lifelong": ".lifelong",
}


@dataclass(frozen=True, eq=False)
class Task:
    """What a controller is built for. Paths in its settings are relative to `folder`."""

    model: Model
    input_range: Box
    certificate: Path | None
    initial_input: Array
    """The input before the run, under which the plant is usually at rest."""
    output_limits: Box | None
    folder: Path
    seed: int
    progress: Progress


@dataclass(frozen=True)
class Findings:
    """What a controller adds to the report of a run: sentences, and figures for the JSON."""

    notes: tuple[str, ...] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)


class Controller(Protocol):
    @property
    def conditions(self) -> Conditions: ...

    def step(self, measurement: ArrayLike | None, setpoint: ArrayLike) -> Array:
        """u_k, from the newest output: y_{k−1} if the task's model has feedthrough, and else y_k."""
        ...


class Kind(Section):
    """The keys of [controller], apart from `kind`."""

    @abstractmethod
    def build(self, task: Task) -> Controller:
        """A controller that has passed the certifier."""

    def findings(self, controller: Any) -> Findings:
        """Called after the run, with what `build` returned."""
        return Findings()

    def export(self, controller: Any, path: Path) -> None:
        raise InputError("This kind of controller has no bundle. Leave --bundle out.")


def read_settings(table: Mapping[str, Any]) -> Kind:
    keys = dict(table)
    kind = keys.pop("kind", "nmpc")
    if not (isinstance(kind, str) and kind in KINDS):
        raise InputError(f"There is no controller of kind {kind!r}. Choose one of {', '.join(KINDS)}.")
    return validated(import_module(KINDS[kind], __name__).Settings, keys, "controller")
