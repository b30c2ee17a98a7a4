"""kind = "imc": internal model control."""

from pathlib import Path

from ....training.architectures import Cell
from ...imc.building import internal_model_control
from ...imc.c_export import export_imc
from ...imc.controller import Imc
from . import Kind, Task


class Settings(Kind):
    """A key that is left out takes the default of the Python function."""

    inverse: str | None = None
    reference_filter: float | None = None
    mismatch_filter: float | None = None
    input_weight: float | None = None
    cell: Cell | None = None
    units: int | None = None
    lags: int | None = None
    epochs: int | None = None

    def build(self, task: Task) -> Imc:
        return internal_model_control(
            task.model,
            task.input_range,
            inverse=None if self.inverse is None else task.folder / self.inverse,
            initial_input=task.initial_input,
            certificate=task.certificate,
            seed=task.seed,
            progress=task.progress,
            **self.model_dump(exclude_none=True, exclude={"inverse"}),
        )

    def export(self, controller: Imc, path: Path) -> None:
        export_imc(controller, path)
