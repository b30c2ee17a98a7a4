"""Sentences on how a file runs its recurrence, where that is not simply a sequence in and a sequence out."""

from collections.abc import Iterator

import numpy as np

from ..faults import listed
from .readings import Reading, Run
from .sequences import returns_state


def on_ports(reading: Reading) -> Iterator[str]:
    run = reading.run
    if len(run.signals) > 1:
        parts = ", ".join(f"{feed.name!r} ({feed.size})" for feed in run.signals)
        yield f"The model's input is {parts}, side by side."
    held = [feed.name for feed in run.signals if feed.time_axis is None]
    if held and run.steps > 1:
        yield f"It holds {listed(held)} constant over a sequence. Here it may change at each step."
    for feed in run.loose_signals if run.ports or run.states else ():
        if alike := [name for name in reading.head.names if run.scope[name].shape == feed.shape]:
            yield (
                f"No output is taken to return as {feed.name!r}, though {alike[-1]!r} has its shape. "
                f"If one does, that loop is not checked: name it {feed.name + '_next'!r}."
            )
    for feed in run.states if not run.stepping else ():
        lost = run.ports and not returns_state(run, feed, run.outputs)
        fate = " No output returns its final value unchanged." if lost else ""
        yield f"The caller gives the initial state {feed.name!r}, which is taken as zero.{fate}"
    reset = [f"{port.state.layer}.{port.state.name}" for port in run.ports if port.given is None]
    if run.states and reset:
        yield f"The file resets {listed(reset)} on each call. The result is for a run without resets."
    steps = run.layout.steps
    for name in reading.head.names:
        times = np.unique(run.scope[name]["time"])
        if steps > 1 and not np.isin(np.arange(steps), times).all():
            which = "the last step" if times[times >= 0].tolist() == [steps - 1] else "some steps"
            yield f"It returns {name!r} for {which} only. Here it is computed at every step."


def on_windows(run: Run) -> Iterator[str]:
    for feed in run.signals:
        axes = feed.value.type.tensor_type.shape.dim
        if feed.time_axis is not None and "batch" in (name := axes[feed.time_axis].dim_param).lower():
            yield (
                f"The recurrence runs along the axis of {feed.name!r} that the file calls {name!r}. "
                "If that axis is not time, the layer's batch_first is probably wrong."
            )
    if run.states or run.layout.free_steps or run.stepping:
        return
    if run.steps == 1:
        yield (
            "The file takes one step on each call and resets its state, so it has no memory. "
            "The result is for its layers with their state carried on."
        )
    else:
        yield (
            f"The file runs on windows of {run.steps} steps and resets its state for each. "
            "The result is for its recurrence, run without resets."
        )
