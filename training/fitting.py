"""Fit the trainable weights of any model graph to records, under a stability condition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from ..certify.descent import Objective, QuasiNewton
from ..models.box import Array
from ..models.errors import InputError
from ..models.graph import Model
from ..models.kernel.batches import Run
from ..models.progress import Progress, silent
from ..models.weights import weight_positions, weight_vector, with_weights
from .conditions import Condition, barrier, holds, settled
from .records import Record, free_run_error, output_spread
from .windows import Batch, Windows

Term: TypeAlias = Callable[[Array], tuple[float, Array]]
"""A further loss: its value and gradient at the model's `weight_vector`. It is added to log MSE."""


@dataclass(frozen=True)
class Schedule:
    """The barrier and the weight decay weaken from epoch to epoch; validation says where to stop."""

    epochs: int = 50
    evaluations: int = 150
    """Forward and backward passes in one epoch."""
    patience: int = 12
    """Stop after this many epochs in which the condition holds and validation does not improve."""
    strength: tuple[float, float] = (5e-2, 3e-4)
    """The barrier's weight in the first and the last epoch."""
    decay: tuple[float, float] = (1e-3, 1e-5)
    """The weight of ‖weights‖², likewise."""
    random_epochs: int = 4
    """The first epochs, in which windows start from random states."""
    window: int | None = None
    most_samples: int = 32_000
    """Of more data than this, each epoch draws other windows."""
    good_enough: float = 0.0
    """Stop at this validation error."""

    def __post_init__(self) -> None:
        if self.epochs < 1:
            raise InputError(f"Cannot train for {self.epochs} epochs. Give at least 1.")
        if self.window is not None and self.window < 8:
            raise InputError(f"A window of {self.window} samples is too short. Give at least 8.")

    def for_samples(self, count: int) -> "Schedule":
        """Fewer samples need a stronger pull toward small weights."""
        return replace(self, decay=(min(25 / count, 0.03), 0.08 / count))

    def held_at(self, epoch: int, epochs: int) -> "Schedule":
        """Further epochs with the regularisation of this one."""
        strength, decay = self.at(epoch)
        return replace(self, epochs=epochs, strength=(strength,) * 2, decay=(decay,) * 2, random_epochs=0)

    def at(self, epoch: int) -> tuple[float, float]:
        share = min(1.0, epoch / max(1, self.epochs - 1))
        strength, decay = (a ** (1 - share) * b**share for a, b in (self.strength, self.decay))
        return strength, decay


class Epoch(NamedTuple):
    """Errors are root mean squares, as a share of each output's standard deviation."""

    number: int
    training: float
    validation: float
    holds: bool


@dataclass(frozen=True, eq=False)
class Fit:
    """The best model for which the condition holds, or the last one if it never did."""

    model: Model
    variables: Array
    """The condition's own variables, such as the metric."""
    epoch: Epoch
    history: tuple[Epoch, ...] = ()
    interrupted: bool = False


def pull_toward(weights: Array, strength: float) -> Term:
    """strength · ‖w − weights‖²."""
    return lambda w: (strength * float((w - weights) @ (w - weights)), 2 * strength * (w - weights))


