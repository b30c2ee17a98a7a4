"""Sentences on how a file runs its recurrence, where that is not simply a sequence in and a sequence out."""

from collections.abc import Iterator

import numpy as np

from ..faults import listed
from .readings import Reading
from .sequences import returns_state


def on_inputs(reading: Reading) -> Iterator[str]:
    if len(reading.signals) > 1:
        parts = ", ".join(f"{feed.name!r} ({feed.size})" for feed in reading.signals)
        yield f"The model's input is {parts}, side by side."
    held = [feed.name for feed in reading.signals if feed.time_axis is None]
    if held and reading.layout.steps > 1:
        yield f"It holds {listed(held)} constant over a sequence. Here it may change at each step."


def on_states(reading: Reading) -> Iterator[str]:
    for feed in reading.states if not reading.interpreter.stepping else ():
        lost = reading.interpreter.layers and not returns_state(reading, feed)
        fate = " No output returns its final value unchanged." if lost else ""
        yield f"The caller gives the initial state {feed.name!r}, which is taken as zero.{fate}"


def on_windows(reading: Reading) -> Iterator[str]:
    layout = reading.layout
    if not (reading.states or layout.free_steps or reading.interpreter.stepping):
        if layout.steps == 1:
            yield (
                "The file takes one step on each call and resets its state, so it has no memory. "
                "The result is for its layers with their state carried on."
            )
        else:
            yield (
                f"The file runs on windows of {layout.steps} steps and resets its state for each. "
                "The result is for its recurrence, run without resets."
            )


def on_outputs(reading: Reading) -> Iterator[str]:
    for name in reading.output_names:
        times, steps = np.unique(reading.scope[name]["time"]), reading.layout.steps
        if steps > 1 and not np.isin(np.arange(steps), times).all():
            which = "the last step" if times[times >= 0].tolist() == [steps - 1] else "some steps"
            yield f"It returns {name!r} for {which} only. Here it is computed at every step."
