"""Close the loop."""

import os
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from ...certify.stored import load_certificate
from ...models.box import Array, parse_range
from ...models.errors import InputError
from ...models.files import write_atomically
from ...models.graph import Model
from ...models.loading import load
from ...models.progress import Progress, silent
from ...models.readers.faults import located
from ...verification.invariant import state_box
from ..equilibrium import Equilibria, shared_equilibria
from ..signals import described, resting_input, signal_vector
from .kinds import Controller, Task, read_settings
from .plots import run_picture
from .processes import Process, open_process, read_options
from .result import LoopResult
from .schedule import Schedule, schedule
from .spec import Spec, read_spec

CSV_NAME, PICTURE_NAME = "run.csv", "run.png"


def loop(
    spec: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    bundle: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> LoopResult:
    """Run the loop that a TOML file specifies.

    If `output` names a folder, run.csv and run.png are written there. The controller is exported to `bundle`.
    """
    with located(os.fspath(spec)):
        parsed = read_spec(spec)
        result = run_spec(parsed, Path(spec).parent, progress)
    if output is not None:
        write_atomically(Path(output, CSV_NAME), result.as_csv())
        write_atomically(Path(output, PICTURE_NAME), run_picture(result))
    if bundle is not None:
        read_settings(parsed.controller).export(result.controller, Path(bundle))
    return result


def run_spec(spec: Spec, folder: Path, progress: Progress = silent) -> LoopResult:
    # Everything that can be misspelt is read before the searches start.
    settings, task = read_settings(spec.controller), _task(spec, folder, progress)
    model = task.model
    stated_range = None
    if spec.output_range is not None:
        stated_range = parse_range(spec.output_range, model.output_size, "output range")
    process = open_process(spec.plant, folder, model, task.initial_input)
    _require_same_clock(model, process)
    events = schedule(spec, model, process.parameters)

    controller = settings.build(task)
    inputs, outputs, seconds = _simulate(controller, process, events, task)
    findings = settings.findings(controller)
    equilibria = shared_equilibria(model, task.input_range, state_box(model, task.input_range))
    return LoopResult(
        controller=controller,
        conditions=controller.conditions,
        findings=replace(findings, notes=(*_unreachable(spec, equilibria), *findings.notes)),
        input_names=model.input_names,
        output_names=model.output_names,
        input_range=task.input_range,
        output_range=stated_range or equilibria.output_range,
        output_limits=task.output_limits,
        sample_time=process.sample_time or model.info.sample_time,
        setpoints=events.setpoints,
        inputs=inputs,
        outputs=outputs,
        measurements=outputs + events.noise,
        step_seconds=seconds,
    )


def _task(spec: Spec, folder: Path, progress: Progress) -> Task:
    model = load(folder / spec.model.path, read_options(spec.model.options))
    model.require_output()
    certificate = None if spec.model.certificate is None else folder / spec.model.certificate
    stated = spec.model.input_range or model.info.input_range
    if stated is None and certificate is not None:
        stated = load_certificate(certificate).input_range
    if stated is None:
        raise InputError('The model does not state its input range. Add input_range = "LO:HI" to [model].')
    input_range = parse_range(stated, model.input_size)
    initial_input, limits = resting_input(spec.plant.initial_input, model.input_names, input_range), None
    if spec.output_limits is not None:
        limits = parse_range(spec.output_limits, model.output_size, "output limits", finite=False)
    return Task(model, input_range, certificate, initial_input, limits, folder, spec.seed, progress)


def _require_same_clock(model: Model, process: Process) -> None:
    own, plant = model.info.sample_time, process.sample_time
    if own and plant and abs(own - plant) > 0.02 * plant:
        raise InputError(
            f"The model's sample time is {own:g} and the plant's is {plant:g}. Train on data at the "
            "plant's rate."
        )


def _simulate(
    controller: Controller, process: Process, events: Schedule, task: Task
) -> tuple[Array, Array, Array]:
    """The inputs, the outputs, and the seconds that each step of the controller took."""
    model, steps = task.model, len(events.setpoints)
    inputs, outputs = np.empty((steps, model.input_size)), np.empty((steps, model.output_size))
    seconds = np.empty(steps)
    state, held = process.state, task.initial_input

    def respond(sample: int, applied: Array) -> tuple[Any, Array]:
        try:
            following, output = process.step(
                state, applied + events.input_offsets[sample], **events.parameters_at(sample)
            )
            output = signal_vector(output, model.output_names, "output")
        except Exception as error:
            cause = error if isinstance(error, InputError) else f"It raised {error!r}."
            raise InputError(
                f"The plant failed at sample {sample}. {cause} Check its parameters and inputs."
            ) from error
        return following, output + events.output_offsets[sample]

    for sample in range(steps):
        if model.feedthrough and sample:
            measurement = outputs[sample - 1] + events.noise[sample - 1]
        else:
            # The sensor is read while the last input still holds.
            measurement = respond(sample, held)[1] + events.noise[sample]
        start = perf_counter()
        held = inputs[sample] = controller.step(measurement, events.setpoints[sample])
        seconds[sample] = perf_counter() - start
        state, outputs[sample] = respond(sample, held)
        task.progress("Running the loop", (sample + 1) / steps)
    return inputs, outputs, seconds


def _unreachable(spec: Spec, equilibria: Equilibria) -> list[str]:
    names, notes = equilibria.model.output_names, []
    for value in dict.fromkeys(tuple(np.atleast_1d(entry.value)) for entry in spec.setpoint):
        if not (target := equilibria.target(np.array(value))).reachable:
            notes.append(
                f"The model cannot rest at the set-point {described(names, target.setpoint)} within the "
                f"input range. The nearest that it can is {described(names, target.equilibrium.output)}."
            )
    return notes
