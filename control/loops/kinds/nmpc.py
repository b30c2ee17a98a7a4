"""kind = "nmpc": plain or offset-free NMPC."""

from pathlib import Path
from typing import Any, TypeAlias

from ....certify.results import Effort
from ...blueprint import OffsetFree
from ...building import nmpc
from ...bundle import save_controller
from ...controller import Nmpc
from ...offset_free import IntegralNmpc
from ...tuning import ObserverMethod
from . import Findings, Kind, Task

Weight: TypeAlias = float | list[float] | list[list[float]]


class CostSettings(Kind):
    """The keys that every NMPC has. One that is left out takes the default of the Python function."""

    horizon: int | None = None
    q: Weight | None = None
    r: Weight | None = None
    s: Weight | None = None
    m: int | None = None
    observer_weight: float | None = None
    iterations: int | None = None
    effort: Effort | None = None

    def arguments(self, task: Task) -> dict[str, Any]:
        given = {
            "certificate": task.certificate,
            "initial_input": task.initial_input,
            "progress": task.progress,
        }
        return given | self.model_dump(exclude_none=True)

    def export(self, controller: Nmpc, path: Path) -> None:
        save_controller(controller, path)


class Settings(CostSettings):
    offset_free: OffsetFree | None = None
    observer: ObserverMethod | None = None
    gain_margin: float | None = None

    def build(self, task: Task) -> Nmpc:
        return nmpc(task.model, task.input_range, **self.arguments(task))

    def findings(self, controller: Nmpc) -> Findings:
        if isinstance(controller, IntegralNmpc) and controller.idle_steps:
            return Findings(
                (f"At {controller.idle_steps} steps no integral gain was stable, so none acted.",)
            )
        return Findings()
