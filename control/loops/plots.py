"""The picture of a run."""

import io
import warnings

import numpy as np

from ...models.box import Array, Box
from .result import LoopResult

MAX_PANELS = 8
"""The outputs, and the inputs, that are drawn. The CSV file has them all."""


def run_picture(result: LoopResult) -> bytes:
    """A PNG file with a panel for each output and each input."""
    from matplotlib.figure import Figure

    outputs, inputs = result.output_names[:MAX_PANELS], result.input_names[:MAX_PANELS]
    count, times = len(outputs) + len(inputs), result.times
    figure = Figure(figsize=(9, 0.8 + 1.8 * count), layout="constrained")
    panels = figure.subplots(count, sharex=True)

    def draw_limits(panel: int, limits: Box, index: int) -> None:
        for end in filter(np.isfinite, (limits.low[index], limits.high[index])):
            panels[panel].axhline(end, color="tab:red", linewidth=0.8, label="limit")

    def draw_held(panel: int, values: Array, **style: str) -> None:
        panels[panel].step(times, values, where="post", **style)

    for index in range(len(outputs)):
        if not np.array_equal(result.measurements, result.outputs):
            panels[index].plot(times, result.measurements[:, index], color="0.8", label="measured")
        draw_held(index, result.setpoints[:, index], color="black", linestyle="--", label="set-point")
        panels[index].plot(times, result.outputs[:, index], color="tab:blue", label="output")
        if result.output_limits is not None:
            draw_limits(index, result.output_limits, index)
    for index in range(len(inputs)):
        draw_held(len(outputs) + index, result.inputs[:, index], color="tab:green", label="input")
        draw_limits(len(outputs) + index, result.input_range, index)
    for panel, name in zip(panels, outputs + inputs, strict=True):
        panel.set_ylabel(name[:40], parse_math=False)
        panel.grid(alpha=0.3)
    panels[-1].set_xlabel("time" if result.sample_time else "sample")
    lines = {line.get_label(): line for panel in panels for line in panel.get_lines()}
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines), frameon=False)
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
