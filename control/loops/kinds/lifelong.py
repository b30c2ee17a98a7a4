"""kind = "lifelong": NMPC whose model follows a drifting plant."""

from pathlib import Path
from typing import Any

from ...lifelong.building import lifelong_nmpc
from ...lifelong.memory import Drift
from . import Findings, Task
from .nmpc import Settings as NmpcSettings


class Settings(NmpcSettings):
    window: int | None = None
    interval: int | None = None
    pull: float | None = None
    drift: Drift | None = None
    evaluations: int | None = None
    max_rate: float | None = None

    def build(self, task: Task) -> Any:
        return lifelong_nmpc(task.model, task.input_range, seed=task.seed, **self.arguments(task))

    def findings(self, controller: Any) -> Findings:
        refusals = [update.refusal for update in controller.updates if not update.adopted]
        adopted, (learnt, frozen) = len(controller.updates) - len(refusals), controller.history.errors
        notes = [
            f"{adopted} update(s) were adopted and {len(refusals)} refused"
            + (f", the last because {refusals[-1]}." if refusals else "."),
            f"The free-run prediction error was {100 * learnt:.3g}% of the range, against "
            f"{100 * frozen:.3g}% for the first model.",
        ]
        figures = {
            "updates_adopted": adopted,
            "updates_refused": len(refusals),
            "prediction_rmse": learnt,
            "frozen_prediction_rmse": frozen,
        }
        return Findings(tuple(notes), figures)

    def export(self, controller: Any, path: Path) -> None:
        super().export(controller.nmpc, path)
