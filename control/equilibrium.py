"""Equilibria of a δISS model: the one that an input holds, and the one that gives a set-point."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..models.box import Array, Box
from ..models.errors import InputError
from ..models.graph import Model
from ..models.simulation import linearise, respond

_SAMPLES = 128
_NEWTON_STEPS = 60
_BATCH_ENTRIES = 2**21
"""How many entries of Jacobians are held at once."""
_FAR = 1e7
_REACHED = 1e-9
"""The largest miss that counts as reaching a set-point, as a share of the output range."""


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """x̄ = f(x̄, ū) and ȳ = g(x̄, ū), with the derivatives of ȳ and x̄ by ū."""

    state: Array
    input: Array
    output: Array
    static_gain: Array
    state_gain: Array


@dataclass(frozen=True, eq=False)
class Target:
    """If the set-point is not `reachable`, the equilibrium is the nearest that was found."""

    setpoint: Array
    equilibrium: Equilibrium
    reachable: bool


class Equilibria:
    """The static map of a model that is δISS on `state_box`, so that each input has one equilibrium there."""

    def __init__(self, model: Model, input_range: Box, state_box: Box) -> None:
        model.require_output()
        self.model, self.input_range, self.state_box = model, input_range, state_box
        # Stretching the draw puts samples on the faces and corners, where the extremes usually are.
        draw = np.random.default_rng(0).uniform(-1.3, 1.3, (_SAMPLES, model.input_size))
        inputs = self._limited(input_range.centre + input_range.radius * np.vstack([0 * draw[:1], draw]))
        batches = np.array_split(
            inputs, min(len(inputs), 1 + len(inputs) * model.state_size**2 // _BATCH_ENTRIES)
        )
        self.samples = [rest for batch in batches for rest in self._settle(batch, self._held(batch))]
        """Equilibria across the input range, the first at its centre."""
        self._outputs = np.array([sample.output for sample in self.samples])
        self.output_range = Box(self._outputs.min(axis=0), self._outputs.max(axis=0))
        self.output_span = 2 * self.output_range.radius
        for name, span, size in zip(
            model.output_names, self.output_span, abs(self._outputs).max(axis=0), strict=True
        ):
            if not span > 1e-10 * size:
                raise InputError(
                    f"At rest, no input moves the output {name!r}, so it cannot follow a set-point. "
                    "Check that the model fits its data."
                )

    def at(self, inputs: Array, near: Equilibrium | None = None) -> Equilibrium:
        """The equilibrium under a constant input, which is first held to the input range."""
        inputs, near = self._limited(inputs), near or self.samples[0]
        return self._settle(inputs[None], (near.state + near.state_gain @ (inputs - near.input))[None])[0]

    def nearest(self, state: Array) -> Equilibrium:
        """An equilibrium near a state. For a plant at rest, it is under the input that holds it there."""
        point, scale = self.samples[0], self.input_range.radius
        for _ in range(_NEWTON_STEPS):
            move = scale * np.linalg.lstsq(point.state_gain * scale, state - point.state, rcond=1e-8)[0]
            trial = self.at(point.input + move, point)
            if not np.linalg.norm(trial.state - state) < 0.9 * np.linalg.norm(point.state - state):
                break
            point = trial
        return point

    def target(self, setpoint: Array, near: Equilibrium | None = None) -> Target:
        """The equilibrium whose output is nearest, with each output measured as a share of its range.

        Where several are, it takes the smallest move from `near`, or from the centre of the input range.
        """
        # From further away, all equilibria are equally near in floating point.
        asked, centre = setpoint, self.output_range.centre
        if (distance := self._miss(asked, centre)) > _FAR:
            setpoint = centre + (asked - centre) * (_FAR / distance)
        found = self._approach(setpoint, near or self.samples[0])
        least = self._miss(setpoint, found.output)
        if least > _REACHED:
            # A static map need not be monotone, so a local search may end in the wrong valley.
            misses = self._miss(setpoint, self._outputs)
            for index in np.argsort(misses)[:4]:
                if least > _REACHED and (near is None or misses[index] < least):
                    other = self._approach(setpoint, self.samples[index])
                    if (miss := self._miss(setpoint, other.output)) < least:
                        found, least = other, miss
        return Target(asked, found, bool(least <= _REACHED))

    def inverse_gain(self, equilibrium: Equilibrium) -> Array:
        """The least-squares inverse of the static gain, with signals measured as shares of their ranges."""
        inverse = np.linalg.pinv(self._scaled_gain(equilibrium), rcond=1e-8)
        return self.input_range.radius[:, None] * inverse / self.output_span

    def _scaled_gain(self, equilibrium: Equilibrium) -> Array:
        return equilibrium.static_gain * self.input_range.radius / self.output_span[:, None]

    def _miss(self, setpoint: Array, outputs: Array) -> Array:
        return np.hypot.reduce(abs(outputs - setpoint) / self.output_span, axis=-1)

    def _limited(self, inputs: Array) -> Array:
        return np.minimum(np.maximum(inputs, self.input_range.low), self.input_range.high)

    def _approach(self, setpoint: Array, point: Equilibrium) -> Equilibrium:
        """Gauss-Newton on the static map, within the input range."""
        limits = self.input_range
        for _ in range(_NEWTON_STEPS):
            if (miss := self._miss(setpoint, point.output)) < 1e-3 * _REACHED:
                break
            move = self.inverse_gain(point) @ (setpoint - point.output)
            if not limits.contains(point.input + move):
                from scipy.optimize import lsq_linear

                room = (limits.low - point.input) / limits.radius, (limits.high - point.input) / limits.radius
                wanted = (setpoint - point.output) / self.output_span
                move = limits.radius * lsq_linear(self._scaled_gain(point), wanted, room, method="bvls").x
            # A move that promises next to nothing ends the search.
            while self._miss(setpoint, point.output + point.static_gain @ move) < miss * (1 - 1e-12):
                trial = self.at(point.input + move, point)
                if self._miss(setpoint, trial.output) < miss:
                    break
                move = move / 4
            else:
                break
            point = trial
        return point

    def _held(self, inputs: Array, states: Array | None = None, steps: int = 20) -> Array:
        return respond(self.model, np.repeat(inputs[:, None], steps, axis=1), states)[0]

    def _settle(self, inputs: Array, states: Array) -> list[Equilibrium]:
        """Newton's method, and wherever it stalls, simulation, which always converges in the state box."""
        identity, box, previous = np.eye(self.model.state_size), self.state_box, np.inf
        for attempt in range(_NEWTON_STEPS):
            states = np.minimum(np.maximum(states, box.low), box.high)
            local = linearise(self.model, states, inputs)
            residual = local.next_state - states
            solved = np.linalg.solve(
                identity - local.a, np.concatenate([residual[..., None], local.b], axis=-1)
            )
            error = (abs(residual) / (1 + abs(states))).max()
            if error < 1e-14 or previous / 2 < error < 1e-11:
                gains = solved[..., 1:]
                parts = zip(states, inputs, local.output, local.c @ gains + local.d, gains, strict=True)
                return [Equilibrium(*part) for part in parts]
            if error > previous / 2:
                states, previous = self._held(inputs, states, 20 * (attempt + 1)), np.inf
            else:
                states, previous = states + solved[..., 0], error
        raise InputError("The model does not come to rest under a constant input. Run `rnncert check` on it.")


shared_equilibria = lru_cache(maxsize=4)(Equilibria)
"""Choosing a design, checking it and reporting on it all ask for the same static map."""
