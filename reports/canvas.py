"""Turn a drawing into a picture that a page can carry inside itself."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from .escaping import printable

BLUE, PALE_BLUE, ORANGE, RED, GREEN, GREY = "#1f5fa8", "#a9c6e8", "#d9730d", "#b3261e", "#1b7a43", "#5c6670"

_STYLE: dict[str, Any] = {
    "font.size": 8.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rnncert",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ec",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
}
_WIDTH_INCHES = 7.6
_LONGEST_LABEL = 28

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    source: str
    """An SVG picture, as a data: address."""


def plot(drawing: Callable[Arguments, tuple[Figure, str]]) -> Callable[Arguments, Plot]:
    """Run a function that returns a figure and its caption, in the report's style and not the user's."""

    def rendered(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Plot:
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            # The browser draws the letters, with fonts that may have what Matplotlib's lack.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure, caption = drawing(*arguments, **keywords)
            picture = io.BytesIO()
            figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
        source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
        return Plot(drawing.__name__, caption, source)

    return rendered


def panels(heights: list[float], *, share_x: bool = True) -> tuple[Figure, list[Axes]]:
    """Axes above one another, with heights in inches."""
    figure = Figure(figsize=(_WIDTH_INCHES, 0.7 + sum(heights)), layout="constrained")
    grid = figure.subplots(len(heights), 1, sharex=share_x, squeeze=False, height_ratios=heights)
    return figure, list(grid[:, 0])


def legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=4)


def logarithmic(axes: Axes, name: str) -> None:
    """A log scale with plain numbers, as mathematical text is off for the sake of users' names."""
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    # Minor ticks would take half of the time.
    axis.set_minor_locator(NullLocator())


def label(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _LONGEST_LABEL else f"…{text[1 - _LONGEST_LABEL :]}"