def fit(
    model: Model,
    training: Sequence[Record],
    validation: Sequence[Record] = (),
    *,
    condition: Condition | None = None,
    variables: Array | None = None,
    terms: Sequence[Term] = (),
    schedule: Schedule | None = None,
    first_epoch: int = 0,
    seed: int = 0,
    progress: Progress = silent,
) -> Fit:
    """Minimise log MSE of the free run, plus the condition's barrier, weight decay and `terms`.

    The condition may be that of another graph with the same trainable weights, such as a controller whose
    loss runs through a frozen plant. Without `validation`, the last epoch that meets the condition wins.
    Nothing is certified here. Ctrl-C returns the best fit so far.
    """
    schedule = schedule or Schedule()
    problem = _Problem(model, condition, terms, output_spread(training))
    windows, generator = Windows(training, schedule.window), np.random.default_rng([seed, first_epoch])
    own = np.zeros(0) if condition is None else condition.start if variables is None else variables
    best = Fit(model, own, Epoch(first_epoch - 1, np.inf, np.inf, False))
    history: list[Epoch] = []
    try:
        with threadpool_limits(1), np.errstate(all="ignore"):
            weights = weight_vector(model)
            if condition is not None and variables is None:
                own = settled(condition, weights, own)
            optimiser = QuasiNewton(np.concatenate([weights, own]))
            for number in range(first_epoch, schedule.epochs):
                batch = windows.draw(
                    model, generator, schedule.most_samples, random_states=number < schedule.random_epochs
                )
                optimiser.run(problem.objective(batch, *schedule.at(number)), schedule.evaluations)
                weights, own = np.split(optimiser.point, [len(weights)])
                model = with_weights(model, weights)
                error = float(np.sqrt(problem.error(batch, weights)[0]))
                checked = _relative(model, validation, problem.spread) if validation else error
                epoch = Epoch(number, error, checked, condition is None or holds(condition, weights, own))
                history.append(epoch)
                improved = not validation or epoch.validation < best.epoch.validation
                if not best.epoch.holds or (epoch.holds and improved):
                    best = Fit(model, own, epoch)
                if not epoch.holds:
                    problem.steepest *= 2
                progress(
                    f"Training, validation error {best.epoch.validation:.2%}", (number + 1) / schedule.epochs
                )
                stalled = number - best.epoch.number >= schedule.patience
                if best.epoch.holds and (stalled or best.epoch.validation <= schedule.good_enough):
                    break
    except KeyboardInterrupt:
        best = replace(best, interrupted=True)
    return replace(best, history=tuple(history))


def _decay(model: Model, strength: float) -> Term:
    """Biases set time constants and operating points, for which zero is no better guess than any other."""
    shares = np.full(len(weight_vector(model)), strength)
    for *_, bias in weight_positions(model).values():
        shares[bias] *= 0.02
    return lambda weights: (float(weights @ (shares * weights)), 2 * shares * weights)


def _relative(model: Model, records: Sequence[Record], spread: Array) -> float:
    return float(np.fmin(np.sqrt(np.mean((free_run_error(model, records) / spread) ** 2)), np.inf))


@dataclass(eq=False)
class _Problem:
    model: Model
    condition: Condition | None
    terms: Sequence[Term]
    spread: Array
    steepest: float = 100.0

    def error(self, batch: Batch, weights: Array) -> tuple[float, Callable[[], Array]]:
        """The scaled MSE, and a function for its gradient."""
        run = Run(self.model, batch.inputs, batch.initial, weights=weights)
        errors = run.outputs - batch.outputs
        weighted = errors * (batch.scored / (self.spread**2 * len(self.spread) * batch.scored.sum()))
        return float(np.vdot(errors, weighted)), lambda: 2 * np.asarray(run.gradient(None, weighted)[2])

    def objective(self, batch: Batch, strength: float, decay: float) -> Objective:
        count = len(weight_vector(self.model))
        terms = [_decay(self.model, decay), *self.terms]

        def evaluate(point: Array) -> tuple[float, Array]:
            weights, value, gradient = point[:count], 0.0, np.zeros_like(point)
            if self.condition is not None:
                value, gradient[:count], gradient[count:] = barrier(
                    self.condition, weights, point[count:], strength, self.steepest
                )
            error, by_weights = self.error(batch, weights)
            # The floor lets the other terms speak once the data are matched closely.
            error += 1e-7
            value += np.log(error)
            gradient[:count] += by_weights() / error
            for term in terms:
                extra, by_extra = term(weights)
                value += extra
                gradient[:count] += by_extra
            return float(value), gradient

        return evaluate
