"""kind = "robust": NMPC that keeps the task's output limits."""

from ....models.errors import InputError
from ...robust.building import robust_nmpc
from ...robust.controller import RobustNmpc
from ..spec import Sample, Values
from . import Findings, Task
from .nmpc import CostSettings


class Settings(CostSettings):
    output_disturbance: Values | None = None
    validation: str | None = None
    inputs: str | list[str] | None = None
    outputs: str | list[str] | None = None
    washout: Sample | None = None
    state_disturbance: Values | None = None
    initial_error: Values | None = None

    def build(self, task: Task) -> RobustNmpc:
        if task.output_limits is None:
            raise InputError(
                'A robust NMPC needs limits. Add output_limits = "LO:HI" at the top of the file.'
            )
        arguments = self.arguments(task) | {"validation": self.validation and task.folder / self.validation}
        return robust_nmpc(task.model, task.input_range, output_limits=task.output_limits, **arguments)

    def findings(self, controller: RobustNmpc) -> Findings:
        check, count, notes = controller.check, controller.surprises, []
        if controller.held_back:
            notes.append(
                f"At {controller.held_back} steps the set-point was moved onto the tightened limits."
            )
        if count:
            notes.append(
                f"{count} measurement(s) showed a disturbance beyond its bound, which voids the guarantee."
            )
        figures = {
            "guarantee": check.label,
            "tightening": check.tightening.tolist(),
            "tightening_share": check.tightening_share,
            "largest_output_disturbance": check.largest_output_disturbance.tolist(),
            "bound_exceeded": count,
        }
        return Findings(tuple(notes), figures)
