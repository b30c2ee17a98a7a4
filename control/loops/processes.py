"""The three sorts of plant that a loop can run on, behind one function."""

import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ...models.box import Array
from ...models.errors import InputError
from ...models.graph import Model
from ...models.loading import load
from ...models.options import ReadOptions
from ...models.simulation import respond, step
from ..plants import PLANTS
from ..signals import signal_vector
from .spec import PlantSection

_SETTLING_STEPS = 5000


@dataclass(frozen=True, eq=False)
class Process:
    """`step(state, inputs, **parameters)` returns x_{k+1} and y_k, and has no side effects."""

    step: Callable[..., tuple[Any, Any]]
    state: Any
    parameters: Mapping[str, float]
    sample_time: float | None = None


def read_options(table: Mapping[str, Any]) -> ReadOptions:
    known = [field.name for field in fields(ReadOptions)]
    if unknown := sorted(table.keys() - set(known)):
        raise InputError(f"The option {unknown[0]!r} is not known. Use {', '.join(known)}.")
    return ReadOptions(**table)


def open_process(section: PlantSection, folder: Path, model: Model, initial_input: Array) -> Process:
    """The plant for a controller of `model`, at rest under `initial_input` unless its state is given."""
    if [section.name, section.model, section.function].count(None) < 2:
        raise InputError("The plant has more than one of the keys name, model and function. Keep one.")
    if section.name is not None:
        return _physical(section, section.name, model, initial_input)
    if section.function is not None:
        return _function(section, section.function, folder)
    plant = model if section.model is None else load(folder / section.model, read_options(section.options))
    _require_signals(model, plant.input_size, plant.output_size)
    if section.parameters:
        raise InputError("A plant that is a model has no parameters. Remove plant.parameters.")
    if section.initial_state is None:
        state = respond(plant, np.tile(initial_input, (_SETTLING_STEPS, 1)))[0]
    else:
        state = signal_vector(section.initial_state, plant.state_names, "plant's initial state")
    return Process(lambda state, inputs: step(plant, state, inputs), state, {}, plant.info.sample_time)


def _physical(section: PlantSection, name: str, model: Model, initial_input: Array) -> Process:
    if name not in PLANTS:
        raise InputError(
            f"There is no plant {name!r}. Choose {' or '.join(PLANTS)}, or give model or function."
        )
    plant = PLANTS[name]().with_parameters(**section.parameters)
    _require_signals(model, len(plant.input_names), len(plant.output_names))
    state = plant.rest(initial_input)
    if section.initial_state is not None:
        names = [f"x{index + 1}" for index in range(len(state))]
        state = signal_vector(section.initial_state, names, "plant's initial state")

    def advance(state: Array, inputs: Array, **parameters: float) -> tuple[Array, Array]:
        now = type(plant)(**parameters)
        return now.advance(state, inputs), now.output(state)

    return Process(advance, state, plant.parameters, plant.sample_time)


def _function(section: PlantSection, address: str, folder: Path) -> Process:
    file, _, name = address.rpartition(":")
    if not (file and (folder / file).is_file()):
        raise InputError(f"plant.function is {address!r}. Write FILE.py:NAME, for a file beside the spec.")
    if section.initial_state is None:
        raise InputError("A plant that is a function needs plant.initial_state. Add it.")
    try:
        function = runpy.run_path(str(folder / file)).get(name)
    except Exception as error:
        raise InputError(f"{file} raised {error!r} when it was loaded.") from error
    if not callable(function):
        raise InputError(f"{file} has no function {name!r}. Check plant.function.")

    def advance(state: Any, inputs: Array, **parameters: float) -> tuple[Any, Any]:
        # Copies, as it is called twice a sample and might well update its state in place.
        following, outputs = function(np.array(state, dtype=np.float64), inputs.copy(), **parameters)  # pyright: ignore
        return following, outputs

    return Process(advance, np.atleast_1d(section.initial_state), section.parameters)


def _require_signals(model: Model, inputs: int, outputs: int) -> None:
    if (inputs, outputs) != (model.input_size, model.output_size):
        raise InputError(
            f"The plant has {inputs} input(s) and {outputs} output(s), but the model has {model.input_size} "
            f"and {model.output_size}. Use a model of this plant."
        )
