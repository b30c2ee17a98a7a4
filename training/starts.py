"""Train from one set of first weights or, where the data leave much open, from several."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..models.box import Array, Box
from ..models.graph import Model
from ..models.progress import Progress
from ..models.simulation import respond
from ..models.weights import weight_vector
from .conditions import Condition
from .fitting import Fit, Schedule, Term, fit
from .imitation import random_inputs
from .records import output_spread
from .splits import Split

STARTS = 3
_SHORT_VALIDATION = 1000
_POOR_VALIDATION = 1.5
"""A validation error of this many times the training error shows that the data leave much open."""
_MOST_WEIGHTS = 1500
"""Further starts of a larger network would take minutes."""
_PROBES, _PROBE_LENGTH = 32, 600


class Start(NamedTuple):
    chosen: Fit
    """The epoch that validation chose."""
    final: Fit
    """The same, after it has seen the validation data too."""


@dataclass(frozen=True, eq=False)
class Course:
    """All that training needs, except for the first weights."""

    parts: Split
    condition: Condition | None
    terms: Sequence[Term]
    schedule: Schedule
    seed: int

    def follow(
        self, model: Model, progress: Progress, variables: Array | None = None, first_epoch: int = 0
    ) -> Start:
        parts, shared = self.parts, {"condition": self.condition, "terms": self.terms, "seed": self.seed}
        chosen = fit(
            model,
            parts.training,
            parts.validation,
            variables=variables,
            schedule=self.schedule,
            first_epoch=first_epoch,
            progress=progress,
            **shared,
        )
        if parts.whole is None or chosen.interrupted or not chosen.epoch.holds:
            return Start(chosen, chosen)
        # Samples that were held back to choose the regularisation are too precious to leave unused.
        steady = self.schedule.held_at(chosen.epoch.number, max(2, self.schedule.epochs // 10))
        final = fit(
            chosen.model,
            parts.whole,
            variables=chosen.variables,
            schedule=steady,
            progress=lambda _, share: progress("Training on the validation data too", share),
            **shared,
        )
        kept = final if final.epoch.holds else chosen
        return Start(chosen, replace(kept, epoch=chosen.epoch, interrupted=final.interrupted))

    def follow_several(self, draw: Callable[[int], Model], progress: Progress) -> tuple[Start, int]:
        """The start to keep, and how many were made. `draw` gives the untrained model of each."""
        starts = [self.follow(draw(0), progress)]
        if not self._leaves_much_open(starts[0].chosen):
            return starts[0], 1
        while len(starts) < STARTS and not starts[-1].final.interrupted:
            label = f"Start {len(starts) + 1} of {STARTS}"
            starts.append(
                self.follow(draw(len(starts)), lambda task, share, at=label: progress(f"{at}: {task}", share))
            )
        finished = [start for start in starts if start.final.epoch.holds and not start.final.interrupted]
        finished = sorted(finished or starts[:1], key=lambda start: start.chosen.epoch.validation)
        chosen, final = finished[self._most_typical(start.final.model for start in finished)]
        return Start(chosen, replace(final, interrupted=starts[-1].final.interrupted)), len(starts)

    def _leaves_much_open(self, found: Fit) -> bool:
        return (
            found.epoch.holds
            and found.epoch.validation > _POOR_VALIDATION * found.epoch.training
            and sum(len(record.scored) for record in self.parts.validation) < _SHORT_VALIDATION
            and len(weight_vector(found.model)) <= _MOST_WEIGHTS
        )

    @np.errstate(all="ignore")
    def _most_typical(self, models: Iterable[Model]) -> int:
        """The first of the models whose responses to fresh inputs lie closest to those of the others.

        A short validation record rewards a lucky extrapolation, but two starts seldom go wrong in one way.
        """
        seen = np.concatenate([record.inputs for record in self.parts.whole or self.parts.training])
        limits = Box(seen.min(axis=0), seen.max(axis=0))
        probes = random_inputs(np.random.default_rng(self.seed), _PROBES, _PROBE_LENGTH, limits)
        outputs = np.array([respond(model, probes)[1] for model in models])
        # An unconstrained model may diverge, and must not drown the distance between the others.
        outputs = np.nan_to_num(outputs / output_spread(self.parts.training), nan=1e6).clip(-1e6, 1e6)
        distances = [[np.linalg.norm(one - other) for other in outputs] for one in outputs]
        return int(np.argmin(np.sum(distances, axis=1)))
